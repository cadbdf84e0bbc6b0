package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func computeSquaredDistance(left, right []float32) float32 {
	sum := 0.0
	for i := range left {
		sum += float64(left[i]-right[i]) * float64(left[i]-right[i])
	}
	return float32(sum)
}

func TestPointsMatchBruteForce(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		for range 300 {
			count := 1 + random.IntN(400)
			dimension := 1 + random.IntN(30)
			rows := NewMatrix(generateNoise(random, count*dimension), count, dimension)
			query := generateNoise(random, dimension)
			start := random.IntN(count)
			points := NewPoints(rows.Data, dimension).Slice(start, start+1+random.IntN(count-start))

			actual := make([]float32, points.Len())
			expected := make([]float32, points.Len())
			for i := range expected {
				expected[i] = computeSquaredDistance(query, rows.Row(start+i))
			}
			points.SquaredDistances(actual, query)
			assertClose(t, "distances", actual, expected, 1e-6, 0)

			boundaryIndex := random.IntN(len(actual))
			withinRadius := slices.DeleteFunc(slices.Clone(actual), func(distance float32) bool {
				return distance > actual[boundaryIndex]
			})
			if count := points.CountWithin(query, actual[boundaryIndex]); count != len(withinRadius) {
				t.Fatalf("counted %d points, expected %d", count, len(withinRadius))
			}
			if i, distance := points.Nearest(query); distance != slices.Min(actual) || i != slices.Index(actual, distance) {
				t.Fatalf("nearest is %d at %g, expected one at %g", i, distance, slices.Min(actual))
			}
			_, reverseDistance := NewPoints(query, dimension).Nearest(rows.Row(start + boundaryIndex))
			if reverseDistance != actual[boundaryIndex] {
				t.Fatalf("distance is %g one way and %g the other", actual[boundaryIndex], reverseDistance)
			}
		}
	})
}

func TestNearestOfEmptySet(t *testing.T) {
	if i, distance := NewPoints(nil, 2).Nearest([]float32{1, 2}); i != -1 || distance != inf {
		t.Errorf("actual point %d at %g", i, distance)
	}
}

func TestSquaredErrors(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		for cols := range 50 {
			left := NewMatrix(generateNoise(random, 3*cols), 3, cols)
			right := NewMatrix(generateNoise(random, 3*cols), 3, cols)
			actual := generateNoise(random, 3)
			SquaredErrors(actual, left.Data, right.Data)
			for i := range actual {
				assertClose(t, "error", actual[i:], []float32{computeSquaredDistance(left.Row(i), right.Row(i))}, 1e-6, 0)
			}
		}
	})
}

func BenchmarkCountWithin(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	points := NewPoints(generateNoise(random, 64*21), 21)
	query := generateNoise(random, 21)
	for b.Loop() {
		points.CountWithin(query, 1)
	}
}
