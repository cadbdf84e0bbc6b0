package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// DetectOptions configures [DetectFromDigests]. Only Names, which holds the digests' strings, is required.
type DetectOptions struct {
	Network
	Names   *flow.Names
	History *baseline.Baseline
	Rules   *suppress.Rules
	// Memory is what first_seen rules know of earlier windows. It is not modified.
	Memory *signature.Memory

	Model     *model.Model
	ModelHash string
	// TrustedBaseline is set if the user supplied the model or its training data.
	TrustedBaseline bool
	// Period, if set, selects the windows that are not misdated. The others are evaluated separately, without Model.
	Period *detect.Period
	// IsExpiring, if set, selects the windows of each incident's ExpiringPart.
	IsExpiring func(flow.Window) bool
	// Checkpoint, if set, avoids repeating the work of the previous pass.
	Checkpoint *DetectorCheckpoint
	// GetRevision, which Checkpoint requires, returns a number that changes with the digests of a window.
	GetRevision func(flow.Window) int64
	// SameSummaries, if set, is the result of the previous pass, if no summary has changed since.
	SameSummaries *DetectResult
	// Visit, if set, receives each window's counts and part of its baseline sample.
	Visit func(*digest.Digest)
}

func (o *DetectOptions) buildEngineOptions() detect.Options {
	return detect.Options{Home: o.Home, Inventory: o.Inventory, Names: o.Names, Baseline: o.History}
}

// DetectedIncident is an incident that a detection pass found.
type DetectedIncident struct {
	incident.Incident
	Finding finding.Finding
	// ExpiringPart is the incident restricted to the expiring windows, or nil.
	ExpiringPart *incident.Incident
	// Samples is a sample of its flows.
	Samples []digest.SampledFlow
	Extent  incident.Extent
	// BuildSelector, if set, returns the selector of its flows.
	BuildSelector func() detect.Selector
	// BuildMatchSelector takes its place in an incident of a list or a rule.
	BuildMatchSelector func() *signature.Selector
	// FlaggedHashes has the [HashFlow] of each flagged flow that its digest kept.
	FlaggedHashes []uint64
	// FlaggedCounts is its part of [DetectResult.FlaggedCounts].
	FlaggedCounts map[flow.Window]float64
	// flaggedEdges has the edge of each of its flagged flows.
	flaggedEdges []summary.Key
}

// DetectResult is the result of a detection pass.
type DetectResult struct {
	// Incidents has those of the detectors and the model, then those of lists and rules, each by descending severity.
	Incidents []DetectedIncident
	Warnings  []string
	// Home holds the configured or inferred internal networks.
	Home flow.HomeNetworks
	// FlaggedCounts counts, by window, the flagged flows that match no behavior finding.
	FlaggedCounts map[flow.Window]float64
	// Memory is [DetectOptions.Memory] with the groups of the learning periods and of the expiring windows.
	Memory *signature.Memory

	behaviors *detect.Result
	// flaggedIncidents has the incident index of each flagged flow, and
	// sortedIndexes maps incident indexes to positions in Incidents, or to -1.
	flaggedIncidents map[flowID]int
	sortedIndexes    []int
}

// FindIncident returns the index in Incidents of the incident that contains f.
func (r *DetectResult) FindIncident(f *flow.Flow) (index int, isFound bool) {
	incidentIndex, isFound := r.behaviors.MatchFlow(f)
	if !isFound {
		incidentIndex, isFound = r.flaggedIncidents[identifyFlow(f)]
	}
	if !isFound || r.sortedIndexes[incidentIndex] < 0 {
		return 0, false
	}
	return r.sortedIndexes[incidentIndex], true
}

// detectionPass passes the weighted flows of digests to an attribution, and
// collects each incident's samples and expiring part on the way.
type detectionPass struct {
	*attribution
	options  DetectOptions
	expiring *incident.Builder
	samples  map[int]*flowSamples // by incident index
	scorer   *stage.Scorer        // nil without a model
	// flagged parallels the attribution's flagged flows, with their original rows.
	flagged []digest.SampledFlow
}

// DetectFromDigests finds the incidents in windows, which must be sorted, as [Scan] does in flows.
func DetectFromDigests(ctx context.Context, archive Archive, windows []flow.Window, options DetectOptions) (*DetectResult, error) {
	run := stage.NewRun()
	defer run.Close()
	run.Names = options.Names
	period := *cmp.Or(options.Period, &detect.UnboundedPeriod)
	prefetcher := prefetchDigests(ctx, archive, windows[max(0, len(windows)-openWindowCount):])
	defer prefetcher.group.Wait()
	behaviors, err := detectBehaviors(ctx, archive, windows, period, &options)
	if err != nil {
		return nil, err
	}
	pass := newDetectionPass(run, behaviors, options)
	matches := &digest.MatchSet{Capacity: MatchCapacity}
	memory := options.Memory.Clone()
	err = ForEachWindow(ctx, windows, func(ctx context.Context, w flow.Window) (*digest.Digest, error) {
		return options.Checkpoint.loadDigest(ctx, prefetcher, w, behaviors, options.Names)
	}, func(d *digest.Digest) error {
		w := d.Window()
		if options.Visit != nil {
			options.Visit(d)
		}
		pass.addFlowGroups(d)
		if period.Contains(w) && w != flow.UntimedWindow {
			memory.ObserveStart(&d.Matches, w.Start())
		}
		matches.MergeFunc(&d.Matches, memory.AddUnlessKnown)
		if !period.Contains(w) {
			return nil
		}
		pass.flowCount += d.Summary.Totals.FlowCount
		return pass.addFlaggedFlows(d)
	})
	if err != nil {
		return nil, err
	}
	err = pass.finish(ctx)
	if err != nil {
		return nil, err
	}
	result, err := pass.buildResult(ctx)
	if err != nil {
		return nil, err
	}
	result.addMatches(matches, memory, options)
	return result, nil
}

// detectBehaviors is [detect.Run] for stored summaries. The checkpoint covers only the windows in period.
func detectBehaviors(ctx context.Context, archive Archive, windows []flow.Window, period detect.Period, options *DetectOptions) (*detect.Result, error) {
	if options.SameSummaries != nil {
		return options.SameSummaries.behaviors, nil
	}
	inside, misdated := period.Split(windows)
	engine, err := options.Checkpoint.replay(ctx, archive, inside, options)
	if err != nil {
		return nil, err
	}
	var others []*detect.Engine
	for _, group := range misdated {
		if len(group) == 0 {
			continue
		}
		other := detect.NewEngine(options.buildEngineOptions())
		err = observeWindows(ctx, archive, other, group, nil)
		if err != nil {
			return nil, err
		}
		others = append(others, other)
	}
	return engine.Evaluate(others...), nil
}

func newDetectionPass(run *stage.Run, behaviors *detect.Result, options DetectOptions) *detectionPass {
	pass := &detectionPass{
		attribution: newAttribution(run, attributionOptions{
			Network:         options.Network,
			behaviors:       behaviors,
			model:           options.Model,
			trustedBaseline: options.TrustedBaseline,
			rules:           options.Rules,
			trackExtents:    true,
		}),
		options: options,
		samples: make(map[int]*flowSamples),
	}
	pass.expiring = pass.newBuilder()
	pass.expiring.Open(behaviors.Findings)
	if options.IsExpiring != nil {
		for index := range behaviors.Findings {
			pass.expiring.AddQueries(index, options.IsExpiring)
		}
	}
	if options.Model != nil {
		pass.scorer = stage.NewScorer(options.Model)
	}
	return pass
}

// getSamples returns the samples of an incident, and creates them on first use.
func (p *detectionPass) getSamples(incidentIndex int) *flowSamples {
	if p.samples[incidentIndex] == nil {
		p.samples[incidentIndex] = newFlowSamples()
	}
	return p.samples[incidentIndex]
}

// recordFlows adds attributed flows to an incident's expiring part.
func (p *detectionPass) recordFlows(incidentIndex int, flows incident.WeightedFlow) {
	if p.options.IsExpiring != nil && p.options.IsExpiring(flows.Window()) {
		p.expiring.Add(incidentIndex, flows)
	}
}

// addFlowGroups attributes the flow groups of d that match a behavior finding.
func (p *detectionPass) addFlowGroups(d *digest.Digest) {
	for i := range d.FlowGroups {
		group := &d.FlowGroups[i]
		findingIndex, isMatched := p.behaviors.MatchFlow(&group.Flow)
		if !isMatched {
			continue
		}
		flows := weighGroup(d, group, p.names.Labels.Get(group.Class))
		p.addMatched(findingIndex, flows)
		p.recordFlows(findingIndex, flows)
		if group.IsObserved() {
			p.getSamples(findingIndex).addSample(&digest.SampledFlow{Flow: group.Flow, Class: group.Class})
		}
	}
	for _, sampledFlows := range [][]digest.SampledFlow{d.Examples, d.FlaggedSample.Flows} {
		for i := range sampledFlows {
			findingIndex, isMatched := p.behaviors.MatchFlow(&sampledFlows[i].Flow)
			if isMatched {
				p.getSamples(findingIndex).addSample(&sampledFlows[i])
			}
		}
	}
}

// weighGroup returns the flows that a group of d represents, including those of
// the edges that the summary sampled out.
func weighGroup(d *digest.Digest, group *digest.FlowGroup, class string) incident.WeightedFlow {
	key := summary.KeyOf(&group.Flow)
	return newWeightedFlow(group, class).Scale(d.Summary.SampleWeight(&key))
}

func newWeightedFlow(group *digest.FlowGroup, class string) incident.WeightedFlow {
	return incident.WeightedFlow{
		Flow:      &group.Flow,
		Class:     class,
		FlowCount: group.FlowCount,
		ByteCount: group.ByteCount,
		LastStart: group.LastStart,
		LastEnd:   group.LastEnd,
	}
}

// addFlaggedFlows attributes the flagged flows of d that match no behavior finding.
// Their latent vectors come from the current model, whichever model flagged them.
func (p *detectionPass) addFlaggedFlows(d *digest.Digest) error {
	if p.model == nil {
		return nil
	}
	for i := range d.FlaggedSample.Flows {
		f := &d.FlaggedSample.Flows[i].Flow
		findingIndex, isMatched := p.behaviors.MatchFlow(f)
		if isMatched {
			p.addNovel(findingIndex, f, 1/d.FlaggedSample.Rate)
		}
	}
	// Each part of a merged digest was scored against its own histogram only, so
	// density anomalies are recomputed from the merged histogram.
	var ratios *model.DensityRatios
	densityModel, isDensityModel := p.model.Predictor.(model.DensityModel)
	histogram := d.Histograms[p.options.ModelHash]
	isMerged := isDensityModel && histogram != nil && histogram.PartCount > 1
	if isMerged {
		ratios = densityModel.ComputeDensityRatios(histogram.CellHistogram)
	}
	err := p.addSample(d.FlaggedSample, ratios, func(f *digest.SampledFlow, prediction *model.Prediction) bool {
		if isMerged && len(d.Histograms) == 1 {
			return prediction.Alert
		}
		*prediction = p.restorePrediction(f)
		return true
	})
	if err != nil || ratios == nil {
		return err
	}
	// The baseline sample supplies the flows of a density anomaly that no part flagged.
	return p.addSample(d.BaselineSample, ratios, func(f *digest.SampledFlow, prediction *model.Prediction) bool {
		return prediction.DensityAnomaly && !f.Prediction.Alert
	})
}

// restorePrediction returns the stored prediction of f, with the current model's index for its class.
func (p *detectionPass) restorePrediction(f *digest.SampledFlow) model.Prediction {
	prediction := f.Prediction
	prediction.Class = int32(slices.Index(p.model.Classes, p.names.Labels.Get(f.Class)))
	if prediction.Class < 0 {
		prediction.Class = model.UnknownClass
	}
	return prediction
}

// addSample scores the flows of sample that match no behavior finding, and
// attributes those for which keep returns true. keep may change the prediction.
func (p *detectionPass) addSample(
	sample digest.Sample, ratios *model.DensityRatios, keep func(*digest.SampledFlow, *model.Prediction) bool,
) error {
	remainingFlows := slices.DeleteFunc(slices.Clone(sample.Flows), func(f digest.SampledFlow) bool {
		return isMatched(p.behaviors, &f.Flow)
	})
	digest.SortByTime(remainingFlows)
	var keptBatch flaggedBatch
	for _, batch := range digest.GroupIntoBatches(remainingFlows) {
		sampledFlows := remainingFlows[:len(batch.Flows)]
		remainingFlows = remainingFlows[len(batch.Flows):]
		if !canScore(p.model, batch) {
			continue
		}
		scoredBatch, err := p.scorer.Score(0, batch, ratios)
		if err != nil {
			return err
		}
		for i := range sampledFlows {
			if keep(&sampledFlows[i], &scoredBatch.Scores.Predictions[i]) {
				keptBatch.add(scoredBatch, i)
				p.flagged = append(p.flagged, sampledFlows[i])
			}
		}
	}
	return p.addFlagged(&keptBatch, 1/sample.Rate)
}

// buildResult must follow [attribution.finish].
func (p *detectionPass) buildResult(ctx context.Context) (*DetectResult, error) {
	result := &DetectResult{
		Incidents:        make([]DetectedIncident, len(p.incidents)),
		Warnings:         p.behaviors.Warnings,
		Home:             p.behaviors.Home,
		FlaggedCounts:    make(map[flow.Window]float64),
		behaviors:        p.behaviors,
		flaggedIncidents: make(map[flowID]int),
		sortedIndexes:    p.sortedIndexes,
	}
	findings := p.builder.Findings()
	p.expiring.Open(findings[len(p.behaviors.Findings):])
	err := p.forEachFlagged(ctx, func(i, incidentIndex int, flows incident.WeightedFlow) error {
		p.recordFlows(incidentIndex, flows)
		p.getSamples(incidentIndex).addSample(&p.flagged[i])
		result.FlaggedCounts[flows.Window()] += float64(flows.FlowCount)
		if p.findIncident(incidentIndex, flows.Flow) == nil {
			return nil
		}
		detectedIncident := &result.Incidents[p.sortedIndexes[incidentIndex]]
		if detectedIncident.FlaggedCounts == nil {
			detectedIncident.FlaggedCounts = make(map[flow.Window]float64)
		}
		detectedIncident.FlaggedCounts[flows.Window()] += float64(flows.FlowCount)
		return nil
	})
	if err != nil {
		return nil, err
	}
	// This includes drift, which stays out of the training set as long as its incident does.
	for i, incidentIndex := range p.anomalies.incidentIndexes {
		f := &p.flagged[i].Flow
		result.flaggedIncidents[identifyFlow(f)] = int(incidentIndex)
		if p.findIncident(int(incidentIndex), f) != nil {
			detectedIncident := &result.Incidents[p.sortedIndexes[incidentIndex]]
			detectedIncident.flaggedEdges = append(detectedIncident.flaggedEdges, summary.KeyOf(f))
			detectedIncident.FlaggedHashes = append(detectedIncident.FlaggedHashes, HashFlow(f))
		}
	}
	expiringParts, expiringIndexes, _ := p.expiring.Finish()
	for incidentIndex, sortedIndex := range p.sortedIndexes {
		if sortedIndex < 0 {
			continue
		}
		detectedIncident := &result.Incidents[sortedIndex]
		detectedIncident.Incident = p.incidents[sortedIndex]
		detectedIncident.Finding = findings[incidentIndex]
		detectedIncident.Extent = p.builder.Extent(incidentIndex)
		detectedIncident.BuildSelector = func() detect.Selector { return result.behaviors.BuildSelector(incidentIndex) }
		detectedIncident.Samples = p.getSamples(incidentIndex).finish(func(f *flow.Flow) bool {
			return p.builder.IsExcluded(incidentIndex, f)
		})
		if expiringIndexes[incidentIndex] >= 0 {
			detectedIncident.ExpiringPart = &expiringParts[expiringIndexes[incidentIndex]]
		}
	}
	return result, nil
}
