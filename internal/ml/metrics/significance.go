package metrics

import (
	"math/rand/v2"

	"gonum.org/v1/gonum/stat/distuv"
)

// ComputeMcNemarPValue returns the exact two-sided p-value for equal accuracy of two
// classifiers. onlyFirst and onlySecond count the rows that only that classifier predicted
// correctly.
func ComputeMcNemarPValue(onlyFirst, onlySecond int) float64 {
	if onlyFirst == onlySecond {
		return 1
	}
	distribution := distuv.Binomial{N: float64(onlyFirst + onlySecond), P: 0.5}
	return min(1, 2*distribution.CDF(float64(min(onlyFirst, onlySecond))))
}

// Bootstrap resamples test rows with replacement.
type Bootstrap struct {
	ResampleCount int
	Seed          uint64
}

// ComputeInterval returns the 2.5th and 97.5th percentiles of metric over the resamples.
func (b Bootstrap) ComputeInterval(confusion Confusion, metric func(Confusion) float64) (low, high float64) {
	var groups []outcomeGroup
	for actual, row := range confusion {
		for predicted, rows := range row {
			if rows > 0 {
				groups = append(groups, outcomeGroup{actual, predicted, predicted, rows})
			}
		}
	}
	var values []float64
	b.forEachResample(groups, len(confusion), func(resample, _ Confusion) { values = append(values, metric(resample)) })
	return ComputeQuantile(values, 0.025), ComputeQuantile(values, 0.975)
}

// ComputePairedPValue returns the two-sided p-value for equal metric of two classifiers on the
// same rows: twice the smaller tail fraction of the resampled differences. The observed rows
// count as one more resample, so the result is never 0.
func (b Bootstrap) ComputePairedPValue(actual, first, second []int32, classCount int, metric func(Confusion) float64) float64 {
	var groups []outcomeGroup
	groupIndices := make(map[outcomeGroup]int)
	for i := range actual {
		group := outcomeGroup{actual: int(actual[i]), first: int(first[i]), second: int(second[i])}
		if _, exists := groupIndices[group]; !exists {
			groupIndices[group] = len(groups)
			groups = append(groups, group)
		}
		groups[groupIndices[group]].rowCount++
	}
	var noBetter, noWorse int
	b.forEachResample(groups, classCount, func(firstResample, secondResample Confusion) {
		difference := metric(firstResample) - metric(secondResample)
		if difference <= 0 {
			noBetter++
		}
		if difference >= 0 {
			noWorse++
		}
	})
	return min(1, 2*safeDivide(min(noBetter, noWorse)+1, b.ResampleCount+1))
}

// outcomeGroup counts the rows that have the same class and the same pair of predictions.
type outcomeGroup struct{ actual, first, second, rowCount int }

// forEachResample samples the row count of each group as a sequence of binomials. This is
// equivalent to sampling rows individually, in time independent of the row count.
func (b Bootstrap) forEachResample(groups []outcomeGroup, classCount int, visit func(first, second Confusion)) {
	total := 0
	for _, group := range groups {
		total += group.rowCount
	}
	source := rand.NewPCG(b.Seed, 0x626f6f74)
	for range b.ResampleCount {
		first := NewConfusion(classCount)
		second := NewConfusion(classCount)
		remainingDraws := total
		remainingRows := total
		for _, group := range groups {
			drawCount := remainingDraws
			if group.rowCount < remainingRows && remainingDraws > 0 {
				drawCount = int(distuv.Binomial{
					N:   float64(remainingDraws),
					P:   safeDivide(group.rowCount, remainingRows),
					Src: source,
				}.Rand())
			}
			first[group.actual][group.first] += drawCount
			second[group.actual][group.second] += drawCount
			remainingDraws -= drawCount
			remainingRows -= group.rowCount
		}
		visit(first, second)
	}
}
