package table

import (
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

const (
	// smoteNeighborCount is k in Chawla et al. (2002).
	smoteNeighborCount = 5
	// smoteMaxPoolSize limits the rows per class that SMOTE interpolates, which bounds its quadratic
	// neighbor search.
	smoteMaxPoolSize = 8192
)

// Undersample returns the sorted indexes of a random sample of at most limit rows per class.
func (t *Table) Undersample(limit int, seed uint64) []int {
	var keptRows []int
	for class, rows := range t.groupRowsByClass() {
		sampled, _ := SampleRows(rows, limit, seed+uint64(class))
		keptRows = append(keptRows, sampled...)
	}
	slices.Sort(keptRows)
	return keptRows
}

// ClassWeights returns weights that give every class the same total weight, with a mean row
// weight of 1. An empty class has weight 0.
func (t *Table) ClassWeights() []float32 {
	counts := t.ClassCounts()
	var rowCount, classCount int
	for _, count := range counts {
		rowCount += count
		classCount += min(count, 1)
	}
	weights := make([]float32, len(counts))
	for class, count := range counts {
		if count > 0 {
			weights[class] = float32(rowCount) / float32(classCount*count)
		}
	}
	return weights
}

// SMOTE returns a copy of the table in which every nonempty class has at least minClassSize
// rows. Synthetic rows follow the original rows. Each interpolates between a base row and one of
// its nearest neighbors in the class, and keeps the base row's categorical values. A small class
// uses fewer neighbors, and a single row is duplicated.
func (t *Table) SMOTE(minClassSize int, seed uint64) *Table {
	result := *t
	result.Values = slices.Clone(t.Values)
	result.Labels = slices.Clone(t.Labels)
	result.Windows = nil
	rng := newRNG(seed)
	for class, rows := range t.groupRowsByClass()[:len(t.Classes)] {
		if len(rows) == 0 || len(rows) >= minClassSize {
			continue
		}
		sampled, _ := SampleRows(rows, smoteMaxPoolSize, seed)
		pool := t.SelectRows(sampled)
		neighbors := pool.findNeighbors()
		for range minClassSize - len(rows) {
			baseRow := rng.IntN(pool.Len())
			neighborRow := neighbors[baseRow][rng.IntN(len(neighbors[baseRow]))]
			result.Values = t.Schema.appendInterpolated(result.Values, pool.Row(baseRow), pool.Row(neighborRow), rng.Float32())
			result.Labels = append(result.Labels, int32(class))
		}
	}
	return &result
}

func (s *Schema) appendInterpolated(dst, base, neighbor []float32, fraction float32) []float32 {
	for j, cell := range base {
		if interpolated := cell + fraction*(neighbor[j]-cell); s.Columns[j].Kind == Numeric && IsFinite(interpolated) {
			cell = interpolated
		}
		dst = append(dst, cell)
	}
	return dst
}

// findNeighbors returns each row's nearest neighbors. Distances use the logarithms of the
// numeric cells, so that no unit dominates. The only row of a table is its own neighbor.
func (t *Table) findNeighbors() [][]int {
	if t.Len() == 1 {
		return [][]int{{0}}
	}
	width := t.Schema.Width()
	zero := make([]float32, width)
	weight := make([]float32, width)
	for j, column := range t.Schema.Columns {
		if column.Kind == Numeric {
			weight[j] = 1
		}
	}
	scaledValues := make([]float32, len(t.Values))
	kernel.LogScale(scaledValues, t.Values, zero, weight, zero)
	points := kernel.NewPoints(scaledValues, width)
	distances := make([]float32, t.Len())

	neighbors := make([][]int, t.Len())
	for row := range neighbors {
		points.SquaredDistances(distances, scaledValues[row*width:][:width])
		distances[row] = math.MaxFloat32
		for range min(smoteNeighborCount, t.Len()-1) {
			nearest := slices.Index(distances, slices.Min(distances))
			neighbors[row] = append(neighbors[row], nearest)
			distances[nearest] = math.MaxFloat32
		}
	}
	return neighbors
}

// IsFinite reports whether cell is neither NaN (missing) nor infinite.
func IsFinite(cell float32) bool { return math.Abs(float64(cell)) <= math.MaxFloat32 }
