package detect_test

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

const (
	day = 24 * time.Hour
	// startTime is 2026-01-05, 00:00 UTC.
	startTime = 1767571200 * time.Second

	allTraits = flow.HasTime | flow.HasDuration | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes
)

// trafficBuilder generates flows. Attack flows have Line 1.
type trafficBuilder struct {
	*rand.Rand
	flows []flow.Flow
}

func newTrafficBuilder() *trafficBuilder { return &trafficBuilder{Rand: rand.New(rand.NewPCG(1, 2))} }

// offsetAddress returns the IPv4 address that is count after first.
func offsetAddress(first string, count int) flow.Addr {
	b := netip.MustParseAddr(first).As4()
	sum := int(b[1])<<16 + int(b[2])<<8 + int(b[3]) + count
	return flow.AddrFrom4([4]byte{b[0], byte(sum >> 16), byte(sum >> 8), byte(sum)})
}

var (
	server         = offsetAddress("10.0.1.20", 0)
	internalClient = offsetAddress("10.0.2.5", 0)
	externalHost   = offsetAddress("203.0.113.9", 0)
)

// addSession adds an answered TCP connection.
func (t *trafficBuilder) addSession(offset time.Duration, client, server flow.Addr, port uint16, sentBytes, receivedBytes uint64) *flow.Flow {
	t.flows = append(t.flows, flow.Flow{
		Start: int64(startTime + offset), End: int64(startTime + offset + 2*time.Second), Src: client, Dst: server,
		SrcPort: uint16(40000 + t.IntN(20000)), DstPort: port, Proto: flow.TCP, Outcome: flow.Answered, Traits: allTraits,
		SrcPackets: 6 + sentBytes/1400 + receivedBytes/2800, SrcBytes: 320 + sentBytes, DstPackets: 5 + receivedBytes/1400 + sentBytes/2800, DstBytes: 270 + receivedBytes,
	})
	return &t.flows[len(t.flows)-1]
}

// addProbe adds a SYN that fails.
func (t *trafficBuilder) addProbe(offset time.Duration, client, server flow.Addr, port uint16, outcome flow.Outcome) *flow.Flow {
	f := t.addSession(offset, client, server, port, 0, 0)
	f.End, f.Outcome, f.SrcPackets, f.SrcBytes, f.DstPackets, f.DstBytes = f.Start, outcome, 1, 44, 0, 0
	return f
}

// markAttack marks the flows that add generates.
func (t *trafficBuilder) markAttack(add func()) {
	start := len(t.flows)
	add()
	for i := start; i < len(t.flows); i++ {
		t.flows[i].Line = 1
	}
}

// repeatEvenly calls add count times at equal intervals over duration.
func repeatEvenly(count int, start, duration time.Duration, add func(offset time.Duration, i int)) {
	for i := range count {
		add(start+duration/time.Duration(count)*time.Duration(i), i)
	}
}

// repeatPeriodically calls add at intervals of period, each varied by up to the fraction jitter.
func (t *trafficBuilder) repeatPeriodically(period time.Duration, jitter float64, start, duration time.Duration, add func(offset time.Duration)) {
	for offset := start; offset < start+duration; offset += time.Duration(float64(period) * (1 + jitter*(2*t.Float64()-1))) {
		add(offset)
	}
}

// addBackground adds hosts that browse, and use the server and a file share.
func (t *trafficBuilder) addBackground(hostCount int, duration time.Duration) {
	for i := range hostCount {
		client := offsetAddress("10.0.2.1", i)
		t.repeatPeriodically(10*time.Minute, 1, 0, duration, func(offset time.Duration) {
			t.addSession(offset, client, offsetAddress("93.184.0.1", 300*t.IntN(50)), 443, t.Uint64N(5000), t.Uint64N(500_000))
			t.addSession(offset, client, server, 443, t.Uint64N(2000), t.Uint64N(50_000))
			t.addSession(offset, client, offsetAddress("10.0.1.30", 0), 445, t.Uint64N(90_000), t.Uint64N(90_000))
		})
	}
}

func newSpool(tb testing.TB, flows []flow.Flow) *spool.Flows {
	tb.Helper()
	s := spool.NewFlows(spool.NewStore(1 << 30))
	if err := s.Add(&flow.Batch{Flows: flows}); err != nil {
		tb.Fatal(err)
	}
	return s
}

func runDetectors(tb testing.TB, flows *spool.Flows, options detect.Options) *detect.Result {
	tb.Helper()
	result, err := detect.Run(tb.Context(), flows, options)
	if err != nil {
		tb.Fatal(err)
	}
	return result
}
