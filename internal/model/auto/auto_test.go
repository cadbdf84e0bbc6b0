package auto

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/table"
)

func trainModel(tb testing.TB, data *table.Table, options model.Options) *model.Model {
	tb.Helper()
	trainedModel, err := Method.Train(tb.Context(), data, options)
	if err != nil {
		tb.Fatal(err)
	}
	return trainedModel
}

func scoreTable(tb testing.TB, trainedModel *model.Model, data *table.Table) []model.Prediction {
	tb.Helper()
	scores, err := trainedModel.ScoreTable(tb.Context(), data)
	if err != nil {
		tb.Fatal(err)
	}
	return scores.Predictions
}

// measureClassFraction returns the fraction of the rows of class whose prediction satisfies
// predicate.
func measureClassFraction(
	data *table.Table, predictions []model.Prediction, class string, predicate func(model.Prediction) bool,
) float64 {
	var rowCount, matchCount float64
	for row, prediction := range predictions {
		if label := data.Label(row); label != table.Unlabeled && data.Classes[label] == class {
			rowCount++
			if predicate(prediction) {
				matchCount++
			}
		}
	}
	return matchCount / rowCount
}

func isAlert(prediction model.Prediction) bool           { return prediction.Alert }
func hasDensityAnomaly(prediction model.Prediction) bool { return prediction.DensityAnomaly }

func generateDay(seed uint64, flowsPerHour int) *modeltest.Traffic {
	traffic := modeltest.NewTraffic(seed)
	for hour := range flow.Window(24) {
		traffic.AddBenign(hour, flowsPerHour)
	}
	return traffic
}

func removeLabels(data *table.Table) *table.Table {
	unlabelledTable := *data
	unlabelledTable.Labels = nil
	unlabelledTable.Classes = nil
	return &unlabelledTable
}

var fastOptions = model.Options{Epochs: 5}

func TestScaledBaselineTrafficHasNoDensityAnomaly(t *testing.T) {
	baselines := map[flow.Window]*table.Table{
		100:                generateDay(1, 500).Table(t),
		flow.UntimedWindow: modeltest.NewTraffic(1).AddBenign(flow.UntimedWindow, 12_000).Table(t),
	}
	for window, baseline := range baselines {
		trainedModel := trainModel(t, baseline, fastOptions)
		for _, rows := range []int{10, 50, 500, 5_000, 200_000} {
			current := modeltest.NewTraffic(2).AddBenign(window, rows).Table(t)
			predictions := scoreTable(t, trainedModel, current)
			anomalousFraction := measureClassFraction(current, predictions, "benign", hasDensityAnomaly)
			flaggedFraction := measureClassFraction(current, predictions, "benign", isAlert)
			if anomalousFraction > model.DefaultFPR/2 || flaggedFraction > 2*model.DefaultFPR+1/float64(rows) {
				t.Errorf("window %d, %d rows: %.4f are density anomalies and %.4f are flagged",
					window, rows, anomalousFraction, flaggedFraction)
			}
		}
	}
}

func TestConstantRateServiceInLowVolumeHourHasNoDensityAnomaly(t *testing.T) {
	trainedModel := trainModel(t, generateDay(1, 1000).Table(t), fastOptions)
	lowVolume := modeltest.NewTraffic(2).AddFlows(100, modeltest.HealthCheck, 80).AddFlows(100, modeltest.Web, 3).Table(t)
	if actual := measureClassFraction(lowVolume, scoreTable(t, trainedModel, lowVolume), "benign", hasDensityAnomaly); actual > 0 {
		t.Errorf("%.2f of the rows are density anomalies", actual)
	}
}

func TestSampledBaselineScalesByInputRowCount(t *testing.T) {
	options := fastOptions
	sample := generateDay(1, 500).Table(t)
	options.InputRowCount = 100 * int64(sample.Len())
	lowVolume := modeltest.NewTraffic(2).AddFlows(100, modeltest.HealthCheck, 4000).Table(t)
	predictions := scoreTable(t, trainModel(t, sample, options), lowVolume)
	if actual := measureClassFraction(lowVolume, predictions, "benign", hasDensityAnomaly); actual > 0 {
		t.Errorf("%.2f of the health checks at baseline volume are density anomalies", actual)
	}
	predictions = scoreTable(t, trainModel(t, sample, fastOptions), lowVolume)
	if actual := measureClassFraction(lowVolume, predictions, "benign", hasDensityAnomaly); actual < 0.9 {
		t.Errorf("only %.2f of the health checks at 100 times baseline volume are density anomalies", actual)
	}
}

func TestBurstOfSimilarFlowsIsDensityAnomaly(t *testing.T) {
	trainedModel := trainModel(t, generateDay(1, 1000).Table(t), fastOptions)
	current := modeltest.NewTraffic(2).AddBenign(100, 1000).AddFlows(100, modeltest.BruteForce, 60).
		AddBenign(101, 1000).AddFlows(101, modeltest.BruteForce, 1).Table(t)
	predictions := scoreTable(t, trainedModel, current)
	burstRow := predictions[1000]
	isolatedRow := predictions[len(predictions)-1]
	if !burstRow.DensityAnomaly || burstRow.Class != model.UnknownClass || burstRow.Score <= 1 || burstRow.DensityRatio < 10 {
		t.Errorf("prediction for a row of a 60-row burst = %+v", burstRow)
	}
	if isolatedRow.DensityAnomaly || isolatedRow.DensityRatio != 0 {
		t.Errorf("prediction for an isolated row = %+v", isolatedRow)
	}
	if actual := measureClassFraction(current, predictions, "benign", isAlert); actual > 0.003 {
		t.Errorf("%.4f of the benign rows are flagged", actual)
	}
}

func TestSingleOutlierFlowIsNovel(t *testing.T) {
	trainedModel := trainModel(t, generateDay(1, 500).Table(t), model.Options{Epochs: 20})
	tunnel := modeltest.DNS
	tunnel.BytesSent = 5e8
	prediction := scoreTable(t, trainedModel, modeltest.NewTraffic(2).AddFlows(100, tunnel, 1).Table(t))[0]
	if !prediction.Novel || prediction.DensityAnomaly || !prediction.Alert || prediction.Score <= 1 {
		t.Errorf("prediction = %+v", prediction)
	}
}

func TestNightlyJobInTrustedBaselineIsNotAnomalous(t *testing.T) {
	backup := modeltest.Service{Label: "normal", Port: 873, Proto: flow.TCP, BytesSent: 1e8, BytesReceived: 1e5, LogDeviation: 0.1}
	trainedModel := trainModel(t, generateDay(1, 500).AddFlows(2, backup, 400).Table(t), fastOptions)
	nextDay := generateDay(2, 500).AddFlows(3, backup, 500).Table(t)
	if actual := measureClassFraction(nextDay, scoreTable(t, trainedModel, nextDay), "benign", hasDensityAnomaly); actual > 0 {
		t.Errorf("%.4f of the rows are density anomalies", actual)
	}
}

func TestBurstIsDetectedInUntrustedBaseline(t *testing.T) {
	for name, windows := range map[string][]flow.Window{"first": {0}, "straddling": {11, 12}, "last": {21, 22, 23}} {
		for _, size := range []int{100, 20_000} {
			traffic := generateDay(1, 300)
			for _, window := range windows {
				traffic.AddFlows(window, modeltest.BruteForce, size)
			}
			input := traffic.Table(t)
			predictions := scoreTable(t, trainModel(t, removeLabels(input), model.Options{Epochs: 2, UntrustedBaseline: true}), input)
			recall := measureClassFraction(input, predictions, "brute-force", hasDensityAnomaly)
			falsePositiveRate := measureClassFraction(input, predictions, "benign", isAlert)
			if recall < 0.95 || falsePositiveRate > 0.003 {
				t.Errorf("%s, %d an hour: found %.3f, and flagged %.4f of the rest", name, size, recall, falsePositiveRate)
			}
		}
	}
}

func TestLabelledAttacksAreClassifiedAndOthersUnknown(t *testing.T) {
	trainedModel := trainModel(t, generateDay(1, 300).AddFlows(5, modeltest.BruteForce, 300).Table(t), fastOptions)
	current := modeltest.NewTraffic(2).AddBenign(100, 2000).
		AddFlows(100, modeltest.BruteForce, 3).AddFlows(100, modeltest.PortProbe, 200).Table(t)
	predictions := scoreTable(t, trainedModel, current)
	for label, class := range map[string]string{"brute-force": "brute-force", "port-probe": "unknown", "benign": "benign"} {
		hasExpectedClass := func(prediction model.Prediction) bool {
			return trainedModel.ClassName(prediction.Class) == class && prediction.Alert == (prediction.Score > 1)
		}
		if actual := measureClassFraction(current, predictions, label, hasExpectedClass); actual < 0.995 {
			t.Errorf("%.3f of the %s rows have class %s", actual, label, class)
		}
	}
}

func TestPartialRowsGiveTheSameScores(t *testing.T) {
	trainedModel := trainModel(t, generateDay(1, 100).AddFlows(5, modeltest.BruteForce, 300).Table(t), fastOptions)
	current := modeltest.NewTraffic(2).AddBenign(100, 1000).
		AddFlows(100, modeltest.BruteForce, 200).AddFlows(100, modeltest.PortProbe, 200).Table(t)
	expected, err := trainedModel.ScoreTable(t.Context(), current)
	if err != nil || !slices.ContainsFunc(expected.Predictions, hasDensityAnomaly) {
		t.Fatalf("no density anomaly to compare; error %v", err)
	}
	densityModel := trainedModel.Predictor.(model.DensityModel)
	partial := densityModel.NewPartialScorer()
	partialRows := make([]float32, current.Len()*partial.Width())
	partial.ScorePartially(partialRows, current.Values)
	var histogram model.CellHistogram
	partial.CountRows(partialRows, []*model.CellHistogram{&histogram})
	var actual model.Scores
	partial.Score(&actual, partialRows, []*model.DensityRatios{densityModel.ComputeDensityRatios(&histogram)})
	if !slices.Equal(actual.Predictions, expected.Predictions) || !slices.Equal(actual.Latent, expected.Latent) {
		t.Error("the predictions or latent vectors of partial rows differ from those of whole rows")
	}
}

func TestHistogramIsIndependentOfOrderAndPartition(t *testing.T) {
	trainedModel := trainModel(t, generateDay(1, 200).Table(t), fastOptions)
	densityModel := trainedModel.Predictor.(model.DensityModel)
	for _, rows := range []int{300, 9_000} { // sparse and dense histogram representations
		current := modeltest.NewTraffic(2).AddBenign(100, rows).AddFlows(100, modeltest.PortProbe, rows/3).Table(t)
		var unsplit, mergedHistogram model.CellHistogram
		densityModel.NewCellCounter().CountRows(current.Values, []*model.CellHistogram{&unsplit})

		random := rand.New(rand.NewPCG(3, 4))
		parts := make([]model.CellHistogram, 5)
		rowHistograms := make([]*model.CellHistogram, current.Len())
		for i := range rowHistograms {
			rowHistograms[i] = &parts[min(random.IntN(10), 4)]
		}
		densityModel.NewCellCounter().CountRows(current.SelectRows(random.Perm(current.Len())).Values, rowHistograms)
		for _, part := range random.Perm(len(parts)) {
			mergedHistogram.Merge(&parts[part])
		}
		if mergedHistogram.RowCount() != int64(current.Len()) || *mergedHistogram.Counts() != *unsplit.Counts() ||
			*densityModel.ComputeDensityRatios(&mergedHistogram) != *densityModel.ComputeDensityRatios(&unsplit) {
			t.Errorf("%d rows: the merged histogram differs from the unsplit one", current.Len())
		}
	}
}

func TestTooFewBenignRows(t *testing.T) {
	input := modeltest.NewTraffic(1).AddFlows(0, modeltest.Web, 7).AddFlows(0, modeltest.PortProbe, 500).Table(t)
	_, err := Method.Train(t.Context(), input, fastOptions)
	tooFewRows, ok := errors.AsType[*model.TooFewRowsError](err)
	if !ok || tooFewRows.RowCount != 7 || tooFewRows.Kind != "benign rows" {
		t.Errorf("err = %v", err)
	}
}

func TestLevelApproximatesLogarithm(t *testing.T) {
	for count := float32(2); count < 1e9; count *= 1.37 {
		actual := float64(computeLevel(3*count, 3))
		expected := levelsPerDoubling * math.Log2(float64(count))
		if actual > expected || actual < expected-2 {
			t.Errorf("level(%g) = %g, expected just under %g", count, actual, expected)
		}
		if ratio := convertLevelToRatio(int(actual)); ratio > count || ratio < count*0.85 {
			t.Errorf("level %g reads back as %g, from %g", actual, ratio, count)
		}
	}
}

func BenchmarkPhases(b *testing.B) {
	baseline := generateDay(1, 2500).Table(b)
	current := modeltest.NewTraffic(2).AddBenign(100, 4000).AddFlows(100, modeltest.PortProbe, 96).Table(b)
	current = current.SelectRows(rand.New(rand.NewPCG(1, 2)).Perm(current.Len()))
	options := model.Options{UntrustedBaseline: true}
	trainedModel := trainModel(b, baseline, options)
	densityModel := trainedModel.Predictor.(model.DensityModel)
	counter := densityModel.NewCellCounter()
	scorer := trainedModel.NewScorer()
	histograms := []*model.CellHistogram{{}}
	counter.CountRows(current.Values, histograms)
	densityRatiosList := []*model.DensityRatios{densityModel.ComputeDensityRatios(histograms[0])}
	var scores model.Scores
	for _, phase := range []struct {
		name string
		rows int
		run  func()
	}{
		{"train", baseline.Len(), func() { trainModel(b, baseline, options) }},
		{"population", current.Len(), func() { densityModel.ComputeDensityRatios(histograms[0]) }},
		{"count", current.Len(), func() { counter.CountRows(current.Values, histograms) }},
		{"score", current.Len(), func() { scorer.Score(&scores, current.Values, densityRatiosList) }},
	} {
		b.Run(phase.name, func(b *testing.B) {
			for b.Loop() {
				phase.run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*phase.rows), "ns/row")
		})
	}
}
