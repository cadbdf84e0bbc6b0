package study

import (
	"cmp"
	"context"

	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model/neural"
	"github.com/flowsieve/flowsieve/internal/research/study/baseline"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	maxClassifierRows = 50_000
	classifierEpochs  = 10
	// opticsMinPts is scikit-learn's default.
	opticsMinPts  = 5
	resampleCount = 1000
)

// baselineResult is the evaluation of one of the autoencoder paper's baselines on the held-out
// rows.
type baselineResult struct {
	name string
	*evaluation
	// isClassifier is false for a clustering, which only classifies the rows that the autoencoder
	// flagged.
	isClassifier bool
}

func (r autoencoderReport) evaluateBaselines(
	ctx context.Context,
	currentTrial *trial,
	flaggedSpace featureSpace,
) ([]baselineResult, error) {
	var baselines []baselineResult
	rows, _ := table.SampleRows(protocol.MakeIndexes(currentTrial.Train.Len()), maxClassifierRows, currentTrial.seed)
	set := neural.TrainingSet{Table: currentTrial.Train.SelectRows(rows), EncoderTable: currentTrial.PreprocessingRows}
	for _, classifierSpec := range []struct {
		name  string
		train baseline.TrainFunc
	}{{"SVM", baseline.TrainSVM}, {"LSTM", baseline.TrainLSTM}, {"DNN", baseline.TrainDNN}, {"DBN", baseline.TrainDBN}} {
		classifier, err := classifierSpec.train(ctx, set, cmp.Or(currentTrial.Epochs, classifierEpochs), currentTrial.seed)
		if err != nil {
			return nil, err
		}
		evaluations, err := currentTrial.evaluatePredictor(ctx, classifierSpec.name, classifier, nil)
		if err != nil {
			return nil, err
		}
		r.classifiers.addMetrics(
			currentTrial.round,
			evaluations,
			[]metric{detectionAccuracy, diagnosisMetrics[0]},
			classifierSpec.name,
		)
		baselines = append(baselines, baselineResult{classifierSpec.name, evaluations[0], true})
	}
	classCount := len(currentTrial.Train.Classes)
	for _, clusteringSpec := range []struct {
		name   string
		method clusteringMethod
	}{
		{"k-means", newCentroidMethod(cluster.KMeans, classCount, currentTrial.seed)}, {"fuzzy c-means", newCentroidMethod(cluster.FuzzyCMeans, classCount, currentTrial.seed)},
		{"hierarchical", newLabelMethod(cluster.Ward, classCount)}, {"OPTICS", newLabelMethod(cluster.OPTICS, opticsMinPts)},
	} {
		evaluations, _, err := currentTrial.clusterAndEvaluate(ctx, clusteringSpec.name, flaggedSpace, clusteringSpec.method)
		if err != nil {
			return nil, err
		}
		r.clusterers.addMetrics(
			currentTrial.round,
			evaluations,
			[]metric{diagnosisMetrics[0], silhouette, clusterCount},
			clusteringSpec.name,
		)
		baselines = append(baselines, baselineResult{clusteringSpec.name, evaluations[0], false})
	}
	return baselines, nil
}

// publishedIntervals holds the paper's Table 4: accuracy and macro F1, each with the half-width
// of its interval.
var publishedIntervals = map[string][2][2]result.Number{
	hn21Name: {{0.9879, 0.0021}, {0.9824, 0.0028}},
	hn29Name: {{0.9813, 0.0025}, {0.9768, 0.0031}},
	"DNN":    {{0.9354, 0.0045}, {0.9271, 0.0052}},
}

func (r autoencoderReport) testSignificance(
	currentTrial *trial,
	primaryResult, wideResult pipelineResult,
	baselines []baselineResult,
) {
	proposedEvaluation := primaryResult.diagnosis[0]
	if proposedEvaluation.Len() == 0 {
		return
	}
	bootstrap := metrics.Bootstrap{ResampleCount: resampleCount, Seed: currentTrial.seed}
	names := []string{"class accuracy", "macro F1"}
	metricList := []func(metrics.Confusion) float64{metrics.Confusion.Accuracy, macroAverage(metrics.BinaryCounts.F1)}

	intervals := r.significance.EnsureTable("95% bootstrap intervals", []string{"Model", "Measure"}, allColumns)
	for _, candidate := range append([]baselineResult{{name: hn21Name, evaluation: proposedEvaluation}, {name: hn29Name, evaluation: wideResult.diagnosis[0]}}, baselines...) {
		for i, compute := range metricList {
			low, high := bootstrap.ComputeInterval(candidate.confusion, compute)
			cell := intervals.EnsureCell(currentTrial.columnName(), candidate.name, names[i])
			cell.AddValue(result.UnitFraction, compute(candidate.confusion))
			cell.Interval = []result.Number{result.Number(low), result.Number(high)}
			if publishedValue, ok := publishedIntervals[candidate.name]; ok {
				value := publishedValue[i][0]
				halfWidth := publishedValue[i][1]
				*intervals.EnsureCell(publishedColumn, candidate.name, names[i]) = result.Cell{
					Value: value, Unit: result.UnitFraction, Interval: []result.Number{value - halfWidth, value + halfWidth},
				}
			}
		}
	}

	const mcNemar, pairedSuffix = "detection, by McNemar", ", by paired bootstrap"
	tests := r.significance.EnsureTable("p-values of HN-21 against each baseline", []string{"Baseline", "Test"}, allColumns)
	addCell := func(candidate baselineResult, test string, difference, pValue float64) {
		cell := tests.EnsureCell(currentTrial.columnName(), candidate.name, test)
		cell.AddValue(result.UnitPValue, pValue)
		cell.Text = [...]string{"worse", "equal", "better"}[1+cmp.Compare(difference, 0)]
	}
	for _, candidate := range baselines {
		if candidate.isClassifier {
			onlyProposed, onlyBaseline := countDisagreements(primaryResult.detection[0], candidate.evaluation)
			addCell(
				candidate,
				mcNemar,
				float64(onlyProposed-onlyBaseline),
				metrics.ComputeMcNemarPValue(onlyProposed, onlyBaseline),
			)
		}
		for i, compute := range metricList {
			addCell(
				candidate,
				names[i]+pairedSuffix,
				compute(proposedEvaluation.confusion)-compute(candidate.confusion),
				bootstrap.ComputePairedPValue(
					proposedEvaluation.Labels,
					proposedEvaluation.predicted,
					candidate.predicted,
					len(proposedEvaluation.confusion),
					compute,
				),
			)
		}
	}
	tests.EnsureCell(publishedColumn, "DNN", mcNemar).Text = "(better) < 0.001"
	tests.EnsureCell(publishedColumn, "DNN", names[0]+pairedSuffix).Text = "(better) 0.008"
	tests.EnsureCell(publishedColumn, "OPTICS", names[0]+pairedSuffix).Text = "(better) < 0.001"
}

// countDisagreements counts the rows that exactly one of two detectors classifies correctly.
func countDisagreements(first, second *evaluation) (onlyFirst, onlySecond int) {
	for row, class := range first.Labels {
		isCorrect := func(testResult *evaluation) bool {
			return (testResult.predicted[row] == table.Benign) == (class == table.Benign)
		}
		switch {
		case isCorrect(first) && !isCorrect(second):
			onlyFirst++
		case isCorrect(second) && !isCorrect(first):
			onlySecond++
		}
	}
	return onlyFirst, onlySecond
}
