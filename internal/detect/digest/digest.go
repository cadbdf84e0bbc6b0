// Package digest holds what is retained of a window's flows after scoring: enough to find, count
// and explain its incidents, in a few percent of the input's size.
//
// Both serve and its sensors produce digests. The digests of one window can be merged in any
// order. A digest's strings are in a [flow.Names]; an encoded [Envelope] includes those that it
// uses.
package digest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// The size limits of a digest's samples. MaxBaselineFlows is a tenth of an untrusted training
// set, so the digests contain that whole set unless one window has over a tenth of the traffic.
const (
	MaxFlaggedFlows  = 8192
	MaxBaselineFlows = 8192
	MaxExamples      = 2048
)

// Digest describes all or part of the flows of one window. It is not safe for concurrent use.
type Digest struct {
	// Summary is the detectors' input. It includes the window and the flow count.
	Summary *summary.Summary
	// FlowGroups cover the summary's edges, and are what attribution matches against findings.
	FlowGroups []FlowGroup
	// Matches holds the flows that matched indicators and rules.
	Matches MatchSet
	// SplitGroups regroup the edges on which only some flows match a finding of this window, with
	// those flows apart from the rest. See [Digest.ApplySplitGroups].
	SplitGroups []FlowGroup
	// Minutes counts the flows by start time.
	Minutes [flow.WindowLength / time.Minute]MinuteCounts
	// LatestEnd is the latest flow end that was not in the future, in Unix nanoseconds.
	LatestEnd int64

	// Examples samples the flows of the findings that are visible within this window.
	Examples []SampledFlow
	// FlaggedSample and BaselineSample omit the flows of findings that need no other window, such as
	// scans and floods. Of the rest, they sample the flagged flows and all flows, respectively.
	FlaggedSample, BaselineSample Sample
	// ScoredCount and UnscoredCount count the flows that BaselineSample was drawn from, by whether a
	// model scored them.
	ScoredCount, UnscoredCount int64
	// Histograms holds the cell histogram of those flows for each model, by the hash of the model
	// file.
	Histograms map[string]*MergedHistogram
}

// MinuteCounts counts the flows that started in one minute.
type MinuteCounts struct {
	Flows   int64  `column:"Flows"`
	Flagged int64  `column:"Flagged"`
	Bytes   uint64 `column:"Bytes"`
}

// MergedHistogram is the sum of PartCount cell histograms. If PartCount exceeds 1, no flow has
// been scored against the sum yet.
type MergedHistogram struct {
	*model.CellHistogram
	PartCount int
}

// SampledFlow is a complete flow with its features and prediction.
type SampledFlow struct {
	flow.Flow
	// Row holds the features that the input format supplied, if any, and Schema describes them.
	Schema *table.Schema
	Row    []float32
	// Prediction is the model's output. Its class index is specific to one model, so Class holds the
	// attack's label instead.
	Prediction model.Prediction
	Class      flow.LabelID
}

// New returns an empty digest for window w.
func New(w flow.Window) *Digest {
	return &Digest{
		Summary:        summary.New(w, summary.DefaultCapacity),
		Histograms:     make(map[string]*MergedHistogram),
		FlaggedSample:  Sample{Rate: 1},
		BaselineSample: Sample{Rate: 1},
	}
}

// Window is the hour of event time that the flows started in.
func (d *Digest) Window() flow.Window { return d.Summary.Window }

// Merge adds others, which must have the same window and names, to d. They must not be used again.
func (d *Digest) Merge(others ...*Digest) {
	if len(others) == 0 {
		return
	}
	groupLists := [][]FlowGroup{d.FlowGroups}
	for _, other := range others {
		d.Summary.Merge(other.Summary)
		d.Matches.Merge(&other.Matches)
		d.SplitGroups = append(d.SplitGroups, other.SplitGroups...)
		d.MergeScores(other)
		groupLists = append(groupLists, other.FlowGroups)
	}
	const chunkSize = 4096
	grouper := newFlowGrouper(listKeptEdges(d.Summary), estimateGroupCount(d.Summary))
	for _, groups := range groupLists {
		_ = parallel.ForChunks(context.Background(), len(groups), chunkSize, func(_, start, end int) { // fails only if canceled
			for i := start; i < end; i++ {
				grouper.add(&groups[i])
			}
		})
	}
	d.FlowGroups = grouper.listGroups()
}

// MergeScores is [Digest.Merge] for the counts, samples and histograms alone.
func (d *Digest) MergeScores(other *Digest) {
	for i, m := range &other.Minutes {
		d.Minutes[i].Flows += m.Flows
		d.Minutes[i].Flagged += m.Flagged
		d.Minutes[i].Bytes += m.Bytes
	}
	d.LatestEnd = max(d.LatestEnd, other.LatestEnd)
	d.ScoredCount += other.ScoredCount
	d.UnscoredCount += other.UnscoredCount
	d.Examples, _ = SelectLowestHashes(append(d.Examples, other.Examples...), MaxExamples)
	d.FlaggedSample.Merge(&other.FlaggedSample, MaxFlaggedFlows)
	d.BaselineSample.Merge(&other.BaselineSample, MaxBaselineFlows)
	for hash, histogram := range other.Histograms {
		if existingHistogram := d.Histograms[hash]; existingHistogram != nil {
			existingHistogram.Merge(histogram.CellHistogram)
			existingHistogram.PartCount += histogram.PartCount
		} else {
			d.Histograms[hash] = histogram
		}
	}
}

// Sample holds the flows of a population whose [flow.Flow.SampleHash] is below Rate.
type Sample struct {
	Rate  float64
	Flows []SampledFlow
	// PopulationSize is the number of flows that were sampled from, or 0 if unknown. It is not stored.
	PopulationSize int64
}

// EstimatePopulationSize returns the number of flows that were sampled from. It
// is exact if Rate is 1 or PopulationSize is known. Rate must not be 0.
func (s *Sample) EstimatePopulationSize() int64 {
	if s.Rate < 1 && s.PopulationSize > 0 {
		return s.PopulationSize
	}
	return int64(float64(len(s.Flows)) / s.Rate)
}

// Add copies sampledFlow if its hash is below Rate. The sample can grow to twice limit before it
// is trimmed.
func (s *Sample) Add(sampledFlow *SampledFlow, limit int) {
	if sampledFlow.SampleHash() < s.Rate {
		s.Flows = append(s.Flows, *sampledFlow)
		if len(s.Flows) >= 2*limit {
			s.Trim(limit)
		}
	}
}

// Trim lowers Rate until at most limit flows remain, and sorts them by hash.
func (s *Sample) Trim(limit int) {
	s.Flows = slices.DeleteFunc(s.Flows, func(x SampledFlow) bool { return x.SampleHash() >= s.Rate })
	var threshold float64
	s.Flows, threshold = SelectLowestHashes(s.Flows, limit)
	s.Rate = min(s.Rate, threshold)
}

// Merge adds the population of other, and trims the result to limit.
func (s *Sample) Merge(other *Sample, limit int) {
	if len(other.Flows) == 0 && other.Rate >= s.Rate && len(s.Flows) <= limit {
		return
	}
	s.Rate = min(s.Rate, other.Rate)
	s.Flows = append(s.Flows, other.Flows...)
	s.Trim(limit)
}

// SelectLowestHashes returns up to limit flows sorted by sample hash, and the lowest hash that
// was omitted, or 1.
func SelectLowestHashes(sampledFlows []SampledFlow, limit int) (keptFlows []SampledFlow, threshold float64) {
	type hashedFlow struct {
		hash float64
		*SampledFlow
	}
	order := make([]hashedFlow, len(sampledFlows))
	for i := range sampledFlows {
		order[i] = hashedFlow{sampledFlows[i].SampleHash(), &sampledFlows[i]}
	}
	slices.SortFunc(order, func(a, b hashedFlow) int {
		if a.hash != b.hash {
			return cmp.Compare(a.hash, b.hash)
		}
		return compareFlows(&a.Flow, &b.Flow)
	})
	threshold = 1
	if len(order) > limit {
		threshold = order[limit].hash
	}
	keptFlows = slices.Grow(keptFlows, min(len(order), limit))
	for _, x := range order {
		if x.hash < threshold {
			keptFlows = append(keptFlows, *x.SampledFlow)
		}
	}
	return keptFlows, threshold
}

// compareFlows orders flows by start time, then by their other fields.
func compareFlows(a, b *flow.Flow) int {
	if a.Start != b.Start {
		return cmp.Compare(a.Start, b.Start)
	}
	if a.Client() != b.Client() { // the usual case in logs with whole seconds
		return a.Client().Compare(b.Client())
	}
	return cmp.Or(
		a.Server().Compare(b.Server()),
		cmp.Compare(a.SrcPort, b.SrcPort),
		cmp.Compare(a.DstPort, b.DstPort),
		cmp.Compare(a.Proto, b.Proto),
		cmp.Compare(a.End, b.End),
		cmp.Compare(a.SrcBytes, b.SrcBytes),
		cmp.Compare(a.DstBytes, b.DstBytes),
		cmp.Compare(a.Line, b.Line),
	)
}

// SortByTime sorts sampledFlows by start time, in an order that does not depend on the initial
// one.
func SortByTime(sampledFlows []SampledFlow) {
	for i, sampledFlow := range listByTime(slices.Clone(sampledFlows)) {
		sampledFlows[i] = *sampledFlow
	}
}

// listByTime returns pointers to sampledFlows, in the order of [SortByTime].
func listByTime(sampledFlows []SampledFlow) []*SampledFlow {
	order := make([]*SampledFlow, len(sampledFlows))
	for i := range order {
		order[i] = &sampledFlows[i]
	}
	slices.SortFunc(order, func(a, b *SampledFlow) int { return compareFlows(&a.Flow, &b.Flow) })
	return order
}

// GroupIntoBatches splits sampledFlows, in order, into batches of one schema each.
func GroupIntoBatches(sampledFlows []SampledFlow) []*flow.Batch {
	var batches []*flow.Batch
	for i := range sampledFlows {
		s := &sampledFlows[i]
		if i == 0 || !s.Schema.Equal(sampledFlows[i-1].Schema) {
			batches = append(batches, &flow.Batch{Schema: s.Schema})
		}
		last := batches[len(batches)-1]
		last.Flows = append(last.Flows, s.Flow)
		last.Values = append(last.Values, s.Row...)
	}
	return batches
}
