package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// HierarchyParams holds HDBSCAN's parameters.
type HierarchyParams struct {
	// MinPts sets a point's core distance: that to its MinPts-th nearest point, itself included.
	MinPts int
	// MinClusterSize is the point count below which a dense region is not a cluster.
	MinClusterSize int
	// MaxClusters, if positive, bounds the cluster count. The smallest and closest sibling clusters
	// are merged first.
	MaxClusters int
}

// HierarchicalClustering is the result of HDBSCAN.
type HierarchicalClustering struct {
	// Labels holds each point's cluster, or Noise. Clusters are numbered by their first point.
	Labels []int32
	// Separations holds, for each cluster, the distance at which it joins another.
	Separations []float32
}

// HDBSCAN selects the most stable clusters over all values of DBSCAN's ε (Campello et al., 2013),
// so each cluster has its own density. It takes quadratic time and linear memory.
//
// The labels equal scikit-learn's, except for the order of equal distances, and that points
// whose hierarchy has no split form one cluster instead of none.
func HDBSCAN(ctx context.Context, data []float32, width int, params HierarchyParams) (*HierarchicalClustering, error) {
	pointCount, err := countRows(data, width)
	if err != nil {
		return nil, err
	}
	if params.MinPts < 1 || params.MinClusterSize < 2 {
		return nil, fmt.Errorf("MinPts is %d and MinClusterSize is %d, but they must be at least 1 and 2",
			params.MinPts, params.MinClusterSize)
	}
	clustering := &HierarchicalClustering{Labels: slices.Repeat([]int32{Noise}, pointCount)}
	ids := findFiniteRows(data, width)
	if len(ids) < max(params.MinPts, params.MinClusterSize) {
		return clustering, nil
	}
	edges, err := buildSpanningTree(ctx, appendRows(nil, data, width, ids), width, params.MinPts)
	if err != nil {
		return nil, err
	}
	tree := condenseTree(edges, params.MinClusterSize)
	tree.selectStableClusters()
	if params.MaxClusters > 0 {
		tree.limitClusterCount(params.MaxClusters)
	}
	labelsByCluster := make(map[*treeCluster]int32)
	for i, id := range ids {
		selectedCluster := tree.pointClusters[i].findSelectedAncestor()
		if selectedCluster == nil {
			continue
		}
		if _, hasLabel := labelsByCluster[selectedCluster]; !hasLabel {
			labelsByCluster[selectedCluster] = int32(len(clustering.Separations))
			clustering.Separations = append(clustering.Separations, float32(selectedCluster.separation))
		}
		clustering.Labels[id] = labelsByCluster[selectedCluster]
	}
	return clustering, nil
}

// treeEdge joins two points at their mutual reachability distance: the largest of their distance
// and their two core distances.
type treeEdge struct {
	from, to        int32
	squaredDistance float32
}

// buildSpanningTree returns the minimum spanning tree by Prim's algorithm, in ascending order of
// distance.
func buildSpanningTree(ctx context.Context, data []float32, width, minPts int) ([]treeEdge, error) {
	points := kernel.NewPoints(data, width)
	squaredCoreDistances := make([]float32, points.Len())
	err := parallel.For(ctx, points.Len(), func(_, i int) {
		squaredCoreDistances[i] = computeKthSquaredDistance(points, getRow(data, width, i), minPts)
	})
	if err != nil {
		return nil, err
	}
	// edges has one element for each point except the first. Those before treeSize are final, and
	// each of the others is the shortest known edge from the tree to its point.
	edges := make([]treeEdge, points.Len()-1)
	for i := range edges {
		edges[i] = treeEdge{to: int32(i + 1), squaredDistance: math.MaxFloat32}
	}
	distances := make([]float32, points.Len())
	newest := int32(0)
	for treeSize := range edges {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		points.SquaredDistances(distances, getRow(data, width, int(newest)))
		candidates := edges[treeSize:]
		shortestIndex := 0
		shortestDistance := float32(math.MaxFloat32)
		for i := range candidates {
			edge := &candidates[i]
			if distances[edge.to] < edge.squaredDistance {
				reachability := max(distances[edge.to], squaredCoreDistances[edge.to], squaredCoreDistances[newest])
				if reachability < edge.squaredDistance {
					edge.from = newest
					edge.squaredDistance = reachability
				}
			}
			if edge.squaredDistance < shortestDistance {
				shortestIndex = i
				shortestDistance = edge.squaredDistance
			}
		}
		candidates[0], candidates[shortestIndex] = candidates[shortestIndex], candidates[0]
		newest = candidates[0].to
	}
	slices.SortStableFunc(edges, func(a, b treeEdge) int { return cmp.Compare(a.squaredDistance, b.squaredDistance) })
	return edges, nil
}
