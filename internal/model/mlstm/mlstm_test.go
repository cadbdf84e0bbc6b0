package mlstm

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/table"
)

// generateConjunctionTable labels a row as an attack if columns 2 and 7 both exceed 4. The other
// columns are noise.
func generateConjunctionTable(rowCount int, seed uint64) *table.Table {
	data := &table.Table{Schema: new(table.Schema), Classes: []string{table.BenignName, "corner"}}
	for _, name := range "abcdefghij" {
		data.Schema.Columns = append(data.Schema.Columns, table.Column{Name: string(name)})
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for row := range rowCount {
		for range data.Schema.Width() {
			data.Values = append(data.Values, float32(random.IntN(10)))
		}
		data.Labels = append(data.Labels, 0)
		if data.Row(row)[2] > 4 && data.Row(row)[7] > 4 {
			data.Labels[row] = 1
		}
	}
	return data
}

func TestSearchesRespectBudgetAndSelectInformativeColumns(t *testing.T) {
	const budget = 5
	trials := make(map[string]int)
	recordTrials := func(progress model.Progress) { trials[progress.Stage] = progress.Completed }
	options := model.Options{Seed: 1, TrialBudget: budget, Progress: recordTrials}
	trainedModel, err := Method.Train(t.Context(), generateConjunctionTable(800, 1), options)
	if err != nil {
		t.Fatal(err)
	}
	if trials["tuning the network"] != budget || trials["choosing columns"] != budget*subsetsPerTrial {
		t.Errorf("trials = %v", trials)
	}
	if names := trainedModel.Schema.Names(); !slices.Contains(names, "c") || !slices.Contains(names, "h") || len(names) > 6 {
		t.Errorf("chose %v", names)
	}
	if accuracy := modeltest.ComputeConfusion(t, trainedModel, generateConjunctionTable(800, 2)).Accuracy(); accuracy < 0.98 {
		t.Errorf("accuracy %.3f", accuracy)
	}
}

// Column e identifies a class of 10 rows, whose errors cost less than one column at the plain
// error rate.
func TestBalancedErrorKeepsTheColumnOfARareClass(t *testing.T) {
	const rareColumn = 4
	data := generateConjunctionTable(14_000, 1)
	data.Classes = append(data.Classes, "rare")
	for row := range 10 {
		data.Row(row)[rareColumn] = 100
		data.Labels[row] = 2
	}
	config := Published
	for _, config.BalancedError = range []bool{false, true} {
		selection, err := config.SelectFeatures(t.Context(), data, model.Options{Seed: 1, TrialBudget: 5})
		if err != nil || slices.Contains(selection.Features, rareColumn) != config.BalancedError {
			t.Errorf("BalancedError %v: selected %v, error %v", config.BalancedError, selection.Features, err)
		}
	}
}

func TestFiveClassesOfNSLKDD(t *testing.T) {
	dataset := modeltest.LoadPublicSlow(t, "nsl-kdd/KDDTrain+.txt.gz").Relabel(table.AttackFamily).NormalizeClasses()
	if accuracy, macroF1 := modeltest.EvaluateRandomSplits(t, Method, dataset, 0.2); accuracy < 0.997 || macroF1 < 0.915 {
		t.Error("metrics are too low, expected at least 0.997 and 0.915")
	}
}
