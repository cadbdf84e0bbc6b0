package stage

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/ml/cluster"
)

// maxClusteredPoints bounds the input of DBSCAN. The other vectors are assigned to the clusters
// that it finds.
const maxClusteredPoints = 20_000

// LatentSpool holds the latent vectors of flagged flows, in insertion order.
type LatentSpool struct {
	list  *spool.List[float32]
	width int
	count int
}

// NewLatentSpool returns an empty spool of latent vectors.
func (r *Run) NewLatentSpool() *LatentSpool {
	return &LatentSpool{list: spool.NewList[float32](r.Store)}
}

// Add appends count vectors of equal width.
func (l *LatentSpool) Add(vectors []float32, count int) error {
	if count == 0 {
		return nil
	}
	l.width = len(vectors) / count
	l.count += count
	return l.list.Add(vectors)
}

// AssignClusters returns each vector's 1-based cluster. It returns 0 for noise, and for a method
// without latent vectors. It uses DBSCAN if a field of density is set, and otherwise adapts to each
// cluster's density.
func (l *LatentSpool) AssignClusters(ctx context.Context, density cluster.DensityParams) (labels []int32, err error) {
	switch {
	case l.width == 0:
		return make([]int32, l.count), nil
	case density == cluster.DensityParams{}:
		labels, err = cluster.FindAdaptiveClusters(ctx, l.list.ForEach, l.count, l.width)
	default:
		labels, err = l.runDBSCAN(ctx, density)
	}
	for i := range labels {
		labels[i] -= cluster.Noise
	}
	return labels, err
}

func (l *LatentSpool) runDBSCAN(ctx context.Context, density cluster.DensityParams) ([]int32, error) {
	kept := min(l.count, maxClusteredPoints)
	points := make([]float32, 0, kept*l.width)
	seen := 0
	err := l.list.ForEach(func(vectors []float32) error {
		for ; len(vectors) > 0; vectors, seen = vectors[l.width:], seen+1 {
			if seen*kept/l.count != (seen+1)*kept/l.count {
				points = append(points, vectors[:l.width]...)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if density.MinPts > 0 {
		density.MinPts = max(1, density.MinPts*kept/l.count) // MinPts refers to all vectors, not to the sample
	}
	foundClustering, err := cluster.DBSCAN(ctx, points, l.width, density)
	if err != nil {
		return nil, err
	}
	if kept == l.count {
		return foundClustering.Labels, nil
	}
	assigner := foundClustering.SelectExemplars(points).NewAssigner()
	labels := make([]int32, l.count)
	unassigned := labels
	return labels, l.list.ForEach(func(vectors []float32) error {
		count := len(vectors) / l.width
		assigner.AssignLabels(unassigned[:count], vectors)
		unassigned = unassigned[count:]
		return ctx.Err()
	})
}

// Len returns the number of vectors added.
func (l *LatentSpool) Len() int { return l.count }
