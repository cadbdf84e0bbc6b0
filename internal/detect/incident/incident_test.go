package incident_test

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

var startTime = time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC)

func makeAddr(n int) flow.Addr {
	return flow.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)})
}

// makeFlow returns a 100-byte flow from client to 10.0.0.0 that starts at an offset from
// startTime.
func makeFlow(client int, port uint16, after time.Duration) *flow.Flow {
	start := startTime.Add(after).UnixNano()
	return &flow.Flow{
		Start: start, End: start + int64(time.Second), Src: makeAddr(client), Dst: makeAddr(0), DstPort: port, Proto: flow.TCP, SrcBytes: 60, DstBytes: 40,
		Traits: flow.HasTime | flow.HasAddrs | flow.HasDstPort | flow.HasProto | flow.HasBytes,
	}
}

func newBuilder(rules *suppress.Rules, findings ...finding.Finding) *incident.Builder {
	builder := incident.NewBuilder(incident.Settings{Names: new(flow.Names), Rules: rules})
	builder.Open(findings)
	return builder
}

func buildIncident(flows ...*flow.Flow) incident.Incident {
	builder := newBuilder(nil, finding.Finding{Kind: finding.Flood, Severity: finding.High})
	for _, f := range flows {
		builder.Add(0, incident.NewWeightedFlow(f, ""))
	}
	incidents, _, _ := builder.Finish()
	return incidents[0]
}

func TestIDIsStable(t *testing.T) {
	f := finding.Finding{Kind: finding.Beacon, PrimaryHost: flow.Host{Addr: makeAddr(1)}, FirstWindow: flow.WindowAt(startTime.UnixNano()), Variant: "203.0.113.9"}
	const stored = "3ba47c6812695faf4d1f773221b9e215"
	updatedFinding := f
	updatedFinding.Severity = finding.Critical
	updatedFinding.Summary = "It went on."
	if incident.ID(&f) != stored || incident.ID(&updatedFinding) != stored {
		t.Errorf("ids %s and %s", incident.ID(&f), incident.ID(&updatedFinding))
	}
	otherScope := f
	otherScope.PrimaryHost.Scope = flow.ScopeOf("", "vpc-1")
	if incident.ID(&otherScope) == stored {
		t.Error("the same address in another VPC has the same id")
	}
}

func TestListsAreTruncatedAndCountsExact(t *testing.T) {
	flows := []*flow.Flow{makeFlow(77, 443, 3*time.Hour)}
	for i := range 100 {
		flows = append(flows, makeFlow(1+i, 443, time.Duration(i)*time.Minute))
	}
	in := buildIncident(flows...)
	if len(in.Sources) != 20 || in.Sources[0] != "10.0.0.77" || in.SourceCount != 100 || in.TargetCount != 1 || in.Flows != 101 || *in.Bytes != 10_100 ||
		!in.FirstSeen.Equal(startTime) || !in.LastSeen.Equal(startTime.Add(3*time.Hour+time.Second)) {
		t.Errorf("%+v", in)
	}
	var timelineFlowCount int64
	for _, period := range in.Timeline {
		timelineFlowCount += period.Flows
	}
	if timelineFlowCount != in.Flows {
		t.Errorf("the timeline has %d flows", timelineFlowCount)
	}
}

func TestSourceCountEstimateIsOrderIndependent(t *testing.T) {
	const sources = 300_000
	flows := make([]*flow.Flow, sources)
	for i := range flows {
		flows[i] = makeFlow(1+i, 443, time.Duration(i)*time.Millisecond)
	}
	expected := buildIncident(flows...)
	if math.Abs(float64(expected.SourceCount)/sources-1) > 0.02 {
		t.Errorf("%d sources", expected.SourceCount)
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(sources, func(i, j int) { flows[i], flows[j] = flows[j], flows[i] })
	if diff := cmp.Diff(expected, buildIncident(flows...)); diff != "" {
		t.Error(diff)
	}
}

func TestMissingFieldsAreOmitted(t *testing.T) {
	if in := buildIncident(&flow.Flow{}); in.Bytes != nil || !in.FirstSeen.IsZero() || in.Sources != nil || in.Ports != nil || in.Flows != 1 {
		t.Errorf("%+v", in)
	}
}

func TestIncidentsAreSortedBySeverityWithProbingLast(t *testing.T) {
	builder := newBuilder(nil,
		finding.Finding{Kind: finding.Probing, Severity: finding.Low}, finding.Finding{Kind: finding.Anomaly, Severity: finding.Low},
		finding.Finding{Kind: finding.Sweep, Severity: finding.Critical}, finding.Finding{Kind: finding.Beacon, Severity: finding.High})
	for _, index := range []int{0, 1, 3} {
		builder.Add(index, incident.NewWeightedFlow(makeFlow(1, 443, 0), ""))
	}
	if _, sortedIndexes, _ := builder.Finish(); !slices.Equal(sortedIndexes, []int{2, 1, -1, 0}) {
		t.Errorf("places %v", sortedIndexes)
	}
}

func TestFindRelatedRequiresSameHostsPortAndTime(t *testing.T) {
	builder := newBuilder(nil, finding.Finding{Kind: finding.Beacon})
	builder.Add(0, incident.NewWeightedFlow(makeFlow(1, 4444, 0), ""))
	for f, expected := range map[*flow.Flow]bool{
		makeFlow(1, 4444, 30*time.Minute): true,
		makeFlow(1, 4444, 5*time.Hour):    false,
		makeFlow(2, 4444, 0):              false,
		makeFlow(1, 80, 0):                false,
	} {
		if _, isRelated := builder.FindRelated(f); isRelated != expected {
			t.Errorf("%+v: related is %t", f, isRelated)
		}
	}
}

func TestRuleSuppressesOnlyMatchingFlows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte("- {reason: ours, source: 10.0.0.1}"), 0o600); err != nil {
		t.Fatal(err)
	}
	rules, err := suppress.Load(path, startTime)
	if err != nil {
		t.Fatal(err)
	}
	builder := newBuilder(rules, finding.Finding{Kind: finding.Sweep}, finding.Finding{Kind: finding.Flood})
	builder.Add(0, incident.NewWeightedFlow(makeFlow(1, 22, 0), ""))
	builder.Add(1, incident.NewWeightedFlow(makeFlow(1, 80, 0), ""))
	builder.Add(1, incident.NewWeightedFlow(makeFlow(2, 80, 0), ""))
	incidents, _, suppressed := builder.Finish()
	if len(incidents) != 1 || !slices.Equal(incidents[0].Sources, []string{"10.0.0.2"}) ||
		!slices.Equal(suppressed, []incident.Suppressed{{Reason: "ours", Incidents: 1, Flows: 2}}) {
		t.Errorf("%+v, and suppressed %+v", incidents, suppressed)
	}
}

func TestWeightedFlowEqualsItsIndividualFlows(t *testing.T) {
	const flowCount = 30
	var flows []*flow.Flow
	for i := range flowCount {
		flows = append(flows, makeFlow(1, 443, time.Duration(i)*time.Minute))
	}
	last := flows[flowCount-1]
	builder := newBuilder(nil, finding.Finding{Kind: finding.Flood, Severity: finding.High})
	builder.Add(0, incident.WeightedFlow{
		Flow: flows[0], FlowCount: flowCount, ByteCount: flowCount * last.Bytes(), LastStart: last.Start, LastEnd: last.End,
	})
	incidents, _, _ := builder.Finish()
	diff := cmp.Diff(buildIncident(flows...), incidents[0])
	if diff != "" {
		t.Error(diff)
	}
}

func TestScaleIsUnbiasedOnAHashSample(t *testing.T) {
	const flowCount, rate = 100_000, 0.4
	var estimate int64
	for i := range flowCount {
		f := makeFlow(1, 443, time.Duration(i))
		f.Traits |= flow.HasPorts
		if f.SampleHash() < rate {
			estimate += incident.NewWeightedFlow(f, "").Scale(1 / rate).FlowCount
		}
	}
	if math.Abs(float64(estimate)/flowCount-1) > 0.02 {
		t.Errorf("estimated %d flows, expected about %d", estimate, flowCount)
	}
}

func TestIDsAreDistinct(t *testing.T) {
	f := finding.Finding{Kind: finding.Flood, Severity: finding.High}
	builder := newBuilder(nil, f, f, f)
	for i := range 3 {
		builder.Add(i, incident.NewWeightedFlow(makeFlow(i+1, 80, time.Duration(3-i)*time.Minute), ""))
	}
	incidents, _, _ := builder.Finish()
	ids := []string{incidents[0].ID, incidents[1].ID, incidents[2].ID}
	if ids[2] != incident.ID(&f) || ids[0] == ids[1] || slices.Contains(ids[:2], ids[2]) {
		t.Errorf("ids %q, expected them to differ and the earliest to be %s", ids, incident.ID(&f))
	}
}
