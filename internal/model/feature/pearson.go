package feature

import (
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/table"
)

// ComputeCorrelations returns Pearson's coefficient for each pair of columns of data. A missing
// or infinite value is replaced with its column's mean. Every coefficient of a categorical or
// constant column is 0, including the diagonal.
func ComputeCorrelations(data *table.Table) [][]float64 {
	const blockRowCount = 256 // few enough that float32 sums stay accurate
	width := data.Schema.Width()
	encoder := FitEncoder(data, ZScore, 0)
	sums := make([]float64, width*width)
	product := kernel.NewMatrix(make([]float32, width*width), width, width)
	buffer := make([]float32, blockRowCount*width)
	for rawValues := range slices.Chunk(data.Values, len(buffer)) {
		scaledMatrix := kernel.NewMatrix(buffer, len(rawValues)/width, width)
		kernel.Scale(buffer[:len(rawValues)], rawValues, encoder.Shift, encoder.Scale, encoder.Fill)
		for i, cell := range rawValues {
			if !table.IsFinite(cell) {
				buffer[i] = 0
			}
		}
		kernel.MulTransposed(product, scaledMatrix, scaledMatrix, kernel.FusedOps{})
		for i, sum := range product.Data {
			sums[i] += float64(sum)
		}
	}
	matrix := make([][]float64, width)
	for i := range matrix {
		matrix[i] = make([]float64, width)
		for j := range width {
			if norm := math.Sqrt(sums[i*width+i] * sums[j*width+j]); norm > 0 {
				matrix[i][j] = sums[i*width+j] / norm
			}
		}
	}
	return matrix
}

// SelectUncorrelated returns the columns that remain after dropping the later of each pair whose
// absolute correlation exceeds cutoff.
func SelectUncorrelated(correlations [][]float64, cutoff float64) []int {
	var keptColumns []int
	for column, row := range correlations {
		if !slices.ContainsFunc(keptColumns, func(earlier int) bool { return math.Abs(row[earlier]) > cutoff }) {
			keptColumns = append(keptColumns, column)
		}
	}
	return keptColumns
}
