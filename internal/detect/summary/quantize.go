package summary

import (
	"math"
	"math/bits"
)

// quantizedBitCount is the number of leading bits that a quantized counter keeps. The relative
// error is at most 6%.
const quantizedBitCount = 4

// Quantize rounds the byte and packet counters of the edges whose key satisfies matches, except
// edges with a failed or payload-free connection. No detector uses the low bits, which take a
// fifth of an encoded summary.
func (s *Summary) Quantize(matches func(*Key) bool) {
	edges := s.Edges()
	for i := range edges {
		if edge := &edges[i]; edge.NoPayloadCount == 0 && matches(&edge.Key) {
			edge.quantize()
		}
	}
}

func (e *Edge) quantize() {
	originalBytes := e.ClientBytes + e.ServerBytes
	for _, counter := range []*uint64{&e.ClientBytes, &e.ServerBytes, &e.ClientPackets, &e.ServerPackets} {
		*counter = quantizeCounter(*counter)
	}
	// Keep MaxFlowBytes equal to the total of a single-flow edge, because the encoding predicts
	// that.
	quantizedBytes := e.ClientBytes + e.ServerBytes
	if e.ConnectionCount != 1 || uint64(e.MaxFlowBytes) != originalBytes {
		e.MaxFlowBytes = clampToUint32(quantizeCounter(uint64(e.MaxFlowBytes)))
		return
	}
	e.MaxFlowBytes = clampToUint32(quantizedBytes)
	if e.ShortFlowCount == 1 {
		e.logSizeSum = computeLogSize(quantizedBytes)
		e.logSizeSquareSum = e.logSizeSum * e.logSizeSum
	}
}

// quantizeCounter rounds value to quantizedBitCount significant bits. Ties round to even, so
// that sums are unbiased.
func quantizeCounter(value uint64) uint64 {
	shift := bits.Len64(value) - quantizedBitCount
	if shift <= 0 || value > math.MaxInt64 {
		return value
	}
	return (value + 1<<(shift-1) - 1 + value>>shift&1) >> shift << shift
}
