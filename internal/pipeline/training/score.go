package training

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
	"github.com/flowsieve/flowsieve/internal/table"
)

// ScoredRecord is a model's prediction for one input record.
type ScoredRecord struct {
	File flow.FileID
	Line int64
	// Skipped marks a malformed record, which has only File and Line.
	Skipped bool
	// Value is higher for a more suspicious record.
	Value float32
	Alert bool
	// Class is "benign", a label as the training data spelled it, or "unknown".
	Class string
	// Cluster is the record's 1-based cluster among the flagged flows, or 0 for none.
	Cluster int
}

// ScoreOptions configures [Score].
type ScoreOptions struct {
	Model *model.Model
	// Density, if it is not zero, selects DBSCAN instead of adaptive clustering.
	Density cluster.DensityParams
	// Clusters, if set, receives a description of each cluster.
	Clusters *[]incident.Cluster
	// Names, if set, receives the files' names.
	Names *flow.Names
}

// Score calls emit for every record, in input order. Stitched records repeat their flow's score.
// If it returns a [stage.ReadError], all records that could be read were scored.
func Score(ctx context.Context, in stage.Input, options ScoreOptions, emit func(*ScoredRecord) error) error {
	r := stage.NewRun()
	defer r.Close()
	if options.Names != nil {
		r.Names = options.Names
	}
	collector := scoreCollector{
		lineRanges: spool.NewList[lineRange](r.Store),
		latents:    r.NewLatentSpool(),
		sorter:     newScoreSorter(scoresPerPage, sorterMemoryLimit),
	}
	defer collector.sorter.close()
	if options.Clusters != nil {
		collector.flaggedRows = spool.NewList[float32](r.Store)
	}
	reader := stage.Reader{Run: r, OnRecords: collector.indexRecords, OnJoin: collector.sorter.addJoin}
	info, err := scoreInput(ctx, reader, in, options.Model, options.Clusters != nil, collector.extractScores, collector.addScores)
	if err != nil {
		return err
	}
	clusters, err := collector.latents.AssignClusters(ctx, options.Density)
	if err != nil {
		return err
	}
	if options.Clusters != nil {
		*options.Clusters, err = collector.profileClusters(options.Model, clusters, r.Names)
		if err != nil {
			return err
		}
	}
	if err := collector.forEachRecord(ctx, options.Model, clusters, r.Names, emit); err != nil {
		return err
	}
	return info.CheckComplete()
}

// scoreInput reads and scores an input. It streams if the model scores rows independently, and
// otherwise spools until all windows are complete. work may read a batch's Rows only if needsRows is
// set, and only the length of its Flows.
func scoreInput[T any](ctx context.Context, reader stage.Reader, in stage.Input, m *model.Model, needsRows bool,
	work func(stage.ScoredBatch, *T), combine func(*T) error,
) (*stage.InputInfo, error) {
	var scorer *stage.Scorer
	partialScorer := stage.NewPartialScorer(m)
	if partialScorer == nil || needsRows {
		scorer = stage.NewScorer(m)
		partialScorer = nil
	} else {
		scorer = partialScorer.Scorer
	}
	var checkedSchema *table.Schema
	flows := spool.NewFlows(reader.Store)
	flows.OmitsFlows = !feature.IsDerived(m.Schema)
	var results []T
	err := reader.Read(ctx, in, func(batch *flow.Batch) (err error) {
		if len(batch.Flows) == 0 {
			return nil
		}
		// A table's first batch shows whether it has the model's columns.
		if !feature.IsDerived(m.Schema) && (batch.Schema != checkedSchema || checkedSchema == nil) {
			if err := reader.Features[len(reader.Features)-1].CheckSchema(m.Schema); err != nil {
				return err
			}
			checkedSchema = batch.Schema
		}
		if partialScorer != nil {
			batch, err = partialScorer.ScorePartially(ctx, batch, rowsPerChunk)
			if err != nil {
				return cmp.Or(reader.CheckFeatures(m.Schema), err) // this error names the file
			}
		}
		if scorer.NeedsHistogram() || m.UsesContext() {
			return flows.Add(batch)
		}
		results, err = scoreBatch(ctx, scorer, batch, results, work)
		if err != nil {
			return cmp.Or(reader.CheckFeatures(m.Schema), err) // this error names the file
		}
		for i := range results {
			if err := combine(&results[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = cmp.Or(reader.CheckFeatures(m.Schema), stage.CheckWindowCount(flows))
	}
	if err == nil && m.UsesContext() {
		err = stage.AddContextFeatures(ctx, flows)
	}
	if err != nil {
		return nil, err
	}
	return &reader.InputInfo, stage.ScoreSpool(ctx, scorer, flows, work, combine)
}

// rowsPerChunk is the unit of work for one worker: a few milliseconds with the slowest model.
const rowsPerChunk = 384

// scoreBatch scores batch on all cores, and returns one result per chunk. It reuses the memory
// of results.
func scoreBatch[T any](
	ctx context.Context, scorer *stage.Scorer, batch *flow.Batch, results []T, work func(stage.ScoredBatch, *T),
) ([]T, error) {
	chunkCount := (len(batch.Flows)-1)/rowsPerChunk + 1
	results = slices.Grow(results[:0], chunkCount)[:chunkCount]
	failures := make([]error, chunkCount)
	err := parallel.ForChunks(ctx, len(batch.Flows), rowsPerChunk, func(worker, from, to int) {
		chunk := stage.SliceBatch(batch, from, to)
		scoredBatch, err := scorer.Score(worker, &chunk, nil)
		failures[from/rowsPerChunk] = err
		if err == nil {
			work(scoredBatch, &results[from/rowsPerChunk])
		}
	})
	return results, cmp.Or(err, cmp.Or(failures...))
}
