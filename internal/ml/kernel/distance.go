package kernel

import (
	"math"
	"math/bits"
)

// Points is a read-only set of points in column-major order, so that a vector register holds one
// coordinate of many points.
//
// All methods compute bit-identical squared distances for a pair, regardless of which point is
// the query and of its index in the set.
type Points struct {
	data                     []float32 // coordinate j of point i is data[j*stride+i]
	count, dimension, stride int
}

// NewPoints copies rows, which holds row-major points of dimension coordinates each.
func NewPoints(rows []float32, dimension int) Points {
	pointCount := countRows(rows, dimension)
	// An odd number of cache lines keeps the coordinates in different cache sets.
	stride := ((pointCount+floatsPerCacheLine-1)/floatsPerCacheLine | 1) * floatsPerCacheLine
	// The assembly reads whole blocks, so the data is padded past the last point.
	points := Points{
		data:      make([]float32, dimension*stride+pointsPerBlock),
		count:     pointCount,
		dimension: dimension,
		stride:    stride,
	}
	const batchSize = 256 // points that stay in cache while they are transposed
	for i := 0; i < pointCount; i += batchSize {
		count := min(batchSize, pointCount-i)
		Transpose(Matrix{points.data[i:], dimension, count, stride}, NewMatrix(rows[i*dimension:], count, dimension))
	}
	return points
}

const (
	floatsPerCacheLine = 16 // values in a cache line
	pointsPerBlock     = 64 // points per call of the distance kernel
)

// Len returns the number of points.
func (p Points) Len() int { return p.count }

// Slice returns a view of points start to end-1, indexed from 0. It is fastest when start is a
// multiple of 16.
func (p Points) Slice(start, end int) Points {
	if start < 0 || start > end || end > p.count {
		panic("kernel: point slice bounds out of range")
	}
	return Points{data: p.data[start:], count: end - start, dimension: p.dimension, stride: p.stride}
}

// SquaredDistances sets dst[i] to the squared distance from query to point i.
func (p Points) SquaredDistances(dst, query []float32) {
	requireLength(p.count, dst)
	requireLength(p.dimension, query)
	args := distanceArgs{query: query, stride: p.stride}
	for args.points = p.data; len(dst) >= pointsPerBlock; args.points = args.points[pointsPerBlock:] {
		args.distances = (*[pointsPerBlock]float32)(dst)
		dst = dst[pointsPerBlock:]
		computeDistances(&args)
	}
	if len(dst) > 0 {
		var tailDistances [pointsPerBlock]float32
		computeDistances(&distanceArgs{query: query, points: args.points, stride: p.stride, distances: &tailDistances})
		copy(dst, tailDistances[:])
	}
}

// CountWithin returns the number of points whose squared distance from query is at most
// squaredRadius.
func (p Points) CountWithin(query []float32, squaredRadius float32) int {
	requireLength(p.dimension, query)
	args := distanceArgs{query: query, stride: p.stride, limit: squaredRadius}
	count := 0
	for start := 0; start < p.count; start += pointsPerBlock {
		args.points = p.data[start:]
		computeDistances(&args)
		count += bits.OnesCount64(args.maskFirst(p.count - start))
	}
	return count
}

// Nearest returns the index of the first point nearest to query and its squared distance, or -1
// and +Inf if no distance is finite.
func (p Points) Nearest(query []float32) (index int, squaredDistance float32) {
	requireLength(p.dimension, query)
	var distances [pointsPerBlock]float32
	args := distanceArgs{query: query, stride: p.stride, limit: float32(math.Inf(1)), distances: &distances}
	index = -1
	for start := 0; start < p.count; start += pointsPerBlock {
		args.points = p.data[start:]
		computeDistances(&args)
		for withinMask := args.maskFirst(p.count - start); withinMask != 0; withinMask &= withinMask - 1 {
			if i := bits.TrailingZeros64(withinMask); distances[i] < args.limit {
				index = start + i
				args.limit = distances[i]
			}
		}
	}
	return index, args.limit
}

// distanceArgs holds the arguments for computing the distances from query to pointsPerBlock
// points.
type distanceArgs struct {
	query, points []float32
	stride        int
	limit         float32
	distances     *[pointsPerBlock]float32 // output, unless nil
	within        uint64                   // output: bit i is set if distance i is at most limit
}

// maskFirst returns the lowest count bits of within.
func (q *distanceArgs) maskFirst(count int) uint64 { return q.within & (1<<uint(count) - 1) }

func computeDistancesPortable(args *distanceArgs) {
	var sums [pointsPerBlock]float32
	for axis, coordinate := range args.query {
		for i, value := range args.points[axis*args.stride:][:pointsPerBlock] {
			sums[i] += (coordinate - value) * (coordinate - value)
		}
	}
	args.within = 0
	for i, sum := range sums {
		if sum <= args.limit {
			args.within |= 1 << i
		}
	}
	if args.distances != nil {
		*args.distances = sums
	}
}

// SquaredErrors sets dst[i] to the sum of squared differences between row i of left and row i of
// right, which both have len(dst) rows.
func SquaredErrors(dst, left, right []float32) {
	requireLength(len(left), right)
	cols := countRows(left, len(dst))
	squaredErrors(&grid{rows: len(dst), cols: cols, operands: [maxOperands]Matrix{
		{Data: dst, Stride: 1}, {Data: left, Stride: cols}, {Data: right, Stride: cols},
	}})
}

func squaredErrorsPortable(args *grid) {
	for i := range args.rows {
		var sum float32
		right := args.row(2, i)
		for j, left := range args.row(1, i) {
			sum += (left - right[j]) * (left - right[j])
		}
		args.operands[0].Data[i] = sum
	}
}
