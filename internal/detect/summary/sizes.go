package summary

import (
	"math"
	"math/bits"
)

// logStepsPerDoubling is the resolution of a log size.
const logStepsPerDoubling = 16

// SizeStats holds the first two moments of the logarithm of flow sizes.
type SizeStats struct {
	Count     uint64 `cbor:"count"`
	Sum       uint64 `cbor:"sum"`
	SquareSum uint64 `cbor:"square_sum"`
}

// computeLogSize returns logStepsPerDoubling·log2(bytes), interpolated linearly between powers
// of two.
func computeLogSize(bytes uint64) uint64 {
	exponent := bits.Len64(bytes|1) - 1
	return uint64(exponent-1)*logStepsPerDoubling + (bytes|1)*logStepsPerDoubling>>exponent
}

// Add merges other into s.
func (s *SizeStats) Add(other SizeStats) {
	s.Count += other.Count
	s.Sum += other.Sum
	s.SquareSum += other.SquareSum
}

// GeometricMean returns the geometric mean size in bytes, or 0 for no flows.
func (s SizeStats) GeometricMean() float64 {
	if s.Count == 0 {
		return 0
	}
	return math.Exp2((float64(s.Sum)/float64(s.Count) + 1) / logStepsPerDoubling)
}

// LogStdDev returns the standard deviation of log2(size). It is 0 for equal sizes, and 1 if
// sizes typically differ from the geometric mean by a factor of two.
func (s SizeStats) LogStdDev() float64 {
	if s.Count == 0 {
		return 0
	}
	count := float64(s.Count)
	mean := float64(s.Sum) / count
	return math.Sqrt(max(0, float64(s.SquareSum)/count-float64(mean*mean))) / logStepsPerDoubling
}
