package autoencoder

import (
	"math"
	"testing"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/table"
)

func trainAndScore(t *testing.T, training, scoredTable *table.Table, options model.Options) (*model.Model, *model.Scores) {
	t.Helper()
	trainedModel, err := Method.Train(t.Context(), training, options)
	if err != nil {
		t.Fatal(err)
	}
	scores, err := trainedModel.ScoreTable(t.Context(), scoredTable)
	if err != nil {
		t.Fatal(err)
	}
	return trainedModel, scores
}

func TestTrainsOnBenignRowsAndAchievesTargetFPR(t *testing.T) {
	const fpr = 0.02
	training := modeltest.NewTraffic(1).AddBenign(0, 20_000).AddFlows(0, modeltest.PortProbe, 20_000).Table(t)
	scoredTable := modeltest.NewTraffic(2).AddBenign(0, 20_000).AddFlows(0, modeltest.PortProbe, 10).Table(t)
	var lastProgress model.Progress
	options := model.Options{FPR: fpr, Epochs: 5, Progress: func(progress model.Progress) { lastProgress = progress }}
	trainedModel, scores := trainAndScore(t, training, scoredTable, options)
	var outcomes metrics.BinaryCounts
	for row, prediction := range scores.Predictions {
		outcomes.Add(scoredTable.Labels[row] != table.Benign, prediction.Alert)
	}
	if outcomes.Recall() < 1 || math.Abs(outcomes.FPR()-fpr) > fpr/4 {
		t.Errorf("recall %g at a false-positive rate of %g", outcomes.Recall(), outcomes.FPR())
	}
	if trainedModel.Report.RowCount != 15_000 || trainedModel.Report.HeldOutCount != 5_000 ||
		trainedModel.Report.FlaggedCount == 0 || scores.LatentWidth() != 21 {
		t.Errorf("report %+v, latent width %d", trainedModel.Report, scores.LatentWidth())
	}
	if lastProgress.Completed != lastProgress.Total || lastProgress.Loss <= 0 {
		t.Errorf("the last progress was %+v", lastProgress)
	}
}

func TestBaselineOfOneRepeatedRow(t *testing.T) {
	constantService := modeltest.HealthCheck
	constantService.LogDeviation = 0
	_, scores := trainAndScore(t, modeltest.NewTraffic(1).AddFlows(0, constantService, MinRows).Table(t),
		modeltest.NewTraffic(2).AddFlows(0, constantService, 1).AddFlows(0, modeltest.Web, 1).Table(t), model.Options{})
	if predictions := scores.Predictions; predictions[0].Alert || !predictions[1].Alert {
		t.Errorf("predictions = %+v", predictions)
	}
}

func TestRanksKDDTest(t *testing.T) {
	test := modeltest.LoadPublic(t, "nsl-kdd/KDDTest+.txt.gz")
	training := modeltest.LoadPublic(t, "nsl-kdd/KDDTrain+.txt.gz")
	for _, seed := range modeltest.ListSeeds(5) {
		trainedModel, scores := trainAndScore(t, training, test, model.Options{Seed: seed})
		auroc := metrics.NewRanking(scores.Values(), modeltest.FlagAttackRows(test)).AUROC()
		t.Logf("seed %d: AUROC %.4f; %.3f%% of held-out rows flagged", seed, auroc, 100*trainedModel.Report.AchievedFPR())
		if auroc < 0.95 {
			t.Errorf("seed %d: AUROC is under 0.95", seed)
		}
	}
}
