package flowsieve

import (
	"cmp"
	"context"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
)

// Model is a trained detector or classifier. It is safe for concurrent use.
type Model struct{ inner *model.Model }

// TrainOptions configures [Train]. The zero value selects the defaults of the train command.
type TrainOptions struct {
	Network
	// Method is auto, autoencoder, forest, rbf, cnn or mlstm.
	Method string
	// FPR is the target false-positive rate: the fraction of baseline flows that may be flagged.
	// Zero selects the method's default.
	FPR    float64
	Epochs int
	Seed   uint64
	// Families merges attack labels into the standard families.
	Families bool
}

func (o TrainOptions) toModelOptions() model.Options {
	return model.Options{Method: o.Method, FPR: o.FPR, Epochs: o.Epochs, Seed: cmp.Or(o.Seed, model.DefaultSeed)}
}

// Train fits a model to input. It fails if any file cannot be read completely.
func Train(ctx context.Context, input Input, options TrainOptions) (*Model, error) {
	network, err := options.toPipelineNetwork()
	if err != nil {
		return nil, err
	}
	return wrapModel(training.Train(ctx, input.toPipelineInput(), network, training.Options{
		Options: options.toModelOptions(), Families: options.Families,
	}))
}

// Load reads the model file at path. It returns an error if the file is corrupt or has a newer
// format version.
func Load(path string) (*Model, error) { return wrapModel(methods.Load(path)) }

func wrapModel(inner *model.Model, err error) (*Model, error) {
	if err != nil {
		return nil, err
	}
	return &Model{inner}, nil
}

// Save writes the model to path, replacing any existing file atomically.
func (m *Model) Save(path string) error { return m.inner.Save(path) }

// Method returns the name of the training method.
func (m *Model) Method() string { return m.inner.Method }

// Features returns the model's input columns, in the order that [Scorer.Append] expects.
func (m *Model) Features() []string { return m.inner.Schema.Names() }
