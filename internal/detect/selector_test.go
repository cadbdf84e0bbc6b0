package detect

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/flow"
)

func TestMergedSelectorKeepsPrecedenceAndGaps(t *testing.T) {
	client := flow.Host{Addr: flow.AddrFrom4([4]byte{10, 0, 0, 1})}
	target := flow.Host{Addr: flow.AddrFrom4([4]byte{10, 0, 0, 2})}
	buildSelector := func(firstStart, lastStart int64) Selector {
		result := Result{matcher: newFlowMatcher(nil, flow.HomeNetworks{})}
		for index, hosts := range []behavior.HostPair{{Client: client, Server: target}, {Client: client}, {Client: target}} {
			rule := behavior.MatchRule{HostPair: hosts, FirstStart: firstStart, LastStart: lastStart}
			result.matcher.addRule(rankedRule{MatchRule: rule, precedenceRank: index, findingIndex: index})
		}
		return result.BuildSelector(1)
	}
	mergedSelector := buildSelector(0, 100).Merge(buildSelector(50, 200)).Merge(buildSelector(20_000, 20_100))
	if len(mergedSelector) != 4 {
		t.Errorf("the selector has %d rules, expected 2 for each of 2 periods", len(mergedSelector))
	}
	matches := mergedSelector.Bind(flow.HomeNetworks{})
	for _, test := range []struct {
		server       flow.Addr
		startSeconds int64
		expected     bool
	}{
		{flow.Addr{1}, 0, true}, {flow.Addr{1}, 200, true}, {flow.Addr{1}, 10_000, false}, {flow.Addr{1}, 20_000, true}, {target.Addr, 0, false},
	} {
		record := flow.Flow{Src: client.Addr, Dst: test.server, Start: test.startSeconds * 1e9, Traits: flow.HasAddrs | flow.HasTime}
		if matches(&record) != test.expected {
			t.Errorf("%+v: the selector disagrees", test)
		}
	}
}
