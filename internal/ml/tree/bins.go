package tree

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

const (
	tileRows = kernel.TileRows

	// missingBin holds NaN. Any other value's bin is 1 plus the number of edges below it.
	missingBin = 0
	maxEdges   = kernel.MaxEdges
	// maxEdgeSampleRows is the approximate maximum number of rows used to choose bin edges.
	maxEdgeSampleRows = 1 << 16
)

// sampleEdgeRows samples the rows used to choose bin edges. It includes every row of a small
// class, which a uniform sample would under-represent.
func sampleEdgeRows(labels []int32, counts []int, random *rand.Rand) (rows []int32) {
	for i, label := range labels {
		if random.IntN(counts[label]) <= maxEdgeSampleRows/len(counts) {
			rows = append(rows, int32(i))
		}
	}
	return rows
}

// chooseEdges returns edges between distinct values that minimise the size of the largest bin
// with more than one distinct value. It sorts values, which must not contain NaN.
func chooseEdges(values []float32) []float32 {
	slices.Sort(values)
	var starts []int // start index of each run of equal values, then len(values)
	for i, value := range values {
		if i == 0 || value != values[i-1] {
			starts = append(starts, i)
		}
	}
	starts = append(starts, len(values))
	computeEdges := func(binSize int) (edges []float32) {
		binStart := 0
		for run := 1; run < len(starts)-1 && len(edges) <= maxEdges; run++ {
			if starts[run+1]-binStart > binSize {
				binStart = starts[run]
				edges = append(edges, computeMidpoint(values[binStart-1], values[binStart]))
			}
		}
		return edges
	}
	return computeEdges(sort.Search(len(values), func(binSize int) bool { return len(computeEdges(binSize)) <= maxEdges }))
}

// chooseCategoryEdges gives each of the most frequent codes a separate even-numbered bin. Rare
// and unseen codes fall in the odd bins between them.
func chooseCategoryEdges(codes []float32) (edges []float32) {
	counts := map[float32]int{}
	for _, code := range codes {
		counts[code]++
	}
	byFrequency := slices.SortedFunc(maps.Keys(counts), func(left, right float32) int {
		return cmp.Or(counts[right]-counts[left], cmp.Compare(left, right))
	})
	for _, code := range byFrequency[:min(len(byFrequency), maxEdges/2)] {
		edges = append(edges, math.Nextafter32(code, float32(math.Inf(-1))), code)
	}
	slices.Sort(edges)
	return edges
}

// computeMidpoint returns an edge such that low <= edge < high.
func computeMidpoint(low, high float32) float32 {
	if middle := low/2 + high/2; low <= middle && middle < high {
		return middle
	}
	return low
}

// binner converts values to bin indices. It is not safe for concurrent use.
type binner struct {
	edges   [][]float32
	columns []float32 // the values of a tile, column by column
}

func newBinner(edges [][]float32) binner { return binner{edges, make([]float32, len(edges)*tileRows)} }

// fillTile writes the bin indices of up to tileRows rows to tile. Its other rows get arbitrary bins.
func (b binner) fillTile(tile []uint8, rows []float32) {
	width := len(b.edges)
	rowCount := len(rows) / width
	kernel.Transpose(kernel.Matrix{Data: b.columns, Rows: width, Cols: rowCount, Stride: tileRows}, kernel.NewMatrix(rows, rowCount, width))
	for j, edges := range b.edges {
		kernel.FindBins((*[tileRows]uint8)(tile[j*tileRows:]), (*[tileRows]float32)(b.columns[j*tileRows:]), rowCount, edges)
	}
}
