package study

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"github.com/fxamacker/cbor/v2"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/research/study/protocol"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/table"
)

// round is one seed under one protocol.
type round struct {
	*studyRun
	protocol protocol.Protocol
	seed     uint64
	// Plots and secondary experiments use only the first seed.
	isFirstSeed bool
}

func (r *studyRun) listRounds() []round {
	var rounds []round
	for i := range r.RepeatCount {
		for _, procedure := range []protocol.Protocol{protocol.AsPublished, protocol.Strict} {
			rounds = append(rounds, round{r, procedure, r.Seed + uint64(i), i == 0})
		}
	}
	return rounds
}

// columnName returns the table column for the round's values.
func (r round) columnName() string {
	if r.protocol == protocol.Strict {
		return strictColumn
	}
	return asPublishedColumn
}

// trial is one experiment of a round.
type trial struct {
	round
	protocol.Split
	experiment string
}

// newTrial splits data and records the split.
func (r round) newTrial(experiment string, data protocol.Dataset, splitOptions protocol.SplitOptions) (*trial, error) {
	currentTrial := &trial{r, data.Split(r.protocol, splitOptions, r.seed), experiment}
	if benign := currentTrial.Train.ClassCounts()[table.Benign]; benign == 0 || benign == currentTrial.Train.Len() {
		return nil, fmt.Errorf(
			"%s: the training set lacks benign or attack rows after dropping rows with a missing or infinite cell, as the paper does",
			experiment,
		)
	}
	currentTrial.auditSplit()
	if currentTrial.splits == nil {
		return currentTrial, nil
	}
	err := currentTrial.writePartition("train", currentTrial.Train.Flows)
	for _, test := range currentTrial.Tests {
		if err == nil {
			err = currentTrial.writePartition("test", test.Flows)
		}
	}
	if err == nil {
		err = currentTrial.writePartition("duplicate", currentTrial.RemovedDuplicates)
	}
	return currentTrial, err
}

func (t *trial) writePartition(partition string, flows []*flow.Flow) error {
	prefix := t.buildRowPrefix(partition)
	for _, record := range flows {
		file, line := t.locateFlow(record)
		if err := t.splits.Write(prefix, file, line); err != nil {
			return err
		}
	}
	return nil
}

// buildRowPrefix returns the leading cells of an output row.
func (t *trial) buildRowPrefix(extra ...string) []string {
	return append([]string{t.experiment, string(t.protocol), strconv.FormatUint(t.seed, 10)}, extra...)
}

func (t *trial) locateFlow(record *flow.Flow) (file string, line int64) {
	if record == nil {
		return "", 0
	}
	return t.files[record.File], record.Line
}

func (t *trial) formatTitle() string { return fmt.Sprintf("%s, %s", t.experiment, t.protocol) }

// trainingOptions returns the options that the train command would pass to a method.
func (t *trial) trainingOptions() model.Options {
	options := model.Options{Seed: t.seed, Epochs: t.Epochs, TrialBudget: t.SearchBudget}
	if t.Progress != nil {
		options.Progress = func(progress model.Progress) {
			progress.Stage = fmt.Sprintf("%s, seed %d: %s", t.formatTitle(), t.seed, progress.Stage)
			t.Progress(progress)
		}
	}
	return options
}

func (t *trial) columnNames(columns []int) []string {
	var names []string
	for _, column := range columns {
		names = append(names, t.PreprocessingRows.Schema.Columns[column].Name)
	}
	return names
}

// selectColumns returns the given columns of a table, or the whole table if columns is nil.
func selectColumns(dataset *table.Table, columns []int) *table.Table {
	if columns == nil {
		return dataset
	}
	return dataset.SelectColumns(columns)
}

// evaluatePredictor evaluates predictor on each test set, using columns, or all columns if that
// is nil.
func (t *trial) evaluatePredictor(
	ctx context.Context,
	name string,
	predictor model.Predictor,
	columns []int,
) ([]*evaluation, error) {
	var evaluations []*evaluation
	for _, test := range t.Tests {
		scores, err := model.ScoreAll(ctx, predictor, selectColumns(test.Table, columns))
		if err != nil {
			return nil, err
		}
		evaluations = append(evaluations, t.newEvaluation(test, scores))
	}
	return evaluations, t.recordFit(name, predictor, columns, evaluations)
}

// recordFit records a hash of the trained parameters, which must be plain data, and writes the
// predictions.
func (t *trial) recordFit(name string, parameters any, columns []int, evaluations []*evaluation) error {
	hash := sha256.New()
	if err := cbor.NewEncoder(hash).Encode(parameters); err != nil {
		return err
	}
	t.Fits = append(t.Fits, result.Fit{
		Experiment: t.experiment, Protocol: string(t.protocol), Seed: t.seed, Model: name,
		Columns: t.columnNames(columns), SHA256: fmt.Sprintf("%x", hash.Sum(nil)),
	})
	if t.predictions == nil {
		return nil
	}
	prefix := t.buildRowPrefix(name, "", "")
	for _, testResult := range evaluations {
		classes := append(slices.Clone(testResult.Classes), table.UnknownName)
		for row, prediction := range testResult.Predictions {
			file, line := t.locateFlow(testResult.Flows[row])
			prefix[len(prefix)-2], prefix[len(prefix)-1] = classes[testResult.Labels[row]], classes[testResult.predicted[row]]
			if err := t.predictions.Write(prefix, file, line, prediction.Score); err != nil {
				return err
			}
		}
	}
	return nil
}

// evaluation holds a model's predictions on one test set.
type evaluation struct {
	protocol.TestSet
	*model.Scores
	// predicted holds each row's class index. len(Classes) means unknown.
	predicted []int32
	confusion metrics.Confusion
	// alerts is the binary confusion matrix, in which every class but benign is an attack.
	alerts metrics.BinaryCounts
	// hasComparableClasses is false for a test file whose attack classes all differ from the
	// training classes.
	hasComparableClasses bool
	// clusters is set if the predicted classes came from clustering.
	clusters clusterAssignment
}

func (t *trial) newEvaluation(test protocol.TestSet, scores *model.Scores) *evaluation {
	testResult := &evaluation{
		TestSet:              test,
		Scores:               scores,
		confusion:            metrics.NewConfusion(len(test.Classes) + 1),
		hasComparableClasses: test.Name == "",
	}
	for row, prediction := range scores.Predictions {
		actual := test.Labels[row]
		class := prediction.Class
		if class == model.UnknownClass {
			class = int32(len(test.Classes))
		}
		testResult.predicted = append(testResult.predicted, class)
		testResult.confusion.Add(int(actual), int(class))
		testResult.alerts.Add(actual != table.Benign, class != table.Benign)
		testResult.hasComparableClasses = testResult.hasComparableClasses ||
			actual != table.Benign && int(actual) < len(t.Train.Classes)
	}
	return testResult
}
