package scorecard

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
)

// identifierColumns are the columns of the CIC tables that identify hosts and times.
var identifierColumns = []string{"id", "flow id", "src ip", "src port", "dst ip", "timestamp"}

// MeasureTables trains the default model on benign rows and scores the other rows. Each metric
// is the median over seedCount seeds.
func (r Runner) MeasureTables(ctx context.Context, seedCount int) ([]Metric, error) {
	var metrics []Metric
	for _, sample := range cicSamples {
		dataset, err := r.readDirectory(sample.name)
		if err != nil {
			return nil, err
		}
		medians, err := computeMedians(
			seedCount,
			func(seed uint64) ([]Metric, error) {
				return r.measureRandomSplit(ctx, dataset, seed, sample.minAccuracy)
			},
		)
		if err != nil {
			return nil, err
		}
		metrics = append(metrics, prefixNames(sample.name, medians)...)
	}
	var dailyDatasets []*labeledDataset
	for _, day := range []string{"23", "24", "28"} {
		sample, err := r.readDataset("luflow/2020.12." + day + ".zip")
		if err != nil {
			return nil, err
		}
		dailyDatasets = append(dailyDatasets, sample)
	}
	medians, err := computeMedians(
		seedCount,
		func(seed uint64) ([]Metric, error) { return r.measureTemporalSplit(ctx, dailyDatasets, seed) },
	)
	return append(metrics, prefixNames("luflow", medians)...), err
}

// readDirectory concatenates the tables in a directory, without identifierColumns.
func (r Runner) readDirectory(name string) (*labeledDataset, error) {
	files, err := os.ReadDir(filepath.Join(r.DataDirectory, name))
	if err != nil {
		return nil, err
	}
	dataset := new(labeledDataset)
	for i, file := range files {
		sample, err := r.readDataset(path.Join(name, file.Name()), identifierColumns...)
		if err != nil {
			return nil, err
		}
		header := min(i, 1)
		dataset.lines = append(dataset.lines, sample.lines[header:]...)
		dataset.labels = append(dataset.labels, sample.labels[header:]...)
	}
	return dataset, nil
}

func computeMedians(seedCount int, measure func(seed uint64) ([]Metric, error)) ([]Metric, error) {
	var metrics []Metric
	values := make(map[string][]float64)
	for seed := range uint64(seedCount) {
		var err error
		metrics, err = measure(seed + 1)
		if err != nil {
			return nil, err
		}
		for _, metric := range metrics {
			values[metric.Name] = append(values[metric.Name], metric.Value)
		}
	}
	for i := range metrics {
		sortedValues := slices.Sorted(slices.Values(values[metrics[i].Name]))
		metrics[i].Value = sortedValues[len(sortedValues)/2]
	}
	return metrics, nil
}

// splitRandomly returns the line indexes of 60% of the benign rows, of the other benign rows and
// of the attacks, each in random order.
func (d *labeledDataset) splitRandomly(seed uint64) (trainingLines, benignLines, attacks []int) {
	for _, line := range rand.New(rand.NewPCG(seed, 0)).Perm(len(d.lines)) {
		if label := d.labels[line]; label == benignLabel {
			benignLines = append(benignLines, line)
		} else if label != "" {
			attacks = append(attacks, line)
		}
	}
	trainingCount := len(benignLines) * 6 / 10
	return benignLines[:trainingCount], benignLines[trainingCount:], attacks
}

func (r Runner) measureRandomSplit(ctx context.Context, dataset *labeledDataset, seed uint64, minAccuracy float64) ([]Metric, error) {
	trainingLines, benignLines, attacks := dataset.splitRandomly(seed)
	if err := r.trainModel(ctx, dataset.selectLines(trainingLines), seed); err != nil {
		return nil, err
	}
	fullResult, err := r.scoreRows(ctx, dataset.selectLines(slices.Concat(benignLines, attacks)))
	if err != nil {
		return nil, err
	}
	rareAttackResult, err := r.scoreRows(ctx, dataset.selectLines(slices.Concat(benignLines, attacks[:len(benignLines)/19])))
	if err != nil {
		return nil, err
	}
	metrics := []Metric{
		fullResult.measureDetectionAccuracy().withMin(minAccuracy),
		fullResult.measureRecallAtFPR("attacks ranked above the top 0.1% of benign rows", 0.001).withMin(0.9),
		fullResult.measureAttackAlertRate("attacks flagged").withMin(0.85),
		fullResult.measureAlertRate("benign rows flagged", benignLabel).withMax(0.003),
		rareAttackResult.measureAttackAlertRate("attacks flagged when they are 5% of rows").withMin(0.5),
		rareAttackResult.measureAlertRate("benign rows flagged when attacks are 5% of rows", benignLabel),
	}
	for _, class := range slices.Sorted(maps.Keys(fullResult.scores)) {
		if class != benignLabel {
			metrics = append(
				metrics,
				fullResult.measureAlertRate(fmt.Sprintf("%s flagged, of %d", class, len(fullResult.scores[class])), class),
			)
		}
	}
	return append(metrics, fullResult.measureClasses()...), nil
}

// measureTemporalSplit takes three days: one for training, a benign one and one with attacks.
func (r Runner) measureTemporalSplit(ctx context.Context, dailyDatasets []*labeledDataset, seed uint64) ([]Metric, error) {
	if err := r.trainModel(ctx, dailyDatasets[0], seed); err != nil {
		return nil, err
	}
	benignResult, err := r.scoreRows(ctx, dailyDatasets[1])
	if err != nil {
		return nil, err
	}
	attackResult, err := r.scoreRows(ctx, dailyDatasets[2])
	if err != nil {
		return nil, err
	}
	return []Metric{
		benignResult.measureAlertRate("flows of the 24th flagged", benignLabel).withMax(0.003),
		attackResult.measureAlertRate("malicious flows of the 28th flagged", maliciousLabel).withMin(0.9),
		attackResult.measureAlertRate("benign flows of the 28th flagged", benignLabel).withMax(0.015),
	}, nil
}

func (r Runner) trainModel(ctx context.Context, rows *labeledDataset, seed uint64, flags ...string) error {
	if err := rows.writeFile(r.tempPath("baseline.csv")); err != nil {
		return err
	}
	arguments := []string{"train", r.tempPath("baseline.csv"), "--seed", fmt.Sprint(seed), "-o", r.tempPath("model")}
	_, err := r.runCommand(ctx, append(arguments, flags...)...)
	return err
}

// scoreResult holds the scores and alert counts by label. A skipped row gets score 0.
type scoreResult struct {
	scores      map[string][]float64
	alertCounts map[string]int
	// clusterLabelCounts holds the row count by cluster and label.
	clusterLabelCounts map[string]map[string]int
}

func (r Runner) scoreRows(ctx context.Context, rows *labeledDataset) (*scoreResult, error) {
	if err := rows.writeFile(r.tempPath("rows.csv")); err != nil {
		return nil, err
	}
	output, err := r.runCommand(ctx, "score", r.tempPath("rows.csv"), "--model", r.tempPath("model"))
	if err != nil {
		return nil, err
	}
	result := &scoreResult{make(map[string][]float64), make(map[string]int), make(map[string]map[string]int)}
	return result, forEachRow(bytes.NewReader(output), []string{"line", "score", "alert", "cluster"}, func(cells []string) error {
		line, err := strconv.Atoi(cells[0])
		if err != nil {
			return err
		}
		label := rows.labels[line-1]
		score := 0.0
		if cells[1] != "" {
			score, err = strconv.ParseFloat(cells[1], 64)
		}
		result.scores[label] = append(result.scores[label], score)
		if cells[2] == "1" {
			result.alertCounts[label]++
		}
		if cluster := cells[3]; cluster != "" {
			if result.clusterLabelCounts[cluster] == nil {
				result.clusterLabelCounts[cluster] = make(map[string]int)
			}
			result.clusterLabelCounts[cluster][label]++
		}
		return err
	})
}

func (s *scoreResult) measureAlertRate(name, label string) Metric {
	return newRatioMetric(name, s.alertCounts[label], len(s.scores[label]))
}

func (s *scoreResult) measureAttackAlertRate(name string) Metric {
	alertCount := 0
	rowCount := 0
	for label, scores := range s.scores {
		if label != benignLabel {
			alertCount += s.alertCounts[label]
			rowCount += len(scores)
		}
	}
	return newRatioMetric(name, alertCount, rowCount)
}

// measureRecallAtFPR returns the fraction of attacks that score above the benign quantile
// 1-falsePositiveRate.
func (s *scoreResult) measureRecallAtFPR(name string, falsePositiveRate float64) Metric {
	benignScores := slices.Sorted(slices.Values(s.scores[benignLabel]))
	threshold := benignScores[len(benignScores)-1-int(falsePositiveRate*float64(len(benignScores)))]
	aboveCount := 0
	rowCount := 0
	for label, scores := range s.scores {
		if label == benignLabel {
			continue
		}
		rowCount += len(scores)
		for _, score := range scores {
			if score > threshold {
				aboveCount++
			}
		}
	}
	return newRatioMetric(name, aboveCount, rowCount)
}
