package study

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/model/rbf"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
)

var rbfStudy = Study{
	Name:               "rbf",
	Paper:              "Towards an Intelligent Intrusion Detection System to Detect Malicious Activities in Cloud Computing",
	defaultRepeatCount: 5, mapLabel: protocol.ToBinaryLabel, run: runRBF,
}

// rbfPaper holds the paper's results for one data set, from its Tables 3, 5 and 6.
type rbfPaper struct {
	referenceDataset
	// featureLists are its two feature selections, the longer first.
	featureLists [2]string
	// publishedValues holds rbfMetrics for all features, then for each list.
	publishedValues [3][]float64
	// headlineMetric is the metric that the paper emphasizes.
	headlineMetric metric
}

var (
	rbfMetrics = []metric{accuracy, mcc, precision, recall}

	rbfOnKDD = rbfPaper{
		kddTrain,
		[2]string{
			"dst_bytes src_bytes flag logged_in same_srv_rate protocol_type dst_host_srv_count dst_host_same_srv_rate count dst_host_same_src_port_rate",
			"flag logged_in same_srv_rate protocol_type",
		},
		[3][]float64{{90.49, 81.00, 91.69, 48.05}, {92.12, 84.19, 91.12, 46.90}, {94.16, 88.39, 90.83, 45.74}},
		accuracy,
	}

	rbfOnBotIoT = rbfPaper{botIoT, [2]string{
		"daddr TnP_PerProto TnP_PSrcIP saddr TnP_PDstIP TnBPSrcIP bytes stime TnP_Per_Dport TnBPDstIP",
		"daddr TnP_PerProto TnP_PSrcIP",
	}, [3][]float64{{99.98, 28.47, 100, 99.99}, {99.99, 83.83, 100, 99.99}, {99.99, 93.00, 100, 99.98}}, mcc}
)

const allFeaturesName = "all features"

func formatPaperSelection(featureCount int) string {
	return fmt.Sprintf("the paper's %d", featureCount)
}
func formatForestSelection(featureCount int) string {
	return fmt.Sprintf("the forest's %d", featureCount)
}

// rbfReport holds the study's tables.
type rbfReport struct {
	rbfPaper
	networks, balances metricTable
	features           *result.Section
}

func runRBF(ctx context.Context, run *studyRun, data protocol.Dataset) error {
	paper := rbfOnBotIoT
	if data.Schema.Definitions == kddTrain.definitions {
		paper = rbfOnKDD
	}
	run.setDatasetCaveat(paper.referenceDataset, data.Schema)
	publishedValues := publishedValues{allFeaturesName: paper.publishedValues[0]}
	for i, list := range paper.featureLists {
		featureCount := len(strings.Fields(list))
		publishedValues[formatPaperSelection(featureCount)], publishedValues[formatForestSelection(featureCount)] = paper.publishedValues[i+1], paper.publishedValues[i+1]
	}
	report := rbfReport{rbfPaper: paper}
	report.networks = metricTable{
		run.AddSection("Results", "The published figures are for "+paper.name+"."),
		"Attack against normal",
		[]string{"Features"},
		publishedValues,
	}
	report.features = run.AddSection("Features", "")
	report.balances = metricTable{
		section: run.AddSection("Imbalance", "The remedies that the paper names, on the training rows, with the first seed."),
		title:   "The forest's 10 features",
		keys:    []string{"Remedy"},
	}
	for _, round := range run.listRounds() {
		currentTrial, err := round.newTrial("80:20", data, protocol.SplitOptions{TestFraction: 0.2, IncludeIdentifiers: true})
		if err == nil {
			err = report.runTrial(ctx, currentTrial)
		}
		if err != nil {
			return err
		}
	}
	shortList := strings.Fields(paper.featureLists[1])
	subject := formatPaperSelection(len(shortList))
	if _, err := data.Schema.FindColumns(slices.DeleteFunc(slices.Clone(shortList), protocol.IsIdentifier)); err != nil {
		subject = formatForestSelection(len(shortList))
	}
	run.Headline = report.networks.buildHeadline(
		fmt.Sprintf("%s with %s features", textfmt.Capitalize(paper.headlineMetric.name), subject),
		subject,
		paper.headlineMetric.name,
	)
	run.addAssumptions(
		fmt.Sprintf("The paper gives no split and no number of centres: they are 80:20 and %d.", rbf.Published.MaxCentres),
		"The paper's recall divides by TP + TN, which halves it on NSL-KDD, and its MCC is misprinted. Ours are the standard ones.",
		"It scales columns to [0, 1], which leaves a byte count near 0 in almost every row. The log-scaled row is ours, to show what that costs.",
		"It does not say which resampling method gave its figures, so the results use none.",
		"As published, addresses, the client's port and the start time are features where the data has them. Strict drops them, from the paper's lists too.",
	)
	return nil
}

func (r rbfReport) runTrial(ctx context.Context, currentTrial *trial) error {
	importance, err := forest.ComputeImportance(ctx, currentTrial.PreprocessingRows, currentTrial.trainingOptions())
	if err != nil {
		return err
	}
	ranked := protocol.MakeIndexes(len(importance))
	slices.SortStableFunc(ranked, func(left, right int) int { return cmp.Compare(importance[right], importance[left]) })
	topFeatures := func(featureCount int) []int { return ranked[:min(featureCount, len(ranked))] }
	r.recordImportance(currentTrial, importance, ranked)

	allRows, err := r.fitAndRecord(ctx, currentTrial, allFeaturesName, rbf.Published, nil)
	if err != nil {
		return err
	}
	var featureCount int
	for _, list := range r.featureLists {
		names := strings.Fields(list)
		featureCount = len(names)
		if _, err := r.fitAndRecord(
			ctx,
			currentTrial,
			formatForestSelection(featureCount),
			rbf.Published,
			topFeatures(featureCount),
		); err != nil {
			return err
		}
		if currentTrial.protocol == protocol.Strict {
			names = slices.DeleteFunc(names, protocol.IsIdentifier)
		}
		if columns, findErr := currentTrial.PreprocessingRows.Schema.FindColumns(names); findErr != nil {
			r.networks.markUnavailable(
				currentTrial.round,
				"not reproducible on this data",
				rbfMetrics,
				formatPaperSelection(featureCount),
			)
		} else if _, err := r.fitAndRecord(ctx, currentTrial, formatPaperSelection(featureCount), rbf.Published, columns); err != nil {
			return err
		}
	}
	logScaled := rbf.Published
	logScaled.Scaling = feature.LogMinMax
	if _, err := r.fitAndRecord(
		ctx,
		currentTrial,
		formatForestSelection(featureCount)+", log-scaled",
		logScaled,
		topFeatures(featureCount),
	); err != nil ||
		!currentTrial.isFirstSeed {
		return err
	}
	for _, balance := range append([]model.Balance{model.Unbalanced}, rbf.Method.Balances...) {
		evaluations, err := fitRBF(ctx, currentTrial, "balance "+string(balance), rbf.Published, topFeatures(10), balance)
		if err != nil {
			return err
		}
		r.balances.addMetrics(currentTrial.round, evaluations[:1], []metric{mcc, specificity}, string(balance))
	}
	return currentTrial.compareWithBaselines(ctx, "rbf, all features", allRows, mcc)
}

// fitAndRecord trains a network and adds its metrics to the results.
func (r rbfReport) fitAndRecord(
	ctx context.Context,
	currentTrial *trial,
	name string,
	design rbf.Config,
	columns []int,
) ([]*evaluation, error) {
	evaluations, err := fitRBF(ctx, currentTrial, name, design, columns, model.Unbalanced)
	r.networks.addMetrics(currentTrial.round, evaluations, rbfMetrics, name)
	return evaluations, err
}

func fitRBF(
	ctx context.Context,
	currentTrial *trial,
	name string,
	design rbf.Config,
	columns []int,
	balance model.Balance,
) ([]*evaluation, error) {
	options := currentTrial.trainingOptions()
	design.EncoderTable = selectColumns(currentTrial.PreprocessingRows, columns)
	options.Balance = balance
	network, _, err := design.Method().Fit(ctx, selectColumns(currentTrial.Train.Table, columns), options)
	if err != nil {
		return nil, err
	}
	return currentTrial.evaluatePredictor(ctx, name, network, columns)
}

// recordImportance lists the first seed's ten most important features, and any others that the
// paper selected.
func (r rbfReport) recordImportance(currentTrial *trial, importance []float64, ranked []int) {
	shares := r.features.EnsureTable("Share of the forest's importance", []string{"Feature"}, allColumns)
	for rank, column := range ranked {
		name := currentTrial.PreprocessingRows.Schema.Columns[column].Name
		selectionNote := ""
		for _, list := range r.featureLists {
			if names := strings.Fields(strings.ToLower(list)); slices.Contains(names, name) {
				selectionNote = "in " + formatPaperSelection(len(names))
			}
		}
		isListed := slices.ContainsFunc(shares.Rows, func(row *result.Row) bool { return row.Keys[0] == name })
		if isListed || currentTrial.isFirstSeed && (rank < 10 || selectionNote != "") {
			shares.EnsureCell(publishedColumn, name).Text = selectionNote
			shares.EnsureCell(currentTrial.columnName(), name).AddValue(result.UnitFraction, importance[column])
		}
	}
}
