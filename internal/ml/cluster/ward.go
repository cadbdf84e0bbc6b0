package cluster

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// Ward clusters points hierarchically by Ward's (1963) linkage, and cuts the dendrogram into
// clusterCount clusters, numbered by their first point. Time is quadratic in the point count.
func Ward(ctx context.Context, data []float32, width, clusterCount int) ([]int32, error) {
	pointCount, err := countRows(data, width)
	if err != nil {
		return nil, err
	}
	ids := findFiniteRows(data, width)
	merges, err := computeWardMerges(ctx, data, width, ids)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(merges, func(left, right mergeStep) int { return cmp.Compare(left.cost, right.cost) })
	parents := make(map[int32]int32)
	for _, step := range merges[:max(0, len(ids)-max(clusterCount, 1))] {
		parents[step.sourceID] = step.targetID
	}
	labels := slices.Repeat([]int32{Noise}, pointCount)
	labelsByRoot := make(map[int32]int32)
	for _, id := range ids {
		root := id
		for parent, hasParent := parents[root]; hasParent; parent, hasParent = parents[root] {
			root = parent
		}
		if _, hasLabel := labelsByRoot[root]; !hasLabel {
			labelsByRoot[root] = int32(len(labelsByRoot))
		}
		labels[id] = labelsByRoot[root]
	}
	return labels, nil
}

// mergeStep merges two clusters, each identified by one of its points.
type mergeStep struct {
	targetID, sourceID int32
	cost               float64
}

type wardCluster struct {
	id     int32
	size   float64
	centre []float64
}

// computeMergeCost returns the increase in the within-cluster sum of squares from merging g and
// other.
func (g *wardCluster) computeMergeCost(other *wardCluster) float64 {
	squaredDistance := 0.0
	for j, coordinate := range g.centre {
		squaredDistance += (coordinate - other.centre[j]) * (coordinate - other.centre[j])
	}
	return squaredDistance * (g.size * other.size) / (g.size + other.size)
}

// computeWardMerges implements the nearest-neighbour chain algorithm (Murtagh, 1983), which
// merges two clusters when each is the other's nearest.
func computeWardMerges(ctx context.Context, data []float32, width int, ids []int32) ([]mergeStep, error) {
	groups := make([]*wardCluster, len(ids))
	for i, id := range ids {
		groups[i] = &wardCluster{id: id, size: 1}
		for _, coordinate := range getRow(data, width, int(id)) {
			groups[i].centre = append(groups[i].centre, float64(coordinate))
		}
	}
	var merges []mergeStep
	var chain []*wardCluster
	for len(groups) > 1 && ctx.Err() == nil {
		if len(chain) == 0 {
			chain = append(chain, groups[0])
		}
		chainEnd := chain[len(chain)-1]
		var previous *wardCluster
		minCost := math.Inf(1)
		if len(chain) > 1 { // ties go to previous, so the chain cannot cycle
			previous = chain[len(chain)-2]
			minCost = chainEnd.computeMergeCost(previous)
		}
		nearestCluster := previous
		for _, other := range groups {
			if cost := chainEnd.computeMergeCost(other); cost < minCost && other != chainEnd {
				nearestCluster = other
				minCost = cost
			}
		}
		if nearestCluster != previous {
			chain = append(chain, nearestCluster)
			continue
		}
		previous.size += chainEnd.size
		for j, coordinate := range chainEnd.centre {
			previous.centre[j] += (coordinate - previous.centre[j]) * chainEnd.size / previous.size
		}
		merges = append(merges, mergeStep{previous.id, chainEnd.id, minCost})
		chain = chain[:len(chain)-2]
		groups = slices.DeleteFunc(groups, func(candidate *wardCluster) bool { return candidate == chainEnd })
	}
	return merges, ctx.Err()
}
