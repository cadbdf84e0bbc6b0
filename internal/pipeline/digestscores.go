package pipeline

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// maxExamplesPerFinding bounds the example flows that a digest keeps per finding.
	maxExamplesPerFinding = 100
	// maxCompactExamples and compactSampleRate reduce the examples and the baseline sample of a
	// compact digest.
	maxCompactExamples = 10
	compactSampleRate  = 1.0 / 128
)

// scoringPass scores, counts and samples the flows of one window. Every result is a sum or a
// sample by hash, so it does not depend on which worker reads a part.
type scoringPass struct {
	*digestBuilder
	// isFinal has one entry per finding, which is set if the window alone settles it. Only other
	// windows can tell an upload from a backup.
	isFinal      []bool
	classes      []flow.LabelID // by the model's class index
	exampleLimit int
	// baselineRate is the highest rate of the baseline sample, and baselineMu guards that sample.
	baselineRate float64
	baselineMu   sync.Mutex
}

// flowTally holds one worker's counts and samples, except the baseline sample.
type flowTally struct {
	*digest.Digest
	examples map[int]*digest.Sample // by finding index
}

// scoreFlows fills the counts, samples and histogram of the digest, and its grouper if it has one.
// It scores the flows that have the model's features.
func (d *digestBuilder) scoreFlows(ctx context.Context) error {
	pass := &scoringPass{digestBuilder: d, exampleLimit: maxExamplesPerFinding}
	for i := range d.behaviors.Findings {
		pass.isFinal = append(pass.isFinal, !detect.DescribeKind(d.behaviors.Findings[i].Kind).NeedsOtherWindows)
	}
	parts := d.flows.Parts(d.Window())
	isScorable, populationSize, err := pass.inspectParts(ctx, parts)
	if err != nil {
		return err
	}
	pass.baselineRate = computeInitialRate(populationSize, digest.MaxBaselineFlows)
	if d.Compact {
		pass.baselineRate = min(pass.baselineRate, compactSampleRate)
		pass.exampleLimit = maxCompactExamples
	}
	expectedCount := int(pass.baselineRate * float64(populationSize))
	d.BaselineSample = digest.Sample{Rate: pass.baselineRate, Flows: make([]digest.SampledFlow, 0, expectedCount+expectedCount/16)}
	scorer, ratios, err := pass.prepareScorer(ctx, parts, isScorable)
	if err != nil {
		return err
	}
	tallies := stage.MakePerWorker(func() flowTally { return flowTally{digest.New(d.Window()), make(map[int]*digest.Sample)} })
	err = spool.ForEachPart(ctx, parts, len(tallies), func(worker, part int, batch *flow.Batch) error {
		var predictions []model.Prediction
		if isScorable[part] {
			scoredBatch, err := scorer.Score(worker, batch, ratios)
			if err != nil {
				return err
			}
			predictions = scoredBatch.Scores.Predictions
		}
		pass.addBatch(tallies[worker], batch, predictions)
		return nil
	})
	pass.mergeTallies(tallies)
	return err
}

// computeInitialRate returns a sampling rate that selects a few more than limit of populationSize
// flows, so that few are copied in vain.
func computeInitialRate(populationSize int64, limit int) float64 {
	const marginDeviations = 8
	return min(1, (float64(limit)+marginDeviations*math.Sqrt(float64(limit)))/float64(max(1, populationSize)))
}

// matchesFinalFinding reports whether f belongs to a finding that the window alone settles.
func (p *scoringPass) matchesFinalFinding(f *flow.Flow) bool {
	index, isMatched := p.behaviors.MatchFlow(f)
	return isMatched && p.isFinal[index]
}

// inspectParts reports whether the model can score each part, and counts the flows that the
// baseline sample is drawn from.
func (p *scoringPass) inspectParts(ctx context.Context, parts []*spool.Part) (isScorable []bool, populationSize int64, err error) {
	isScorable = make([]bool, len(parts))
	var totalCount atomic.Int64
	err = spool.ForEachPart(ctx, parts, parallel.WorkerCount(), func(_, part int, batch *flow.Batch) error {
		isScorable[part] = p.Model != nil && canScore(p.Model, batch)
		var flowCount int64
		for i := range batch.Flows {
			if !p.matchesFinalFinding(&batch.Flows[i]) {
				flowCount++
			}
		}
		totalCount.Add(flowCount)
		return nil
	})
	return isScorable, totalCount.Load(), err
}

// prepareScorer counts the scorable parts into the digest's histogram. It returns nil without a model.
func (p *scoringPass) prepareScorer(ctx context.Context, parts []*spool.Part, isScorable []bool) (*stage.Scorer, *model.DensityRatios, error) {
	if p.Model == nil {
		return nil, nil, nil
	}
	for _, name := range p.Model.Classes {
		p.classes = append(p.classes, p.Names.Labels.Add(name))
	}
	var scorableParts []*spool.Part
	for i, part := range parts {
		if isScorable[i] {
			scorableParts = append(scorableParts, part)
		}
	}
	scorer := stage.NewScorer(p.Model)
	scorer.Exclude = p.matchesFinalFinding
	scorer.OnHistogram = func(_ flow.Window, histogram *model.CellHistogram) {
		p.Histograms[p.ModelHash] = &digest.MergedHistogram{CellHistogram: histogram, PartCount: 1}
	}
	ratios, err := scorer.ComputeDensityRatios(ctx, []flow.Window{p.Window()}, scorableParts)
	if err != nil {
		return nil, nil, err
	}
	return scorer, ratios[0], nil
}

// canScore reports whether batch has the features of m. A service may have inputs of several
// formats.
func canScore(m *model.Model, batch *flow.Batch) bool {
	// The result depends only on the schema and the layer, so one flow per layer suffices.
	probe := flow.Batch{Schema: batch.Schema}
	var seen [flow.FrameBytes + 1]bool
	for i := range batch.Flows {
		if f := &batch.Flows[i]; i == 0 || f.HasTraits(flow.HasBytes) && !seen[f.Layer] {
			seen[f.Layer] = f.HasTraits(flow.HasBytes)
			probe.Flows = append(probe.Flows, *f)
			probe.Values = append(probe.Values, batch.Row(i)...)
		}
	}
	_, err := feature.NewView(m.Schema).ProjectRows(&probe)
	return err == nil
}

// addBatch adds batch to tally. predictions is empty or has one entry per flow.
func (p *scoringPass) addBatch(tally flowTally, batch *flow.Batch, predictions []model.Prediction) {
	maxEnd := p.MaxEndTime.UnixNano()
	windowStart := p.Window().Start()
	for i := range batch.Flows {
		f := &batch.Flows[i]
		var prediction model.Prediction
		var class flow.LabelID
		if len(predictions) > 0 {
			prediction = predictions[i]
			if prediction.Class > table.Benign {
				class = p.classes[prediction.Class]
			}
		}
		index, isMatched := p.behaviors.MatchFlow(f)
		if p.grouper != nil {
			p.grouper.Add(f, class, isMatched)
		}
		hash := f.SampleHash()
		addToSample := func(sample *digest.Sample, limit int) {
			if hash < sample.Rate {
				row := slices.Clone(batch.Row(i))
				sample.Add(&digest.SampledFlow{Flow: *f, Schema: batch.Schema, Row: row, Prediction: prediction, Class: class}, limit)
			}
		}
		minute := &tally.Minutes[0]
		if f.HasTraits(flow.HasTime) {
			minute = &tally.Minutes[(f.Start-windowStart)/int64(time.Minute)]
			if f.End < maxEnd {
				tally.LatestEnd = max(tally.LatestEnd, f.End)
			}
		}
		minute.Flows++
		minute.Bytes += f.Bytes() * uint64(max(1, f.Sampling))
		if isMatched {
			if tally.examples[index] == nil {
				tally.examples[index] = &digest.Sample{Rate: 1}
			}
			addToSample(tally.examples[index], p.exampleLimit)
		}
		if isMatched && p.isFinal[index] {
			continue
		}
		if len(predictions) > 0 {
			tally.ScoredCount++
		} else {
			tally.UnscoredCount++
		}
		if prediction.Alert {
			minute.Flagged++
			addToSample(&tally.FlaggedSample, digest.MaxFlaggedFlows)
		} else {
			prediction = model.Prediction{} // an unflagged score is never read, and does not compress
		}
		if hash < p.baselineRate {
			p.baselineMu.Lock()
			addToSample(&p.BaselineSample, digest.MaxBaselineFlows)
			p.baselineMu.Unlock()
		}
	}
}

// mergeTallies adds tallies to the digest.
func (p *scoringPass) mergeTallies(tallies []flowTally) {
	p.BaselineSample.Trim(digest.MaxBaselineFlows)
	examples := make(map[int]*digest.Sample)
	for _, tally := range tallies {
		p.MergeScores(tally.Digest)
		for index, sample := range tally.examples {
			if examples[index] == nil {
				examples[index] = &digest.Sample{Rate: 1}
			}
			examples[index].Merge(sample, p.exampleLimit)
		}
	}
	for _, index := range slices.Sorted(maps.Keys(examples)) {
		p.Examples = append(p.Examples, examples[index].Flows...)
	}
	p.Examples = p.Examples[:min(len(p.Examples), digest.MaxExamples)] // sorted by descending severity
}
