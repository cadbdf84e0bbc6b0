package cluster

import (
	"math/bits"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// blockSize is the maximum number of points in a leaf or query block, so that a bitSet fits in
// one word.
const blockSize = 64

// bitSet is a set of indices within a pointBlock, one bit per index.
type bitSet uint64

func newPrefixSet(count int) bitSet { return 1<<count - 1 }

func (s bitSet) len() int { return bits.OnesCount64(uint64(s)) }

// first returns the lowest index in s, which must not be empty.
func (s bitSet) first() int { return bits.TrailingZeros64(uint64(s)) % blockSize }

// all yields the members in ascending order.
func (s bitSet) all(yield func(int) bool) {
	for s != 0 && yield(s.first()) {
		s &= s - 1
	}
}

// pointBlock holds up to blockSize points twice: row-major for use as queries, and column-major
// for the distance kernel.
type pointBlock struct {
	ids    []int32 // row indices in the caller's data
	rows   []float32
	points kernel.Points
}

func newPointBlock(data []float32, width int, ids []int32) pointBlock {
	rows := appendRows(make([]float32, 0, len(ids)*width), data, width, ids)
	return pointBlock{ids: ids, rows: rows, points: kernel.NewPoints(rows, width)}
}
