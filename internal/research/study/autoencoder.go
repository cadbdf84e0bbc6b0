package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/table"
)

var autoencoderStudy = Study{
	Name:               "autoencoder",
	Paper:              "An Unsupervised Cloud-Centric Intrusion Diagnosis Framework Using Autoencoder and Density-Based Learning",
	defaultRepeatCount: 5, mapLabel: table.AttackFamily, run: runAutoencoder,
}

// The paper's settings, from its Table 2.
const (
	hiddenUnits, latentUnits = 29, 21
	paperEpochs              = 40
	paperBatchSize           = 10_000
	paperLearningRate        = 0.001
	// paperBenignRowCount is the size of the paper's training set: 70% of 13,484,708.
	paperBenignRowCount = 9_439_296
)

var paperDensity = cluster.DensityParams{Eps: 0.2, MinPts: 600}

const (
	hn21Name       = "HN-21"
	hn29Name       = "HN-29"
	firstLayerName = "HN-29, as HN-21's first layer"
	improvedName   = "improved"
	unscaledName   = "HN-21, settings unscaled"

	// minBatchSize is the lower bound when the batch size is scaled to the data.
	minBatchSize = 32
	// minThreshold keeps scores finite if the reconstruction error is zero.
	minThreshold = 1e-6
	// validationFraction of the training rows is held out to select k.
	validationFraction = 0.2
)

// thresholdMultipliers are the candidate values of k. Errors are heavy-tailed, so their standard
// deviation far exceeds their mean and the best k is often small.
var thresholdMultipliers = []float64{0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 20}

var (
	detectionMetrics = []metric{detectionAccuracy, precision, recall, specificity, f1, auroc}
	diagnosisMetrics = []metric{
		accuracy.withName("class accuracy"),
		macroF1,
		silhouette,
		daviesBouldin,
		purity,
		clusterCount,
		noiseFraction,
	}

	// These are from the paper's Tables 3 and 4 and its sections 4.5 and 4.6.
	publishedDetection = publishedValues{
		hn21Name: {99.46, 97.14, 99.73, 99.40, 98.42},
		hn29Name: {96.80, 88.46, 93.28, 97.52, 90.81},
	}
	publishedDiagnosis = publishedValues{
		hn21Name: {
			98.79,
			98.24,
			0.9857,
			0.0091,
			97.2,
		},
		hn29Name:       {96.86, 97.68, 0.9654, 0.01254},
		firstLayerName: {96.86, 97.68, 0.9654, 0.01254},
	}
	publishedAblation = publishedValues{
		"autoencoder alone": publishedDetection[hn21Name],
		"DBSCAN alone":      {95.75, 70.35, 92.79, 96.05, 80.03},
		"both":              {98.79, 97.01, 98.52, 98.32, 98.11},
	}
	publishedBaselines = publishedValues{
		"SVM": {88.24}, "LSTM": {89.54}, "DNN": {93.54}, "DBN": {92.54},
		"k-means": {87.95}, "fuzzy c-means": {91.25}, "hierarchical": {90.25}, "OPTICS": {92.65},
	}
)

// autoencoderReport holds the study's tables.
type autoencoderReport struct {
	detection, diagnosis, hyperparameters, classes, ablation, classifiers, clusterers metricTable
	significance, sensitivity                                                         *result.Section
}

func runAutoencoder(ctx context.Context, run *studyRun, data protocol.Dataset) error {
	run.setDatasetCaveat(cicIDS2018, data.Schema)
	results := run.AddSection(
		"Results",
		"Class accuracy covers all test rows: one that is not flagged is benign, and noise is unknown, which counts as wrong.",
	)
	ablation := run.AddSection(
		"Ablation",
		"Attack against benign. With DBSCAN, noise is an attack, and so is any cluster that is not mostly benign.",
	)
	baselines := run.AddSection("Baselines", "")
	network := []string{"Network"}
	report := autoencoderReport{
		detection:       metricTable{results, "Detection by the autoencoder", network, publishedDetection},
		diagnosis:       metricTable{results, "Classes by DBSCAN", network, publishedDiagnosis},
		classes:         metricTable{section: results, title: "Each class, with HN-21", keys: []string{"Class"}},
		hyperparameters: metricTable{section: results, title: "Settings chosen from the data", keys: network},
		ablation:        metricTable{ablation, "Each stage, with HN-21", []string{"Stages"}, publishedAblation},
		classifiers: metricTable{
			baselines,
			"Detection by classifiers that learn from the labels",
			[]string{"Model"},
			publishedBaselines,
		},
		clusterers: metricTable{
			baselines,
			"Classes by other clusterings of HN-21's flagged rows",
			[]string{"Clustering"},
			publishedBaselines,
		},
		significance: run.AddSection("Significance", "With the first seed, and 1,000 resamples of the test rows."),
		sensitivity: run.AddSection(
			"Sensitivity",
			"With the first seed. The sweeps are descriptive: no hyperparameter is selected from them.",
		),
	}
	for _, table := range []metricTable{report.detection, report.diagnosis, report.classes} {
		table.ensureTable("") // creates the table now, so that it precedes the hyperparameters
	}
	for _, round := range run.listRounds() {
		currentTrial, err := round.newTrial("70:30", data, protocol.SplitOptions{TestFraction: 0.3, DropNonFinite: true})
		if err == nil {
			err = report.runTrial(ctx, currentTrial)
		}
		if err != nil {
			return err
		}
	}
	run.Headline = report.detection.buildHeadline("Detection accuracy with HN-21", hn21Name, detectionAccuracy.name)
	run.addAssumptions(
		"The paper says that it drops duplicates, but its test counts are 30% of the set with them left in.",
		"It gives no k for the threshold of mean + k·deviation: k is the most accurate on a fifth of the training rows, which is held out from the network.",
		fmt.Sprintf(
			"Its batch of 10,000, ε of 0.2 and MinPts of 600 suit millions of rows. Batch and MinPts shrink with the data, to at least %d and 5, "+
				"and ε is the knee of the k-distance curve. The rows marked unscaled keep the paper's three.",
			minBatchSize,
		),
		"The improved rows are ours: the network and threshold of train --method autoencoder, and adaptive clustering (HDBSCAN) instead of DBSCAN.",
		"It describes HN-29 both as a wider bottleneck and as the first hidden layer, so both are run.",
		"As published, the test rows are clustered and their own labels assign classes to the clusters. Strict clusters and labels flagged training rows, "+
			"and gives each test row the cluster of a core point within ε.",
		fmt.Sprintf("Clusterings see at most %s, and the quadratic ones (hierarchical, OPTICS and the silhouette) a sample of %s; "+
			"other rows take the nearest cluster. Those that need a number of clusters get the number of classes.",
			textfmt.FormatCount(maxClusteredRows, "row"), textfmt.FormatCount(maxQuadraticRows, "row")),
		fmt.Sprintf(
			"It gives no settings for its classifiers. They learn all classes from at most %s: a linear SVM, an LSTM of 32 units, "+
				"and a DNN and a DBN of 64 and 32, for %d epochs.",
			textfmt.FormatCount(maxClassifierRows, "z-scored row"),
			cmp.Or(run.Epochs, classifierEpochs),
		),
	)
	return nil
}

func (r autoencoderReport) runTrial(ctx context.Context, currentTrial *trial) error {
	primaryResult, err := r.runPipeline(ctx, currentTrial, hn21Name, latentUnits, 0, cluster.DensityParams{})
	if err != nil {
		return err
	}
	wideResult, err := r.runPipeline(ctx, currentTrial, hn29Name, hiddenUnits, 0, cluster.DensityParams{})
	if err != nil {
		return err
	}
	if _, err := r.clusterFlaggedRows(
		ctx,
		currentTrial,
		firstLayerName,
		primaryResult.detector,
		0,
		cluster.DensityParams{},
	); err != nil {
		return err
	}
	if _, err := r.runPipeline(ctx, currentTrial, unscaledName, latentUnits, paperBatchSize, paperDensity); err != nil {
		return err
	}
	if err := r.runImprovedPipeline(ctx, currentTrial); err != nil {
		return err
	}
	for class, name := range currentTrial.Train.Classes {
		r.classes.addMetrics(
			currentTrial.round,
			primaryResult.diagnosis,
			[]metric{newClassMetric(class, "recall", metrics.BinaryCounts.Recall), newSupportMetric(class)},
			name,
		)
	}
	dbscanOnly, _, err := currentTrial.clusterAndEvaluate(
		ctx,
		"DBSCAN alone",
		newRawSpace(currentTrial, &primaryResult.detector.Encoder),
		newDBSCANMethod(cluster.DensityParams{}),
	)
	if err != nil {
		return err
	}
	stageMetrics := detectionMetrics[:len(detectionMetrics)-1]
	r.ablation.addMetrics(currentTrial.round, primaryResult.detection, stageMetrics, "autoencoder alone")
	r.ablation.addMetrics(currentTrial.round, dbscanOnly, stageMetrics, "DBSCAN alone")
	r.ablation.addMetrics(currentTrial.round, primaryResult.diagnosis, stageMetrics, "both")

	space, err := newLatentSpace(ctx, currentTrial, primaryResult.detector, nn.LatentLayer)
	if err != nil {
		return err
	}
	baselines, err := r.evaluateBaselines(ctx, currentTrial, space)
	if err != nil || !currentTrial.isFirstSeed {
		return err
	}
	r.testSignificance(currentTrial, primaryResult, wideResult, baselines)
	results := r.detection.section
	results.Grids = append(
		results.Grids,
		buildConfusionGrid("Confusion with HN-21, "+string(currentTrial.protocol), primaryResult.diagnosis[0]),
	)
	if err := r.sweepParameters(ctx, currentTrial, space); err != nil {
		return err
	}
	return currentTrial.compareWithBaselines(ctx, "autoencoder and DBSCAN", primaryResult.diagnosis, detectionAccuracy)
}

// pipelineResult is a trained autoencoder and its evaluations before and after clustering.
type pipelineResult struct {
	detector             *autoencoder.Detector
	detection, diagnosis []*evaluation
}

// runPipeline runs detection and clustering. A zero batchSize or density is derived from the
// data.
func (r autoencoderReport) runPipeline(
	ctx context.Context,
	currentTrial *trial,
	name string,
	latentSize, batchSize int,
	density cluster.DensityParams,
) (output pipelineResult, err error) {
	var multiplier float64
	output.detector, multiplier, err = trainDetector(ctx, currentTrial, latentSize, batchSize)
	if err != nil {
		return output, err
	}
	r.recordHyperparameter(currentTrial, name, "k", multiplier)
	output.detection, err = currentTrial.evaluatePredictor(ctx, name, output.detector, nil)
	if err != nil {
		return output, err
	}
	r.detection.addMetrics(currentTrial.round, output.detection, detectionMetrics, name)
	output.diagnosis, err = r.clusterFlaggedRows(ctx, currentTrial, name, output.detector, nn.LatentLayer, density)
	return output, err
}

// runImprovedPipeline runs the defaults of the train and score commands, which use no attack
// labels.
func (r autoencoderReport) runImprovedPipeline(ctx context.Context, currentTrial *trial) error {
	options := currentTrial.trainingOptions()
	options.FPR = autoencoder.Method.DefaultFPR
	predictor, _, err := autoencoder.Method.Fit(ctx, currentTrial.Train.Table, options)
	if _, isTooSmall := errors.AsType[*model.TooFewRowsError](err); isTooSmall {
		r.detection.markUnavailable(currentTrial.round, "too few benign rows", detectionMetrics, improvedName)
		return nil
	}
	if err != nil {
		return err
	}
	detection, err := currentTrial.evaluatePredictor(ctx, improvedName, predictor, nil)
	if err != nil {
		return err
	}
	r.detection.addMetrics(currentTrial.round, detection, detectionMetrics, improvedName)
	space, err := newLatentSpace(ctx, currentTrial, predictor.(*autoencoder.Detector), nn.LatentLayer)
	if err != nil {
		return err
	}
	diagnosis, _, err := currentTrial.clusterAndEvaluate(ctx, improvedName+" and HDBSCAN", space, adaptiveMethod)
	if err != nil {
		return err
	}
	r.diagnosis.addMetrics(currentTrial.round, diagnosis, diagnosisMetrics, improvedName)
	return nil
}

// clusterFlaggedRows clusters the flagged rows by the output of layer.
func (r autoencoderReport) clusterFlaggedRows(
	ctx context.Context,
	currentTrial *trial,
	name string,
	detector *autoencoder.Detector,
	layer int,
	density cluster.DensityParams,
) ([]*evaluation, error) {
	space, err := newLatentSpace(ctx, currentTrial, detector, layer)
	if err != nil {
		return nil, err
	}
	evaluations, effectiveDensity, err := currentTrial.clusterAndEvaluate(ctx, name+" and DBSCAN", space, newDBSCANMethod(density))
	if err != nil {
		return nil, err
	}
	r.diagnosis.addMetrics(currentTrial.round, evaluations, diagnosisMetrics, name)
	if density == (cluster.DensityParams{}) && effectiveDensity.MinPts > 0 {
		r.recordHyperparameter(currentTrial, name, "ε", effectiveDensity.Eps)
		r.recordHyperparameter(currentTrial, name, "MinPts", float64(effectiveDensity.MinPts))
	}
	return evaluations, nil
}

func (r autoencoderReport) recordHyperparameter(currentTrial *trial, name, setting string, value float64) {
	r.hyperparameters.ensureTable("").EnsureCell(currentTrial.columnName(), name, setting).AddValue(result.UnitAmount, value)
}

// trainDetector fits the paper's network to benign training rows, and sets its
// threshold by equation 4 with the k that it returns.
func trainDetector(ctx context.Context, currentTrial *trial, latentSize, batchSize int) (*autoencoder.Detector, float64, error) {
	trainRows, validation := currentTrial.Train.Split(validationFraction, currentTrial.seed)
	benign := currentTrial.Train.SelectRows(
		slices.DeleteFunc(trainRows, func(row int) bool { return currentTrial.Train.Labels[row] != table.Benign }),
	)
	options := currentTrial.trainingOptions()
	detector, err := autoencoder.Train(ctx, benign, autoencoder.Config{
		HiddenUnits:   hiddenUnits,
		LatentUnits:   latentSize,
		Scaling:       feature.ZScore,
		MaxCategories: feature.MaxCategories,
		EncoderTable:  currentTrial.PreprocessingRows,
		Trainer: nn.Trainer{
			Epochs: cmp.Or(options.Epochs, paperEpochs), LearningRate: paperLearningRate, Seed: currentTrial.seed,
			BatchSize: cmp.Or(batchSize, min(max(benign.Len()*paperBatchSize/paperBenignRowCount, minBatchSize), paperBatchSize)),
			Progress:  options.NewStepReporter("training the autoencoder"),
		},
	})
	if err != nil {
		return nil, 0, err
	}
	benignErrors, err := computeReconstructionErrors(ctx, detector, benign)
	if err != nil {
		return nil, 0, err
	}
	heldOut := currentTrial.Train.SelectRows(validation)
	rowErrors, err := computeReconstructionErrors(ctx, detector, heldOut)
	if err != nil {
		return nil, 0, err
	}
	mean, deviation := stat.PopMeanStdDev(benignErrors, nil)
	correctCounts := make([]int, len(thresholdMultipliers))
	for i, k := range thresholdMultipliers {
		for row, sum := range rowErrors {
			if (sum > mean+k*deviation) == (heldOut.Labels[row] != table.Benign) {
				correctCounts[i]++
			}
		}
	}
	k := thresholdMultipliers[slices.Index(correctCounts, slices.Max(correctCounts))]
	detector.Threshold = max(float32(mean+k*deviation), minThreshold)
	return detector, k, nil
}

func computeReconstructionErrors(ctx context.Context, detector *autoencoder.Detector, dataset *table.Table) ([]float64, error) {
	scores, err := model.ScoreAll(ctx, detector, dataset)
	if err != nil {
		return nil, err
	}
	rowErrors := make([]float64, dataset.Len())
	for row, prediction := range scores.Predictions {
		rowErrors[row] = float64(prediction.Score) * float64(detector.Threshold)
	}
	return rowErrors, nil
}
