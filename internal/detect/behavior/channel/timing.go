package channel

import (
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

// coarseResolution is the length in seconds of a flow log's aggregation interval.
const coarseResolution = 60

// randomConcentration is the concentration of random arrivals.
const randomConcentration = 1.0 / 3

// timing describes the intervals between calls.
type timing struct {
	// regularity is 1 for a timer and 0 for random arrivals.
	regularity float64
	// concentration is the fraction of the intervals that are near their median.
	concentration float64
	// period is the typical interval in seconds.
	period float64
	// jitter is 1 if the intervals vary more than a timer and the resolution explain.
	jitter float64
	// saturated is set if calls are as frequent as the resolution, so that random ones look regular too.
	saturated bool
}

// measureTiming takes sorted Unix times. Medians and quantiles make it robust to sleep and to extra calls.
func measureTiming(timestamps []int64, isCoarse bool) timing {
	resolution := float64(summary.TickSeconds)
	if isCoarse {
		resolution = coarseResolution
	}
	measuredTiming := measureIntervals(timestamps, resolution)
	// A call may be a burst of connections, such as a retried SYN or a request and its result.
	if burstStarts := collapseBursts(timestamps, int64(2*resolution)); len(burstStarts) < len(timestamps) {
		bursts := measureIntervals(burstStarts, resolution)
		if bursts.regularity > measuredTiming.regularity && bursts.period > 10*resolution {
			measuredTiming = bursts
			timestamps = burstStarts
		}
	}
	if measuredTiming.period > 0 && !measuredTiming.saturated {
		measuredTiming.jitter = measureJitter(timestamps, measuredTiming.period, resolution)
	}
	return measuredTiming
}

// collapseBursts keeps the timestamps that follow a gap of over maxGap seconds.
func collapseBursts(timestamps []int64, maxGap int64) []int64 {
	var starts []int64
	for i, timestamp := range timestamps {
		if i == 0 || timestamp-timestamps[i-1] > maxGap {
			starts = append(starts, timestamp)
		}
	}
	return starts
}

func measureIntervals(timestamps []int64, resolution float64) timing {
	// Of random intervals, a third are within singleTolerance of their median. Sums of
	// three average out heavy jitter, and under half of random ones are within sumTolerance.
	const singleTolerance, sumTolerance, stride = 1.6, 1.42, 3
	if len(timestamps) <= stride+1 {
		return timing{}
	}
	intervals := sortIntervals(timestamps, 1)
	sums := sortIntervals(timestamps, stride)
	count := float64(len(intervals))
	// Few intervals can look regular by chance, so they need a higher fraction.
	chanceRatio := 0.75 - 0.25*behavior.LogRamp(count, 8, 48)
	concentration := measureConcentration(intervals, singleTolerance)
	singleRegularity := behavior.Ramp(concentration, chanceRatio, chanceRatio+0.25)
	sumRegularity := behavior.Ramp(measureConcentration(sums, sumTolerance), chanceRatio+0.2, 0.9+(chanceRatio-0.5)/2.5)
	measuredTiming := timing{
		regularity:    max(singleRegularity*behavior.LogRamp(count, 3, 12), sumRegularity*behavior.LogRamp(count, 12, 40)),
		concentration: concentration,
		period:        sums[len(sums)/2] / stride,
	}
	measuredTiming.saturated = measuredTiming.period < 1.7*resolution
	return measuredTiming
}

// measureJitter returns 1 if the intervals vary more than those of a software timer, as an implant's do on purpose.
func measureJitter(timestamps []int64, period, resolution float64) float64 {
	// The spread of a timer's intervals, as a fraction of its period, is below minSpread.
	const minSpread, fullSpread, minCount = 0.04, 0.12, 4
	// Only the intervals near the period count, so that a timer's missed or extra call is not jitter.
	nearTimestamps := []int64{0}
	for i := 1; i < len(timestamps); i++ {
		interval := timestamps[i] - timestamps[i-1]
		if float64(interval) >= period/2 && float64(interval) < 1.8*period {
			nearTimestamps = append(nearTimestamps, nearTimestamps[len(nearTimestamps)-1]+interval)
		}
	}
	if len(nearTimestamps) <= minCount {
		return 0
	}
	measureSpread := func(stride, trimDivisor int) float64 {
		intervals := sortIntervals(nearTimestamps, stride)
		trimCount := len(intervals) / trimDivisor
		return max(0, intervals[len(intervals)-1-trimCount]-intervals[trimCount]-resolution)
	}
	spread := measureSpread(1, 4)
	if period < 15*resolution && resolution < coarseResolution {
		spread = measureSpread(1, 10) // quantization hides jitter from the quartiles
	}
	// Random delays add up over several intervals, and the timestamps' errors do not.
	stride := min(9, len(nearTimestamps)/8)
	if stride > 1 {
		spread = max(spread, measureSpread(stride, 4)/math.Sqrt(float64(stride)))
	}
	return behavior.Ramp(spread/period, minSpread, fullSpread)
}

// measureConcentration returns the fraction of sorted values within a factor of their median.
func measureConcentration(values []float64, factor float64) float64 {
	median := values[len(values)/2]
	nearCount := 0.0
	for _, value := range values {
		nearCount += behavior.Indicator(value >= median/factor && value <= median*factor)
	}
	return nearCount / float64(len(values))
}

// sortIntervals returns the differences between timestamps that are stride apart, in ascending order.
func sortIntervals(timestamps []int64, stride int) []float64 {
	intervals := make([]float64, len(timestamps)-stride)
	for i := range intervals {
		intervals[i] = float64(timestamps[i+stride] - timestamps[i])
	}
	slices.Sort(intervals)
	return intervals
}
