package pipeline

import (
	"context"
	"math"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// maxTrafficPeriods is the maximum number of periods in the timeline of all flows.
const maxTrafficPeriods = 170

// scanPass passes every spooled flow to an attribution, and collects the
// traffic timeline and the latent map on the way.
type scanPass struct {
	*attribution
	needsMap  bool
	latentMap latentMap

	traffic                    *incident.Timeline
	firstStart, lastEnd        int64
	matchedCount, flaggedCount int64
}

// partResult is what a worker extracts from one part of the spool.
type partResult struct {
	window              flow.Window
	flowCount           int64
	flowsPerMinute      [flow.WindowLength / time.Minute]int64
	firstStart, lastEnd int64

	matches []matchedFlow
	// flagged holds the flagged flows that match no behavior finding.
	flagged flaggedBatch
	points  []mapPoint
}

// matchedFlow is a flow that matches a behavior finding, with the model's class for it.
type matchedFlow struct {
	flow.Flow
	findingIndex int
	class        int32
	isFlagged    bool
}

// attributeFlows scores the flows, assigns them to incidents, and completes the result.
func (s *scan) attributeFlows(ctx context.Context) error {
	pass := &scanPass{
		attribution: newAttribution(s.Run, attributionOptions{
			Network:         s.Network,
			behaviors:       s.behaviors,
			model:           s.Model,
			trustedBaseline: s.trustedBaseline,
			density:         s.Density,
			rules:           s.Rules,
			formatCommand:   s.Command,
		}),
		needsMap:   s.Map,
		traffic:    incident.NewTimeline(maxTrafficPeriods, time.Minute),
		firstStart: math.MaxInt64,
		lastEnd:    math.MinInt64,
	}
	err := pass.addFlows(ctx, s.input.Flows)
	if err != nil {
		return err
	}
	err = pass.finish(ctx)
	if err != nil {
		return err
	}
	pass.fillResult(s.result)
	if s.Map {
		s.result.Clusters, err = pass.profileClusters(ctx)
		if err != nil {
			return err
		}
	}
	if s.Evidence == nil {
		return nil
	}
	return pass.writeEvidence(ctx, s.input.Flows, s.Evidence)
}

func (p *scanPass) addFlows(ctx context.Context, flows *spool.Flows) error {
	if p.model == nil {
		extractUnscored := func(_ int, batch *flow.Batch, result *partResult) error {
			p.extractPart(stage.ScoredBatch{Batch: batch}, result)
			return nil
		}
		return stage.MapOrdered(ctx, stage.ListParts(flows), extractUnscored, p.mergePart)
	}
	scorer := stage.NewScorer(p.model)
	// Counting an attack's flows would make similar benign flows density anomalies.
	scorer.Exclude = func(f *flow.Flow) bool { return isMatched(p.behaviors, f) }
	return stage.ScoreSpool(ctx, scorer, flows, p.extractPart, p.mergePart)
}

// extractPart runs concurrently, and so only reads p. Without a model, batch has no scores.
func (p *scanPass) extractPart(batch stage.ScoredBatch, result *partResult) {
	result.flagged.reset()
	*result = partResult{
		window:     batch.Flows[0].Window(),
		flowCount:  int64(len(batch.Flows)),
		firstStart: math.MaxInt64,
		lastEnd:    math.MinInt64,
		matches:    result.matches[:0],
		flagged:    result.flagged,
		points:     result.points[:0],
	}
	isMisdated := !p.behaviors.Period.Contains(result.window)
	if isMisdated {
		batch.Scores = nil
	}
	for i := range batch.Flows {
		f := &batch.Flows[i]
		if result.window != flow.UntimedWindow && !isMisdated {
			result.flowsPerMinute[(f.Start-result.window.Start())/int64(time.Minute)]++
			result.firstStart = min(result.firstStart, f.Start)
			result.lastEnd = max(result.lastEnd, f.End)
		}
		var prediction model.Prediction
		if batch.Scores != nil {
			prediction = batch.Scores.Predictions[i]
		}
		point := mapPoint{flow: f, findingIndex: -1, anomalyIndex: -1, alert: prediction.Alert}
		findingIndex, isMatched := p.behaviors.MatchFlow(f)
		if isMatched {
			result.matches = append(result.matches, matchedFlow{*f, findingIndex, prediction.Class, prediction.Alert})
			point.findingIndex = findingIndex
		} else if prediction.Alert {
			point.anomalyIndex = result.flagged.add(batch, i)
		}
		if p.needsMap && batch.Scores != nil {
			result.points = p.latentMap.appendCandidate(result.points, point, batch.Scores.LatentRow(i))
		}
	}
}

func (p *scanPass) mergePart(part *partResult) error {
	for minute, flowCount := range &part.flowsPerMinute {
		if flowCount > 0 {
			p.traffic.Add(part.window.Start()+int64(minute)*int64(time.Minute), flowCount)
		}
	}
	p.firstStart = min(p.firstStart, part.firstStart)
	p.lastEnd = max(p.lastEnd, part.lastEnd)
	p.flowCount += part.flowCount
	p.matchedCount += int64(len(part.matches))
	p.flaggedCount += int64(len(part.flagged.Flows))
	for i := range part.matches {
		match := &part.matches[i]
		p.addMatched(match.findingIndex, incident.NewWeightedFlow(&match.Flow, p.lookUpClassName(match.class)))
		if match.isFlagged {
			p.addNovel(match.findingIndex, &match.Flow, 1)
		}
	}
	p.latentMap.addCandidates(part.points, p.anomalies.len())
	return p.addFlagged(&part.flagged, 1)
}

func (p *scanPass) fillResult(result *incident.Result) {
	result.Incidents = p.incidents
	result.Suppressed = p.suppressed
	result.Claimed = p.matchedCount
	result.Flagged = p.flaggedCount - p.anomalies.driftFlowCount
	result.Map = p.latentMap.project(p.attribution)
	result.Traffic = p.traffic.Periods()
	if len(result.Traffic) > 0 {
		result.First = time.Unix(0, p.firstStart).UTC()
		result.Last = time.Unix(0, p.lastEnd).UTC()
	}
	if p.model != nil {
		result.FPR = p.model.FPR
	}
}

// writeEvidence calls write for every flow of every incident, in a second pass over flows.
func (p *scanPass) writeEvidence(ctx context.Context, flows *spool.Flows, write func(*incident.Incident, *flow.Flow) error) error {
	annotator := p.Inventory.NewAnnotator(p.names)
	writeFlow := func(incidentIndex int, f *flow.Flow) error {
		owner := p.findIncident(incidentIndex, f)
		if owner == nil {
			return nil
		}
		annotatedFlow := *f
		annotator.Annotate(&annotatedFlow)
		return write(owner, &annotatedFlow)
	}
	collectMatches := func(_ int, batch *flow.Batch, matches *[]matchedFlow) error {
		*matches = (*matches)[:0]
		for i := range batch.Flows {
			findingIndex, isMatched := p.behaviors.MatchFlow(&batch.Flows[i])
			if isMatched {
				*matches = append(*matches, matchedFlow{Flow: batch.Flows[i], findingIndex: findingIndex})
			}
		}
		return nil
	}
	err := stage.MapOrdered(ctx, stage.ListParts(flows), collectMatches, func(matches *[]matchedFlow) error {
		for i := range *matches {
			match := &(*matches)[i]
			err := writeFlow(match.findingIndex, &match.Flow)
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return p.forEachFlagged(ctx, func(_, incidentIndex int, flaggedFlow incident.WeightedFlow) error {
		return writeFlow(incidentIndex, flaggedFlow.Flow)
	})
}
