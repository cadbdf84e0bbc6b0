package simulate

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/finding"
)

var allFormats = []Format{AWS, Zeek, CICFlowMeter, Pcap}

func newTestScenario(tb testing.TB, settings Settings) *Scenario {
	tb.Helper()
	scenario, err := New(tb.Context(), settings)
	if err != nil {
		tb.Fatal(err)
	}
	return scenario
}

func writeScenario(tb testing.TB, scenario *Scenario, options OutputOptions) []byte {
	tb.Helper()
	var writer bytes.Buffer
	if err := scenario.Write(tb.Context(), &writer, options); err != nil {
		tb.Fatal(err)
	}
	return writer.Bytes()
}

// forEachConnection simulates a scenario and calls visit for every connection.
func forEachConnection(scenario *Scenario, visit func(*conn)) {
	sim := newSimulation(scenario)
	sim.scheduleAll(visit)
	_ = sim.run(context.Background(), func(time.Duration) error { return nil })
}

func TestOutputIsDeterministic(t *testing.T) {
	settings := Settings{Seed: 1, HostCount: 30, Duration: 20 * time.Minute, Attacks: "sweep:quiet,beacon"}
	first := newTestScenario(t, settings)
	second := newTestScenario(t, settings)
	settings.Seed++
	other := newTestScenario(t, settings)
	for _, format := range allFormats {
		options := OutputOptions{Format: format, IncludeLabels: true, FullFields: true}
		expected := writeScenario(t, first, options)
		if !bytes.Equal(writeScenario(t, second, options), expected) || !bytes.Equal(writeScenario(t, first, options), expected) {
			t.Errorf("%s: output differs for the same seed", format)
		}
		if bytes.Equal(writeScenario(t, other, options), expected) {
			t.Errorf("%s: output is identical for different seeds", format)
		}
	}
}

func TestRandomSettingsProduceValidConnections(t *testing.T) {
	attackLists := []string{"none", "all:quiet", "beacon,exfiltration,lateral-movement", "extended:quiet", "intrusion:quiet"}
	rapid.Check(t, func(rapidT *rapid.T) {
		settings := Settings{
			Seed:       rapid.Uint64().Draw(rapidT, "seed"),
			HostCount:  rapid.IntRange(minHostCount, 900).Draw(rapidT, "hosts"),
			Duration:   time.Duration(rapid.IntRange(60, 1500).Draw(rapidT, "seconds")) * time.Second,
			Start:      time.Unix(rapid.Int64Range(1e9, 2e9).Draw(rapidT, "start"), 0),
			Attacks:    rapid.SampledFrom(attackLists).Draw(rapidT, "attacks"),
			LookAlikes: rapid.SampledFrom([]string{"none", "all"}).Draw(rapidT, "look-alikes"),
		}
		scenario := newTestScenario(t, settings)
		if slotCount := len(collectSlots(scenario.workloads...)); slotCount != settings.HostCount {
			rapidT.Fatalf("%d hosts", slotCount)
		}
		var packets packetIterator
		forEachConnection(scenario, func(connection *conn) {
			if connection.start < 0 || connection.start >= scenario.duration || connection.client.addr == connection.server.addr ||
				connection.client.isExternal() && connection.server.isExternal() {
				rapidT.Fatalf("invalid connection %+v", *connection)
			}
			packets.loadConnection(connection)
			expected := packets.computeTotals()
			end := packets.lastPacketTime
			if expected[fromClient].packets > 500 {
				return
			}
			var actual [2]trafficCounters
			last := connection.start
			for current := new(packet); packets.next(current); last = current.timestamp {
				if current.timestamp < last || current.payloadSize < 0 || current.headerSize+current.payloadSize > 65535 {
					rapidT.Fatalf("invalid packet %+v after %v in %+v", *current, last, *connection)
				}
				train := packetTrain{packetCount: 1, headerSize: current.headerSize, payloadBytes: current.payloadSize}
				actual[current.side].add(&train, 1)
			}
			if actual != expected || last != end {
				rapidT.Fatalf("packet totals are %v ending at %v, expected %v ending at %v, in %+v",
					actual, last, expected, end, *connection)
			}
		})
	})
}

func TestFlowCountIsExact(t *testing.T) {
	for _, flowCount := range []int64{1, 1000, 12_345, 150_000} {
		for seed := range uint64(3) {
			settings := Settings{Seed: seed, HostCount: 40, FlowCount: flowCount}
			if seed == 0 && flowCount > 10_000 {
				settings.Attacks = "intrusion:quiet,beacon/proxied"
				settings.LookAlikes = "all"
			}
			scenario := newTestScenario(t, settings)
			var actual, lastMinuteCount int64
			forEachConnection(scenario, func(connection *conn) {
				actual++
				if connection.start > scenario.duration-time.Minute && connection.label == "" {
					lastMinuteCount++
				}
			})
			if actual != flowCount || lastMinuteCount > 10+flowCount/300 {
				t.Errorf("seed %d: %d flows, expected %d; %d of them in the last minute", seed, actual, flowCount, lastMinuteCount)
			}
		}
	}
}

func TestDefaultScenarioStatistics(t *testing.T) {
	for seed := range uint64(4) {
		scenario := newTestScenario(t, Settings{Seed: seed})
		var flowCount, probeCount, longLivedCount int
		var packets packetSchedule
		forEachConnection(scenario, func(connection *conn) {
			flowCount++
			if connection.label == finding.Probing {
				probeCount++
			}
			packets.loadConnection(connection)
			if packets.lastPacketTime-connection.start > 2*time.Hour {
				longLivedCount++
			}
		})
		if flowCount < 300_000 || flowCount > 500_000 || probeCount < 3000 || longLivedCount < 100 ||
			len(scenario.GroundTruth()) != defaultAttackCount ||
			len(scenario.hosts) < 500 {
			t.Errorf("seed %d: %d flows, %d probes, %d long-lived, %d attacks, %d addresses",
				seed, flowCount, probeCount, longLivedCount, len(scenario.GroundTruth()), len(scenario.hosts))
		}
	}
}

func TestCustomerTrafficHasDailyAndWeeklyCycles(t *testing.T) {
	scenario := newTestScenario(t, Settings{HostCount: 100, Duration: 7 * day, Attacks: "none"})
	var byHour [24]int
	var byDay [7]int
	forEachConnection(scenario, func(connection *conn) {
		if connection.client.isExternal() && connection.service == httpsProfile.service {
			byHour[connection.start%day/time.Hour]++
			byDay[connection.start/day]++
		}
	})
	troughCount := byHour[scenario.loadCurve.troughOffset/time.Hour]
	peakCount := byHour[(scenario.loadCurve.troughOffset+day/2)%day/time.Hour]
	if peakCount < 2*troughCount {
		t.Errorf("%d connections in the peak hour and %d in the trough hour", peakCount, troughCount)
	}
	if weekday, weekendMean := (byDay[0]+byDay[1]+byDay[2]+byDay[3]+byDay[4])/5, (byDay[5]+byDay[6])/2; weekendMean > weekday*9/10 {
		t.Errorf("connections by day: %v", byDay)
	}
}

func TestAttacksDoNotChangeBackgroundTraffic(t *testing.T) {
	listBackground := func(attacks string) (connections []conn) {
		scenario := newTestScenario(t, Settings{HostCount: 30, Duration: 2 * time.Hour, Attacks: attacks})
		forEachConnection(scenario, func(connection *conn) {
			if connection.label == "" || connection.label == finding.Probing {
				connections = append(connections, *connection)
			}
		})
		return connections
	}
	withoutAttacks := listBackground("none")
	withAttacks := listBackground("all")
	if len(withoutAttacks) != len(withAttacks) {
		t.Fatalf("%d connections became %d", len(withoutAttacks), len(withAttacks))
	}
	for i, expected := range withoutAttacks {
		if actual := withAttacks[i]; expected.start != actual.start || expected.server.addr != actual.server.addr ||
			expected.dataExchange != actual.dataExchange {
			t.Fatalf("%+v became %+v", expected, actual)
		}
	}
}

func TestAttackVariantsDependOnSeed(t *testing.T) {
	variants := map[string]bool{}
	firstOctets := map[byte]bool{}
	var earlyCount, translatedCount int
	for seed := range uint64(60) {
		scenario := newTestScenario(t, Settings{Seed: seed, Attacks: "all:quiet"})
		for _, attack := range scenario.GroundTruth() {
			variants[string(attack.Kind)+" "+attack.Variant] = true
			firstOctets[attack.Sources[0].As4()[0]] = true
			if attack.FirstSeen.Sub(scenario.start) < time.Hour {
				earlyCount++
			}
			if attack.Gateway.IsValid() {
				translatedCount++
			}
		}
	}
	if len(variants) < 28 || len(firstOctets) < 40 || earlyCount < 20 || translatedCount < 100 {
		t.Errorf("%d variants from %d /8 networks; %d in the first hour and %d through NAT",
			len(variants), len(firstOctets), earlyCount, translatedCount)
	}
}

func TestInvalidSettingsErrors(t *testing.T) {
	for expected, settings := range map[string]Settings{
		"use 25 to 20000":                {HostCount: 3},
		"use one minute to 90 days":      {Duration: -time.Hour},
		"use 1971 to 2100":               {Start: time.Unix(1, 0)},
		"use a positive number":          {FlowCount: -1},
		`"worm" is not an attack`:        {Attacks: "sweep, Worm"},
		`"deafening" is not an intensit`: {Attacks: "flood:deafening"},
		`"worm" is not a look-alike`:     {LookAlikes: "rollout, Worm"},
		"the attacks alone have":         {Attacks: "port-scan:loud", FlowCount: 1000},
	} {
		if _, err := New(t.Context(), settings); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%+v: actual %v, expected %q", settings, err, expected)
		}
	}
}

func TestWriteStopsOnFailure(t *testing.T) {
	scenario := newTestScenario(t, Settings{Duration: maxDuration, HostCount: 100, Attacks: "none"})
	reader, closedPipe := io.Pipe()
	reader.Close()
	canceledContext, cancel := context.WithCancel(t.Context())
	cancel()
	for _, format := range allFormats {
		if err := scenario.Write(t.Context(), closedPipe, OutputOptions{Format: format}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s into a closed pipe: %v", format, err)
		}
		if err := scenario.Write(canceledContext, io.Discard, OutputOptions{Format: format}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s after cancellation: %v", format, err)
		}
	}
}

func TestMemoryDoesNotGrowWithDuration(t *testing.T) {
	measureAllocation := func(format Format, duration time.Duration) uint64 {
		scenario := newTestScenario(t, Settings{HostCount: 25, Duration: duration, Attacks: "none"})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if err := scenario.Write(t.Context(), io.Discard, OutputOptions{Format: format}); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	for _, format := range allFormats {
		shortRunBytes := measureAllocation(format, day)
		longRunBytes := measureAllocation(format, 3*day)
		if longRunBytes > 2*shortRunBytes {
			t.Errorf("%s: %d bytes allocated for a day and %d for three", format, shortRunBytes, longRunBytes)
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	const flowCount = 500_000
	scenario := newTestScenario(b, Settings{FlowCount: flowCount})
	for _, format := range allFormats {
		b.Run(string(format), func(b *testing.B) {
			for b.Loop() {
				if err := scenario.Write(b.Context(), io.Discard, OutputOptions{Format: format}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N)*flowCount/b.Elapsed().Seconds(), "connections/s")
		})
	}
}
