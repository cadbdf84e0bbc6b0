package auto

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/table"
)

// measurements holds the values of each metric, one per seed.
type measurements map[string][]float64

func (f measurements) addValue(name string, value float64) { f[name] = append(f[name], value) }

// checkBounds logs each metric's median, and checks it against lowerBounds and upperBounds.
func (f measurements) checkBounds(t *testing.T, lowerBounds, upperBounds map[string]float64) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(f)) {
		median := metrics.ComputeQuantile(f[name], 0.5)
		t.Logf("%-45s %.4f %.4f", name, median, f[name])
		if limit, ok := upperBounds[name]; ok && !(median <= limit) || median < lowerBounds[name] {
			t.Errorf("%s is out of bounds", name)
		}
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(lowerBounds)), slices.Collect(maps.Keys(upperBounds))) {
		if f[name] == nil {
			t.Errorf("%s was not measured", name)
		}
	}
}

func countOutcomes(data *table.Table, predictions []model.Prediction) (outcomes metrics.BinaryCounts) {
	for row, attack := range modeltest.FlagAttackRows(data) {
		outcomes.Add(attack, predictions[row].Alert)
	}
	return outcomes
}

func TestCICSamples(t *testing.T) {
	for _, name := range []string{"cic-ids2018", "cic-ids2017-corrected"} {
		t.Run(name, func(t *testing.T) {
			dataset := modeltest.LoadPublic(t, name)
			dataset.Windows = nil
			attacks := dataset.FilterRows(func(label int32) bool { return label > table.Benign })
			results := make(measurements)
			for _, seed := range modeltest.ListSeeds(5) {
				benign := dataset.BaselineRows()
				baseline, benign := table.SampleRows(benign, len(benign)*6/10, rand.NewPCG(seed, 0).Uint64())
				trainedModel := trainModel(t, dataset.SelectRows(baseline), model.Options{Seed: seed})

				scoredTable := dataset.SelectRows(slices.Concat(benign, attacks))
				predictions := scoreTable(t, trainedModel, scoredTable)
				ranking := metrics.NewRanking((&model.Scores{Predictions: predictions}).Values(), modeltest.FlagAttackRows(scoredTable))
				results.addValue("attacks above the top 0.1% of benign", ranking.RecallAtFPR(0.001))
				results.addValue("attacks flagged", countOutcomes(scoredTable, predictions).Recall())
				results.addValue("benign flagged", countOutcomes(scoredTable, predictions).FPR())
				for _, class := range scoredTable.Classes[1:] {
					results.addValue("class "+class, measureClassFraction(scoredTable, predictions, class, isAlert))
				}

				sampledAttacks, _ := table.SampleRows(attacks, len(benign)/19, seed)
				scoredTable = dataset.SelectRows(slices.Concat(benign, sampledAttacks))
				predictions = scoreTable(t, trainedModel, scoredTable)
				results.addValue("at 5%: attacks flagged", countOutcomes(scoredTable, predictions).Recall())
				results.addValue("at 5%: benign flagged", countOutcomes(scoredTable, predictions).FPR())

				scoredTable = dataset.SelectRows(benign)
				results.addValue("without attacks: flagged", countOutcomes(scoredTable, scoreTable(t, trainedModel, scoredTable)).FPR())
				start := int(seed) * len(benign) / 7
				scoredTable = dataset.SelectRows(benign[start : start+100])
				results.addValue(
					"100 neighbouring benign rows: flagged", countOutcomes(scoredTable, scoreTable(t, trainedModel, scoredTable)).FPR(),
				)
			}
			results.checkBounds(t,
				map[string]float64{"attacks above the top 0.1% of benign": 0.9, "attacks flagged": 0.85, "at 5%: attacks flagged": 0.5},
				map[string]float64{
					"benign flagged": 0.003, "at 5%: benign flagged": 0.003, "without attacks: flagged": 0.003,
					"100 neighbouring benign rows: flagged": 0.02,
				})
		})
	}
}

func TestLUFlow(t *testing.T) {
	baseline := modeltest.LoadPublic(t, "luflow/2020.12.23.zip")
	benignDay := modeltest.LoadPublic(t, "luflow/2020.12.24.zip")
	attackDay := modeltest.LoadPublic(t, "luflow/2020.12.28.zip")
	results := make(measurements)
	for _, seed := range modeltest.ListSeeds(5) {
		trainedModel := trainModel(t, baseline, model.Options{Seed: seed})
		results.addValue("24th: flagged", measureClassFraction(benignDay, scoreTable(t, trainedModel, benignDay), "benign", isAlert))
		predictions := scoreTable(t, trainedModel, attackDay)
		for _, class := range attackDay.Classes {
			results.addValue("28th: "+class+" flagged", measureClassFraction(attackDay, predictions, class, isAlert))
		}
	}
	results.checkBounds(t, map[string]float64{"28th: malicious flagged": 0.9}, map[string]float64{
		"24th: flagged":        0.003,
		"28th: benign flagged": 0.015,
	})
}

func TestKDDWithLabels(t *testing.T) {
	trainingTable := modeltest.LoadPublic(t, "nsl-kdd/KDDTrain+.txt.gz")
	testTable := modeltest.LoadPublic(t, "nsl-kdd/KDDTest+.txt.gz")
	results := make(measurements)
	for _, seed := range modeltest.ListSeeds(3) {
		trainedModel := trainModel(t, trainingTable, model.Options{Seed: seed, FPR: 0.05})
		outcomes := countOutcomes(testTable, scoreTable(t, trainedModel, testTable))
		results.addValue("accuracy", outcomes.Accuracy())
		results.addValue("attacks flagged", outcomes.Recall())
		results.addValue("benign flagged", outcomes.FPR())
		results.addValue("held-out benign flagged", trainedModel.Report.AchievedFPR())
	}
	results.checkBounds(t, map[string]float64{"accuracy": 0.92}, map[string]float64{"held-out benign flagged": 0.055})
}

// A baseline of a few hours from one host predicts its next few hours poorly.
func TestShortBaselinesDrift(t *testing.T) {
	results := make(measurements)
	upperBounds := make(map[string]float64)
	for _, name := range []string{"ctu-sme-11", "dapt2020", "iot-23/benign-4-1.csv.gz", "ctu-50/011.conn.log.gz"} {
		dataset := modeltest.LoadPublic(t, name)
		benign := dataset.BaselineRows()
		slices.SortStableFunc(benign, func(left, right int) int { return cmp.Compare(dataset.Window(left), dataset.Window(right)) })
		earlier := dataset.SelectRows(benign[:len(benign)/2])
		later := dataset.SelectRows(benign[len(benign)/2:])
		for _, seed := range modeltest.ListSeeds(5) {
			results.addValue(name, countOutcomes(later, scoreTable(t, trainModel(t, earlier, model.Options{Seed: seed}), later)).FPR())
		}
		upperBounds[name] = 0.1
	}
	results.checkBounds(t, nil, upperBounds)
}
