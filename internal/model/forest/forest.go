// Package forest implements the tree-ensemble classifier: gradient-boosted trees on the raw
// columns, which need no scaling or imputation. It also ranks columns by a random forest, for
// any method that selects features.
package forest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/ml/tree"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Method trains a [Classifier]. Options.Epochs is the number of boosting rounds.
var Method = model.Method{
	Name:       "forest",
	Supervised: true,
	Balances:   []model.Balance{model.ClassCosts},
	Select:     SelectColumns,
	Fit:        fitClassifier,
	New:        func() model.Predictor { return new(Classifier) },
}

// Classifier is a trained ensemble.
type Classifier struct {
	Ensemble *tree.Ensemble `cbor:"Ensemble"`
}

func fitClassifier(ctx context.Context, data *table.Table, options model.Options) (model.Predictor, model.Report, error) {
	var weights []float32
	if options.Balance == model.ClassCosts {
		weights = data.ClassWeights()
	}
	rounds := cmp.Or(options.Epochs, tree.DefaultRounds)
	ensemble, err := tree.FitBoosted(ctx, newTrainingData(data, options.ApplyClassCosts(data.Classes, weights)), tree.BoostConfig{
		Rounds: rounds,
		Seed:   options.Seed,
		Progress: func(round int, loss float64) {
			options.ReportProgress(model.Progress{Stage: "boosting trees", Completed: round, Total: rounds, Loss: loss})
		},
	})
	if err != nil {
		return nil, model.Report{}, err
	}
	return &Classifier{ensemble}, model.Report{
		RowCount: data.Len(),
		Notes:    []string{describeImportance(ensemble, data.Schema)},
	}, nil
}

// FitSmallEnsemble fits a few boosting rounds, for a search that compares many column subsets.
func FitSmallEnsemble(ctx context.Context, data *table.Table, seed uint64) (*Classifier, error) {
	const rounds, rate = 8, 0.6
	ensemble, err := tree.FitBoosted(
		ctx, newTrainingData(data, nil), tree.BoostConfig{Rounds: rounds, LearningRate: rate, Seed: seed},
	)
	return &Classifier{ensemble}, err
}

// newTrainingData wraps data for package tree. weights has one element per class, or is nil.
func newTrainingData(data *table.Table, weights []float32) tree.Data {
	trainingData := tree.Data{Rows: data.Values, Width: data.Schema.Width(), Labels: data.Labels, ClassCount: len(data.Classes)}
	for _, column := range data.Schema.Columns {
		trainingData.Categorical = append(trainingData.Categorical, column.Kind == table.Categorical)
	}
	for _, weight := range weights {
		trainingData.ClassWeights = append(trainingData.ClassWeights, float64(cmp.Or(weight, 1)))
	}
	return trainingData
}

// describeImportance returns a note that lists the most important columns.
func describeImportance(ensemble *tree.Ensemble, schema *table.Schema) string {
	const maxListedColumns = 5
	var parts []string
	for _, column := range rankColumns(ensemble.Importance)[:min(maxListedColumns, schema.Width())] {
		if importance := ensemble.Importance[column]; importance >= 0.01 {
			parts = append(parts, fmt.Sprintf("%s (%.0f%%)", schema.Columns[column].Name, 100*importance))
		}
	}
	if slices.Max(ensemble.Importance) == 0 {
		return "No column separates the classes, so every row will get the same class."
	}
	if parts == nil {
		return "No column has an importance of 1% or more."
	}
	return "The trees rely most on " + strings.Join(parts, ", ") + "."
}

// Validate implements [model.Predictor].
func (c *Classifier) Validate(width, classCount int) error {
	if err := c.Ensemble.Validate(); err != nil {
		return err
	}
	if c.Ensemble.Width() != width || c.Ensemble.ClassCount() != classCount {
		return errors.New("the ensemble's column or class count does not match the header")
	}
	return nil
}

// AddBenignBias implements [model.Classifier].
func (c *Classifier) AddBenignBias(offset float32) { c.Ensemble.Base[table.Benign] += offset }

// NewScorer implements [model.Predictor].
func (c *Classifier) NewScorer() model.Scorer { return scorer{c.Ensemble, c.Ensemble.NewPredictor()} }

type scorer struct {
	ensemble  *tree.Ensemble
	predictor *tree.Predictor
}

func (s scorer) Score(dst *model.Scores, rows []float32, _ []*model.DensityRatios) {
	dst.Resize(len(rows)/s.ensemble.Width(), 0, s.ensemble.ClassCount())
	s.predictor.ComputeScores(dst.Logits, rows)
	dst.Classify()
}
