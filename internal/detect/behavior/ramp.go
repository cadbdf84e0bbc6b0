package behavior

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/finding"
)

// Ramp maps value linearly to 0 at from and 1 at to, and clamps it to that
// range. from may exceed to. Signals use it in place of a threshold.
func Ramp(value, from, to float64) float64 {
	return min(1, max(0, (value-from)/(to-from)))
}

// LogRamp is [Ramp] on a logarithmic scale. from and to must be positive.
func LogRamp(value, from, to float64) float64 {
	return Ramp(math.Log(max(value, math.SmallestNonzeroFloat64)), math.Log(from), math.Log(to))
}

// Indicator returns 1 if condition holds, and otherwise 0.
func Indicator(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// ScoreSize returns the points for an activity that is multiple times its reporting threshold: one per
// doubling up to [finding.LowScore] at the threshold, and one more at a hundred times that.
// Size alone is never serious, because the internet and monitoring produce any amount.
func ScoreSize(multiple float64) float64 {
	const fullMultiple = 100
	return finding.LowScore*LogRamp(multiple, math.Exp2(-finding.LowScore), 1) + LogRamp(multiple, 1, fullMultiple)
}

// MeasurePersistence returns 1 for an activity that ran at full rate for [SustainedHours], and 0 for
// one of an hour or less, however many windows it touches.
func MeasurePersistence(span *Span, fullRateWindowCount int) float64 {
	return Ramp(min(span.Hours(), float64(fullRateWindowCount)), 1, SustainedHours)
}
