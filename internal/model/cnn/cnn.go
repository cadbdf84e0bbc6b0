// Package cnn is the method of "A Deep Learning Approach for Intrusion Detection
// Systems in Cloud Computing Environments": columns chosen by Pearson's
// correlation, undersampling and SMOTE, and three blocks of convolution.
package cnn

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/model/neural"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Config holds the parameters that differ between the published method and the default.
type Config struct {
	// CorrelationCutoff is the correlation above which the later of two columns is dropped.
	CorrelationCutoff float64
	Scaling           feature.Scaling
	// MaxCategories is the maximum number of one-hot inputs per column.
	MaxCategories int
	// Balance applies unless Options.Balance is set; see [neural.NewTrainingSet].
	Balance model.Balance
	// MaxRows is the maximum number of training rows after balancing.
	MaxRows int
	// Epochs applies unless Options.Epochs is set. Zero derives it from the row count.
	Epochs, BatchSize int
	LearningRate      float32
	Anneal            bool
	// OnEpoch, if set, is called after each epoch with the mean loss and the current classifier.
	OnEpoch func(loss float64, classifier *neural.Classifier)
}

var (
	// Published is the paper's configuration. The paper gives no cut-off and no training set size;
	// its last scenario tests on 40,000 rows, which are 30% of the data.
	Published = Config{
		CorrelationCutoff: 0.95,
		Scaling:           feature.ZScore,
		MaxCategories:     feature.MaxCategories,
		Balance:           model.SMOTE,
		MaxRows:           133_334,
		Epochs:            10, BatchSize: 64, LearningRate: 0.001,
	}
	// Default had the best results on validation rows of public flow data.
	Default = Config{
		CorrelationCutoff: 0.99,
		Scaling:           feature.LogZScore,
		MaxCategories:     24,
		MaxRows:           150_000,
		BatchSize:         64,
		LearningRate:      0.002,
		Anneal:            true,
	}
	// Method trains a [neural.Classifier] with the Default configuration.
	Method = Default.Method()
)

const (
	// If no epoch count is set, training processes about trainingSampleBudget rows, so that its time
	// is independent of the table size.
	trainingSampleBudget = 450_000
	maxEpochs            = 40
	// The batch size is reduced, down to minBatchSize, so that an epoch has at least stepsPerEpoch
	// steps.
	stepsPerEpoch, minBatchSize = 16, 16
	// maxCorrelationRows is enough to estimate a correlation to three decimal places.
	maxCorrelationRows = 1 << 18
)

// Method returns the method that runs SelectColumns, NewTrainingSet and Train.
func (c Config) Method() model.Method {
	return model.Method{
		Name:       "cnn",
		Supervised: true,
		Balances:   neural.Balances,
		Select:     c.SelectColumns,
		Fit:        c.fitClassifier,
		New:        func() model.Predictor { return new(neural.Classifier) },
	}
}

// SelectColumns drops one of each pair of correlated columns. If options.FeatureCount is set, it
// uses a random forest's ranking instead.
func (c Config) SelectColumns(ctx context.Context, data *table.Table, options model.Options) ([]int, error) {
	if options.FeatureCount > 0 {
		return forest.SelectColumns(ctx, data, options)
	}
	if data.Len() > maxCorrelationRows {
		data = neural.NewTrainingSet(data, model.Unbalanced, maxCorrelationRows, options.Seed).Table
	}
	return feature.SelectUncorrelated(feature.ComputeCorrelations(data), c.CorrelationCutoff), nil
}

// NewTrainingSet balances the classes of data.
func (c Config) NewTrainingSet(data *table.Table, options model.Options) neural.TrainingSet {
	trainingSet := neural.NewTrainingSet(data, cmp.Or(options.Balance, c.Balance), c.MaxRows, options.Seed)
	trainingSet.Costs = options.ApplyClassCosts(data.Classes, trainingSet.Costs)
	return trainingSet
}

// Train fits the network to every row of trainingSet.
func (c Config) Train(ctx context.Context, trainingSet neural.TrainingSet, options model.Options) (*neural.Classifier, error) {
	return neural.Train(ctx, trainingSet, neural.Config{
		Scaling:       c.Scaling,
		MaxCategories: c.MaxCategories,
		Layers:        nn.NewConvolutionalSpecs(len(trainingSet.Classes)),
		OnEpoch:       c.OnEpoch,
		Trainer: nn.Trainer{
			Epochs:       cmp.Or(options.Epochs, c.Epochs, min(trainingSampleBudget/(trainingSet.Len()+1)+1, maxEpochs)),
			BatchSize:    min(c.BatchSize, max(trainingSet.Len()/stepsPerEpoch, minBatchSize)),
			LearningRate: c.LearningRate, Anneal: c.Anneal, Seed: options.Seed,
			Progress: options.NewStepReporter("training the network"),
		},
	})
}

func (c Config) fitClassifier(
	ctx context.Context, data *table.Table, options model.Options,
) (model.Predictor, model.Report, error) {
	trainingSet := c.NewTrainingSet(data, options)
	classifier, err := c.Train(ctx, trainingSet, options)
	if err != nil {
		return nil, model.Report{}, err
	}
	note := fmt.Sprintf("The network has %s parameters for %d inputs and %d classes.",
		humanize.Comma(int64(classifier.LoadNetwork().TotalSummary().ParameterCount)), classifier.Encoder.Width(), len(data.Classes))
	return classifier, trainingSet.NewReport(data, note), nil
}
