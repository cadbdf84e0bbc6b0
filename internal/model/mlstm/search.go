package mlstm

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/ml/search"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/model/neural"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// validationFraction is the fraction of a search's rows used to evaluate candidates.
	validationFraction = 0.3
	// minValidationRows is the minimum row count for a meaningful comparison of candidates.
	minValidationRows = 30
	// subsetsPerTrial is the number of column subsets evaluated per network in the budget.
	subsetsPerTrial = 12
	// populationSize is the number of networks evaluated per iteration.
	populationSize = 4
)

// splitValidation splits a sample of data, which keeps every row of rare classes, into training
// and validation tables.
func (c Config) splitValidation(data *table.Table, seed uint64) (trainingTable, validationTable *table.Table) {
	sample := neural.NewTrainingSet(data, model.Unbalanced, c.MaxSearchRows, seed)
	trainRows, validationRows := sample.Split(validationFraction, seed)
	return sample.SelectRows(trainRows), sample.SelectRows(validationRows)
}

func computeConfusion(predictor model.Predictor, validationTable *table.Table) metrics.Confusion {
	var scores model.Scores
	predictor.NewScorer().Score(&scores, validationTable.Values, nil)
	confusion := metrics.NewConfusion(len(validationTable.Classes))
	for row, prediction := range scores.Predictions {
		confusion.Add(int(validationTable.Labels[row]), int(prediction.Class))
	}
	return confusion
}

// computeBalancedError returns the probability that classifier gives to wrong classes, averaged
// within each class and then over the classes. Unlike a count of errors, it changes smoothly for a
// class with few rows.
func computeBalancedError(classifier model.Classifier, validationTable *table.Table) float64 {
	var scores model.Scores
	classifier.NewScorer().Score(&scores, validationTable.Values, nil)
	classCounts := validationTable.ClassCounts()
	nn.Softmax(scores.Logits, len(classCounts))
	var errorSum, weightSum float64
	for row, class := range validationTable.Labels {
		weight := 1 / float64(classCounts[class])
		errorSum += weight * float64(1-scores.Logits[row*len(classCounts)+int(class)])
		weightSum += weight
	}
	return errorSum / max(weightSum, 1)
}

// newSearchConfig returns a search configuration with the given budget, which reports the best
// value so far as the loss of stage.
func newSearchConfig(stage string, budget int, options model.Options) search.Config {
	options.ReportProgress(model.Progress{Stage: stage, Total: budget})
	return search.Config{Budget: budget, Seed: options.Seed, Progress: func(step search.Step) {
		options.ReportProgress(model.Progress{Stage: stage, Completed: step.TrialCount, Total: budget, Loss: step.BestValue})
	}}
}

// SelectFeatures searches for a small column subset on which a small tree ensemble has a low
// error rate. It keeps all columns if there are fewer than minValidationRows validation rows.
func (c Config) SelectFeatures(ctx context.Context, data *table.Table, options model.Options) (search.Selection, error) {
	trainingTable, validationTable := c.splitValidation(data, options.Seed)
	budget := subsetsPerTrial * cmp.Or(options.TrialBudget, c.TrialBudget)
	if validationTable.Len() < minValidationRows {
		budget = 1 // the search starts from all columns
	}
	return search.SelectFeatures(ctx, data.Schema.Width(), func(ctx context.Context, columns []int) (float64, error) {
		trees, err := forest.FitSmallEnsemble(ctx, trainingTable.SelectColumns(columns), options.Seed)
		if err != nil {
			return 0, err
		}
		if c.BalancedError {
			return c.ErrorScale * computeBalancedError(trees, validationTable.SelectColumns(columns)), nil
		}
		return c.ErrorScale * (1 - computeConfusion(trees, validationTable.SelectColumns(columns)).Accuracy()), nil
	}, newSearchConfig("choosing columns", budget, options))
}

// TuningResult holds the best hyperparameters found, and the search history.
type TuningResult struct {
	Hyperparameters
	// Precision is the macro precision on the validation rows.
	Precision float64
	// Steps holds 1 minus the best precision after each iteration.
	Steps []search.Step
}

// searchSpace bounds the base-2 logarithms of the learning rate, unit count, batch size and
// epoch count. Higher learning rates score better on a search's small sample but worse on the
// full table.
var searchSpace = []search.Range{{Low: -9, High: -7.4}, {Low: 5.5, High: 6.5}, {Low: 6, High: 7.5}, {Low: 4, High: 5}}

func decodeHyperparameters(position []float64, epochs int) Hyperparameters {
	const vectorLanes = 16 // a multiple of the vector width costs no more than a smaller count
	roundExp2 := func(position float64) int { return int(math.Round(math.Exp2(position))) }
	return Hyperparameters{
		LearningRate: float32(math.Exp2(position[0])),
		Units:        (roundExp2(position[1]) + vectorLanes/2) / vectorLanes * vectorLanes,
		BatchSize:    roundExp2(position[2]),
		Epochs:       cmp.Or(epochs, roundExp2(position[3])),
	}
}

// TuneHyperparameters searches for the highest macro precision, starting from the midpoint of
// searchSpace. options.Epochs, if set, is not tuned. With fewer than minValidationRows
// validation rows, it returns the midpoint.
func (c Config) TuneHyperparameters(ctx context.Context, data *table.Table, options model.Options) (TuningResult, error) {
	var midpoint []float64
	for _, bounds := range searchSpace {
		midpoint = append(midpoint, (bounds.Low+bounds.High)/2)
	}
	trainingTable, validationTable := c.splitValidation(data, options.Seed)
	if validationTable.Len() < minValidationRows {
		return TuningResult{Hyperparameters: decodeHyperparameters(midpoint, options.Epochs)}, nil
	}
	c.MaxRows = c.MaxSearchRows
	trainingSet := c.NewTrainingSet(trainingTable, options)
	config := newSearchConfig("tuning the network", cmp.Or(options.TrialBudget, c.TrialBudget), options)
	config.Start = midpoint
	config.PopulationSize = populationSize
	result, err := search.FruitFly(ctx, searchSpace, func(ctx context.Context, position []float64) (float64, error) {
		trial := c.newNetworkConfig(trainingSet, decodeHyperparameters(position, options.Epochs), options.Seed)
		trial.Trainer.MaxWorkers = 1
		classifier, err := neural.Train(ctx, trainingSet, trial)
		switch {
		case errors.Is(err, nn.ErrDiverged):
			return 1, nil
		case err != nil:
			return 0, err
		}
		return 1 - computeConfusion(classifier, validationTable).MacroAverage(metrics.BinaryCounts.Precision), nil
	}, config)
	if err != nil {
		return TuningResult{}, err
	}
	return TuningResult{decodeHyperparameters(result.Position, options.Epochs), 1 - result.Value, result.Steps}, nil
}
