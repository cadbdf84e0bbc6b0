package baseline

import "math"

const bucketCount = 32

// loadHistogram counts hours by the rounded base-2 logarithm of their load.
type loadHistogram [bucketCount]uint16

func (h *loadHistogram) countHours() uint64 {
	var total uint64
	for _, hourCount := range h {
		total += uint64(hourCount)
	}
	return total
}

// RecordLoad adds the latest window's load to the histogram of key.
func (b *Baseline) RecordLoad(key Key, load float64) {
	histogram := b.histograms.Get(key)
	if histogram == nil {
		histogram = new(loadHistogram)
		reserveEntry(&b.histograms, maxHistogramCount, (*loadHistogram).countHours)
		b.histograms.Set(key, histogram)
	}
	bucket := min(bucketCount-1, int(math.Round(math.Log2(max(1, load)))))
	if histogram[bucket] < math.MaxUint16 {
		histogram[bucket]++
	}
}

// EstimateLoad returns the hourly load that a third of the hours of both
// baselines reach, which approximates that of working hours. It ignores the
// outlierCount heaviest hours of observed.
func EstimateLoad(observedBaseline, suppliedBaseline *Baseline, key Key, outlierCount int) float64 {
	observedHistogram := observedBaseline.histograms.Get(key)
	suppliedHistogram := suppliedBaseline.histograms.Get(key)
	remainingHours := max(1, (observedBaseline.hourCount+suppliedBaseline.hourCount-outlierCount+2)/3)
	for bucket := bucketCount - 1; bucket >= 0; bucket-- {
		if observedHistogram != nil {
			skippedHours := min(outlierCount, int(observedHistogram[bucket]))
			outlierCount -= skippedHours
			remainingHours -= int(observedHistogram[bucket]) - skippedHours
		}
		if suppliedHistogram != nil {
			remainingHours -= int(suppliedHistogram[bucket])
		}
		if remainingHours <= 0 {
			return math.Exp2(float64(bucket))
		}
	}
	return 0
}
