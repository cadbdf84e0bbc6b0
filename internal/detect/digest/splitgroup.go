package digest

import (
	"maps"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// SplitGrouper builds a digest's FlowGroups and SplitGroups.
type SplitGrouper struct{ matched, unmatched *flowGrouper }

// NewSplitGrouper returns an empty grouper for the edges of hourly.
func NewSplitGrouper(hourly *summary.Summary) *SplitGrouper {
	keptEdges := listKeptEdges(hourly)
	return &SplitGrouper{matched: newFlowGrouper(keptEdges, 0), unmatched: newFlowGrouper(keptEdges, estimateGroupCount(hourly))}
}

// Add adds f to its group. class is the model's attack label for f, or 0, and isMatched is set if
// f matches a finding of its window. Add is safe for concurrent use.
func (g *SplitGrouper) Add(f *flow.Flow, class flow.LabelID, isMatched bool) {
	group := NewFlowGroup(f, class)
	if isMatched {
		g.matched.add(&group)
	} else {
		g.unmatched.add(&group)
	}
}

// Finish returns the groups of all edges, and the split groups of those that have both matched
// and unmatched flows. The grouper must not be used again.
func (g *SplitGrouper) Finish() (groups, splitGroups []FlowGroup) {
	matchedGroups := g.matched.listGroups()
	matchedCounts := countFlowsByEdge(matchedGroups)
	for i := range g.unmatched.shards {
		splitGroups = append(splitGroups, selectGroups(g.unmatched.shards[i].groups, matchedCounts)...)
	}
	splitGroups = append(splitGroups, selectGroups(matchedGroups, countFlowsByEdge(splitGroups))...)
	slices.SortFunc(splitGroups, func(left, right FlowGroup) int { return compareFlows(&left.Flow, &right.Flow) })
	for i := range matchedGroups {
		g.unmatched.add(&matchedGroups[i])
	}
	return g.unmatched.listGroups(), splitGroups
}

// ApplySplitGroups replaces the FlowGroups of each edge with its SplitGroups, if those cover all
// of its flows, and clears SplitGroups. After a merge, they may cover only some.
func (d *Digest) ApplySplitGroups() {
	splitCounts := countFlowsByEdge(d.SplitGroups)
	flowCounts := countFlowsByEdge(selectGroups(d.FlowGroups, splitCounts))
	maps.DeleteFunc(splitCounts, func(key summary.Key, splitCount int64) bool { return splitCount != flowCounts[key] })
	if len(splitCounts) > 0 {
		d.FlowGroups = slices.DeleteFunc(d.FlowGroups, func(group FlowGroup) bool { return splitCounts[summary.KeyOf(&group.Flow)] > 0 })
		d.FlowGroups = append(d.FlowGroups, selectGroups(d.SplitGroups, splitCounts)...)
	}
	d.SplitGroups = nil
}

func countFlowsByEdge(groups []FlowGroup) map[summary.Key]int64 {
	flowCounts := make(map[summary.Key]int64)
	for i := range groups {
		flowCounts[summary.KeyOf(&groups[i].Flow)] += groups[i].FlowCount
	}
	return flowCounts
}

// selectGroups returns the groups whose edge is in flowCounts.
func selectGroups(groups []FlowGroup, flowCounts map[summary.Key]int64) (selectedGroups []FlowGroup) {
	if len(flowCounts) == 0 {
		return nil
	}
	for i := range groups {
		if flowCounts[summary.KeyOf(&groups[i].Flow)] > 0 {
			selectedGroups = append(selectedGroups, groups[i])
		}
	}
	return selectedGroups
}
