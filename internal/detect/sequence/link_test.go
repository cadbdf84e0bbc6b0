package sequence

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

var testStart = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

// testStep is an incident of ten minutes. Its ID is its index in its test case.
type testStep struct {
	kind           finding.Kind
	startMinute    int
	source, target string
	// accessedCount counts the target and the further hosts that were accessed.
	accessedCount int
	isMinor       bool
	isShared      bool
}

func parseHost(address string) flow.Host {
	return flow.Host{Addr: flow.AddrFrom(netip.MustParseAddr(address))}
}

func (s testStep) buildCandidate(index int) Candidate {
	start := testStart.Add(time.Duration(s.startMinute) * time.Minute)
	inc := &incident.Incident{
		ID: strconv.Itoa(index), Kind: s.kind, Severity: finding.High, FirstSeen: start, LastSeen: start.Add(10 * time.Minute),
		Sources: []string{s.source}, SourceCount: 1, Targets: []string{s.target}, TargetCount: 1,
	}
	if s.isMinor {
		inc.Severity = finding.Low
	}
	foundFinding := new(finding.Finding)
	if strings.HasPrefix(s.source, "10.") {
		foundFinding.InternalSources = []flow.Host{parseHost(s.source)}
	}
	if s.isShared {
		foundFinding.SharedHosts = foundFinding.InternalSources
	}
	for i := range s.accessedCount {
		address := s.target
		if i > 0 {
			address = "10.9.9." + strconv.Itoa(i)
		}
		foundFinding.AccessedTargets = append(foundFinding.AccessedTargets, parseHost(address))
	}
	return Candidate{inc, foundFinding}
}

func TestLink(t *testing.T) {
	const a, b, c, outside, otherOutside = "10.0.0.1", "10.0.0.2", "10.0.0.3", "203.0.113.1", "198.51.100.1"
	for _, test := range []struct {
		name  string
		steps []testStep
		// expected has the sequence of each step, or "-".
		expected string
	}{
		{"one host", []testStep{
			{kind: finding.Exfiltration, startMinute: 300, source: a, target: outside},
			{kind: finding.Sweep, source: a, target: b},
			{kind: finding.Flood, startMinute: 100, source: b, target: otherOutside},
		}, "11-"},
		{"movement from host to host", []testStep{
			{kind: finding.BruteForce, source: outside, target: a, accessedCount: 1},
			{kind: finding.LateralMovement, startMinute: 60, source: a, target: b, accessedCount: 1},
			{kind: finding.Exfiltration, startMinute: 600, source: b, target: otherOutside},
		}, "000"},
		{"action before access", []testStep{
			{kind: finding.Beacon, source: b, target: outside},
			{kind: finding.LateralMovement, startMinute: 60, source: a, target: b, accessedCount: 1},
			{kind: finding.Exfiltration, startMinute: 90, source: b, target: outside},
		}, "0-0"},
		{"two attackers access one host", []testStep{
			{kind: finding.LateralMovement, source: a, target: c, accessedCount: 1},
			{kind: finding.LateralMovement, startMinute: 60, source: b, target: c, accessedCount: 1},
			{kind: finding.Sweep, startMinute: 90, source: c, target: a},
		}, "-11"},
		{"late action by one of many accessed hosts", []testStep{
			{kind: finding.LateralMovement, source: a, target: b, accessedCount: 20},
			{kind: finding.Flood, startMinute: 300, source: b, target: outside},
		}, "--"},
		{"action hours after one of several hosts was accessed", []testStep{
			{kind: finding.LateralMovement, source: a, target: b, accessedCount: 5},
			{kind: finding.Flood, startMinute: 200, source: b, target: outside},
		}, "--"},
		{"prompt action by one of several accessed hosts", []testStep{
			{kind: finding.LateralMovement, source: a, target: b, accessedCount: 5},
			{kind: finding.Sweep, startMinute: 90, source: b, target: c},
		}, "00"},
		{"shared host", []testStep{
			{kind: finding.Beacon, source: a, target: outside, isShared: true},
			{kind: finding.Exfiltration, startMinute: 60, source: a, target: otherOutside, isShared: true},
		}, "--"},
		{"common destination", []testStep{
			{kind: finding.Beacon, source: a, target: outside},
			{kind: finding.Exfiltration, startMinute: 60, source: b, target: outside},
		}, "--"},
		{"attacker's address", []testStep{
			{kind: finding.PortScan, source: outside, target: a},
			{kind: finding.Beacon, startMinute: 60, source: a, target: outside},
			{kind: finding.BruteForce, startMinute: 30, source: otherOutside, target: a},
		}, "00-"},
		{"days apart", []testStep{
			{kind: finding.Sweep, source: a, target: b},
			{kind: finding.Exfiltration, startMinute: 3000, source: a, target: outside},
		}, "--"},
		{"repetition", []testStep{
			{kind: finding.Sweep, source: a, target: b},
			{kind: finding.Sweep, startMinute: 600, source: a, target: b},
		}, "--"},
		{"minor incidents", []testStep{
			{kind: finding.Beacon, source: a, target: outside, isMinor: true},
			{kind: finding.Sweep, startMinute: 600, source: a, target: b},
			{kind: finding.Exfiltration, startMinute: 630, source: a, target: otherOutside, isMinor: true},
		}, "-11"},
	} {
		t.Run(test.name, func(t *testing.T) {
			for seed := range uint64(4) {
				var candidates []Candidate
				for i, step := range test.steps {
					candidates = append(candidates, step.buildCandidate(i))
				}
				shuffledCandidates := slices.Clone(candidates)
				rand.New(rand.NewPCG(seed, 0)).Shuffle(len(shuffledCandidates), func(i, j int) {
					shuffledCandidates[i], shuffledCandidates[j] = shuffledCandidates[j], shuffledCandidates[i]
				})
				Link(shuffledCandidates, flow.HomeNetworks{})
				actual := ""
				for _, candidate := range candidates {
					actual += (candidate.Incident.Sequence + "-")[:1]
				}
				if actual != test.expected {
					t.Fatalf("sequences are %s, expected %s", actual, test.expected)
				}
			}
		})
	}
}

func TestNarrative(t *testing.T) {
	candidates := []Candidate{
		testStep{kind: finding.Sweep, startMinute: 60, source: "10.0.0.1", target: "10.0.0.2"}.buildCandidate(0),
		testStep{kind: finding.LateralMovement, startMinute: 90, source: "10.0.0.1", target: "10.0.0.2", accessedCount: 2}.buildCandidate(1),
		testStep{kind: finding.Exfiltration, startMinute: 120, source: "10.0.0.2", target: "203.0.113.1"}.buildCandidate(2),
	}
	candidates[0].Finding.Entry = &finding.Session{Start: testStart, Summary: "a session began"}
	Link(candidates, flow.HomeNetworks{})
	sequences := List([]incident.Incident{*candidates[2].Incident, *candidates[1].Incident, *candidates[0].Incident})
	if len(sequences) != 1 {
		t.Fatalf("%d sequences, expected 1", len(sequences))
	}
	const expected = "The likely entry was on 5 Jan at 00:00 UTC, when a session began. " +
		"Then 10.0.0.1 probed 10.0.0.2 at 01:00 and made new administrative connections to 10.0.0.2 at 01:30. " +
		"Then 10.0.0.2 uploaded data to 203.0.113.1 at 02:00."
	actual := sequences[0]
	if actual.Summary != expected {
		t.Errorf("narrative is %q, expected %q", actual.Summary, expected)
	}
	if len(actual.ActingHosts) != 2 || !slices.Equal(actual.AccessedHosts, []Host{{Address: "10.9.9.1"}}) || actual.Steps[1].Tactic != "Lateral movement" {
		t.Errorf("unexpected hosts or tactics: %+v", actual)
	}
}
