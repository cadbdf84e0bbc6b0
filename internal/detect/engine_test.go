package detect_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// formatOutline lists the severity and kind of each finding.
func formatOutline(result *detect.Result) string {
	var lines []string
	for _, foundFinding := range result.Findings {
		lines = append(lines, foundFinding.Severity.String()+" "+string(foundFinding.Kind))
	}
	return strings.Join(lines, ", ")
}

func learnEncodedBaseline(tb testing.TB, flows []flow.Flow, workerCount int) []byte {
	tb.Helper()
	learnedBaseline, _, err := detect.LearnBaseline(tb.Context(), newSpool(tb, flows), detect.Options{WorkerCount: workerCount})
	if err != nil {
		tb.Fatal(err)
	}
	storedBytes, err := learnedBaseline.MarshalBinary()
	if err != nil {
		tb.Fatal(err)
	}
	return storedBytes
}

func TestResultIsIndependentOfFlowOrderAndWorkerCount(t *testing.T) {
	traffic := newTrafficBuilder()
	traffic.addBackground(25, 2*day)
	for _, attack := range attackScenarios {
		attack.add(traffic)
	}
	benignScenarios["flash crowd"](traffic, hour)
	benignScenarios["busy proxy"](traffic, 2*hour)
	expected, expectedBaseline := runDetectors(t, newSpool(t, traffic.flows), detect.Options{WorkerCount: 1}), learnEncodedBaseline(t, traffic.flows, 1)
	if len(expected.Findings) < 10 {
		t.Fatalf("only %s", formatOutline(expected))
	}
	for _, workerCount := range []int{1, 2, 8} {
		traffic.Shuffle(len(traffic.flows), func(i, j int) { traffic.flows[i], traffic.flows[j] = traffic.flows[j], traffic.flows[i] })
		if diff := cmp.Diff(expected.Findings, runDetectors(t, newSpool(t, traffic.flows), detect.Options{WorkerCount: workerCount}).Findings); diff != "" {
			t.Errorf("%d workers: %s", workerCount, diff)
		}
		if !bytes.Equal(learnEncodedBaseline(t, traffic.flows, workerCount), expectedBaseline) {
			t.Errorf("%d workers learned a different baseline", workerCount)
		}
	}
}

func TestSpoofedFloodIsBoundedAndPreservesOtherFindings(t *testing.T) {
	const spoofedCount = 2_000_000
	traffic := newTrafficBuilder()
	repeatEvenly(300, 0, minute, func(offset time.Duration, i int) {
		traffic.addProbe(offset, internalClient, offsetAddress("10.0.5.1", 0), uint16(1+i), flow.Refused)
	})
	repeatEvenly(200, 0, 10*minute, func(offset time.Duration, _ int) { traffic.addSession(offset, externalHost, server, 22, 1500, 2400) })
	hourly := summary.New(traffic.flows[0].Window(), summary.DefaultCapacity)
	hourly.Add(traffic.flows, nil)
	repeatEvenly(spoofedCount, 0, 10*minute, func(offset time.Duration, i int) {
		traffic.flows = traffic.flows[:0]
		traffic.addProbe(offset, offsetAddress("45.0.0.1", i), server, 443, flow.Unanswered)
		hourly.Add(traffic.flows, nil)
	})
	engine := detect.NewEngine(detect.Options{})
	engine.Observe(hourly)
	result := engine.Evaluate()

	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	runtime.KeepAlive(engine)
	if memory.HeapAlloc > 200e6 {
		t.Errorf("%d MB in use", memory.HeapAlloc/1e6)
	}
	if actual := formatOutline(result); actual != "high flood, medium port-scan, medium brute-force" {
		t.Fatalf("found %s", actual)
	}
	if rate := result.Findings[0].Evidence[0].Observed; rate < 0.9*spoofedCount/600 || rate > 1.1*spoofedCount/600 {
		t.Errorf("estimated %v connections a second", rate)
	}
	if index, isMatched := result.MatchFlow(&traffic.flows[0]); !isMatched || index != 0 {
		t.Error("the flood does not match a spoofed flow")
	}
	if !strings.Contains(strings.Join(result.Warnings, " "), "estimates") {
		t.Errorf("warnings: %q", result.Warnings)
	}
}

func TestBaselineLearnsBackupsButNotAttacks(t *testing.T) {
	traffic := newTrafficBuilder()
	traffic.addBackground(25, day)
	traffic.addSession(3*hour, offsetAddress("10.0.3.1", 0), offsetAddress("45.0.0.1", 0), 443, 4e9, 9000)
	traffic.repeatPeriodically(minute, 0.2, 9*hour, 5*hour, func(offset time.Duration) {
		traffic.addProbe(offset, internalClient, externalHost, 6667, flow.Unanswered)
	})
	if actual := formatOutline(runDetectors(t, newSpool(t, traffic.flows), detect.Options{})); actual != "critical beacon, medium exfiltration" {
		t.Fatalf("without a baseline: %s", actual)
	}
	learnedBaseline := new(baseline.Baseline)
	if err := learnedBaseline.UnmarshalBinary(learnEncodedBaseline(t, traffic.flows, 1)); err != nil {
		t.Fatal(err)
	}
	if actual := formatOutline(runDetectors(t, newSpool(t, traffic.flows), detect.Options{Baseline: learnedBaseline})); actual != "critical beacon" {
		t.Errorf("with a baseline: %s", actual)
	}
}

func TestCorrelationOnOneHostRaisesSeverity(t *testing.T) {
	traffic := newTrafficBuilder()
	traffic.addBackground(25, 8*hour)
	repeatEvenly(254, hour, minute, func(offset time.Duration, i int) {
		traffic.addProbe(offset, internalClient, offsetAddress("10.0.5.1", i), 445, flow.Unanswered)
	})
	traffic.addSession(3*hour, internalClient, externalHost, 443, 4e9, 9000)
	result := runDetectors(t, newSpool(t, traffic.flows), detect.Options{})
	if actual := formatOutline(result); actual != "high sweep, high exfiltration" {
		t.Fatalf("found %s", actual)
	}
	if actual := result.Findings[0].Summary; !strings.HasSuffix(actual, "also involved in exfiltration activity.") {
		t.Errorf("summary %q does not name the related kind", actual)
	}
}

func TestWorkloadsShareBaselineAndAppearInSummary(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hosts.csv")
	if err := os.WriteFile(path, []byte("address,name,workload\n10.0.3.1,db-1,db\n10.0.3.2,web-1,web\n10.0.4.1,db-2,db\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	hosts, err := inventory.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	traffic := newTrafficBuilder()
	traffic.addBackground(25, 8*hour)
	for _, sender := range []string{"10.0.3.1", "10.0.3.2", "10.0.4.1"} {
		traffic.addSession(3*hour, offsetAddress(sender, 0), externalHost, 443, 4e9, 9000)
	}
	foundFindings := runDetectors(t, newSpool(t, traffic.flows), detect.Options{Inventory: hosts}).Findings
	if len(foundFindings) != 1 || !strings.HasPrefix(foundFindings[0].Summary, "web-1 (10.0.3.2) uploaded") {
		t.Errorf("found %+v", foundFindings)
	}
}

func TestWarningsNameMissingFields(t *testing.T) {
	for expected, change := range map[string]func(*flow.Flow){
		"no addresses":      func(f *flow.Flow) { f.Traits &^= flow.HasAddrs },
		"no times":          func(f *flow.Flow) { f.Traits, f.Start, f.End = f.Traits&^flow.HasTime, 0, 0 },
		"no ports":          func(f *flow.Flow) { f.Traits, f.DstPort = f.Traits&^flow.HasPorts, 0 },
		"no byte counts":    func(f *flow.Flow) { f.Traits &^= flow.HasBytes },
		"sampled":           func(f *flow.Flow) { f.Traits |= flow.Sampled },
		"--home":            func(f *flow.Flow) { f.Src[12], f.Dst[12] = 45, 45 },
		"only 1 clock hour": func(f *flow.Flow) { f.Start, f.End = int64(startTime), int64(startTime) },
	} {
		traffic := newTrafficBuilder()
		traffic.addBackground(3, 2*day)
		for i := range traffic.flows {
			change(&traffic.flows[i])
		}
		if warnings := runDetectors(t, newSpool(t, traffic.flows), detect.Options{}).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], expected) {
			t.Errorf("warnings %q, expected one with %q", warnings, expected)
		}
	}
}

func TestAvailabilityListsEveryFlowDetector(t *testing.T) {
	const otherKindCount = 5 // anomaly, dns-tunnel, dga, indicator and rule
	availabilities := detect.CheckAvailability(allTraits &^ flow.HasTime)
	var unavailable []finding.Kind
	for _, availability := range availabilities {
		if slices.Equal(availability.MissingFields, []string{"times"}) {
			unavailable = append(unavailable, availability.Kind)
		}
	}
	var expected []finding.Kind
	for _, availability := range availabilities {
		if detect.DescribeKind(availability.Kind).RequiredFields&flow.HasTime != 0 {
			expected = append(expected, availability.Kind)
		}
	}
	if !slices.Contains(expected, finding.Beacon) || len(availabilities) != len(detect.Kinds())-otherKindCount || !slices.Equal(unavailable, expected) {
		t.Errorf("availabilities %+v", availabilities)
	}
}

func FuzzStoredBaseline(f *testing.F) {
	traffic := newTrafficBuilder()
	traffic.addBackground(1, hour)
	benignScenarios["job over SSH"](traffic, hour)
	storedBytes := learnEncodedBaseline(f, traffic.flows, 1)
	f.Add(storedBytes)
	f.Add(storedBytes[:len(storedBytes)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		var learnedBaseline baseline.Baseline
		if learnedBaseline.UnmarshalBinary(data) != nil {
			return
		}
		encodedBytes, err := learnedBaseline.MarshalBinary()
		if err != nil || len(encodedBytes) > len(data) || bytes.Equal(data, storedBytes) && !bytes.Equal(encodedBytes, storedBytes) {
			t.Fatalf("%d bytes became %d: %v", len(data), len(encodedBytes), err)
		}
		runDetectors(t, newSpool(t, traffic.flows), detect.Options{Baseline: &learnedBaseline})
	})
}
