// Package radix sorts items by integer keys in linear time.
package radix

import (
	"cmp"
	"math/bits"
	"slices"
)

// Entry is the sort key of the item at Index.
type Entry struct {
	Key   uint64
	Index int32
}

// SignedKey returns a key that sorts as value does.
func SignedKey(value int64) uint64 { return uint64(value) ^ 1<<63 }

const (
	// digitBits keeps the counters and the write positions of one pass in the CPU cache.
	digitBits = 11
	digitMask = 1<<digitBits - 1
	// minRadixLength is the length below which a comparison sort is faster.
	minRadixLength = 256
)

// Sort sorts entries by ascending key. It is stable. It makes a pass for each 11 bits in which the keys differ.
func Sort(entries []Entry) {
	if len(entries) < minRadixLength {
		slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Key, b.Key) })
		return
	}
	var differingBits uint64
	for _, entry := range entries {
		differingBits |= entry.Key ^ entries[0].Key
	}
	source := entries
	destination := make([]Entry, len(entries))
	for differingBits != 0 {
		shift := bits.TrailingZeros64(differingBits)
		sortByDigit(destination, source, shift)
		source, destination = destination, source
		differingBits &^= digitMask << shift
	}
	copy(entries, source)
}

// sortByDigit is a counting sort of source into destination, by the digit that starts at bit shift.
func sortByDigit(destination, source []Entry, shift int) {
	var offsets [digitMask + 1]int32
	for _, entry := range source {
		offsets[entry.Key>>shift&digitMask]++
	}
	var total int32
	for digit, count := range offsets {
		offsets[digit] = total
		total += count
	}
	for _, entry := range source {
		offset := &offsets[entry.Key>>shift&digitMask]
		destination[*offset] = entry
		*offset++
	}
}
