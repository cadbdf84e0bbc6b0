package neural

import (
	"cmp"
	"context"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model/feature"
)

// Config holds a classifier's architecture and training schedule.
type Config struct {
	Scaling feature.Scaling
	// MaxCategories is the maximum number of one-hot inputs per column.
	MaxCategories int
	// StepCount is the number of steps that a row is split into; 0 means one per input.
	StepCount int
	// Layers end in a dense layer with a logit per class.
	Layers  []nn.Spec
	Trainer nn.Trainer
	// OnEpoch, if set, is called after each epoch with the mean loss and the current classifier.
	OnEpoch func(loss float64, classifier *Classifier)
}

// Train fits the encoder and the network to every row of trainingSet.
func Train(ctx context.Context, trainingSet TrainingSet, config Config) (*Classifier, error) {
	encoder := feature.FitEncoder(cmp.Or(trainingSet.EncoderTable, trainingSet.Table), config.Scaling, config.MaxCategories)
	steps := encoder.Width()
	if config.StepCount > 0 {
		steps = min(steps, config.StepCount)
	}
	network, err := nn.New(nn.Shape{Steps: steps, Channels: (encoder.Width()-1)/steps + 1}, config.Layers, config.Trainer.Seed)
	if err != nil {
		return nil, err
	}
	buildClassifier := func() *Classifier {
		classifier := &Classifier{encoder, network.Describe()}
		for class, offset := range trainingSet.Offsets {
			classifier.outputBias()[class] += offset
		}
		return classifier
	}
	trainer := config.Trainer
	trainer.Progress = func(progress nn.Progress) {
		if config.Trainer.Progress != nil {
			config.Trainer.Progress(progress)
		}
		if progress.EpochEnded && config.OnEpoch != nil {
			config.OnEpoch(progress.Loss, buildClassifier())
		}
	}
	encodedValues := encodePadded(nil, trainingSet.Values, &encoder, network.InputWidth())
	loss := nn.CrossEntropy{Classes: trainingSet.Labels, Weights: trainingSet.Costs}
	if _, err := trainer.Fit(ctx, network, encodedValues, loss); err != nil {
		return nil, err
	}
	return buildClassifier(), nil
}
