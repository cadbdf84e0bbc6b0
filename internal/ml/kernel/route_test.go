package kernel

import (
	"math/rand/v2"
	"testing"
)

func TestRouteFollowsEachSplit(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		const columns = 5
		tile := make([]uint8, columns*TileRows)
		for size := range MaxSplits + 1 {
			for i := range tile {
				tile[i] = uint8(random.Uint32())
			}
			splits := make([]Split, size)
			var actual, expected [TileRows]uint8
			for splitIndex := range splits {
				firstBound := uint8(random.Uint32())
				secondBound := uint8(random.Uint32())
				split := Split{
					Column: random.Uint32N(columns),
					Leaf:   expected[random.IntN(TileRows)],
					Low:    min(firstBound, secondBound),
					High:   max(firstBound, secondBound),
				}
				for i, value := range tile[split.Column*TileRows:][:TileRows] {
					if expected[i] == split.Leaf && split.Low <= value && value <= split.High {
						expected[i] = uint8(splitIndex + 1)
					}
				}
				splits[splitIndex] = split
			}
			NewRouter(splits).Route(&actual, tile)
			if actual != expected {
				t.Fatalf("%d splits: leaves %v, expected %v", size, actual, expected)
			}
		}
	})
}

func TestLeafValuesAreAddedExactly(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		for leafCount := 1; leafCount <= MaxSplits+1; leafCount++ {
			values := generateNoise(random, leafCount)
			actual := [TileRows]float32(generateNoise(random, TileRows))
			expected := actual
			var leaves [TileRows]uint8
			for i := range leaves {
				leaves[i] = uint8(random.IntN(leafCount))
				expected[i] += values[leaves[i]]
			}
			table := NewLeafValues(values)
			table.AddTo(&actual, &leaves)
			if actual != expected {
				t.Fatalf("%d leaves: sums %v, expected %v", leafCount, actual, expected)
			}
		}
	})
}
