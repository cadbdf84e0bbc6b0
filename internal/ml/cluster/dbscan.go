package cluster

import (
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
)

// Clustering is the result of DBSCAN.
type Clustering struct {
	DensityParams         // the parameters used
	Width         int     // coordinates per point
	ClusterCount  int     // labels range from 0 to ClusterCount-1
	Labels        []int32 // each point's cluster, or Noise
	IsCore        []bool  // whether each point has MinPts neighbours
}

// DBSCAN clusters points exactly (Ester et al., 1996), in memory proportional to the point
// count. Zero fields of density are estimated from data.
//
// The labels equal scikit-learn's: clusters are numbered by their first core point, and a border
// point gets the lowest label among the clusters that reach it.
func DBSCAN(ctx context.Context, data []float32, width int, density DensityParams) (*Clustering, error) {
	pointCount, err := countRows(data, width)
	if err != nil {
		return nil, err
	}
	density, err = density.FillDefaults(ctx, data, width)
	if err != nil {
		return nil, err
	}
	clustering := &Clustering{
		DensityParams: density,
		Width:         width,
		Labels:        slices.Repeat([]int32{Noise}, pointCount),
		IsCore:        make([]bool, pointCount),
	}
	tree := newKDTree(data, width, findFiniteRows(data, width))
	if err := clustering.markCorePoints(ctx, tree); err != nil {
		return nil, err
	}
	unlabelledPool := newPointPool(tree, data)
	for i, isCore := range clustering.IsCore {
		if isCore && clustering.Labels[i] == Noise {
			if err := clustering.expandCluster(ctx, unlabelledPool, int32(i)); err != nil {
				return nil, err
			}
		}
	}
	return clustering, nil
}

// markCorePoints sets c.IsCore. It stops counting a point's neighbours at MinPts.
func (c *Clustering) markCorePoints(ctx context.Context, tree *kdTree) error {
	radius := float32(c.Eps)
	return parallel.For(ctx, len(tree.leaves), func(_, i int) {
		var counts [blockSize]int
		search := traversal{kdTree: tree, query: &tree.leaves[i], radius: radius}
		search.visitLeaf = func(leaf int, nearQueries bitSet) {
			points := tree.leaves[leaf].points
			for queryIndex := range nearQueries.all {
				counts[queryIndex] += points.CountWithin(getRow(search.query.rows, tree.width, queryIndex), radius*radius)
				if counts[queryIndex] >= c.MinPts {
					c.IsCore[search.query.ids[queryIndex]] = true
					search.activeQueries &^= 1 << queryIndex
				}
			}
		}
		search.traverseTree()
	})
}

// expandCluster gives a new label to every point that is density-reachable from seed, by
// breadth-first search. Labelled points are removed from unlabelled, so they are not searched
// again.
func (c *Clustering) expandCluster(ctx context.Context, unlabelledPool *pointPool, seed int32) error {
	label := int32(c.ClusterCount)
	c.ClusterCount++
	for frontier := []int32{seed}; len(frontier) > 0; {
		neighbourBatches := make([][]int32, (len(frontier)+blockSize-1)/blockSize)
		err := parallel.ForChunks(ctx, len(frontier), blockSize, func(_, start, end int) {
			neighbourBatches[start/blockSize] = unlabelledPool.removeWithinRadius(frontier[start:end], float32(c.Eps))
		})
		if err != nil {
			return err
		}
		frontier = frontier[:0]
		for _, id := range slices.Concat(neighbourBatches...) {
			c.Labels[id] = label
			if c.IsCore[id] && id != seed {
				frontier = append(frontier, id)
			}
		}
	}
	return nil
}
