package cluster

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// DensityParams holds DBSCAN's parameters. A core point has at least MinPts points, itself
// included, within distance Eps.
type DensityParams struct {
	Eps    float64 `cbor:"Eps"`
	MinPts int     `cbor:"MinPts"`
}

const (
	// pointsPerMinPt is the published ratio: MinPts 600 for 846,000 points.
	pointsPerMinPt = 1410
	// minMinPts is the lower bound of an estimated MinPts.
	minMinPts = 5
	// Within these bounds, the square of Eps is a normal float32.
	minEps, maxEps = 1e-15, 1e15
	// The k-distance curve uses kDistanceQueryCount queries against at most maxKDistancePoints
	// points, with k reduced in proportion.
	kDistanceQueryCount, maxKDistancePoints = 1000, 100_000
)

func (d DensityParams) validate() error {
	if !(d.Eps >= minEps && d.Eps <= maxEps) {
		return fmt.Errorf("ε is %g, but must be from %g to %g", d.Eps, minEps, maxEps)
	}
	if d.MinPts < 1 {
		return fmt.Errorf("MinPts is %d, but must be at least 1", d.MinPts)
	}
	return nil
}

// FillDefaults replaces zero parameters: MinPts in proportion to the point count, and Eps with
// the knee of the k-distance curve.
func (d DensityParams) FillDefaults(ctx context.Context, data []float32, width int) (DensityParams, error) {
	pointCount, err := countRows(data, width)
	if err != nil {
		return d, err
	}
	if d.MinPts == 0 {
		d.MinPts = max(minMinPts, pointCount/pointsPerMinPt)
	}
	if d.Eps == 0 {
		curve, err := ComputeKDistances(ctx, data, width, d.MinPts)
		if err != nil {
			return d, err
		}
		d.Eps = min(max(float64(findKnee(curve))*boundMargin, minEps), maxEps)
	}
	return d, d.validate()
}

// ComputeKDistances returns, in ascending order, the distance from each point of a deterministic
// sample to its k-th nearest point, itself included.
func ComputeKDistances(ctx context.Context, data []float32, width, k int) ([]float32, error) {
	if _, err := countRows(data, width); err != nil {
		return nil, err
	}
	ids := findFiniteRows(data, width)
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	k = max(min(k, len(ids)), 1)
	if len(ids) > maxKDistancePoints && k > minMinPts {
		reducedK := max(minMinPts, k*maxKDistancePoints/len(ids))
		ids = ids[:len(ids)*reducedK/k]
		k = reducedK
	}
	sample := appendRows(nil, data, width, ids)
	points := kernel.NewPoints(sample, width)
	curve := make([]float32, min(len(ids), kDistanceQueryCount))
	err := parallel.For(ctx, len(curve), func(_, i int) {
		curve[i] = computeKthDistance(points, getRow(sample, width, i), k)
	})
	slices.Sort(curve)
	return curve, err
}

func computeKthDistance(points kernel.Points, query []float32, k int) float32 {
	return float32(math.Sqrt(float64(computeKthSquaredDistance(points, query, k))))
}

func computeKthSquaredDistance(points kernel.Points, query []float32, k int) float32 {
	var buffer [4 * blockSize]float32
	smallestDistances := make([]float32, 0, 2*k)
	limit := float32(math.MaxFloat32)
	truncateToK := func() {
		slices.Sort(smallestDistances)
		if len(smallestDistances) >= k {
			smallestDistances, limit = smallestDistances[:k], smallestDistances[k-1]
		}
	}
	for start := 0; start < points.Len() && limit > 0; start += len(buffer) {
		distances := buffer[:min(len(buffer), points.Len()-start)]
		points.Slice(start, start+len(distances)).SquaredDistances(distances, query)
		for _, distance := range distances {
			if distance < limit {
				smallestDistances = append(smallestDistances, distance)
				if len(smallestDistances) == cap(smallestDistances) {
					truncateToK()
				}
			}
		}
	}
	truncateToK()
	return limit
}

// findKnee returns the value at which an ascending curve lies farthest below its chord
// (Satopää et al., 2011). The top 1% is excluded, because one distant outlier would dominate
// the chord's slope.
func findKnee(curve []float32) float32 {
	if len(curve) == 0 {
		return 0
	}
	last := len(curve) - 1 - len(curve)/100
	slope := (curve[last] - curve[0]) / float32(max(last, 1))
	// If the upper half has no knee, there are no outliers and the last value is used.
	kneeIndex := last
	maxDepth := float32(0)
	for i := last / 2; i < last; i++ {
		if depth := curve[0] + slope*float32(i) - curve[i]; depth > maxDepth {
			kneeIndex = i
			maxDepth = depth
		}
	}
	return curve[kneeIndex]
}
