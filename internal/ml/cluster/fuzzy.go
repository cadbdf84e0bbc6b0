package cluster

import (
	"context"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

const (
	maxFuzzyIterations = 300
	// fuzzyTolerance is the relative decrease of the objective below which iteration stops.
	fuzzyTolerance = 1e-7
)

// FuzzyCMeans finds clusterCount centres by fuzzy c-means (Bezdek, 1981) with exponent 2,
// initialised by k-means. A point's highest membership is in its nearest centre, so
// [Centres.AssignLabels] gives the hard clustering.
func FuzzyCMeans(ctx context.Context, data []float32, width, clusterCount int, seed uint64) (Centres, error) {
	centres, err := KMeans(ctx, data, width, clusterCount, seed)
	if err != nil {
		return centres, err
	}
	data = appendRows(nil, data, width, findFiniteRows(data, width))
	previous := math.Inf(1)
	for range maxFuzzyIterations {
		objective := centres.updateFuzzyCentres(data)
		if objective >= previous*(1-fuzzyTolerance) || ctx.Err() != nil {
			break
		}
		previous = objective
	}
	return centres, ctx.Err()
}

// updateFuzzyCentres sets each centre to the mean of all points, weighted by their squared
// membership. It returns the objective before the update.
func (c Centres) updateFuzzyCentres(data []float32) (objective float64) {
	const minSquaredDistance = 1e-30 // avoids division by zero
	centres := kernel.NewPoints(c.Points, c.Width)
	squaredDistances := make([]float32, c.Len())
	sums := make([]float64, len(c.Points))
	weights := make([]float64, c.Len())
	for point := range slices.Chunk(data, c.Width) {
		centres.SquaredDistances(squaredDistances, point)
		inverseDistanceSum := 0.0
		for _, squaredDistance := range squaredDistances {
			inverseDistanceSum += 1 / (float64(squaredDistance) + minSquaredDistance)
		}
		objective += 1 / inverseDistanceSum
		for centreIndex, squaredDistance := range squaredDistances {
			membership := 1 / (float64(squaredDistance) + minSquaredDistance) / inverseDistanceSum
			weight := membership * membership
			sum := sums[centreIndex*c.Width:][:len(point)]
			weights[centreIndex] += weight
			for j, coordinate := range point {
				sum[j] += weight * float64(coordinate)
			}
		}
	}
	for i, sum := range sums {
		if weight := weights[i/c.Width]; weight > 0 {
			c.Points[i] = float32(sum / weight)
		}
	}
	return objective
}
