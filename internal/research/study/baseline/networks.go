package baseline

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/model/neural"
)

// TrainFunc trains a classifier on z-scored rows.
type TrainFunc func(ctx context.Context, set neural.TrainingSet, epochs int, seed uint64) (*neural.Classifier, error)

// Conventional hyperparameters; the paper gives none for its baselines.
const (
	batchSize    = 64
	learningRate = 0.002
	lstmUnits    = 32
	lstmSteps    = 4
)

func newTrainer(epochs int, seed uint64) nn.Trainer {
	return nn.Trainer{Epochs: epochs, BatchSize: batchSize, LearningRate: learningRate, Anneal: true, Seed: seed}
}

func newDeepLayers(classCount int) []nn.Spec {
	return []nn.Spec{nn.Dense(64).WithReLU(), nn.Dense(32).WithReLU(), nn.Dense(classCount)}
}

// TrainDNN trains a dense network with two hidden layers.
func TrainDNN(ctx context.Context, set neural.TrainingSet, epochs int, seed uint64) (*neural.Classifier, error) {
	return neural.Train(ctx, set, neural.Config{
		Scaling: feature.ZScore, MaxCategories: feature.MaxCategories, StepCount: 1,
		Layers: newDeepLayers(len(set.Classes)), Trainer: newTrainer(epochs, seed),
	})
}

// TrainLSTM trains one standard LSTM layer, which reads a row in lstmSteps steps.
func TrainLSTM(ctx context.Context, set neural.TrainingSet, epochs int, seed uint64) (*neural.Classifier, error) {
	return neural.Train(ctx, set, neural.Config{
		Scaling: feature.ZScore, MaxCategories: feature.MaxCategories, StepCount: lstmSteps,
		Layers: nn.NewRecurrentSpecs(nn.CellPlain, lstmUnits, len(set.Classes)), Trainer: newTrainer(epochs, seed),
	})
}
