package kernel

import "math"

// valuesPerBlock is the number of values that the routines in this file convert at a time.
const valuesPerBlock = 32

// MaxEdges is the maximum number of bin edges, so that a bin index fits in a byte.
const MaxEdges = 254

// FindBins sets dst[i], for each i below rowCount, to 0 if src[i] is NaN, and otherwise to 1 plus
// the number of edges below src[i]. It may overwrite the rest of dst. edges must be sorted, and
// have at most [MaxEdges] elements.
func FindBins(dst *[TileRows]uint8, src *[TileRows]float32, rowCount int, edges []float32) {
	if uint(rowCount) > TileRows || len(edges) > MaxEdges {
		panic("kernel: too many rows or bin edges")
	}
	findBins(&binArgs{dst: dst, src: src, edges: edges, rowCount: rowCount, blockCount: (rowCount + valuesPerBlock - 1) / valuesPerBlock})
}

// binArgs holds the arguments of findBins.
type binArgs struct {
	dst                  *[TileRows]uint8
	src                  *[TileRows]float32
	edges                []float32
	rowCount, blockCount int
}

// findBinsPortable runs each step of a binary search for all rows, so that the steps are pipelined.
func findBinsPortable(args *binArgs) {
	values := args.src[:args.rowCount]
	bins := args.dst[:len(values)]
	edges := args.edges
	clear(bins)
	for remaining := len(edges); remaining > 0; remaining /= 2 {
		step := uint8((remaining + 1) / 2)
		for i, value := range values {
			var isAbove uint8
			if edges[bins[i]+step-1] < value {
				isAbove = 1
			}
			bins[i] += step & -isAbove
		}
	}
	for i, value := range values {
		if !math.IsNaN(float64(value)) {
			bins[i]++
		}
	}
}

// Quantise sets dst to src, clamped to [low, high] and truncated. NaN becomes 0. low must not exceed
// high.
func Quantise(dst []uint8, src []float32, low, high uint8) {
	requireLength(len(dst), src)
	args := quantiseArgs{dst: dst, src: src, low: float32(low), high: float32(high), blockCount: len(src) / valuesPerBlock}
	quantise(&args)
	tailStart := args.blockCount * valuesPerBlock
	args.convertRange(tailStart, len(src))
}

// quantiseArgs holds the arguments of quantise.
type quantiseArgs struct {
	dst        []uint8
	src        []float32
	blockCount int
	low, high  float32
}

func quantisePortable(args *quantiseArgs) { args.convertRange(0, args.blockCount*valuesPerBlock) }

func (q *quantiseArgs) convertRange(start, end int) {
	dst := q.dst[start:end]
	for i, value := range q.src[start:end] {
		switch {
		case value >= q.high:
			dst[i] = uint8(q.high)
		case value >= q.low:
			dst[i] = uint8(value)
		case value < q.low:
			dst[i] = uint8(q.low)
		default:
			dst[i] = 0
		}
	}
}
