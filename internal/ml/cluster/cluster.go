// Package cluster groups points by Euclidean distance, with k-means, DBSCAN or HDBSCAN and,
// for comparison, fuzzy c-means, Ward linkage or OPTICS.
//
// Points are row-major float32 with a width. A point with a NaN or infinite
// coordinate belongs to no cluster. Results do not depend on the number of cores.
package cluster

import (
	"errors"
	"fmt"
	"math"
)

// Noise is the label of a point that belongs to no cluster.
const Noise = -1

var errNotFinite = errors.New("a stored point has a non-finite coordinate")

// countRows returns the number of points in data. It fails unless len(data) is a multiple of
// width.
func countRows(data []float32, width int) (int, error) {
	if width <= 0 || len(data)%width != 0 {
		return 0, fmt.Errorf("value count %d is not a multiple of point width %d", len(data), width)
	}
	if len(data)/width > math.MaxInt32 {
		return 0, fmt.Errorf("point count %d exceeds the int32 range", len(data)/width)
	}
	return len(data) / width, nil
}

func getRow(data []float32, width, rowIndex int) []float32 { return data[rowIndex*width:][:width] }

func areAllFinite(values []float32) bool {
	for _, value := range values {
		if !(-math.MaxFloat32 <= value && value <= math.MaxFloat32) {
			return false
		}
	}
	return true
}

// findFiniteRows returns the indices of the points whose coordinates are all finite.
func findFiniteRows(data []float32, width int) []int32 {
	ids := make([]int32, 0, len(data)/width)
	for i := range len(data) / width {
		if areAllFinite(getRow(data, width, i)) {
			ids = append(ids, int32(i))
		}
	}
	return ids
}

// appendRows appends the rows of data with the given ids to dst.
func appendRows(dst, data []float32, width int, ids []int32) []float32 {
	for _, id := range ids {
		dst = append(dst, getRow(data, width, int(id))...)
	}
	return dst
}
