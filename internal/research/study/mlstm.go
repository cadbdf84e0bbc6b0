package study

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/ml/search"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/mlstm"
	"github.com/flowsieve/flowsieve/internal/model/neural"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/table"
)

var mlstmStudy = Study{
	Name:               "mlstm",
	Paper:              "Modeling of Improved Sine Cosine Algorithm with Optimal Deep Learning-Enabled Security Solution",
	defaultRepeatCount: 5, mapLabel: table.AttackFamily, run: runMLSTM,
}

// mainSplit is the split of the paper's main result.
const mainSplit = "80:20"

var plainAccuracy = accuracy.withName("plain accuracy")

var mlstmMetrics = []metric{
	newMulticlassMetric(
		"mean one-against-rest accuracy",
		macroAverage(metrics.BinaryCounts.Accuracy),
	),
	macroPrecision,
	macroRecall,
	macroF1,
	newMulticlassMetric("macro MCC", macroAverage(metrics.BinaryCounts.MCC)),
	plainAccuracy,
	detectionAccuracy,
}

func newMLSTMClassMetrics(class int) []metric {
	return []metric{
		newClassMetric(
			class,
			"accuracy",
			metrics.BinaryCounts.Accuracy,
		),
		newClassMetric(class, "precision", metrics.BinaryCounts.Precision),
		newClassMetric(
			class,
			"recall",
			metrics.BinaryCounts.Recall,
		),
		newClassMetric(class, "F1", metrics.BinaryCounts.F1),
		newClassMetric(class, "MCC", metrics.BinaryCounts.MCC),
	}
}

// publishedMLSTM holds the test-set values in the paper's Tables 2 and 3.
var publishedMLSTM = publishedValues{
	"80:20":        {99.67, 89.97, 93.14, 91.41, 91.22},
	"80:20/benign": {99.41, 99.56, 99.33, 99.45, 98.81},
	"80:20/DoS":    {99.52, 99.47, 99.20, 99.34, 98.96},
	"80:20/Probe":  {99.72, 98.13, 98.85, 98.49, 98.34},
	"80:20/R2L":    {99.74, 77.68, 93.30, 84.78, 85.01},
	"80:20/U2R":    {99.98, 75.00, 75.00, 75.00, 74.99},
	"70:30":        {99.45, 72.34, 76.13, 73.98, 73.69},
	"70:30/benign": {99.10, 99.33, 98.97, 99.15, 98.18},
	"70:30/DoS":    {99.29, 98.95, 99.09, 99.02, 98.46},
	"70:30/Probe":  {99.38, 96.93, 96.29, 96.61, 96.27},
	"70:30/R2L":    {99.54, 66.50, 86.27, 75.11, 75.52},
	"70:30/U2R":    {99.96, 0, 0, 0, 0},
}

// mlstmFeatureCount is the number of features that the paper's search selected.
const mlstmFeatureCount = 29

// mlstmReport holds the study's tables.
type mlstmReport struct {
	results, classes, searches metricTable
	curves                     *result.Section
}

func runMLSTM(ctx context.Context, run *studyRun, data protocol.Dataset) error {
	run.setDatasetCaveat(kddTrain, data.Schema)
	report := mlstmReport{
		results: metricTable{
			run.AddSection("Results", "What the paper calls accuracy is the mean of each class's accuracy against the rest."),
			"All classes",
			[]string{"Split"},
			publishedMLSTM,
		},
		classes: metricTable{
			run.AddSection("Classes", ""),
			"Each class against the rest",
			[]string{"Split", "Class"},
			publishedMLSTM,
		},
		searches: metricTable{
			run.AddSection("Searches", "The plots and the lists are of the first seed."),
			"What the searches chose",
			[]string{"Split"},
			publishedValues{"80:20": {mlstmFeatureCount}, "70:30": {mlstmFeatureCount}},
		},
		curves: run.AddSection("Curves", "With the first seed. The test loss is only plotted, and is not used for selection."),
	}
	report.searches.section.Plots = []result.Plot{
		{Title: "Sine-cosine search for features", XLabel: "Subsets tried", YLabel: "Best fitness (lower is better)"},
		{Title: "Fruit-fly search for settings", XLabel: "Networks tried", YLabel: "Best macro precision on validation rows"},
	}
	for _, round := range run.listRounds() {
		for _, testPercent := range []int{20, 30} {
			currentTrial, err := round.newTrial(
				fmt.Sprintf("%d:%d", 100-testPercent, testPercent),
				data,
				protocol.SplitOptions{TestFraction: float64(testPercent) / 100},
			)
			if err == nil {
				err = report.runTrial(ctx, currentTrial)
			}
			if err != nil {
				return err
			}
		}
	}
	run.Headline = report.results.buildHeadline("Macro F1 at "+mainSplit, mainSplit, macroF1.name)
	design := mlstm.Published
	run.addAssumptions(
		"The cell is that of the paper's equations, with peepholes, and its update gate scales the candidate.",
		fmt.Sprintf(
			"The paper gives no scaling and no sequence: rows are log-scaled, standardised and fed as %d steps.",
			design.StepCount,
		),
		fmt.Sprintf(
			"The feature search weights the error by 0.99, and measures it with a few trees on a validation part of at most %s.",
			textfmt.FormatCount(design.MaxSearchRows, "row"),
		),
		"As published, that error is the plain error rate, which ignores rare classes. Strict weights each class equally, as train does.",
		"The paper does not say what the fruit-fly search tunes: here the learning rate, units, batch size and epochs, on a validation part of the training rows.",
		"The row with all features is ours: the same settings without the search for features, to show what that search costs.",
		"Its headline of 99.69 is on training rows. The published figures here are those of its test rows.",
	)
	return nil
}

func (r mlstmReport) runTrial(ctx context.Context, currentTrial *trial) error {
	design := mlstm.Published
	design.BalancedError = currentTrial.protocol == protocol.Strict
	options := currentTrial.trainingOptions()
	selection, err := design.SelectFeatures(ctx, currentTrial.PreprocessingRows, options)
	if err != nil {
		return err
	}
	tuning, err := design.TuneHyperparameters(ctx, currentTrial.Train.SelectColumns(selection.Features), options)
	if err != nil {
		return err
	}
	r.recordSearches(currentTrial, selection, tuning)
	if currentTrial.isFirstSeed {
		design.OnEpoch = r.newEpochCallback(currentTrial, selection.Features)
	}
	evaluations, err := fitMLSTM(ctx, currentTrial, "mlstm", design, selection.Features, tuning.Hyperparameters)
	if err != nil {
		return err
	}
	r.results.addMetrics(currentTrial.round, evaluations, mlstmMetrics, currentTrial.experiment)
	if currentTrial.experiment == mainSplit {
		unselectedEvaluations, err := fitMLSTM(ctx, currentTrial, "mlstm, all features", mlstm.Published, nil, tuning.Hyperparameters)
		if err != nil {
			return err
		}
		r.results.addMetrics(currentTrial.round, unselectedEvaluations, []metric{macroF1, plainAccuracy}, mainSplit+", all features")
	}
	for class, name := range currentTrial.Train.Classes {
		r.classes.addMetrics(currentTrial.round, evaluations[:1], newMLSTMClassMetrics(class), currentTrial.experiment, name)
		r.classes.addMetrics(
			currentTrial.round,
			evaluations[1:],
			[]metric{newClassMetric(class, "recall", metrics.BinaryCounts.Recall)},
			currentTrial.experiment,
			name,
		)
	}
	if currentTrial.isFirstSeed {
		r.plotCurves(currentTrial, evaluations[0])
	}
	return currentTrial.compareWithBaselines(ctx, "mlstm", evaluations, macroF1)
}

func fitMLSTM(
	ctx context.Context,
	currentTrial *trial,
	name string,
	design mlstm.Config,
	columns []int,
	settings mlstm.Hyperparameters,
) ([]*evaluation, error) {
	set := design.NewTrainingSet(selectColumns(currentTrial.Train.Table, columns), currentTrial.trainingOptions())
	set.EncoderTable = selectColumns(currentTrial.PreprocessingRows, columns)
	classifier, err := design.Train(ctx, set, settings, currentTrial.trainingOptions())
	if err != nil {
		return nil, err
	}
	return currentTrial.evaluatePredictor(ctx, name, classifier, columns)
}

func (r mlstmReport) recordSearches(currentTrial *trial, selection search.Selection, tuning mlstm.TuningResult) {
	names := []string{"features", "units", "batch size", "epochs", "learning rate"}
	for i, value := range []float64{
		float64(len(selection.Features)), float64(tuning.Units), float64(tuning.BatchSize), float64(tuning.Epochs), float64(tuning.LearningRate),
	} {
		r.searches.ensureCell(
			currentTrial.columnName(),
			"",
			[]string{currentTrial.experiment},
			i,
			metric{name: names[i], unit: result.UnitAmount},
		).AddValue(
			result.UnitAmount,
			value,
		)
	}
	if !currentTrial.isFirstSeed {
		return
	}
	section := r.searches.section
	section.Remarks = append(
		section.Remarks,
		fmt.Sprintf(
			"Features at %s: %s.",
			currentTrial.formatTitle(),
			strings.Join(currentTrial.columnNames(selection.Features), ", "),
		),
	)
	fitness := result.Line{Name: currentTrial.formatTitle()}
	precision := result.Line{Name: currentTrial.formatTitle()}
	for _, step := range selection.Steps {
		fitness.AddPoint(float64(step.TrialCount), step.BestValue)
	}
	for _, step := range tuning.Steps {
		precision.AddPoint(float64(step.TrialCount), 1-step.BestValue)
	}
	section.Plots[0].Lines = append(section.Plots[0].Lines, fitness)
	section.Plots[1].Lines = append(section.Plots[1].Lines, precision)
}

// newEpochCallback adds loss and accuracy plots, and returns a callback that extends them after
// each epoch.
func (r mlstmReport) newEpochCallback(currentTrial *trial, columns []int) func(float64, *neural.Classifier) {
	const maxSampleRows = 5000
	var partitions []*table.Table
	for _, partition := range []*table.Table{currentTrial.Train.Table, currentTrial.Tests[0].Table} {
		sampled, _ := table.SampleRows(protocol.MakeIndexes(partition.Len()), maxSampleRows, currentTrial.seed)
		partitions = append(partitions, partition.SelectRows(sampled).SelectColumns(columns))
	}
	lines := func() []result.Line { return []result.Line{{Name: "training rows"}, {Name: "test rows"}} }
	losses := lines()
	accuracies := lines()
	r.curves.Plots = append(
		r.curves.Plots,
		result.Plot{Title: "Loss, " + currentTrial.formatTitle(), XLabel: "Epoch", YLabel: "Cross-entropy", Lines: losses},
		result.Plot{
			Title:  "Accuracy, " + currentTrial.formatTitle(),
			XLabel: "Epoch",
			YLabel: "Plain accuracy, %",
			Lines:  accuracies,
		},
	)
	return func(_ float64, checkpoint *neural.Classifier) {
		epoch := float64(len(losses[0].Points) + 1)
		for i, partition := range partitions {
			var scores model.Scores
			checkpoint.NewScorer().Score(&scores, partition.Values, nil)
			nn.Softmax(scores.Logits, len(partition.Classes))
			var loss, correctCount float64
			for row, class := range partition.Labels {
				loss -= math.Log(max(1e-30, float64(scores.Logits[row*len(partition.Classes)+int(class)])))
				if scores.Predictions[row].Class == class {
					correctCount++
				}
			}
			losses[i].AddPoint(epoch, loss/float64(partition.Len()))
			accuracies[i].AddPoint(epoch, 100*correctCount/float64(partition.Len()))
		}
	}
}

// plotCurves plots the one-vs-rest precision-recall and ROC curves of each class.
func (r mlstmReport) plotCurves(currentTrial *trial, testResult *evaluation) {
	const tolerance = 0.002 // less than one pixel
	precisions := result.Plot{
		Title:       "Precision and recall, " + currentTrial.formatTitle(),
		XLabel:      "Recall",
		YLabel:      "Precision",
		HasUnitAxes: true,
	}
	rocs := result.Plot{
		Title:       "ROC, " + currentTrial.formatTitle(),
		XLabel:      "False-positive rate",
		YLabel:      "Recall",
		HasUnitAxes: true,
	}
	line := func(name string, area float64, points []metrics.Point) result.Line {
		series := result.Line{Name: fmt.Sprintf("%s %.4f", name, area)}
		for _, point := range points {
			series.AddPoint(point.X, point.Y)
		}
		return series
	}
	probabilities := slices.Clone(testResult.Logits)
	nn.Softmax(probabilities, len(testResult.Classes))
	for class, name := range testResult.Classes {
		scores := make([]float32, testResult.Len())
		table.GatherColumns(scores, probabilities, len(testResult.Classes), []int{class})
		if ranking := testResult.rankScores(scores, func(label int32) bool { return int(label) == class }); ranking.IsDefined() {
			precisions.Lines = append(precisions.Lines, line(name, ranking.AveragePrecision(), ranking.PrecisionRecall(tolerance)))
			rocs.Lines = append(rocs.Lines, line(name, ranking.AUROC(), ranking.ROC(tolerance)))
		}
	}
	r.curves.Plots = append(r.curves.Plots, precisions, rocs)
	r.classes.section.Grids = append(
		r.classes.section.Grids,
		buildConfusionGrid("Confusion, "+currentTrial.formatTitle(), testResult),
	)
}
