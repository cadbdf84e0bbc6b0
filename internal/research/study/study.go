// Package study reproduces the experiments of four papers, each as published and under a strict
// protocol, and compares the results with the published values.
//
// A study is a loop over rounds, one per seed and protocol. A round splits the data (package
// protocol), trains with the same code as the train command, and adds its metrics to the tables
// of a result (package result).
package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/output/rows"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Study is one paper's experiment.
type Study struct {
	Name, Paper string
	// defaultRepeatCount is the default number of seeds.
	defaultRepeatCount int
	// mapLabel maps an attack label to the paper's class.
	mapLabel func(label string) string
	run      func(context.Context, *studyRun, protocol.Dataset) error
}

func (s Study) String() string { return s.Name }

// All returns every study.
func All() []Study { return []Study{autoencoderStudy, cnnStudy, rbfStudy, mlstmStudy} }

// Names returns the name of every study.
func Names() []string { return configfile.FormatChoices(All()) }

// Find returns the study with name, ignoring case.
func Find(name string) (Study, error) {
	return configfile.ParseChoice(name, "a study", All())
}

// Options configures a study.
type Options struct {
	result.Settings
	// TestFiles lists the files used only for testing. Official test files, such as KDDTest+, are
	// recognized by name.
	TestFiles []string
	// Splits and Predictions, if set, receive a CSV row for each row of each experiment.
	Splits, Predictions io.Writer
	// Progress, if set, is called from one goroutine at a time.
	Progress func(model.Progress)
}

// studyRun holds the state of a running study.
type studyRun struct {
	Options
	*result.Result
	files map[flow.FileID]string
	// recordCount is the number of input records outside the test files. sampledCount is how many of
	// them were loaded.
	recordCount, sampledCount int64
	splits, predictions       *rows.AnnotationWriter
	// comparisons and audit are the last sections of every study.
	comparisons, audit *result.Section
}

// Run runs the study on dataset. The result does not depend on the number of CPU cores.
func (s Study) Run(ctx context.Context, dataset *training.Dataset, options Options) (*result.Result, error) {
	options.RepeatCount = cmp.Or(options.RepeatCount, s.defaultRepeatCount)
	run := &studyRun{
		Options: options,
		files:   make(map[flow.FileID]string),
		Result: &result.Result{
			Study:       s.Name,
			Paper:       s.Paper,
			RunMetadata: result.RunMetadata{Kernel: kernel.Path(), Settings: options.Settings},
		},
		comparisons: &result.Section{
			Title: "Comparison",
			Note: "Trivial classifiers and flowsieve's own models on the same rows, with the first seed. " +
				"An alert that auto cannot classify counts as a wrong class.",
		},
		audit: &result.Section{Title: "Audit"},
	}
	for _, digest := range dataset.Checksums {
		run.Inputs = append(run.Inputs, result.Input(digest))
	}
	data, err := run.prepareData(dataset, s.mapLabel)
	if err != nil {
		return nil, err
	}
	if options.Splits != nil {
		run.splits = rows.NewAnnotationWriter(options.Splits, "experiment", "protocol", "seed", "part", "file", "line")
	}
	if options.Predictions != nil {
		run.predictions = rows.NewAnnotationWriter(
			options.Predictions,
			"experiment",
			"protocol",
			"seed",
			"model",
			"label",
			"class",
			"file",
			"line",
			"score",
		)
	}
	run.auditDataset(data.Set, dataset.ReadResults)
	if err := s.run(ctx, run, data); err != nil {
		return nil, err
	}
	run.Sections = append(run.Sections, run.comparisons, run.audit)
	run.addSharedAssumptions(data)
	for _, writer := range []*rows.AnnotationWriter{run.splits, run.predictions} {
		if writer != nil {
			err = errors.Join(err, writer.Close())
		}
	}
	return run.Result, err
}

// officialTestPattern matches the test files of NSL-KDD and Bot-IoT.
var officialTestPattern = regexp.MustCompile(`(?i)kddtest|_testing\.`)

// minRows is the minimum number of benign rows, and of attack rows, that can be split for
// training and testing.
const minRows = 5

// prepareData separates the test files and maps labels to the paper's classes.
func (r *studyRun) prepareData(dataset *training.Dataset, classes func(string) string) (protocol.Dataset, error) {
	allRows := protocol.Set{Table: dataset.Table}
	trainingFiles := make(map[flow.FileID]bool)
	for i := range dataset.Flows {
		allRows.Flows = append(allRows.Flows, &dataset.Flows[i])
		trainingFiles[dataset.Flows[i].File] = true
	}
	if allRows.Labels == nil {
		return protocol.Dataset{}, errors.New("a study needs labels, and the input has none: name their column with --label")
	}
	var data protocol.Dataset
	for _, readResult := range dataset.ReadResults {
		r.files[readResult.ID] = readResult.File
		name := path.Base(filepath.ToSlash(readResult.File))
		if !trainingFiles[readResult.ID] ||
			!slices.Contains(r.TestFiles, readResult.File) && (len(trainingFiles) == 1 || !officialTestPattern.MatchString(name)) {
			r.recordCount += int64(readResult.Records)
			continue
		}
		delete(trainingFiles, readResult.ID)
		name, _, _ = strings.Cut(name, ".")
		if name == "" ||
			slices.ContainsFunc(data.OfficialTests, func(testSet protocol.TestSet) bool { return testSet.Name == name }) {
			name = readResult.File
		}
		inFile := func(set protocol.Set, row int) bool { return set.Flows[row].File == readResult.ID }
		data.OfficialTests = append(data.OfficialTests, protocol.TestSet{Set: allRows.RetainRows(inFile), Name: name})
	}
	data.Set = allRows.RetainRows(func(set protocol.Set, row int) bool { return trainingFiles[set.Flows[row].File] })
	r.sampledCount = int64(data.Len())
	if int64(allRows.Len()) == dataset.TotalRows {
		r.recordCount = r.sampledCount
	}
	data = data.Relabel(classes)
	if unlabeledCount := r.sampledCount - int64(data.Len()); unlabeledCount > 0 {
		r.audit.Remarks = append(r.audit.Remarks, "Excluded as unlabelled: "+textfmt.FormatCount(unlabeledCount, "row")+".")
	}
	benign := data.ClassCounts()[table.Benign]
	switch attackCount := data.Len() - benign; {
	case min(benign, attackCount) < minRows:
		return data, fmt.Errorf(
			"a study needs at least %d benign rows and %d attack rows, but the input has %d and %d",
			minRows,
			minRows,
			benign,
			attackCount,
		)
	case len(data.Classes) > model.MaxClasses:
		return data, fmt.Errorf(
			"the label column has %d distinct values, which is too many for classes: check --label",
			len(data.Classes),
		)
	}
	return data, nil
}

// referenceDataset describes a data set that a paper used.
type referenceDataset struct {
	name, definitions string
	rowCount          int64
}

var (
	cicIDS2018 = referenceDataset{"CSE-CIC-IDS2018", "cicflowmeter-2018", 16_232_943}
	kddTrain   = referenceDataset{"NSL-KDD's KDDTrain+", "kdd", 125_973}
	botIoT     = referenceDataset{"Bot-IoT", "bot-iot", 73_370_443}
)

// setDatasetCaveat records how the input's columns and row count differ from the paper's data
// set.
func (r *studyRun) setDatasetCaveat(reference referenceDataset, schema *table.Schema) {
	const tolerance = 0.01 // copies differ by malformed rows and repeated headers
	paper := textfmt.FormatCount(reference.rowCount, "row") + " of " + reference.name
	input := textfmt.FormatCount(r.recordCount, "row")
	switch relativeDifference := float64(r.recordCount)/float64(reference.rowCount) - 1; {
	case schema.Definitions != reference.definitions:
		r.Caveat = fmt.Sprintf(
			"Not the paper's data set: it used %s, and this input has %s with other columns. The figures are not comparable.",
			paper,
			input,
		)
	case relativeDifference > tolerance:
		r.Caveat = fmt.Sprintf(
			"Not the paper's data set: it used %s, and this input has %s. Check whether some files contain the same rows.",
			paper,
			input,
		)
	case relativeDifference < -tolerance:
		r.Caveat = fmt.Sprintf(
			"Not the paper's full data set: it used %s, and this input has %s. Our figures hold for this sample only.",
			paper,
			input,
		)
	}
	if r.sampledCount < r.recordCount {
		r.Caveat = strings.TrimSpace(
			fmt.Sprintf("%s Of the input's %s, a sample of %s was used, with rare classes oversampled; --max-rows changes that.",
				r.Caveat, input, textfmt.FormatCount(r.sampledCount, "row")),
		)
	}
}

func (r *studyRun) addAssumptions(sentences ...string) {
	r.Assumptions = append(r.Assumptions, sentences...)
}

func (r *studyRun) addSharedAssumptions(data protocol.Dataset) {
	r.addAssumptions(
		"As published, scalers and selectors see all rows, the split is random within each class, and duplicates stay. "+
			"Strict splits first, fits everything on training rows, and leaves out test rows whose features equal a training row's.",
		"Strict tests on the latest rows of each class where they have times, and otherwise on a random sample.",
		"Macro figures average the classes that have test rows.",
	)
	if data.OfficialTests != nil {
		r.addAssumptions(
			"A test file is scored by the same models as the held-out rows. Nothing is fitted on it under either protocol.",
		)
	}
}
