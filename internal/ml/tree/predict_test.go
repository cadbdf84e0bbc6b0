package tree

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// generateEnsemble returns a random valid ensemble, whose edges are small integers and may repeat.
func generateEnsemble(random *rand.Rand) *Ensemble {
	width := 1 + random.IntN(12)
	ensemble := &Ensemble{Edges: make([][]float32, width), Base: []float32{0.5, -1, 2}, Importance: make([]float64, width)}
	for j := range ensemble.Edges {
		for range min(maxEdges, random.IntN(1<<random.IntN(10))) {
			ensemble.Edges[j] = append(ensemble.Edges[j], float32(random.IntN(300)))
		}
		slices.Sort(ensemble.Edges[j])
	}
	for range 10 {
		tree := Tree{Class: random.IntN(3), Values: []float32{random.Float32()}}
		for i := range random.IntN(1 << random.IntN(9)) {
			column := random.IntN(width)
			binCount := min(len(ensemble.Edges[column])+4, 256) // includes bins that no value has
			first := uint8(random.IntN(binCount))
			second := uint8(random.IntN(binCount))
			tree.Splits = append(tree.Splits, Split{uint32(column), uint8(random.IntN(i + 1)), min(first, second), max(first, second)})
			tree.Values = append(tree.Values, random.Float32())
		}
		ensemble.Trees = append(ensemble.Trees, tree)
	}
	return ensemble
}

// computeScoresByDefinition follows the documentation of [Ensemble] and [Split].
func computeScoresByDefinition(ensemble *Ensemble, row []float32) []float32 {
	scores := slices.Clone(ensemble.Base)
	for _, tree := range ensemble.Trees {
		leaf := 0
		for i, split := range tree.Splits {
			bin := missingBin
			if value := row[split.Column]; !math.IsNaN(float64(value)) {
				lowerCount, _ := slices.BinarySearch(ensemble.Edges[split.Column], value)
				bin = 1 + lowerCount
			}
			if leaf == int(split.Leaf) && int(split.Low) <= bin && bin <= int(split.High) {
				leaf = i + 1
			}
		}
		scores[tree.Class] += tree.Values[leaf]
	}
	return scores
}

func TestScoresMatchDefinitionInAnyBatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		ensemble := generateEnsemble(random)
		if err := ensemble.Validate(); err != nil {
			t.Fatal(err)
		}
		predictor := ensemble.NewPredictor()
		for _, rowCount := range []int{1, maxWalkedRows, maxWalkedRows + 1, tileRows + random.IntN(40)} {
			rows := make([]float32, rowCount*ensemble.Width())
			for i := range rows {
				rows[i] = float32(random.IntN(340) - 5)
				if rows[i] > 305 {
					rows[i] = float32([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[random.IntN(3)])
				}
			}
			var expected []float32
			for row := range slices.Chunk(rows, ensemble.Width()) {
				expected = append(expected, computeScoresByDefinition(ensemble, row)...)
			}
			actual := make([]float32, len(expected))
			predictor.ComputeScores(actual, rows)
			if !slices.Equal(actual, expected) {
				t.Fatalf("%d rows: scores %v, expected %v", rowCount, actual, expected)
			}
		}
	}
}
