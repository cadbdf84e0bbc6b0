package modeltest

import (
	"os"
	"testing"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// LoadPublicSlow is [LoadPublic] for a slow test. It skips the test unless FLOWSIEVE_ALL_SEEDS
// is set.
func LoadPublicSlow(tb testing.TB, names ...string) *table.Table {
	tb.Helper()
	if os.Getenv("FLOWSIEVE_ALL_SEEDS") == "" {
		tb.Skip("FLOWSIEVE_ALL_SEEDS is not set")
	}
	return LoadPublic(tb, names...)
}

// ComputeConfusion returns the confusion matrix of trainedModel on data, which must have the
// same classes. The last index is the class unknown.
func ComputeConfusion(tb testing.TB, trainedModel *model.Model, data *table.Table) metrics.Confusion {
	tb.Helper()
	scores, err := trainedModel.ScoreTable(tb.Context(), data)
	requireNoError(tb, err)
	unknownIndex := len(trainedModel.Classes)
	confusion := metrics.NewConfusion(unknownIndex + 1)
	for row, prediction := range scores.Predictions {
		if prediction.Class == model.UnknownClass {
			prediction.Class = int32(unknownIndex)
		}
		confusion.Add(int(data.Labels[row]), int(prediction.Class))
	}
	return confusion
}

// EvaluateRandomSplits logs and returns the mean accuracy and macro F1 of method on the held-out
// rows of three random splits.
func EvaluateRandomSplits(
	tb testing.TB, method model.Method, dataset *table.Table, heldOutFraction float64,
) (accuracy, macroF1 float64) {
	tb.Helper()
	const splitCount = 3
	for seed := uint64(1); seed <= splitCount; seed++ {
		trainingRows, heldOutRows := dataset.Split(heldOutFraction, seed)
		trainedModel, err := method.Train(tb.Context(), dataset.SelectRows(trainingRows), model.Options{Seed: seed})
		requireNoError(tb, err)
		confusion := ComputeConfusion(tb, trainedModel, dataset.SelectRows(heldOutRows))
		accuracy += confusion.Accuracy() / splitCount
		macroF1 += confusion.MacroF1() / splitCount
	}
	tb.Logf("accuracy %.4f, macro F1 %.4f", accuracy, macroF1)
	return accuracy, macroF1
}
