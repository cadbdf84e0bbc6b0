package live_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// The traffic starts on a Monday, and the clock is a year later.
var (
	trafficStart = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	clockStart   = trafficStart.AddDate(1, 0, 0)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture is a running service that receives flows through Apply.
type fixture struct {
	*live.Service
	t     *testing.T
	store *store.Store
	// clockOffset is added to clockStart to give the current time.
	clockOffset atomic.Int64
	stop        func()
	// expectedProblem, if set, is the prefix of the health problems that do not fail the test.
	expectedProblem string
}

func startService(t *testing.T, dir string, options live.Options) *fixture {
	t.Helper()
	h := &fixture{t: t, store: must(store.Open(t.Context(), dir))}
	options.Now = func() time.Time { return clockStart.Add(time.Duration(h.clockOffset.Load())) }
	options.Training = model.Options{Seed: 1, Epochs: 10}
	h.Service = must(live.New(t.Context(), h.store, options))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- h.Run(ctx) }()
	h.stop = func() {
		h.stop = func() {}
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
		h.store.Close()
	}
	t.Cleanup(func() { h.stop() })
	return h
}

func (h *fixture) waitUntil(description string, condition func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		problems := slices.DeleteFunc(h.Health().Problems, func(problem string) bool {
			return h.expectedProblem != "" && strings.HasPrefix(problem, h.expectedProblem)
		})
		if len(problems) > 0 || time.Now().After(deadline) {
			h.t.Fatalf("failed while waiting until %s: problems %q", description, problems)
		}
	}
}

func (h *fixture) waitUntilIdle() {
	h.t.Helper()
	h.waitUntil("the service is idle", func() bool { return h.Health().Idle })
}

// sendFlows applies flows, and waits until they are analyzed.
func (h *fixture) sendFlows(flows ...[]flow.Flow) {
	h.t.Helper()
	all := slices.Concat(flows...)
	envelope := digest.Envelope{Records: []*flow.Batch{{Flows: all}}, ReadCount: int64(len(all))}
	must(0, h.Apply(h.t.Context(), must(envelope.Encode(new(flow.Names))), nil))
	must(0, h.Sync(h.t.Context()))
	h.waitUntilIdle()
}

func (h *fixture) findIncidents(kind finding.Kind) []store.Incident {
	return must(h.QueryIncidents(h.t.Context(), store.Query{Kinds: []finding.Kind{kind}, NewestFirst: true})).Incidents
}

// requireOnePortScan returns the only port scan incident, and fails if there is not exactly one.
func (h *fixture) requireOnePortScan() store.Incident {
	h.t.Helper()
	foundIncidents := h.findIncidents(finding.PortScan)
	if len(foundIncidents) != 1 {
		h.t.Fatalf("%d port scans, expected 1: %+v", len(foundIncidents), foundIncidents)
	}
	return foundIncidents[0]
}

func timeAtHour(hours float64) time.Time {
	return trafficStart.Add(time.Duration(hours * float64(time.Hour)))
}

func newConnection(start time.Time, client, server string, port uint16, sent, received uint64) flow.Flow {
	f := flow.Flow{
		Start: start.UnixNano(), End: start.UnixNano() + int64(time.Second), Line: 1,
		Src: flow.AddrFrom(netip.MustParseAddr(client)), Dst: flow.AddrFrom(netip.MustParseAddr(server)), SrcPort: 40000, DstPort: port, Proto: flow.TCP,
		SrcPackets: 1 + sent/500, SrcBytes: sent, DstPackets: (received + 999) / 1000, DstBytes: received, Outcome: flow.Answered,
		Traits: flow.HasTime | flow.HasDuration | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes,
	}
	if received == 0 {
		f.Outcome = flow.Unanswered
	}
	return f
}

// generateBaselineFlows returns the traffic of ten hosts to an internal web server, for the hours in
// [from, to).
func generateBaselineFlows(from, to int) (flows []flow.Flow) {
	for hour := from; hour < to; hour++ {
		rng := rand.New(rand.NewPCG(uint64(hour), 0))
		for range 100 {
			client := fmt.Sprint("10.0.0.", 1+rng.IntN(10))
			flows = append(flows, newConnection(timeAtHour(float64(hour)+rng.Float64()*0.99), client, "10.0.1.1", 443,
				2000+rng.Uint64N(2000), 40_000+rng.Uint64N(40_000)))
		}
	}
	return flows
}

// generatePortScan returns probes of consecutive ports, starting at first, within one minute.
func generatePortScan(hour float64, source string, first, ports int) (flows []flow.Flow) {
	for i := range ports {
		flows = append(flows, newConnection(timeAtHour(hour).Add(time.Duration(i)*time.Millisecond), source, "10.0.1.9", uint16(first+i), 60, 0))
	}
	return flows
}

// generateAnomalousFlows returns traffic that no detector reports: uploads to the web server, from which
// the baseline only downloads.
func generateAnomalousFlows(from, to int, client string) (flows []flow.Flow) {
	for hour := from; hour < to; hour++ {
		rng := rand.New(rand.NewPCG(uint64(hour), 1))
		for range 40 {
			flows = append(flows, newConnection(timeAtHour(float64(hour)+rng.Float64()*0.99), client, "10.0.1.1", 443,
				200_000+rng.Uint64N(9000), 900+rng.Uint64N(90)))
		}
	}
	return flows
}
