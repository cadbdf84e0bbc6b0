// Package mlstm implements the method of "Modeling of Improved Sine Cosine Algorithm with
// Optimal Deep Learning-Enabled Security Solution": feature selection by the sine-cosine
// algorithm, one recurrent layer, and hyperparameter tuning by the fruit-fly algorithm.
package mlstm

import (
	"cmp"
	"context"
	"fmt"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/model/neural"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Config holds the parameters that differ between the published method and the default.
type Config struct {
	Cell    nn.Cell
	Scaling feature.Scaling
	// StepCount is the number of time steps that a row is split into. Recurrence needs at least two.
	StepCount int
	// Balance applies unless Options.Balance is set; see [neural.NewTrainingSet].
	Balance model.Balance
	// MaxRows bounds the final training set, and MaxSearchRows the sample used by a search.
	MaxRows, MaxSearchRows int
	// ErrorScale multiplies the error rate in the fitness of a column subset. At 1, with 41 columns,
	// a column is kept if it prevents one error per 4,000 rows.
	ErrorScale float64
	// BalancedError replaces that error rate with the mean of each class's expected error rate, so
	// that the columns which only a rare class needs are kept.
	BalancedError bool
	// TrialBudget is the number of networks that tuning evaluates, unless Options.TrialBudget is
	// set.
	TrialBudget int
	// OnEpoch, if set, is called after each epoch of the final network with the mean loss and the
	// current classifier.
	OnEpoch func(loss float64, classifier *neural.Classifier)
}

var (
	// Published uses the paper's cell and no balancing. The paper does not specify the other values.
	Published = Config{
		Cell: nn.CellPeephole, Scaling: feature.LogZScore, StepCount: 4, Balance: model.Unbalanced,
		MaxRows: 150_000, MaxSearchRows: 16_000, ErrorScale: 1, TrialBudget: 8,
	}
	// Default had the best results on validation rows of NSL-KDD.
	Default = Config{
		Cell: nn.CellMultiplicative, Scaling: feature.LogZScore, StepCount: 4,
		MaxRows: 150_000, MaxSearchRows: 16_000, ErrorScale: 20, BalancedError: true, TrialBudget: 8,
	}
	// Method trains a [neural.Classifier] with the Default configuration.
	Method = Default.Method()
)

// Hyperparameters are the values that tuning selects.
type Hyperparameters struct {
	LearningRate float32 `json:"learning_rate"`
	Units        int     `json:"units"`
	BatchSize    int     `json:"batch"`
	Epochs       int     `json:"epochs"`
}

// Method returns the method that runs SelectFeatures, TuneHyperparameters, NewTrainingSet and
// Train.
func (c Config) Method() model.Method {
	return model.Method{
		Name:       "mlstm",
		Supervised: true,
		Balances:   neural.Balances,
		Select:     c.selectColumns,
		Fit:        c.fitClassifier,
		New:        func() model.Predictor { return new(neural.Classifier) },
	}
}

// selectColumns uses a random forest's ranking if options.FeatureCount is set, because the
// search cannot target a column count.
func (c Config) selectColumns(ctx context.Context, data *table.Table, options model.Options) ([]int, error) {
	if options.FeatureCount > 0 {
		return forest.SelectColumns(ctx, data, options)
	}
	selection, err := c.SelectFeatures(ctx, data, options)
	return selection.Features, err
}

func (c Config) fitClassifier(
	ctx context.Context, data *table.Table, options model.Options,
) (model.Predictor, model.Report, error) {
	tuning, err := c.TuneHyperparameters(ctx, data, options)
	if err != nil {
		return nil, model.Report{}, err
	}
	trainingSet := c.NewTrainingSet(data, options)
	classifier, err := c.Train(ctx, trainingSet, tuning.Hyperparameters, options)
	if err != nil {
		return nil, model.Report{}, err
	}
	note := fmt.Sprintf("The network has %d units, and was trained for %d epochs with batch size %d and learning rate %.2g.",
		tuning.Units, tuning.Epochs, tuning.BatchSize, tuning.LearningRate)
	return classifier, trainingSet.NewReport(data, note), nil
}

// NewTrainingSet balances the classes of data.
func (c Config) NewTrainingSet(data *table.Table, options model.Options) neural.TrainingSet {
	trainingSet := neural.NewTrainingSet(data, cmp.Or(options.Balance, c.Balance), c.MaxRows, options.Seed)
	trainingSet.Costs = options.ApplyClassCosts(data.Classes, trainingSet.Costs)
	return trainingSet
}

// Train fits the network to every row of trainingSet.
func (c Config) Train(
	ctx context.Context, trainingSet neural.TrainingSet, hyperparameters Hyperparameters, options model.Options,
) (*neural.Classifier, error) {
	config := c.newNetworkConfig(trainingSet, hyperparameters, options.Seed)
	config.OnEpoch = c.OnEpoch
	config.Trainer.Progress = options.NewStepReporter("training the network")
	return neural.Train(ctx, trainingSet, config)
}

// The batch size is reduced, down to minBatchSize, so that an epoch has at least stepsPerEpoch
// steps.
const stepsPerEpoch, minBatchSize = 64, 4

func (c Config) newNetworkConfig(trainingSet neural.TrainingSet, hyperparameters Hyperparameters, seed uint64) neural.Config {
	return neural.Config{
		Scaling: c.Scaling, MaxCategories: feature.MaxCategories, StepCount: c.StepCount,
		Layers: nn.NewRecurrentSpecs(c.Cell, hyperparameters.Units, len(trainingSet.Classes)),
		Trainer: nn.Trainer{
			Epochs:       hyperparameters.Epochs,
			BatchSize:    min(hyperparameters.BatchSize, max(trainingSet.Len()/stepsPerEpoch, minBatchSize)),
			LearningRate: hyperparameters.LearningRate,
			Anneal:       true,
			Seed:         seed,
		},
	}
}
