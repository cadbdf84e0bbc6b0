package simulate

import (
	"math"
	"math/rand/v2"
	"time"
)

// Each part of a scenario has its own random stream, so that adding an attack does not change
// the other traffic.
const (
	planStream = iota
	backgroundStream
	downsamplingStream
	extraStream
	attackPlanStream
	firstAttackStream

	firstLookAlikeStream = 1 << 32
	// These are added to the stream of an intrusion's first step.
	entryStreamOffset      = 2 << 32
	secondHostStreamOffset = 3 << 32
)

// randomSource samples the distributions of the traffic model.
type randomSource struct{ *rand.Rand }

func newRandomSource(seed, stream uint64) randomSource {
	return randomSource{rand.New(rand.NewPCG(hash64(seed), hash64(stream)))}
}

// hash64 is the SplitMix64 step, a bijective mixing function.
func hash64(state uint64) uint64 {
	state += 0x9e3779b97f4a7c15
	state = (state ^ state>>30) * 0xbf58476d1ce4e5b9
	state = (state ^ state>>27) * 0x94d049bb133111eb
	return state ^ state>>31
}

func (r randomSource) sampleBernoulli(probability float64) bool { return r.Float64() < probability }

// sampleUniform returns a uniform value in [low, high].
func (r randomSource) sampleUniform[T ~int | ~int64 | ~uint16](low, high T) T {
	return low + T(r.Int64N(int64(high-low)+1))
}

// sampleLogNormal returns a log-normal value with the given median, clipped at three standard
// deviations. It is at least 1 unless median is 0.
func (r randomSource) sampleLogNormal[T ~int | ~int64](median T, sigma float64) T {
	if sigma == 0 || median == 0 {
		return median
	}
	return max(1, T(float64(median)*math.Exp(sigma*max(-3, min(3, r.NormFloat64())))))
}

// applyJitter scales period by a uniform factor in [1-fraction, 1+fraction).
func (r randomSource) applyJitter(period time.Duration, fraction float64) time.Duration {
	return time.Duration(float64(period) * (1 + fraction*(2*r.Float64()-1)))
}

// sampleInterarrival returns the time to the next event of a Poisson process. It is capped so
// that sums cannot overflow.
func (r randomSource) sampleInterarrival(perDay float64) time.Duration {
	return time.Duration(min(r.ExpFloat64()*float64(day)/perDay, float64(2*maxDuration)))
}

// sampleSkewedRank returns a rank in [0, count), strongly skewed toward 0.
func (r randomSource) sampleSkewedRank(count int) int {
	uniform := r.Float64()
	return int(uniform * uniform * uniform * float64(count))
}

func (r randomSource) sampleOne[T any](choices ...T) T { return choices[r.IntN(len(choices))] }

// sampleSubset returns up to count of choices, in random order.
func (r randomSource) sampleSubset[T any](count int, choices []T) []T {
	chosen := make([]T, min(count, len(choices)))
	for i, j := range r.Perm(len(choices))[:len(chosen)] {
		chosen[i] = choices[j]
	}
	return chosen
}
