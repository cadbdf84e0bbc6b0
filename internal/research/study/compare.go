package study

import (
	"context"
	"errors"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/auto"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/research/study/baseline"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
)

// compareWithBaselines compares a paper's model with two trivial classifiers and flowsieve's own
// two models, by accuracy and secondMetric.
func (t *trial) compareWithBaselines(ctx context.Context, name string, paperEvaluations []*evaluation, secondMetric metric) error {
	if !t.isFirstSeed {
		return nil
	}
	t.addComparison(name, "", paperEvaluations, secondMetric)
	evaluate := func(name, annotation string, predictor model.Predictor) error {
		evaluations, err := t.evaluatePredictor(ctx, name, predictor, nil)
		t.addComparison(name, annotation, evaluations, secondMetric)
		return err
	}
	bestFeature := baseline.FitBestFeature(t.Train.Table, t.seed)
	err := errors.Join(
		evaluate("majority class", "", baseline.FitMajority(t.Train.Table)),
		evaluate("best single feature", t.PreprocessingRows.Schema.Columns[bestFeature.Column].Name, bestFeature))
	if err != nil {
		return err
	}
	for _, method := range []model.Method{forest.Method, auto.Method} {
		trainedModel, err := method.Train(ctx, t.Train.Table, t.trainingOptions())
		if tooFewErr, ok := errors.AsType[*model.TooFewRowsError](err); ok {
			t.comparisonCells("", method.Name, accuracy, secondMetric)[0].Text = "too few " + tooFewErr.Kind
			continue
		}
		if err == nil {
			err = evaluate(method.Name, "", trainedModel.Predictor)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) addComparison(name, annotation string, evaluations []*evaluation, secondMetric metric) {
	for _, testResult := range evaluations {
		metricList := []metric{accuracy, secondMetric}
		if testResult.Name != "" {
			metricList = []metric{detectionAccuracy, mcc}
		}
		cells := t.comparisonCells(testResult.Name, name, metricList...)
		cells[0].Text = annotation
		for i, currentMetric := range metricList {
			cells[i].AddValue(currentMetric.unit, currentMetric.compute(testResult))
		}
	}
}

// comparisonCells returns the trial's cell for each metric of a model.
func (t *trial) comparisonCells(test, name string, metricList ...metric) []*result.Cell {
	formatHeading := func(currentMetric metric, column string) string {
		return textfmt.Capitalize(currentMetric.name) + ", " + strings.ToLower(column)
	}
	var columns []string
	for _, currentMetric := range metricList {
		columns = append(columns, formatHeading(currentMetric, asPublishedColumn), formatHeading(currentMetric, strictColumn))
	}
	title := "On the held-out rows"
	if test != "" {
		title = "On " + test
	}
	var cells []*result.Cell
	for _, currentMetric := range metricList {
		table := t.comparisons.EnsureTable(title, []string{"Experiment", "Model"}, columns)
		cells = append(cells, table.EnsureCell(formatHeading(currentMetric, t.columnName()), t.experiment, name))
	}
	return cells
}
