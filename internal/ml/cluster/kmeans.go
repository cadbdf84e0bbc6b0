package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

const (
	// Lloyd's algorithm stops after maxIterations, or when the relative decrease of the squared
	// error is below minImprovement.
	maxIterations  = 100
	minImprovement = 1e-3
	// chunkRows is the number of rows per parallel task. Sums are computed per chunk and added in
	// order, so they do not depend on the core count.
	chunkRows = 4096
)

// Centres is the result of k-means.
type Centres struct {
	Width  int       `cbor:"Width"`
	Points []float32 `cbor:"Points"` // row-major
}

// Len returns the number of centres.
func (c Centres) Len() int { return len(c.Points) / max(c.Width, 1) }

// Validate returns an error if c is empty, inconsistent or contains a non-finite point.
func (c Centres) Validate() error {
	pointCount, err := countRows(c.Points, c.Width)
	switch {
	case err != nil:
		return err
	case pointCount == 0:
		return errors.New("the centre count is 0")
	case !areAllFinite(c.Points):
		return errNotFinite
	}
	return nil
}

// AssignLabels sets dst[i] to the centre nearest to point i of data, or to Noise.
func (c Centres) AssignLabels(dst []int32, data []float32) {
	centres := kernel.NewPoints(c.Points, c.Width)
	for i := range dst {
		nearest, _ := centres.Nearest(getRow(data, c.Width, i))
		dst[i] = int32(nearest)
	}
}

// KMeans finds clusterCount centres by k-means++ and Lloyd's algorithm. It returns fewer if data
// has fewer distinct points.
func KMeans(ctx context.Context, data []float32, width, clusterCount int, seed uint64) (Centres, error) {
	if _, err := countRows(data, width); err != nil {
		return Centres{}, err
	}
	if !areAllFinite(data) {
		data = appendRows(nil, data, width, findFiniteRows(data, width))
	}
	if clusterCount < 1 || len(data) == 0 {
		return Centres{}, fmt.Errorf("cannot fit %d clusters to %d finite points", clusterCount, len(data)/width)
	}
	centres, err := initialiseCentres(ctx, data, width, clusterCount, rand.New(rand.NewPCG(seed, 0)))
	if err != nil {
		return Centres{}, err
	}
	previous := math.Inf(1)
	for range maxIterations {
		squaredError, err := centres.runLloydIteration(ctx, data)
		if err != nil {
			return Centres{}, err
		}
		if squaredError >= previous*(1-minImprovement) {
			break
		}
		previous = squaredError
	}
	return centres, nil
}

// initialiseCentres implements greedy k-means++ (Arthur and Vassilvitskii, 2007): each centre is
// the best of several candidates, sampled in proportion to their squared distance from the
// existing centres.
func initialiseCentres(ctx context.Context, data []float32, width, clusterCount int, random *rand.Rand) (Centres, error) {
	points := kernel.NewPoints(data, width)
	pointCount := points.Len()
	type candidate struct {
		point     []float32
		distances []float32 // squared, to the nearest centre including this candidate
		total     float64
	}
	candidates := make([]candidate, 2+int(math.Log(float64(clusterCount))))
	for i := range candidates {
		candidates[i].distances = make([]float32, pointCount)
	}
	nearestCandidate := candidate{
		distances: slices.Repeat([]float32{math.MaxFloat32}, pointCount),
		total:     float64(pointCount) * math.MaxFloat32,
	}
	centres := Centres{Width: width}
	for centres.Len() < clusterCount && nearestCandidate.total > 0 {
		for i := range candidates {
			candidates[i].point = getRow(data, width, sampleWeightedIndex(nearestCandidate.distances, random.Float64()*nearestCandidate.total))
		}
		err := parallel.For(ctx, len(candidates), func(_, i int) {
			distances := candidates[i].distances
			total := 0.0
			points.SquaredDistances(distances, candidates[i].point)
			for j, distance := range nearestCandidate.distances {
				// Non-negative floats have the same order as their bits, and an integer minimum is branch-free.
				distances[j] = math.Float32frombits(min(math.Float32bits(distance), math.Float32bits(distances[j])))
				total += float64(distances[j])
			}
			candidates[i].total = total
		})
		if err != nil {
			return Centres{}, err
		}
		bestCandidate := &candidates[0]
		for i := range candidates {
			if candidates[i].total < bestCandidate.total {
				bestCandidate = &candidates[i]
			}
		}
		nearestCandidate, *bestCandidate = *bestCandidate, nearestCandidate
		centres.Points = append(centres.Points, nearestCandidate.point...)
	}
	return centres, nil
}

// sampleWeightedIndex returns the first index at which the cumulative sum of weights exceeds
// targetSum.
func sampleWeightedIndex(weights []float32, targetSum float64) int {
	sum := 0.0
	for i, weight := range weights {
		sum += float64(weight)
		if sum > targetSum {
			return i
		}
	}
	return len(weights) - 1
}

// runLloydIteration sets each centre to the mean of its nearest points. It returns the squared
// error before the update.
func (c Centres) runLloydIteration(ctx context.Context, data []float32) (float64, error) {
	pointCount := len(data) / c.Width
	centres := kernel.NewPoints(c.Points, c.Width)
	labels := make([]int32, pointCount)
	chunkErrors := make([]float64, pointCount/chunkRows+1)
	err := parallel.ForChunks(ctx, pointCount, chunkRows, func(_, start, end int) {
		sum := 0.0
		for i := start; i < end; i++ {
			nearest, distance := centres.Nearest(getRow(data, c.Width, i))
			labels[i] = int32(nearest)
			if nearest != Noise {
				sum += float64(distance)
			}
		}
		chunkErrors[start/chunkRows] = sum
	})
	if err != nil {
		return 0, err
	}
	sums := make([]float64, len(c.Points))
	counts := make([]int, c.Len())
	for i, label := range labels {
		if label == Noise {
			continue
		}
		counts[label]++
		sum := sums[int(label)*c.Width:][:c.Width]
		for j, value := range getRow(data, c.Width, i) {
			sum[j] += float64(value)
		}
	}
	for i, sum := range sums {
		if count := counts[i/c.Width]; count > 0 {
			c.Points[i] = float32(sum / float64(count))
		}
	}
	squaredError := 0.0
	for _, chunkError := range chunkErrors {
		squaredError += chunkError
	}
	return squaredError, nil
}
