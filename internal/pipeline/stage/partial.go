package stage

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// PartialScorer replaces the features of batches with the partial rows of a [model.PartialScorer].
type PartialScorer struct {
	// Scorer scores the batches that ScorePartially returns. Its results' Rows are partial rows.
	*Scorer
	schema *table.Schema
	// views and scorers have an element per worker.
	views   []*feature.View
	scorers []model.PartialScorer
	batch   flow.Batch
}

// NewPartialScorer returns nil unless m is a [model.DensityModel] whose partial rows are smaller than
// the features that a batch would otherwise hold.
func NewPartialScorer(m *model.Model) *PartialScorer {
	densityModel, ok := m.Predictor.(model.DensityModel)
	if !ok || feature.IsDerived(m.Schema) {
		return nil
	}
	scorers := MakePerWorker(densityModel.NewPartialScorer)
	if scorers[0].Width() >= m.Schema.Width() {
		return nil
	}
	partial := &PartialScorer{Scorer: &Scorer{model: m}, schema: new(table.Schema), scorers: scorers}
	for i := range scorers[0].Width() {
		partial.schema.Columns = append(partial.schema.Columns, table.Column{Name: strconv.Itoa(i)})
	}
	for _, scorer := range scorers {
		partial.views = append(partial.views, feature.NewView(m.Schema))
		partial.workers = append(partial.workers, &scoringWorker{view: feature.NewView(partial.schema), scorer: scorer, counter: scorer})
	}
	return partial
}

// ScorePartially returns batch with partial rows as its values, computed on all cores in chunks of
// chunkSize rows. The result is valid until the next call or until batch changes.
func (p *PartialScorer) ScorePartially(ctx context.Context, batch *flow.Batch, chunkSize int) (*flow.Batch, error) {
	width := p.schema.Width()
	values := slices.Grow(p.batch.Values[:0], len(batch.Flows)*width)[:len(batch.Flows)*width]
	failures := make([]error, len(p.scorers))
	err := parallel.ForChunks(ctx, len(batch.Flows), chunkSize, func(worker, start, end int) {
		chunk := SliceBatch(batch, start, end)
		rows, err := p.views[worker].ProjectRows(&chunk)
		if err != nil {
			failures[worker] = err
			return
		}
		p.scorers[worker].ScorePartially(values[start*width:end*width], rows)
	})
	p.batch = *batch
	p.batch.Schema = p.schema
	p.batch.Values = values
	return &p.batch, cmp.Or(err, cmp.Or(failures...))
}

// SliceBatch returns a view of the flows of batch from start to end-1, with their values, labels and
// record indexes.
func SliceBatch(batch *flow.Batch, start, end int) flow.Batch {
	width := batch.Schema.Width()
	slice := flow.Batch{Flows: batch.Flows[start:end], Schema: batch.Schema, Values: batch.Values[start*width : end*width]}
	if len(batch.RecordIndexes) > 0 {
		slice.RecordIndexes = batch.RecordIndexes[start:end]
	}
	if len(batch.Labels) > 0 {
		slice.Labels = batch.Labels[start:end]
	}
	return slice
}
