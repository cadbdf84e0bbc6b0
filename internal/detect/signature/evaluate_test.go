package signature_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

func newFlow(start time.Duration, client, server int) flow.Flow {
	toAddr := func(host int) flow.Addr {
		return flow.AddrFrom(netip.AddrFrom4([4]byte{10, 0, byte(host >> 8), byte(host)}))
	}
	return flow.Flow{
		Start: int64(start), End: int64(start), Src: toAddr(client), Dst: toAddr(server), DstPort: 22,
		Traits: flow.HasTime | flow.HasAddrs | flow.HasDstPort,
	}
}

// countReportedFlows returns the flow count of the findings of one rule on flows.
func countReportedFlows(t *testing.T, keys string, capacity int, flows []flow.Flow) (flowCount int64, warnings []string) {
	t.Helper()
	text := "- {name: a, severity: low, where: dport == 22, " + keys + "}"
	set, err := signature.Compile([]signature.File{{Kind: finding.Rule, Text: []byte(text)}}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	matcher := set.NewMatcher(new(flow.Names), flow.HomeNetworks{}, nil)
	matches := &digest.MatchSet{Capacity: capacity}
	for i := range flows {
		matches.Add(&matcher.AppendMatches(nil, &flows[i])[0])
	}
	set.AddDefinitions(matches)
	findings, warnings := signature.Evaluate(matches, new(signature.Memory), func(flow.Host, flow.AssetID) string { return "" })
	for _, foundFinding := range findings {
		for _, index := range foundFinding.Indexes {
			flowCount += matches.Groups[index].FlowCount
		}
	}
	return flowCount, warnings
}

func TestThresholdEqualsExhaustiveSearch(t *testing.T) {
	const window = 20 * time.Minute // times are whole minutes, which is then the resolution
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		flows := make([]flow.Flow, 60)
		for i := range flows {
			flows[i] = newFlow(time.Duration(random.IntN(150))*time.Minute, random.IntN(2), 10+random.IntN(6))
		}
		minFlows := 1 + random.IntN(8)
		minTargets := 1 + random.IntN(5)
		reportedSet := make(map[int]bool)
		for _, first := range flows {
			var indexes []int
			targets := make(map[flow.Addr]bool)
			for i, f := range flows {
				if f.Src == first.Src && f.Start >= first.Start && f.Start-first.Start < int64(window) {
					indexes = append(indexes, i)
					targets[f.Dst] = true
				}
			}
			for _, i := range indexes {
				if len(indexes) >= minFlows && len(targets) >= minTargets {
					reportedSet[i] = true
				}
			}
		}
		keys := fmt.Sprintf("group_by: src, threshold: {flows: %d, targets: %d, window: %s}", minFlows, minTargets, window)
		if actual, _ := countReportedFlows(t, keys, 0, flows); actual != int64(len(reportedSet)) {
			t.Fatalf("%s: %d flows, expected %d", keys, actual, len(reportedSet))
		}
	}
}

func TestFlowsBeyondCapacityAreCountedOrWarnedAbout(t *testing.T) {
	var flows []flow.Flow
	for server := range 100 {
		flows = append(flows, newFlow(0, 1, 10+server))
	}
	if flowCount, warnings := countReportedFlows(t, "group_by: src", 2, flows); flowCount != 100 || warnings != nil {
		t.Errorf("one group: %d flows, warnings %q", flowCount, warnings)
	}
	expected := []string{`"a" matched too many distinct groups, so its incidents omit 68 flows: narrow it.`}
	if flowCount, warnings := countReportedFlows(t, "group_by: dst", 2, flows); flowCount != 32 || !slices.Equal(warnings, expected) {
		t.Errorf("100 groups: %d flows, warnings %q", flowCount, warnings)
	}
}
