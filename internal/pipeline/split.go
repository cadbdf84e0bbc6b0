package pipeline

import (
	"maps"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// splitMixedEdges replaces the flow groups of each edge whose flows match
// different findings with one group per flow. That happens where a finding's time
// range starts or ends within the edge's. It requires the individual flows, so it
// skips edges that are not completely in the baseline sample; each of their
// groups is attributed by its first flow.
func splitMixedEdges(d *digest.Digest, behaviors *detect.Result) {
	if d.BaselineSample.Rate < 1 {
		return
	}
	edges := collectMatchedEdges(d.BaselineSample.Flows, behaviors)
	maps.DeleteFunc(edges, func(_ summary.Key, edge *sampledEdge) bool { return len(edge.findingIndexes) == 1 })
	if len(edges) == 0 {
		return
	}
	groupedCounts := make(map[summary.Key]int64)
	for i := range d.FlowGroups {
		key := summary.KeyOf(&d.FlowGroups[i].Flow)
		if edges[key] != nil {
			groupedCounts[key] += d.FlowGroups[i].FlowCount
		}
	}
	maps.DeleteFunc(edges, func(key summary.Key, edge *sampledEdge) bool { return edge.flowCount != groupedCounts[key] })
	isSplit := func(f *flow.Flow) bool { return edges[summary.KeyOf(f)] != nil }
	d.FlowGroups = slices.DeleteFunc(d.FlowGroups, func(group digest.FlowGroup) bool { return isSplit(&group.Flow) })
	for i := range d.BaselineSample.Flows {
		f := &d.BaselineSample.Flows[i]
		if isSplit(&f.Flow) {
			d.FlowGroups = append(d.FlowGroups, digest.NewFlowGroup(&f.Flow, f.Class))
		}
	}
}

// sampledEdge describes the sampled flows of one edge.
type sampledEdge struct {
	flowCount int64
	// findingIndexes is the set of findings that the flows match, with -1 for none.
	findingIndexes map[int]bool
}

// collectMatchedEdges returns the edges on which at least one of flows matches a finding.
func collectMatchedEdges(flows []digest.SampledFlow, behaviors *detect.Result) map[summary.Key]*sampledEdge {
	edges := make(map[summary.Key]*sampledEdge)
	for i := range flows {
		f := &flows[i].Flow
		if isMatched(behaviors, f) && edges[summary.KeyOf(f)] == nil {
			edges[summary.KeyOf(f)] = &sampledEdge{findingIndexes: make(map[int]bool)}
		}
	}
	for i := range flows {
		edge := edges[summary.KeyOf(&flows[i].Flow)]
		if edge == nil {
			continue
		}
		findingIndex, isMatched := behaviors.MatchFlow(&flows[i].Flow)
		if !isMatched {
			findingIndex = -1
		}
		edge.flowCount++
		edge.findingIndexes[findingIndex] = true
	}
	return edges
}
