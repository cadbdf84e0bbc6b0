package model

import (
	"math"
	"slices"
)

// tailScoreCount is the number of highest scores used to estimate the tail.
const tailScoreCount = 10

// ComputeThreshold returns the score that a new row exceeds with probability at most fpr, given
// the scores of held-out rows from the same distribution. If there are too few scores for that
// quantile, it extrapolates their tail as a power law.
func ComputeThreshold(scores []float32, fpr float64) float32 {
	sortedValues := slices.Sorted(slices.Values(scores))
	slices.Reverse(sortedValues)
	// A new score exceeds the k-th highest of n with probability k/(n+1).
	rank := float64(len(sortedValues)+1) * fpr
	if rank >= 1 {
		return sortedValues[int(rank)-1]
	}
	tail := sortedValues[:min(tailScoreCount, len(sortedValues))]
	base := float64(tail[len(tail)-1])
	if base <= 0 {
		return tail[0]
	}
	var exponent float64 // Hill's estimate
	for _, score := range tail {
		exponent += math.Log(float64(score)/base) / float64(len(tail))
	}
	return float32(min(float64(tail[0])*math.Pow(rank, -min(exponent, 1)), math.MaxFloat32))
}

// CrossValidateThreshold reports which of two or more scores exceed the threshold that
// [ComputeThreshold] gives for the other half of scores. For rows in time order, this measures
// the effect of drift on the false-positive rate.
func CrossValidateThreshold(scores []float32, fpr float64) []bool {
	half := len(scores) / 2
	firstHalfThreshold := ComputeThreshold(scores[:half], fpr)
	secondHalfThreshold := ComputeThreshold(scores[half:], fpr)
	flagged := make([]bool, len(scores))
	for i, score := range scores {
		flagged[i] = i < half && score > secondHalfThreshold || i >= half && score > firstHalfThreshold
	}
	return flagged
}
