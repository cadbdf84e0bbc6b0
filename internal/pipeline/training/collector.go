package training

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/anomaly"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// scoreCollector restores the input order of scores, by giving each record a sequential record
// index.
type scoreCollector struct {
	lineRanges  *spool.List[lineRange]
	pending     []lineRange
	latents     *stage.LatentSpool
	sorter      *scoreSorter
	recordCount int64
	// flaggedRows, if set, holds the model's features for each vector of latents.
	flaggedRows *spool.List[float32]
	// unlocatedClusters holds the clusters whose prototype has no location yet, by the prototype's
	// index in latents.
	unlocatedClusters map[int]*incident.Cluster
}

// lineRange is a sequence of records on consecutive lines that were all used or all skipped.
type lineRange struct {
	line, count int64
	file        flow.FileID
	skipped     bool
}

// indexRecords stores the line ranges of batch, and sets its RecordIndexes.
func (s *scoreCollector) indexRecords(batch *flow.Batch) error {
	s.pending = s.pending[:0]
	extend := func(line int64, skipped bool) {
		if n := len(s.pending); n > 0 && s.pending[n-1].skipped == skipped && s.pending[n-1].line+s.pending[n-1].count == line {
			s.pending[n-1].count++
			return
		}
		s.pending = append(s.pending, lineRange{line, 1, batch.File, skipped})
	}
	batch.RecordIndexes = batch.RecordIndexes[:0]
	skipped := batch.SkippedLines
	for i := range batch.Flows {
		f := &batch.Flows[i]
		for ; len(skipped) > 0 && skipped[0] < f.Line; skipped = skipped[1:] {
			extend(skipped[0], true)
		}
		extend(f.Line, false)
		batch.RecordIndexes = append(batch.RecordIndexes, s.recordCount)
		s.recordCount++
	}
	for _, line := range skipped {
		extend(line, true)
	}
	return s.lineRanges.Add(s.pending)
}

// batchScores holds the scores of one batch. Their alert numbers are relative to the batch.
type batchScores struct {
	scores               []recordScore
	latents, flaggedRows []float32
	alertCount           int
}

func (s *scoreCollector) extractScores(scoredBatch stage.ScoredBatch, out *batchScores) {
	*out = batchScores{scores: out.scores[:0], latents: out.latents[:0], flaggedRows: out.flaggedRows[:0]}
	predictions := scoredBatch.Scores.Predictions
	out.scores = slices.Grow(out.scores, len(predictions))[:len(predictions)]
	for i := range predictions {
		prediction := &predictions[i]
		score := &out.scores[i]
		*score = recordScore{recordIndex: scoredBatch.RecordIndexes[i], score: prediction.Score, class: int16(prediction.Class), isSet: true}
		if prediction.Alert {
			out.alertCount++
			score.alertNumber = int64(out.alertCount)
			out.latents = append(out.latents, scoredBatch.Scores.LatentRow(i)...)
			if s.flaggedRows != nil {
				width := len(scoredBatch.Rows) / len(scoredBatch.Flows)
				out.flaggedRows = append(out.flaggedRows, scoredBatch.Rows[i*width:][:width]...)
			}
		}
	}
}

func (s *scoreCollector) addScores(batch *batchScores) error {
	for i := range batch.scores {
		if batch.scores[i].alertNumber > 0 {
			batch.scores[i].alertNumber += int64(s.latents.Len())
		}
	}
	if len(batch.flaggedRows) > 0 {
		err := s.flaggedRows.Add(batch.flaggedRows)
		if err != nil {
			return err
		}
	}
	return cmp.Or(s.sorter.add(batch.scores), s.latents.Add(batch.latents, batch.alertCount))
}

// profileClusters describes the clusters, given the cluster of each flagged flow. forEachRecord
// then sets the location of their prototypes.
func (s *scoreCollector) profileClusters(m *model.Model, clusters []int32, names *flow.Names) ([]incident.Cluster, error) {
	profiler := anomaly.NewClusterProfiler()
	err := s.flaggedRows.ForEach(func(rows []float32) error {
		for row := range slices.Chunk(rows, m.Schema.Width()) {
			profiler.Add(clusters[0], row, 1)
			clusters = clusters[1:]
		}
		return nil
	})
	var profiles []incident.Cluster
	profiles, s.unlocatedClusters = profiler.BuildProfiles(m, &names.Categories)
	return profiles, err
}

// locatePrototype sets the location of the prototype at alertIndex, if there is one, to the first
// of its records.
func (s *scoreCollector) locatePrototype(alertIndex int, record *ScoredRecord, names *flow.Names) {
	if cluster := s.unlocatedClusters[alertIndex]; cluster != nil {
		cluster.Prototype = incident.Prototype{File: names.Files.Get(record.File), Line: record.Line}
		delete(s.unlocatedClusters, alertIndex)
	}
}

// forEachRecord calls emit for each record in input order. All scores must have been added.
func (s *scoreCollector) forEachRecord(
	ctx context.Context, m *model.Model, clusters []int32, names *flow.Names, emit func(*ScoredRecord) error,
) error {
	if err := s.sorter.resolveJoins(ctx); err != nil {
		return err
	}
	var page []recordScore
	pageIndex := int64(-1)
	position := s.sorter.pageSize - 1
	next := func() (_ *recordScore, err error) {
		position++
		if position == s.sorter.pageSize {
			position = 0
			pageIndex++
			page, err = s.sorter.loadPage(page, pageIndex)
			if cmp.Or(err, ctx.Err()) != nil {
				return nil, cmp.Or(err, ctx.Err())
			}
		}
		if position >= int64(len(page)) || !page[position].isSet {
			return nil, errUnscored
		}
		return &page[position], nil
	}
	var scoredRecord ScoredRecord
	return s.lineRanges.ForEach(func(lineRanges []lineRange) error {
		for _, from := range lineRanges {
			for line := from.line; line < from.line+from.count; line++ {
				scoredRecord = ScoredRecord{File: from.file, Line: line, Skipped: from.skipped}
				if !from.skipped {
					result, err := next()
					if err != nil {
						return err
					}
					scoredRecord.Value, scoredRecord.Class = result.score, m.ClassName(int32(result.class))
					if result.alertNumber > 0 {
						scoredRecord.Alert = true
						scoredRecord.Cluster = int(clusters[result.alertNumber-1])
						s.locatePrototype(int(result.alertNumber-1), &scoredRecord, names)
					}
				}
				if err := emit(&scoredRecord); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
