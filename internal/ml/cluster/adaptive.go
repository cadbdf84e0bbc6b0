package cluster

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

const (
	// maxAdaptiveClusters bounds the clusters of [FindAdaptiveClusters] to what an analyst can read.
	maxAdaptiveClusters = 80
	// maxFirstRoundClusters leaves the remainder for small clusters that the first sample missed.
	maxFirstRoundClusters = 72
	maxRounds             = 3
	// maxSamplePoints bounds the input of HDBSCAN, whose time is quadratic.
	maxSamplePoints = 4096
	// Small values find small clusters, and the bound on the cluster count merges the fragments.
	adaptiveMinPts, adaptiveMinClusterSize = 3, 5
	// A cluster's reach is at least minReachFraction of the sample's standard deviation, so that it
	// includes the sparse border of a dense cluster.
	minReachFraction = 0.5
	// Every sample point of a cluster is within 1/exemplarsPerReach of its reach from an exemplar.
	exemplarsPerReach   = 4
	assignmentChunkSize = 1024
)

// Batches calls visit with consecutive batches of row-major points. Each call visits the same
// points in the same order.
type Batches func(visit func(points []float32) error) error

// FindAdaptiveClusters returns the cluster of each of the pointCount points of batches, or Noise.
// Clusters are numbered by descending size. It has no density parameter, its time is linear, and
// it holds only the labels and one sample in memory.
//
// Each round runs [HDBSCAN] on a sample of the unlabelled points, and gives every unlabelled point
// the cluster of its nearest exemplar, if it is within that cluster's reach. Later rounds therefore
// find the clusters that are too small to appear in a sample of all points.
func FindAdaptiveClusters(ctx context.Context, batches Batches, pointCount, width int) ([]int32, error) {
	labels := slices.Repeat([]int32{Noise}, pointCount)
	clusterCount := 0
	for range maxRounds {
		sample, isComplete, err := sampleUnlabelled(batches, labels, width)
		if err != nil {
			return nil, err
		}
		clustering, err := HDBSCAN(ctx, sample, width, HierarchyParams{
			MinPts:         adaptiveMinPts,
			MinClusterSize: adaptiveMinClusterSize,
			MaxClusters:    min(maxFirstRoundClusters, maxAdaptiveClusters-clusterCount),
		})
		if err != nil {
			return nil, err
		}
		if len(clustering.Separations) == 0 {
			break
		}
		err = newReachAssigner(sample, width, clustering).assignUnlabelled(ctx, batches, labels, int32(clusterCount))
		if err != nil {
			return nil, err
		}
		clusterCount += len(clustering.Separations)
		if isComplete || clusterCount == maxAdaptiveClusters {
			break
		}
	}
	renumberBySize(labels, clusterCount)
	return labels, nil
}

// sampleUnlabelled returns a uniform sample of at most maxSamplePoints of the points labelled
// Noise, and whether that is all of them. It uses selection sampling (Knuth's algorithm S),
// because a fixed stride would skip clusters in periodic input.
func sampleUnlabelled(batches Batches, labels []int32, width int) (sample []float32, isComplete bool, err error) {
	remainingCount := 0
	for _, label := range labels {
		remainingCount += int(boolToBit(label == Noise))
	}
	neededCount := min(remainingCount, maxSamplePoints)
	isComplete = neededCount == remainingCount
	random := rand.New(rand.NewPCG(0, 0))
	err = batches(func(points []float32) error {
		for point := range slices.Chunk(points, width) {
			if labels[0] == Noise {
				if random.IntN(remainingCount) < neededCount {
					sample = append(sample, point...)
					neededCount--
				}
				remainingCount--
			}
			labels = labels[1:]
		}
		return nil
	})
	return sample, isComplete, err
}

// reachAssigner assigns a point to the cluster of its nearest exemplar, if their distance is
// within that cluster's reach.
type reachAssigner struct {
	width     int
	exemplars kernel.Points
	// labels has an element per exemplar, and squaredReaches one per cluster.
	labels         []int32
	squaredReaches []float32
}

// newReachAssigner selects the exemplars of clustering by the condensed nearest neighbour rule
// (Hart, 1968): a point is kept unless its nearest exemplar so far is close and has its label.
func newReachAssigner(sample []float32, width int, clustering *HierarchicalClustering) *reachAssigner {
	assigner := &reachAssigner{width: width}
	minReach := float32(minReachFraction * computeStandardDeviation(sample, width))
	for _, separation := range clustering.Separations {
		reach := max(separation, minReach)
		assigner.squaredReaches = append(assigner.squaredReaches, reach*reach)
	}
	points := kernel.NewPoints(sample, width)
	distances := make([]float32, points.Len())
	nearestDistances := slices.Repeat([]float32{math.MaxFloat32}, points.Len())
	nearestLabels := slices.Repeat([]int32{Noise}, points.Len())
	var exemplars []float32
	for previousCount := -1; previousCount < len(assigner.labels); {
		previousCount = len(assigner.labels)
		for i, label := range clustering.Labels {
			if label == Noise || nearestDistances[i] == 0 {
				continue
			}
			if nearestLabels[i] == label && nearestDistances[i]*exemplarsPerReach*exemplarsPerReach <= assigner.squaredReaches[label] {
				continue
			}
			exemplars = append(exemplars, getRow(sample, width, i)...)
			assigner.labels = append(assigner.labels, label)
			points.SquaredDistances(distances, getRow(sample, width, i))
			for other, distance := range distances {
				if distance < nearestDistances[other] {
					nearestDistances[other] = distance
					nearestLabels[other] = label
				}
			}
		}
	}
	assigner.exemplars = kernel.NewPoints(exemplars, width)
	return assigner
}

// computeStandardDeviation returns the root mean square distance of the finite points from their
// mean.
func computeStandardDeviation(data []float32, width int) float64 {
	ids := findFiniteRows(data, width)
	values := make([]float64, len(ids))
	variance := 0.0
	for axis := range width {
		for i, id := range ids {
			values[i] = float64(data[int(id)*width+axis])
		}
		variance += stat.PopVariance(values, nil)
	}
	return math.Sqrt(variance)
}

// assignUnlabelled replaces each Noise in labels whose point is within a cluster's reach with
// firstLabel plus that cluster's label.
func (a *reachAssigner) assignUnlabelled(ctx context.Context, batches Batches, labels []int32, firstLabel int32) error {
	return batches(func(points []float32) error {
		batchLabels := labels[:len(points)/a.width]
		labels = labels[len(batchLabels):]
		return parallel.ForChunks(ctx, len(batchLabels), assignmentChunkSize, func(_, start, end int) {
			for i := start; i < end; i++ {
				if batchLabels[i] != Noise {
					continue
				}
				nearest, squaredDistance := a.exemplars.Nearest(getRow(points, a.width, i))
				if nearest >= 0 && squaredDistance <= a.squaredReaches[a.labels[nearest]] {
					batchLabels[i] = firstLabel + a.labels[nearest]
				}
			}
		})
	})
}

// renumberBySize relabels the clusters so that label 0 is the largest.
func renumberBySize(labels []int32, clusterCount int) {
	sizes := make([]int, clusterCount)
	for _, label := range labels {
		if label != Noise {
			sizes[label]++
		}
	}
	order := make([]int32, clusterCount)
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return sizes[b] - sizes[a] })
	ranks := make([]int32, clusterCount)
	for rank, label := range order {
		ranks[label] = int32(rank)
	}
	for i, label := range labels {
		if label != Noise {
			labels[i] = ranks[label]
		}
	}
}
