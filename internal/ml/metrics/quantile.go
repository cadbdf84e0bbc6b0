package metrics

import (
	"math"
	"slices"
)

// ComputeQuantile returns the given quantile, from 0 to 1, of values, with NumPy's linear
// interpolation. It does not modify values, and returns NaN if values is empty.
func ComputeQuantile[F ~float32 | ~float64](values []F, quantile float64) F {
	sorted := slices.Clone(values)
	slices.Sort(sorted)
	return ComputeSortedQuantile(sorted, quantile)
}

// ComputeSortedQuantile is [ComputeQuantile] for values that are already in ascending order.
func ComputeSortedQuantile[F ~float32 | ~float64](sorted []F, quantile float64) F {
	if len(sorted) == 0 || math.IsNaN(quantile) {
		return F(math.NaN())
	}
	integerPart, fraction := math.Modf(min(max(quantile, 0), 1) * float64(len(sorted)-1))
	index := int(integerPart)
	if fraction == 0 || sorted[index] == sorted[index+1] {
		return sorted[index]
	}
	return F(float64(sorted[index])*(1-fraction) + float64(sorted[index+1])*fraction)
}
