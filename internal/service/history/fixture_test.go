package history

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/rows"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

var firstDay = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

type fixture struct {
	*History
	t     *testing.T
	names *flow.Names
	now   time.Time
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	database, err := store.Open(t.Context(), t.TempDir())
	requireNoError(t, err)
	t.Cleanup(func() { database.Close() })
	f := &fixture{History: &History{store: database}, t: t, names: new(flow.Names), now: firstDay}
	f.reopen()
	return f
}

func (f *fixture) reopen() {
	f.t.Helper()
	var err error
	f.History, err = Open(f.t.Context(), f.store, Options{Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return f.now }})
	requireNoError(f.t, err)
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func commitNothing(*store.Tx) error { return nil }

// addFlows commits flows as final segments.
func (f *fixture) addFlows(flows []flow.Flow) {
	f.t.Helper()
	writer := f.NewWriter(f.names, nil)
	requireNoError(f.t, writer.Add(flows))
	requireNoError(f.t, writer.Commit(f.t.Context(), commitNothing))
}

func (f *fixture) listFiles() []string {
	paths, _ := filepath.Glob(filepath.Join(f.directory, "date=*", "*"))
	return paths
}

// checkContent fails unless the history holds exactly the expected flows.
func (f *fixture) checkContent(expected []flow.Flow) {
	f.t.Helper()
	names := new(flow.Names)
	var actual []flow.Flow
	_, err := f.NewSearcher(flow.HomeNetworks{}).VisitFlows(f.t.Context(), Query{}, names, func(batch *flow.Batch) error {
		actual = append(actual, batch.Flows...)
		return nil
	})
	requireNoError(f.t, err)
	if !slices.Equal(formatRows(f.t, actual, names), formatRows(f.t, expected, f.names)) {
		f.t.Fatalf("the history has %d flows, which differ from the %d expected", len(actual), len(expected))
	}
}

// formatRows returns the sorted CSV rows of flows, with the fields that CSV lacks.
func formatRows(t *testing.T, flows []flow.Flow, names *flow.Names) []string {
	t.Helper()
	var text bytes.Buffer
	writer := rows.ListFormats()[0].New(&text, names)
	requireNoError(t, writer.Write(&flow.Batch{Flows: flows}))
	requireNoError(t, writer.Close())
	lines := strings.Split(strings.TrimSpace(text.String()), "\n")[1:]
	for i, f := range flows {
		lines[i] += fmt.Sprint(" ", f.Traits, f.Side, f.SrcScope, f.DstScope, f.Sampling)
	}
	slices.Sort(lines)
	return lines
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func generateAddress(random *rand.Rand) netip.Addr {
	host := random.IntN(1 + random.IntN(200))
	return netip.MustParseAddr(fmt.Sprintf(pick(random, "10.0.1.%d", "10.0.2.%d", "10.9.0.%d", "198.51.100.%d", "2001:db8::1:%d"), host))
}

// generateFlows returns flows in time order, of which some lack each optional column.
func generateFlows(seed uint64, names *flow.Names, flowCount int, start time.Time, duration time.Duration) []flow.Flow {
	random := rand.New(rand.NewPCG(seed, 1))
	generateAsset := func() flow.AssetID {
		return names.Assets.Add(flow.Asset{
			Instance: pick(random, "", "i-1", "i-2"), Workload: pick(random, "", "prod/web", "prod/db", "test/web"),
			ASN: pick[uint32](random, 0, 64500), Country: pick(random, "", "NL"),
		})
	}
	flows := make([]flow.Flow, flowCount)
	for i := range flows {
		f := &flows[i]
		*f = flow.Flow{
			Start:  start.Add(duration / time.Duration(flowCount) * time.Duration(i)).Truncate(time.Millisecond).UnixNano(),
			Traits: flow.HasTime | flow.HasDuration | flow.HasAddrs | flow.HasProto | flow.HasPackets,
			Src:    flow.AddrFrom(generateAddress(random)), Dst: flow.AddrFrom(generateAddress(random)),
			Proto: pick(random, flow.TCP, flow.TCP, flow.UDP, 1, 253), Outcome: flow.Outcome(random.IntN(5)), Side: flow.Side(random.IntN(4)),
			SrcPackets: random.Uint64N(100), DstPackets: random.Uint64N(100), Sampling: pick[uint32](random, 0, 0, 100),
			File: names.Files.Add(pick(random, "a.log", "b.log")), Line: int64(i + 1),
			Observer: names.Assets.Add(flow.Asset{VPC: pick(random, "", "vpc-a", "vpc-b"), Account: "1234", Interface: pick(random, "", "eni-1")}),
			SrcAsset: generateAsset(), DstAsset: generateAsset(), Domain: names.Domains.Add(pick(random, "", "a.example.com", "example.org")),
		}
		f.End = f.Start + random.Int64N(600e6)*1000
		f.SetScope(flow.ScopeOf("", pick(random, "", "vpc-a")))
		if f.Proto == flow.TCP || f.Proto == flow.UDP {
			f.Traits |= flow.HasPorts | flow.HasFlags
			f.SrcPort = uint16(random.Uint32())
			f.DstPort = pick(random, 22, 53, 443, 443, uint16(3000+random.IntN(400)))
			f.SrcFlags = pick(random, flow.SYN, flow.SYN|flow.ACK)
			f.DstFlags = pick(random, 0, flow.RST)
		}
		if random.IntN(20) > 0 {
			f.Traits |= flow.HasBytes
			f.SrcBytes = random.Uint64N(1 << random.IntN(34))
			f.DstBytes = random.Uint64N(1 << random.IntN(34))
			f.Layer = flow.Layer(random.IntN(3))
		}
	}
	return flows
}
