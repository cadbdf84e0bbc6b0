package forest

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/tree"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// ComputeImportance returns each column's fraction of the Gini impurity decrease in a random
// forest fitted to data. A categorical column's importance is the sum over its categories. If
// options.Balance selects any balancing, all classes have equal total weight.
func ComputeImportance(ctx context.Context, data *table.Table, options model.Options) ([]float64, error) {
	const stage = "ranking columns"
	options.ReportProgress(model.Progress{Stage: stage, Total: 1})
	var weights []float32
	if options.Balance != "" && options.Balance != model.Unbalanced {
		weights = data.ClassWeights()
	}
	trainingData := newTrainingData(data, options.ApplyClassCosts(data.Classes, weights))
	ensemble, err := tree.FitForest(ctx, trainingData, tree.ForestConfig{Seed: options.Seed})
	if err != nil {
		return nil, err
	}
	options.ReportProgress(model.Progress{Stage: stage, Completed: 1, Total: 1})
	return ensemble.Importance, nil
}

// SelectColumns returns the options.FeatureCount most important columns (see
// [ComputeImportance]), in descending order. If that count is zero or at least the table's
// width, it returns all columns in table order.
func SelectColumns(ctx context.Context, data *table.Table, options model.Options) ([]int, error) {
	width := data.Schema.Width()
	if options.FeatureCount == 0 || options.FeatureCount >= width {
		return rankColumns(make([]float64, width)), nil
	}
	importance, err := ComputeImportance(ctx, data, options)
	if err != nil {
		return nil, err
	}
	return rankColumns(importance)[:options.FeatureCount], nil
}

// rankColumns returns the column indices, stably sorted by descending importance.
func rankColumns(importance []float64) []int {
	columns := make([]int, len(importance))
	for j := range columns {
		columns[j] = j
	}
	slices.SortStableFunc(columns, func(left, right int) int { return cmp.Compare(importance[right], importance[left]) })
	return columns
}
