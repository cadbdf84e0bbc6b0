package anomaly_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/anomaly"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// flowSet specifies flagged flows that are spread evenly over a number of hours.
type flowSet struct {
	flows, hours int
	model.Prediction
	// modify changes the ith flow, which is from 10.0.0.1 to 10.0.0.2 on port 443.
	modify func(i int, f *anomaly.FlaggedFlow)
}

var (
	novel         = model.Prediction{Alert: true, Novel: true, Score: 1.1, Class: model.UnknownClass}
	dense         = model.Prediction{Alert: true, DensityAnomaly: true, DensityRatio: 50, Score: 2, Class: model.UnknownClass}
	novelAndDense = model.Prediction{Alert: true, Novel: true, DensityAnomaly: true, DensityRatio: 50, Score: 2, Class: model.UnknownClass}
	classified    = model.Prediction{Alert: true, Score: 2, Class: 1}
)

func makeInternalAddr(n int) flow.Addr { return flow.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}) }

func removeAddresses(_ int, f *anomaly.FlaggedFlow) {
	f.Src = flow.Addr{}
	f.Dst = flow.Addr{}
	f.Traits &^= flow.HasAddrs
}

func newModel() *model.Model {
	baseline := model.ColumnProfile{Percentiles: []float32{9, 10, 11}}
	return &model.Model{Header: model.Header{
		Schema:  &table.Schema{Columns: []table.Column{{Name: "size"}, {Name: "time"}}},
		Profile: model.Profile{baseline, baseline}, Classes: []string{"benign", "Hulk"}, FPR: 0.001,
	}}
}

// group returns the findings for c, and the flow count of each.
func group(settings anomaly.Settings, c flowSet) ([]finding.Finding, []int) {
	findings, flowCounts, _ := groupWithLimits(settings, c)
	return findings, flowCounts
}

func groupWithLimits(settings anomaly.Settings, c flowSet) ([]finding.Finding, []int, map[int]int) {
	settings.Names = new(flow.Names)
	settings.Model = newModel()
	grouper := anomaly.NewGrouper(settings)
	flaggedFlows := make([]anomaly.FlaggedFlow, c.flows)
	for i := range flaggedFlows {
		start := flow.Window(500_000 + i*c.hours/c.flows).Start()
		flaggedFlows[i] = anomaly.FlaggedFlow{Weight: 1, Prediction: c.Prediction, Row: []float32{5000, 10}, Flow: &flow.Flow{
			Start: start, End: start, Src: makeInternalAddr(1), Dst: makeInternalAddr(2), DstPort: 443, Proto: flow.TCP, Outcome: flow.Answered,
			Traits: flow.HasTime | flow.HasAddrs | flow.HasDstPort | flow.HasProto,
		}}
		if c.modify != nil {
			c.modify(i, &flaggedFlows[i])
		}
		grouper.Count(&flaggedFlows[i])
	}
	var groupIndexes []int
	for i := range flaggedFlows {
		groupIndexes = append(groupIndexes, grouper.Add(&flaggedFlows[i]))
	}
	findings, findingIndexes, flowLimits := grouper.BuildFindings()
	flowCounts := make([]int, len(findings))
	for _, groupIndex := range groupIndexes {
		flowCounts[findingIndexes[groupIndex]]++
	}
	return findings, flowCounts, flowLimits
}

func TestSeverityDependsOnSignalCount(t *testing.T) {
	var untrustedSettings anomaly.Settings
	trustedSettings := anomaly.Settings{TrustedBaseline: true}
	makeSettingsWithFinding := func(window flow.Window) anomaly.Settings {
		host := flow.Host{Addr: makeInternalAddr(1)}
		return anomaly.Settings{BehaviorFindings: []finding.Finding{{Severity: finding.Medium, PrimaryHost: host, FirstWindow: window}}}
	}
	withSeriousFinding := makeSettingsWithFinding(500_000 - 2)
	for name, test := range map[string]struct {
		anomaly.Settings
		flowSet
		expectedSeverity finding.Severity
		expectedText     string
	}{
		"burst": {untrustedSettings, flowSet{300, 1, novelAndDense, nil}, finding.Low, "10.0.0.1 opened 300 flows of a type that is much rarer in the baseline, distinguished by high size."},
		"burst from a host with a serious finding": {withSeriousFinding, flowSet{300, 1, novelAndDense, nil}, finding.Medium, ""},
		"burst a day after a serious finding":      {makeSettingsWithFinding(500_000 - 24), flowSet{300, 1, novelAndDense, nil}, finding.Low, ""},
		"burst with a trusted baseline":            {trustedSettings, flowSet{300, 1, novelAndDense, nil}, finding.Medium, ""},
		"sustained":                                {untrustedSettings, flowSet{300, 3, novelAndDense, nil}, finding.Medium, ""},
		"too few flows":                            {trustedSettings, flowSet{90, 3, novelAndDense, nil}, finding.Low, ""},
		"low rate for a week":                      {trustedSettings, flowSet{300, 168, novel, nil}, finding.Low, "unlike the baseline"},
		"bulk with a trusted baseline":             {trustedSettings, flowSet{3000, 1, novelAndDense, nil}, finding.High, ""},
		"bulk without addresses":                   {untrustedSettings, flowSet{3000, 1, dense, removeAddresses}, finding.Medium, "Port 443/tcp received 3,000 flows"},
		"classified":                               {trustedSettings, flowSet{100, 1, classified, nil}, finding.High, "classifies as Hulk"},
		"deployment": {trustedSettings, flowSet{3000, 3, novelAndDense, func(i int, f *anomaly.FlaggedFlow) {
			f.Src, f.Dst = makeInternalAddr(10+i%20), flow.AddrFrom4([4]byte{203, 0, 113, byte(9 - i%6)})
		}}, finding.Low, "203.0.113.4 and other hosts in its subnet received 3,000 flows"},
		"outage": {trustedSettings, flowSet{3000, 3, novelAndDense, func(i int, f *anomaly.FlaggedFlow) {
			f.Src = makeInternalAddr(10 + i%5)
			f.Outcome = flow.Refused
		}}, finding.Low, "suggests a service outage"},
	} {
		findings, _ := group(test.Settings, test.flowSet)
		if len(findings) != 1 || findings[0].Severity != test.expectedSeverity || !strings.Contains(findings[0].Summary, test.expectedText) || len(findings[0].Evidence) == 0 {
			t.Errorf("%s: expected one %s finding, got %+v", name, test.expectedSeverity, findings)
		}
	}
}

func TestScoreGrowsWithFlowCountAndDeterminesSeverity(t *testing.T) {
	var totals []float64
	for flowCount := 10; flowCount < 3000; flowCount += flowCount / 4 {
		findings, _ := group(anomaly.Settings{TrustedBaseline: true}, flowSet{flowCount, 2, novelAndDense, nil})
		totals = append(totals, findings[0].Score.Total())
		if findings[0].Score.Severity() != findings[0].Severity {
			t.Errorf("%d flows are %s with score %v", flowCount, findings[0].Severity, findings[0].Score)
		}
	}
	if !slices.IsSorted(totals) || len(slices.Compact(slices.Clone(totals))) < 8 {
		t.Errorf("totals are %v, expected a gradual increase", totals)
	}
}

func TestIncidentalClientsAreGroupedSeparately(t *testing.T) {
	findings, flowCounts := group(anomaly.Settings{TrustedBaseline: true}, flowSet{404, 1, novelAndDense, func(i int, f *anomaly.FlaggedFlow) {
		if i < 4 {
			f.Src = makeInternalAddr(10 + i)
		}
	}})
	if !slices.Equal(flowCounts, []int{400, 4}) || findings[0].PrimaryHost.Addr != makeInternalAddr(1) || findings[0].Severity != finding.Medium {
		t.Errorf("findings %+v have flow counts %v", findings, flowCounts)
	}
}

func TestClustersWithSameTopFeatureAreMerged(t *testing.T) {
	findings, flowCounts := group(anomaly.Settings{}, flowSet{900, 1, dense, func(i int, f *anomaly.FlaggedFlow) {
		removeAddresses(i, f)
		f.DstPort = uint16(1 + i)
		f.Cluster = int32(1 + i%9)
		if f.Cluster > 6 {
			f.Row = []float32{10, 0}
		}
	}})
	if !slices.Equal(flowCounts, []int{600, 300}) || findings[0].Variant != "high size" || findings[1].Variant != "low time" {
		t.Errorf("findings %+v have flow counts %v", findings, flowCounts)
	}
}

func TestLowSeverityFindingCountIsBounded(t *testing.T) {
	const hosts = 5000 // exceeds the maximum number of groups
	findings, flowCounts := group(anomaly.Settings{}, flowSet{10 * hosts, 1, novel, func(i int, f *anomaly.FlaggedFlow) {
		f.Src, f.Dst = makeInternalAddr(i%hosts), makeInternalAddr(hosts+i)
	}})
	if len(findings) != 6 || findings[5].Variant != "scattered" || flowCounts[5] != 10*(hosts-5) || !strings.HasPrefix(findings[5].Summary, "49,950 flows") {
		t.Errorf("findings %+v have flow counts %v", findings, flowCounts)
	}
}

func TestSeverityUsesWeights(t *testing.T) {
	trustedSettings := anomaly.Settings{TrustedBaseline: true}
	findings, _ := group(trustedSettings, flowSet{30, 1, novelAndDense, func(_ int, f *anomaly.FlaggedFlow) { f.Weight = 100 }})
	if len(findings) != 1 || findings[0].Severity != finding.High || !strings.Contains(findings[0].Summary, "3,000 flows") {
		t.Errorf("expected one high finding of 3,000 flows, got %+v", findings)
	}
}

func TestDriftIsLimitedToTheTargetRateAndAttacksAreNot(t *testing.T) {
	// Clients 1 to 4 have 5,000 flows of an attack, 900 and 20 of drift, and 80 of a small attack.
	flaggedFlowSet := flowSet{6000, 1, novelAndDense, func(i int, f *anomaly.FlaggedFlow) {
		client, _ := slices.BinarySearch([]int{-1, 4999, 5899, 5919}, i)
		f.Src = makeInternalAddr(client)
		f.Dst = makeInternalAddr(100 + client)
		if client == 2 || client == 3 {
			f.Prediction = novel
		}
	}}
	for flowCount, expected := range map[int64]map[int]int{
		1_000_000: {},
		100_000:   {900: 80},
		6000:      {900: 5, 20: 5},
	} {
		_, flowCounts, flowLimits := groupWithLimits(anomaly.Settings{TrustedBaseline: true, FlowCount: flowCount}, flaggedFlowSet)
		limitsByFlowCount := make(map[int]int)
		for index, limit := range flowLimits {
			limitsByFlowCount[flowCounts[index]] = limit
		}
		if len(flowCounts) != 4 || !maps.Equal(limitsByFlowCount, expected) {
			t.Errorf("of %d flows, findings of %v flows have limits %v, expected %v", flowCount, flowCounts, limitsByFlowCount, expected)
		}
	}
}

func TestClusterProfileHasCentralPrototypeAndDistinguishingFeature(t *testing.T) {
	profiler := anomaly.NewClusterProfiler()
	profiler.Add(0, []float32{1, 1}, 1)
	for _, size := range []float32{100, 5000, 9000} {
		profiler.Add(1, []float32{size, 10}, 2)
	}
	for range 1000 {
		profiler.Add(2, []float32{10, 0}, 1)
	}
	clusters, byPrototypeIndex := profiler.BuildProfiles(newModel(), nil)
	if len(clusters) != 2 || len(byPrototypeIndex) != 2 || byPrototypeIndex[2] != &clusters[0] ||
		clusters[0].FlowCount != 6 || clusters[0].Evidence[0] != (finding.Evidence{Feature: "size", Observed: 5000, Baseline: 10}) ||
		clusters[1].FlowCount != 1000 || clusters[1].Evidence[0].Feature != "time" {
		t.Errorf("clusters %+v have prototypes %v", clusters, byPrototypeIndex)
	}
}
