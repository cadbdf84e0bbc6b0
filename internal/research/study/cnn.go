package study

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model/cnn"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/model/neural"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/table"
)

var cnnStudy = Study{
	Name:               "cnn",
	Paper:              "A Deep Learning Approach for Intrusion Detection Systems in Cloud Computing Environments",
	defaultRepeatCount: 3, mapLabel: func(label string) string { return label }, run: runCNN,
}

// scenario is benign traffic plus a few attack classes, each selected by a label pattern.
type scenario struct {
	name          string
	labelPatterns map[string]string
}

var scenarios = []scenario{
	{"1 brute force", map[string]string{"FTP": `^ftp.?(brute|patator)`, "SSH": `^ssh.?(brute|patator)`}},
	{"2 DoS", map[string]string{"GoldenEye": `goldeneye`, "Slowloris": `slowloris`}},
	{"3 LOIC-HTTP", map[string]string{"LOIC-HTTP": `loic.*http`}},
	{"4 LOIC-UDP, HOIC", map[string]string{"LOIC-UDP": `loic.*udp`, "HOIC": `hoic`}},
	{webScenarioName, map[string]string{"web brute force": `brute.*web|^web.*brute`, "XSS": `xss`, "SQL injection": `sql.*injection`}},
	{"6 infiltration", map[string]string{"infiltration": `^infilte?ration`}},
	{"7 bot", map[string]string{"bot": `^bot`}},
}

const (
	scenarioMeanName = "mean of the scenarios"
	// webScenarioName is the scenario that is also run with the default configuration.
	webScenarioName = "5 web"
)

var cnnMetrics = []metric{accuracy, macroPrecision, macroRecall, macroF1}

func newCNNClassMetrics(class int) []metric {
	return []metric{
		newClassMetric(
			class,
			"precision",
			metrics.BinaryCounts.Precision,
		),
		newClassMetric(class, "recall", metrics.BinaryCounts.Recall),
		newClassMetric(class, "F1", metrics.BinaryCounts.F1),
		newSupportMetric(class),
	}
}

// publishedCNN holds the values in the paper's Tables 5 to 20.
var publishedCNN = publishedValues{
	"1 brute force":               {99.94, 99.94, 99.94, 99.94},
	"1 brute force/benign":        {99.995, 99.836, 99.915},
	"1 brute force/FTP":           {99.919, 100, 99.959},
	"1 brute force/SSH":           {99.896, 99.975, 99.936},
	"2 DoS":                       {99.95, 99.95, 99.95, 99.95},
	"2 DoS/benign":                {99.965, 99.9, 99.933},
	"2 DoS/GoldenEye":             {99.925, 99.97, 99.947},
	"2 DoS/Slowloris":             {99.95, 99.97, 99.96},
	"3 LOIC-HTTP":                 {99.27, 99.28, 99.27, 99.27},
	"3 LOIC-HTTP/benign":          {100, 98.527, 99.258},
	"3 LOIC-HTTP/LOIC-HTTP":       {98.573, 100, 99.282},
	"4 LOIC-UDP, HOIC":            {100, 100, 100, 100},
	"4 LOIC-UDP, HOIC/benign":     {100, 100, 100},
	"4 LOIC-UDP, HOIC/LOIC-UDP":   {100, 100, 100},
	"4 LOIC-UDP, HOIC/HOIC":       {100, 100, 100},
	"5 web":                       {99.29, 99.4, 99.18, 99.3},
	"5 web/benign":                {99.21, 98.25, 98.73},
	"5 web/web brute force":       {99.23, 99.28, 99.23},
	"5 web/XSS":                   {99.31, 99.31, 99.31},
	"5 web/SQL injection":         {100, 100, 100},
	"6 infiltration":              {92.43, 93.08, 92.43, 92.43},
	"6 infiltration/benign":       {100, 92.941, 96.341},
	"6 infiltration/infiltration": {95.194, 88.212, 91.57},
	"7 bot":                       {100, 100, 100, 100},
	"7 bot/benign":                {100, 100, 100, 20078},
	"7 bot/bot":                   {100, 100, 100, 19922},
	scenarioMeanName:              {98.69, 98.80, 99.68, 98.79},
}

// selectRows returns the scenario's attacks and the benign rows of the same files (in the full
// data set, the same day). If those have fewer than minRows, it uses all benign rows.
func (s scenario) selectRows(data protocol.Dataset) protocol.Dataset {
	data = data.Relabel(func(label string) string {
		for _, class := range slices.Sorted(maps.Keys(s.labelPatterns)) {
			if regexp.MustCompile(`(?i)` + s.labelPatterns[class]).MatchString(label) {
				return class
			}
		}
		return ""
	})
	files := make(map[flow.FileID]bool)
	for row, class := range data.Labels {
		if class != table.Benign {
			files[data.Flows[row].File] = true
		}
	}
	sameDay := data.RetainRows(func(set protocol.Set, row int) bool { return files[set.Flows[row].File] })
	if sameDay.ClassCounts()[table.Benign] >= minRows {
		data.Set = sameDay
	}
	return data
}

// cnnReport holds the study's tables.
type cnnReport struct{ results, classes, sizes metricTable }

func runCNN(ctx context.Context, run *studyRun, data protocol.Dataset) error {
	run.setDatasetCaveat(cicIDS2018, data.Schema)
	report := cnnReport{
		results: metricTable{
			run.AddSection(
				"Results",
				"As published the test rows are balanced. Strict keeps the original class proportions, so its macro recall corresponds to the published accuracy.",
			),
			"Each scenario",
			[]string{"Scenario"},
			publishedCNN,
		},
		classes: metricTable{
			run.AddSection("Classes", ""),
			"Each class against the rest",
			[]string{"Scenario", "Class"},
			publishedCNN,
		},
		sizes: metricTable{
			section: run.AddSection("Network", ""),
			title:   "The networks that were trained",
			keys:    []string{"Scenario"},
		},
	}
	if err := describeCNN(report.sizes.section); err != nil {
		return err
	}
	describeCorrelations(run.AddSection("Correlation", ""), data.RetainRows(protocol.IsFiniteRow).Table)
	var scenarioCount int
	for _, round := range run.listRounds() {
		values := make([][]float64, len(cnnMetrics))
		for _, scenario := range scenarios {
			rows := scenario.selectRows(data)
			if len(rows.Classes) == 1 {
				report.results.markUnavailable(round, "not in this data", cnnMetrics, scenario.name)
				continue
			}
			testResult, err := report.runTrial(ctx, round, scenario.name, rows)
			if err != nil {
				return err
			}
			for i, currentMetric := range cnnMetrics {
				values[i] = append(values[i], currentMetric.compute(testResult))
			}
		}
		scenarioCount = len(values[0])
		if scenarioCount == 0 {
			return errors.New(
				"the input has none of the attacks of the paper's seven scenarios, which are those of CSE-CIC-IDS2018; to try its network on other data, use train --method cnn",
			)
		}
		for i, currentMetric := range cnnMetrics {
			report.results.ensureCell(
				round.columnName(),
				"",
				[]string{scenarioMeanName},
				i,
				currentMetric,
			).AddValue(
				currentMetric.unit,
				stat.Mean(values[i], nil),
			)
		}
	}
	title := "Mean accuracy of the seven scenarios, with classes weighed equally"
	if scenarioCount < len(scenarios) {
		title = fmt.Sprintf(
			"Mean accuracy with classes weighed equally: the paper's of seven scenarios, and ours of %d",
			scenarioCount,
		)
	}
	run.Headline = report.results.buildHeadline(title, scenarioMeanName, macroRecall.name)
	run.Headline.Cells[0].Cell = report.results.ensureTable(
		"",
	).EnsureCell(
		publishedColumn,
		scenarioMeanName,
		accuracy.name,
	) // the paper's test rows are balanced
	run.addAssumptions(
		"A scenario is its attacks, chosen by label, and the benign rows of the files that hold them.",
		fmt.Sprintf(
			"The paper gives no correlation cut-off: of two columns above %g, the later is dropped.",
			cnn.Published.CorrelationCutoff,
		),
		fmt.Sprintf(
			"Nor does it give the balanced size: each class gets that of the largest, up to %s in all, as its last scenario implies.",
			textfmt.FormatCount(cnn.Published.MaxRows, "row"),
		),
		"As published, SMOTE runs before the split, so test rows are interpolations of training rows. Strict balances the training rows alone.",
		"The improved row is ours, and is not in the mean: the same network and rows, with the log scaling, cut-off and schedule of train.",
		"Its scenario 6 has a third class, \"Label\", which is a header line repeated in the file. Readers skip such lines.",
		"Its mean recall of 99.68 is shown as printed, though its seven recalls average 98.68.",
	)
	return nil
}

func (r cnnReport) runTrial(ctx context.Context, currentRound round, name string, data protocol.Dataset) (*evaluation, error) {
	design := cnn.Published
	currentTrial, err := currentRound.newTrial(
		name,
		data,
		protocol.SplitOptions{TestFraction: 0.3, DropNonFinite: true, MaxBalancedRows: design.MaxRows},
	)
	if err != nil {
		return nil, err
	}
	classifier, columns, err := fitCNN(ctx, currentTrial, design)
	if err != nil {
		return nil, err
	}
	evaluations, err := currentTrial.evaluatePredictor(ctx, "cnn", classifier, columns)
	if err != nil {
		return nil, err
	}
	r.results.addMetrics(currentRound, evaluations, cnnMetrics, name)
	if name == webScenarioName {
		if err := r.evaluateDefaultConfig(ctx, currentTrial); err != nil {
			return nil, err
		}
	}
	for class, className := range data.Classes {
		r.classes.addMetrics(currentRound, evaluations, newCNNClassMetrics(class), name, className)
	}
	total := classifier.LoadNetwork().TotalSummary()
	for i, count := range []int{len(columns), total.ParameterCount, total.OperationCount} {
		r.sizes.ensureTable(
			"",
		).EnsureCell(
			currentRound.columnName(),
			name,
			[]string{"features", "parameters", "operations"}[i],
		).AddValue(
			result.UnitCount,
			float64(count),
		)
	}
	return evaluations[0], currentTrial.compareWithBaselines(ctx, "cnn", evaluations, macroF1)
}

// fitCNN also returns the columns that it selected.
func fitCNN(ctx context.Context, currentTrial *trial, design cnn.Config) (*neural.Classifier, []int, error) {
	columns, err := design.SelectColumns(ctx, currentTrial.PreprocessingRows, currentTrial.trainingOptions())
	if err != nil {
		return nil, nil, err
	}
	classifier, err := design.Train(ctx, neural.TrainingSet{
		Table:        currentTrial.Train.SelectColumns(columns),
		EncoderTable: currentTrial.PreprocessingRows.SelectColumns(columns),
	}, currentTrial.trainingOptions())
	return classifier, columns, err
}

// evaluateDefaultConfig adds a row for the configuration that the train command uses.
func (r cnnReport) evaluateDefaultConfig(ctx context.Context, currentTrial *trial) error {
	classifier, columns, err := fitCNN(ctx, currentTrial, cnn.Default)
	if err != nil {
		return err
	}
	evaluations, err := currentTrial.evaluatePredictor(ctx, "cnn, improved", classifier, columns)
	if err != nil {
		return err
	}
	r.results.addMetrics(currentTrial.round, evaluations, cnnMetrics, currentTrial.experiment+", improved")
	return nil
}

// describeCNN lists the parameter and operation counts of the network, next to those in the
// paper's Table 19.
func describeCNN(section *result.Section) error {
	const inputs, classes = 76, 2
	const parameters, operations = "Parameters", "Operations per row"
	published := []int{448, 256, 0, 24_640, 256, 0, 24_640, 256, 0, 0, 41_024, 0, 4_160, 130}
	network, err := nn.New(nn.Shape{Steps: inputs, Channels: 1}, nn.NewConvolutionalSpecs(classes), 0)
	if err != nil {
		return err
	}
	layers := section.EnsureTable("With the paper's 76 inputs and 2 classes", []string{"Layer", "Output"},
		[]string{"Published parameters", parameters, "Published operations", operations})
	addCell := func(column string, count int, keys ...string) {
		layers.EnsureCell(column, keys...).AddValue(result.UnitCount, float64(count))
	}
	for i, layer := range network.Layers() {
		keys := []string{fmt.Sprintf("%d %s", i+1, layer.Kind), fmt.Sprintf("%d × %d", layer.Output.Steps, layer.Output.Channels)}
		addCell(layers.Columns[0], published[i], keys...)
		addCell(parameters, layer.ParameterCount, keys...)
		addCell(operations, layer.OperationCount, keys...)
	}
	total := network.TotalSummary()
	for i, count := range []int{95_810, total.ParameterCount, 559_507, total.OperationCount} {
		addCell(layers.Columns[i], count, "total", "")
	}
	addCell(layers.Columns[0], 95_426, "trainable", "")
	addCell(parameters, total.TrainableCount, "trainable", "")
	return nil
}

// describeCorrelations adds the correlation matrix, omitting constant and non-numeric columns.
func describeCorrelations(section *result.Section, dataset *table.Table) {
	matrix := feature.ComputeCorrelations(dataset)
	varyingColumns := slices.DeleteFunc(protocol.MakeIndexes(len(matrix)), func(j int) bool { return matrix[j][j] == 0 })
	grid := result.Grid{Title: "Pearson's correlation over all rows, for the columns that vary", Unit: result.UnitIndex}
	for _, i := range varyingColumns {
		var values []result.Number
		for _, j := range varyingColumns {
			values = append(values, result.Number(matrix[i][j]))
		}
		grid.Rows = append(grid.Rows, dataset.Schema.Columns[i].Name)
		grid.Values = append(grid.Values, values)
	}
	grid.Columns = grid.Rows
	section.Grids = append(section.Grids, grid)
	section.Note = fmt.Sprintf(
		"Over all rows, %d of the %d columns correlate above %g with an earlier one. Each scenario makes its own choice.",
		len(
			matrix,
		)-len(
			feature.SelectUncorrelated(matrix, cnn.Published.CorrelationCutoff),
		),
		len(matrix),
		cnn.Published.CorrelationCutoff,
	)
}
