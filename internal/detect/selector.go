package detect

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Selector selects the flows of one finding without the [Result] that it came from. It can be stored.
type Selector []SelectorRule

// SelectorRule is a match rule of the finding, or of another one that may take precedence.
type SelectorRule struct {
	Rule           behavior.MatchRule `cbor:"rule"`
	PrecedenceRank int                `cbor:"rank"`
	IsOwn          bool               `cbor:"own"`
}

// BuildSelector returns the selector of the finding at findingIndex. It is empty if no rule has that index.
func (r *Result) BuildSelector(findingIndex int) Selector {
	var selector Selector
	clients := make(map[flow.Host]bool)
	servers := make(map[flow.Host]bool)
	for hosts, rules := range r.matcher.rules {
		for _, rule := range rules {
			if rule.findingIndex == findingIndex {
				selector = append(selector, SelectorRule{rule.MatchRule, rule.precedenceRank, true})
				clients[hosts.Client] = true
				servers[hosts.Server] = true
			}
		}
	}
	if len(selector) == 0 {
		return nil
	}
	mayOverlap := func(own map[flow.Host]bool, host flow.Host) bool {
		return host == behavior.AnyHost || own[host] || own[behavior.AnyHost]
	}
	for hosts, rules := range r.matcher.rules {
		if !mayOverlap(clients, hosts.Client) || !mayOverlap(servers, hosts.Server) {
			continue
		}
		for _, rule := range rules {
			if rule.findingIndex != findingIndex {
				selector = append(selector, SelectorRule{rule.MatchRule, rule.precedenceRank, false})
			}
		}
	}
	return selector
}

// Merge returns the rules of both selectors. Rules that differ only in overlapping or adjacent periods are joined.
func (s Selector) Merge(other Selector) Selector {
	rules := slices.Concat(s, other)
	slices.SortStableFunc(rules, func(a, b SelectorRule) int { return cmp.Compare(a.Rule.FirstStart, b.Rule.FirstStart) })
	var mergedSelector Selector
	latestIndexes := make(map[SelectorRule]int)
	for _, next := range rules {
		key := next
		key.Rule.FirstStart = 0
		key.Rule.LastStart = 0
		index, isKnown := latestIndexes[key]
		if isKnown && next.Rule.FirstStart-int64(summary.WindowSeconds) <= mergedSelector[index].Rule.LastStart {
			mergedSelector[index].Rule.LastStart = max(mergedSelector[index].Rule.LastStart, next.Rule.LastStart)
			continue
		}
		latestIndexes[key] = len(mergedSelector)
		mergedSelector = append(mergedSelector, next)
	}
	return mergedSelector
}

// Bind returns a function that reports whether a flow belongs to the finding.
func (s Selector) Bind(home flow.HomeNetworks) func(*flow.Flow) bool {
	const ownIndex, otherIndex = 0, 1
	result := Result{matcher: newFlowMatcher(nil, home)}
	for _, rule := range s {
		rankedRule := rankedRule{MatchRule: rule.Rule, precedenceRank: rule.PrecedenceRank, findingIndex: otherIndex}
		if rule.IsOwn {
			rankedRule.findingIndex = ownIndex
		}
		result.matcher.addRule(rankedRule)
	}
	return func(f *flow.Flow) bool {
		index, isMatched := result.MatchFlow(f)
		return isMatched && index == ownIndex
	}
}
