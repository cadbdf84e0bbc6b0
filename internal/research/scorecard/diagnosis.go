package scorecard

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
)

// cicSamples lists the CIC samples, each with the lowest acceptable detection accuracy.
var cicSamples = []struct {
	name        string
	minAccuracy float64
}{{"cic-ids2018", 0.975}, {"cic-ids2017-corrected", 0.985}}

// measureDetectionAccuracy returns the fraction of rows whose alert flag matches their label.
func (s *scoreResult) measureDetectionAccuracy() Metric {
	correctCount := len(s.scores[benignLabel]) - s.alertCounts[benignLabel]
	for label, alertCount := range s.alertCounts {
		if label != benignLabel {
			correctCount += alertCount
		}
	}
	return newRatioMetric("detection accuracy", correctCount, s.countRows())
}

func (s *scoreResult) countRows() (rowCount int) {
	for _, scores := range s.scores {
		rowCount += len(scores)
	}
	return rowCount
}

// measureClasses names each cluster by its most frequent label. A row without an alert is benign,
// and an alert in no cluster is wrong.
func (s *scoreResult) measureClasses() []Metric {
	correctCounts := map[string]int{benignLabel: len(s.scores[benignLabel]) - s.alertCounts[benignLabel]}
	totalCount := correctCounts[benignLabel]
	for _, labelCounts := range s.clusterLabelCounts {
		majorityLabel := slices.MaxFunc(slices.Sorted(maps.Keys(labelCounts)), func(a, b string) int {
			return labelCounts[a] - labelCounts[b]
		})
		correctCounts[majorityLabel] += labelCounts[majorityLabel]
		totalCount += labelCounts[majorityLabel]
	}
	metrics := []Metric{
		newRatioMetric("class accuracy", totalCount, s.countRows()).withMin(0.95),
		newCountMetric("clusters", len(s.clusterLabelCounts)).withMax(80),
	}
	for _, label := range slices.Sorted(maps.Keys(s.scores)) {
		metrics = append(metrics, newRatioMetric(label+" classified correctly", correctCounts[label], len(s.scores[label])))
	}
	return metrics
}

// computeAUROC returns the probability that an attack scores above a benign row. Ties count half.
func (s *scoreResult) computeAUROC() float64 {
	benignScores := slices.Sorted(slices.Values(s.scores[benignLabel]))
	var rankSum, pairCount float64
	for label, scores := range s.scores {
		if label == benignLabel {
			continue
		}
		for _, score := range scores {
			lowerCount, _ := slices.BinarySearch(benignScores, score)
			lowerOrEqualCount := sort.Search(len(benignScores), func(i int) bool { return benignScores[i] > score })
			rankSum += float64(lowerCount+lowerOrEqualCount) / 2
			pairCount += float64(len(benignScores))
		}
	}
	return rankSum / pairCount
}

// MeasureAutoencoder is like [Runner.MeasureTables] for method autoencoder on the CIC samples.
func (r Runner) MeasureAutoencoder(ctx context.Context, seedCount int) ([]Metric, error) {
	var metrics []Metric
	for _, sample := range cicSamples {
		dataset, err := r.readDirectory(sample.name)
		if err != nil {
			return nil, err
		}
		var aurocs []float64
		medians, err := computeMedians(seedCount, func(seed uint64) ([]Metric, error) {
			trainingLines, benignLines, attacks := dataset.splitRandomly(seed)
			if err := r.trainModel(ctx, dataset.selectLines(trainingLines), seed, "--method", "autoencoder"); err != nil {
				return nil, err
			}
			result, err := r.scoreRows(ctx, dataset.selectLines(slices.Concat(benignLines, attacks)))
			if err != nil {
				return nil, err
			}
			auroc := result.computeAUROC()
			aurocs = append(aurocs, auroc)
			return []Metric{
				{Name: "AUROC", Value: auroc, Min: 0.95, Max: math.Inf(1)},
				result.measureDetectionAccuracy(),
				result.measureClasses()[0].withMin(0),
				result.measureAttackAlertRate("attacks flagged"),
				result.measureAlertRate("benign rows flagged", benignLabel),
			}, nil
		})
		if err != nil {
			return nil, err
		}
		spread := Metric{Name: "AUROC of the best seed minus the worst", Value: slices.Max(aurocs) - slices.Min(aurocs), Max: 0.02}
		metrics = append(metrics, prefixNames(fmt.Sprint(sample.name, ", autoencoder"), append(medians, spread))...)
	}
	return metrics, nil
}
