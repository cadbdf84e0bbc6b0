package flowsieve

import (
	"context"
	"fmt"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Score is a model's prediction for one row.
type Score struct {
	// Value is the anomaly score. Higher is more suspicious.
	Value float32
	Alert bool
	// Class is "benign", "unknown" or a label from the training data.
	Class string
}

// Record is one record of an input, with its score.
type Record struct {
	File string
	Line int64
	// Skipped is true if the record could not be used and has no score.
	Skipped bool
	Score
	// Cluster is the 1-based ID of the record's cluster of flagged flows, or 0 for none.
	Cluster int
}

// Score calls visit for each record of input, in order, and stops at the first error from visit.
// If it returns a [*ReadError], all readable records were scored.
func (m *Model) Score(ctx context.Context, input Input, visit func(Record) error) error {
	names := new(flow.Names)
	return training.Score(ctx, input.toPipelineInput(), training.ScoreOptions{Model: m.inner, Names: names},
		func(scoredRecord *training.ScoredRecord) error {
			return visit(Record{
				names.Files.Get(scoredRecord.File), scoredRecord.Line, scoredRecord.Skipped,
				Score{scoredRecord.Value, scoredRecord.Alert, scoredRecord.Class}, scoredRecord.Cluster,
			})
		})
}

// Scorer scores in-memory rows independently of each other, so method auto detects novel rows
// but not density anomalies. It is not safe for concurrent use.
type Scorer struct {
	model  *model.Model
	scorer model.Scorer
	scores model.Scores
}

// NewScorer returns a new Scorer. Each goroutine needs its own.
func (m *Model) NewScorer() *Scorer { return &Scorer{model: m.inner, scorer: m.inner.NewScorer()} }

// Category returns the numeric encoding of a categorical value, such as "tcp".
func Category(name string) float32 { return table.CategoryCode(name) }

// Append appends the score of each row to dst. The rows argument is a row-major matrix with one
// column for each of [Model.Features]. Each value is a number, a [Category] code, or NaN if
// missing.
func (s *Scorer) Append(dst []Score, rows []float32) ([]Score, error) {
	featureCount := s.model.Schema.Width()
	if len(rows)%featureCount != 0 {
		return dst, fmt.Errorf("len(rows) = %d is not a multiple of the model's feature count %d", len(rows), featureCount)
	}
	s.scorer.Score(&s.scores, rows, nil)
	for _, prediction := range s.scores.Predictions {
		dst = append(dst, Score{prediction.Score, prediction.Alert, s.model.ClassName(prediction.Class)})
	}
	return dst, nil
}
