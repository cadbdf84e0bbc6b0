package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFindBinsCountsLowerEdges(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		specialValues := []float32{0, float32(math.Copysign(0, -1)), inf, -inf, math.SmallestNonzeroFloat32, nan}
		for edgeCount := range MaxEdges + 1 {
			candidates := append(generateNoise(random, edgeCount/2), specialValues...)
			edges := make([]float32, edgeCount)
			for i := range edges {
				edges[i] = candidates[random.IntN(len(candidates)-1)]
			}
			slices.Sort(edges)
			var values [TileRows]float32
			for i := range values {
				values[i] = candidates[random.IntN(len(candidates))]
			}
			var bins [TileRows]uint8
			rowCount := random.IntN(TileRows + 1)
			FindBins(&bins, &values, rowCount, edges)
			for i, value := range values[:rowCount] {
				expected := 0
				if !math.IsNaN(float64(value)) {
					lowerCount, _ := slices.BinarySearch(edges, value)
					expected = 1 + lowerCount
				}
				if int(bins[i]) != expected {
					t.Fatalf("bin of %g is %d, expected %d; edges %v", value, bins[i], expected, edges)
				}
			}
		}
	})
}

func TestQuantiseClampsAndTruncates(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		const low, high, guard = 2, 223, 1
		values := generateWideRange(random, 12)
		for count := range 200 {
			start := count % 3
			actual := slices.Repeat([]uint8{guard}, count+1)
			Quantise(actual[:count], values[start:][:count], low, high)
			var expected []uint8
			for _, value := range values[start:][:count] {
				if math.IsNaN(float64(value)) {
					expected = append(expected, 0)
				} else {
					expected = append(expected, uint8(min(max(value, low), high)))
				}
			}
			if !slices.Equal(actual, append(expected, guard)) {
				t.Fatalf("Quantise(%v) = %v, expected %v", values[start:][:count], actual, expected)
			}
		}
	})
}
