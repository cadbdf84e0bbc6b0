package stage

import (
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
)

// histogramWindowCount is the number of windows counted in one pass. Each takes 256 KB per
// worker.
const histogramWindowCount = 24

// Scorer scores flows with a model.
type Scorer struct {
	model *model.Model
	// Exclude, if set, omits flows from their window's histogram. They are still scored. It is
	// called concurrently.
	Exclude func(*flow.Flow) bool
	// OnHistogram, if set, receives each window's histogram. It is called concurrently.
	OnHistogram func(flow.Window, *model.CellHistogram)
	workers     []*scoringWorker
}

type scoringWorker struct {
	view       *feature.View
	scorer     model.Scorer
	counter    model.CellCounter
	scores     model.Scores
	histograms []*model.CellHistogram
}

// ScoredBatch is a batch with its model rows and scores. It is valid until its worker scores
// another.
type ScoredBatch struct {
	*flow.Batch
	Rows   []float32
	Scores *model.Scores
}

// NewScorer returns a Scorer with separate buffers for each worker.
func NewScorer(m *model.Model) *Scorer {
	return &Scorer{model: m, workers: MakePerWorker(func() *scoringWorker {
		w := &scoringWorker{view: feature.NewView(m.Schema), scorer: m.NewScorer()}
		if densityModel, ok := m.Predictor.(model.DensityModel); ok {
			w.counter = densityModel.NewCellCounter()
		}
		return w
	})}
}

// NeedsHistogram reports whether the model needs a complete window's histogram to score a row.
func (s *Scorer) NeedsHistogram() bool { return s.workers[0].counter != nil }

// Score scores batch on the given worker. The result is valid until that worker's next call.
func (s *Scorer) Score(worker int, batch *flow.Batch, ratios *model.DensityRatios) (ScoredBatch, error) {
	w := s.workers[worker]
	rows, err := w.view.ProjectRows(batch)
	if err != nil {
		return ScoredBatch{}, err
	}
	w.scorer.Score(&w.scores, rows, []*model.DensityRatios{ratios})
	return ScoredBatch{batch, rows, &w.scores}, nil
}

// ScoreSpool is like [MapOrdered], but first scores each batch against the density ratios of its
// window.
func ScoreSpool[T any](ctx context.Context, s *Scorer, flows *spool.Flows, work func(ScoredBatch, *T), combine func(*T) error) error {
	for windows := range slices.Chunk(flows.Windows(), histogramWindowCount) {
		parts := flows.Parts(windows...)
		windowRatios, err := s.ComputeDensityRatios(ctx, windows, parts)
		if err != nil {
			return err
		}
		err = MapOrdered(ctx, parts, func(worker int, batch *flow.Batch, result *T) error {
			scoredBatch, err := s.Score(worker, batch, windowRatios[slices.Index(windows, batch.Flows[0].Window())])
			if err == nil {
				work(scoredBatch, result)
			}
			return err
		}, combine)
		if err != nil {
			return err
		}
	}
	return nil
}

// ComputeDensityRatios returns the density ratios of each of windows, which must include the
// window of every part.
func (s *Scorer) ComputeDensityRatios(
	ctx context.Context, windows []flow.Window, parts []*spool.Part,
) ([]*model.DensityRatios, error) {
	windowRatios := make([]*model.DensityRatios, len(windows))
	densityModel, ok := s.model.Predictor.(model.DensityModel)
	if !ok {
		return windowRatios, nil
	}
	histograms := MakePerWorker(func() []model.CellHistogram { return make([]model.CellHistogram, len(windows)) })
	err := spool.ForEachBatch(ctx, parts, len(s.workers), func(worker int, batch *flow.Batch) error {
		w := s.workers[worker]
		w.histograms = append(w.histograms[:0], &histograms[worker][slices.Index(windows, batch.Flows[0].Window())])
		if s.Exclude != nil {
			batch.Filter(func(i int) bool { return !s.Exclude(&batch.Flows[i]) })
		}
		rows, err := w.view.ProjectRows(batch)
		w.counter.CountRows(rows, w.histograms)
		return err
	})
	if err != nil {
		return nil, err
	}
	return windowRatios, parallel.For(ctx, len(windows), func(_, i int) {
		for _, other := range histograms[1:] {
			histograms[0][i].Merge(&other[i])
		}
		windowRatios[i] = densityModel.ComputeDensityRatios(&histograms[0][i])
		if s.OnHistogram != nil {
			s.OnHistogram(windows[i], &histograms[0][i])
		}
	})
}
