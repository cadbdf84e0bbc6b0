package detect_test

import (
	"hash/maphash"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/portscan"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// buildOverlappingAttacks returns all attack scenarios on the same hosts, so that detectors compete for flows.
func buildOverlappingAttacks() []flow.Flow {
	traffic := newTrafficBuilder()
	traffic.addBackground(25, 2*day)
	for _, attack := range attackScenarios {
		attack.add(traffic)
	}
	return traffic.flows
}

// summarizeWindows returns one summary per window, in time order.
func summarizeWindows(t *testing.T, flows []flow.Flow) []*summary.Summary {
	t.Helper()
	spooledFlows := newSpool(t, flows)
	engine := detect.NewEngine(detect.Options{})
	var summaries []*summary.Summary
	for _, window := range spooledFlows.Windows() {
		hourly := summary.New(window, summary.DefaultCapacity)
		err := engine.SummarizeParts(t.Context(), hourly, spooledFlows.Parts(window))
		if err != nil {
			t.Fatal(err)
		}
		summaries = append(summaries, hourly)
	}
	return summaries
}

func observeAll(engine *detect.Engine, summaries []*summary.Summary) *detect.Result {
	for _, hourly := range summaries {
		engine.Observe(hourly)
	}
	return engine.Evaluate()
}

// requireEqualResults compares the findings, the warnings and the attribution of every flow.
func requireEqualResults(t *testing.T, expected, actual *detect.Result, flows []flow.Flow) {
	t.Helper()
	diff := cmp.Diff(expected.Findings, actual.Findings) + cmp.Diff(expected.Warnings, actual.Warnings)
	if diff != "" {
		t.Fatalf("results differ (-expected +actual):\n%s", diff)
	}
	for i := range flows {
		expectedIndex, expectedMatch := expected.MatchFlow(&flows[i])
		actualIndex, actualMatch := actual.MatchFlow(&flows[i])
		if actualIndex != expectedIndex || actualMatch != expectedMatch {
			t.Fatalf("flow %d matches finding %d (%t), expected %d (%t)", i, actualIndex, actualMatch, expectedIndex, expectedMatch)
		}
	}
	seed := maphash.MakeSeed()
	if actual.HashMatchRules(flows[0].Window(), seed) != expected.HashMatchRules(flows[0].Window(), seed) {
		t.Fatal("equal results have different rule hashes")
	}
}

func TestResultIsIndependentOfDetectorOrder(t *testing.T) {
	flows := buildOverlappingAttacks()
	summaries := summarizeWindows(t, flows)
	expected := observeAll(detect.NewEngine(detect.Options{}), summaries)
	definitions := detect.DefaultDetectors()
	random := rand.New(rand.NewPCG(3, 4))
	for range 10 {
		random.Shuffle(len(definitions), reflect.Swapper(definitions))
		requireEqualResults(t, expected, observeAll(detect.NewEngine(detect.Options{Detectors: definitions}), summaries), flows)
	}

	// The input must contain overlaps, or the order could not matter.
	for i := range definitions {
		definitions[i].Precedence = -definitions[i].Precedence
	}
	reversedResult := observeAll(detect.NewEngine(detect.Options{Detectors: definitions}), summaries)
	if cmp.Equal(expected.Findings, reversedResult.Findings) {
		t.Error("reversing the precedence changes no finding")
	}
}

func TestCloneIsIndependentOfOriginal(t *testing.T) {
	flows := buildOverlappingAttacks()
	summaries := summarizeWindows(t, flows)
	engine := detect.NewEngine(detect.Options{})
	for i, hourly := range summaries {
		// The original observes other traffic, which would corrupt any shared state.
		originalEngine := engine
		engine = originalEngine.Clone()
		observeAll(originalEngine, summaries[i:min(i+3, len(summaries))])
		engine.Observe(hourly)
	}
	requireEqualResults(t, observeAll(detect.NewEngine(detect.Options{}), summaries), engine.Evaluate(), flows)
}

func TestDetectorsDoNotModifySummaries(t *testing.T) {
	engine := detect.NewEngine(detect.Options{})
	for _, hourly := range summarizeWindows(t, buildOverlappingAttacks()) {
		expected := slices.Clone(hourly.Edges())
		engine.Observe(hourly)
		engine.Evaluate()
		if !slices.Equal(expected, hourly.Edges()) {
			t.Fatalf("the edges of window %d changed", hourly.Window)
		}
	}
}

func TestDefinitionsAreCompleteAndUnique(t *testing.T) {
	owners := map[any]finding.Kind{behavior.ActiveHosts: "the engine"}
	for _, statistic := range relation.Statistics() {
		owners[statistic] = "the relationship graph"
	}
	type signatureID int
	type precedence int
	for _, definition := range detect.DefaultDetectors() {
		if definition.Stage == "" || definition.Classification == "" || len(definition.Reasons) == 0 || definition.RequiredFields == 0 ||
			definition.SignatureID <= detect.DescribeKind(finding.Anomaly).SignatureID {
			t.Errorf("incomplete definition: %+v", definition)
		}
		identifiers := []any{definition.Kind, signatureID(definition.SignatureID), precedence(definition.Precedence)}
		identifiers = append(identifiers, behavior.Map(definition.Statistics, func(statistic baseline.Statistic) any { return statistic })...)
		for _, identifier := range identifiers {
			if owner, exists := owners[identifier]; exists {
				t.Errorf("%s and %s both declare %T %[3]v", owner, definition.Kind, identifier)
			}
			owners[identifier] = definition.Kind
		}
	}
}

func TestReleasedSignatureIDsAreStable(t *testing.T) {
	for offset, kind := range []finding.Kind{
		finding.Anomaly, finding.PortScan, finding.Sweep, finding.BruteForce, finding.Flood,
		finding.Beacon, finding.Exfiltration, finding.LateralMovement, finding.Probing,
	} {
		if actual := detect.DescribeKind(kind).SignatureID; actual != 1_950_000+offset {
			t.Errorf("%s has signature id %d, expected %d", kind, actual, 1_950_000+offset)
		}
	}
}

func TestBaselineExclusionFollowsDeclaredPolicy(t *testing.T) {
	for _, testCase := range []struct {
		kind              finding.Kind
		severity          finding.Severity
		trusted, expected bool
	}{
		{finding.PortScan, finding.Low, true, true},
		{finding.Sweep, finding.Low, true, true},
		{finding.Flood, finding.Low, true, true},
		{finding.Exfiltration, finding.Medium, true, false},
		{finding.Exfiltration, finding.Medium, false, true},
		{finding.Beacon, finding.Medium, true, true},
		{finding.Beacon, finding.High, true, true},
		{finding.Beacon, finding.Low, false, false},
		{finding.Probing, finding.Medium, false, false},
	} {
		if actual := detect.IsExcludedFromBaseline(testCase.kind, testCase.severity, testCase.trusted); actual != testCase.expected {
			t.Errorf("%+v: actual %t", testCase, actual)
		}
	}
}

func buildPortScan(t *testing.T, portCount int) []*summary.Summary {
	t.Helper()
	traffic := newTrafficBuilder()
	for port := range portCount {
		traffic.addProbe(0, internalClient, server, uint16(1+port), flow.Refused)
	}
	return summarizeWindows(t, traffic.flows)
}

func TestConfigSetsThreshold(t *testing.T) {
	summaries := buildPortScan(t, 10)
	config := portscan.DefaultConfig()
	for minPorts, expected := range map[float64]string{10: "medium port-scan", 11: ""} {
		config.InternalPorts = minPorts
		engine := detect.NewEngine(detect.Options{Detectors: []behavior.Definition{portscan.Define(config)}})
		if actual := formatOutline(observeAll(engine, summaries)); actual != expected {
			t.Errorf("InternalPorts %v: findings %q, expected %q", minPorts, actual, expected)
		}
	}
}

func TestDefectiveReasonKeepsFinding(t *testing.T) {
	for _, reason := range []behavior.Reason{{Code: "other"}, {Code: "internal-source", Message: "{{.Missing}}"}, {Code: "internal-source", Message: "{{"}} {
		definition := portscan.Define(portscan.DefaultConfig())
		definition.Reasons = []behavior.Reason{reason}
		result := observeAll(detect.NewEngine(detect.Options{Detectors: []behavior.Definition{definition}}), buildPortScan(t, 100))
		if len(result.Findings) != 1 || !strings.HasPrefix(result.Findings[0].Summary, "No summary:") {
			t.Errorf("reason %+v: findings %+v", reason, result.Findings)
		}
	}
}
