package analysis

import (
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// detectorBaselineKey is the state key of the detectors' baseline, which
	// covers the days before the lookback window.
	detectorBaselineKey = "history"
	// MaxBaselineWindows is the number of windows whose samples are kept for training: two of each weekday.
	MaxBaselineWindows = 14 * WindowsPerDay
	// maxTrainingIncidents is the number of recent confirmed incidents whose classes a model learns.
	maxTrainingIncidents = 200
)

// BaselineUpdate is a change to the stored baseline. The zero value changes nothing.
type BaselineUpdate struct {
	// DetectorBaseline, if not empty, replaces the encoded baseline of the detectors.
	DetectorBaseline []byte
	// Samples are added to the training samples.
	Samples []store.BaselineSample
}

// Save writes the update in tx.
func (u BaselineUpdate) Save(tx *store.Tx) {
	if len(u.DetectorBaseline) > 0 {
		tx.SetState(detectorBaselineKey, u.DetectorBaseline)
	}
	for _, sample := range u.Samples {
		tx.PutBaselineSample(sample, MaxBaselineWindows)
	}
}

// EncodeSample returns the stored form of a window's baseline sample.
func EncodeSample(window flow.Window, sample digest.Sample, names *flow.Names) (store.BaselineSample, error) {
	envelope := digest.Envelope{SampledFlows: sample.Flows}
	data, err := envelope.Encode(names)
	return store.BaselineSample{Window: window, Data: data, SamplingRate: sample.Rate}, err
}

func (a *Analyzer) loadDetectorBaseline(ctx context.Context) (*baseline.Baseline, error) {
	detectorBaseline := new(baseline.Baseline)
	blob, err := a.store.GetStateBlob(ctx, detectorBaselineKey)
	if err != nil || blob.Data == nil {
		return detectorBaseline, err
	}
	err = detectorBaseline.UnmarshalBinary(blob.Data)
	if err != nil {
		return nil, newCorruptBlobError(blob, err)
	}
	return detectorBaseline, nil
}

// mergeFirstDay adds the first day of pass, without its excluded traffic, to
// detectorBaseline. It returns the update to store.
func (a *Analyzer) mergeFirstDay(ctx context.Context, pass *passResult, detectorBaseline *baseline.Baseline) (BaselineUpdate, error) {
	exclusions, err := a.loadExclusions(ctx, pass)
	if err != nil {
		return BaselineUpdate{}, err
	}
	options := detect.Options{Home: a.options.Home, Inventory: a.options.Inventory, Names: a.options.Names}
	var update BaselineUpdate
	windows := slices.DeleteFunc(pass.listLearnableWindows(), func(window flow.Window) bool { return !pass.IsBeforeSecondDay(window) })
	err = pipeline.ForEachWindow(ctx, windows, a.archive.loadCompleteDigest, func(d *digest.Digest) error {
		excludedEdges := make(map[summary.Key]bool)
		for i := range d.FlowGroups {
			f := &d.FlowGroups[i].Flow
			if exclusions.IsExcludedFromBaseline(f) {
				excludedEdges[summary.KeyOf(f)] = true
			}
		}
		d.Summary.DeleteEdges(func(key *summary.Key) bool { return excludedEdges[*key] })
		detect.UpdateBaseline(detectorBaseline, d.Summary, options)
		sample, err := EncodeSample(d.Window(), exclusions.FilterBaselineSample(d), a.options.Names)
		update.Samples = append(update.Samples, sample)
		return err
	})
	if err != nil {
		return BaselineUpdate{}, err
	}
	update.DetectorBaseline, err = detectorBaseline.MarshalBinary()
	return update, err
}

// BuildTrainingSet collects the baseline flows of the last two weeks and the
// sample flows of confirmed incidents. It requires LookbackState().IsEvaluated.
func (a *Analyzer) BuildTrainingSet(ctx context.Context) (set training.Set, err error) {
	exclusions, err := a.loadExclusions(ctx, a.latestPass)
	if err != nil {
		return set, err
	}
	storedSamples, err := a.store.ListBaselineSamples(ctx)
	if err != nil {
		return set, err
	}
	lookbackWindows := a.latestPass.listLearnableWindows()
	for _, sample := range storedSamples {
		envelope, err := digest.Decode(sample.Data, a.options.Names)
		if err != nil {
			return set, newCorruptBlobError(sample.Blob, err)
		}
		if !slices.Contains(lookbackWindows, sample.Window) {
			set.Add(digest.Sample{Rate: sample.SamplingRate, Flows: envelope.SampledFlows})
		}
	}
	err = pipeline.ForEachWindow(ctx, lookbackWindows, func(ctx context.Context, window flow.Window) (digest.Sample, error) {
		d, err := a.archive.Digest(ctx, window)
		if err != nil {
			return digest.Sample{}, err
		}
		return exclusions.FilterBaselineSample(d), nil
	}, func(sample digest.Sample) error {
		set.Add(sample)
		return nil
	})
	if err != nil {
		return set, err
	}
	set.Attacks, err = a.loadConfirmedFlows(ctx)
	return set, err
}

// loadConfirmedFlows returns the sample flows of the latest confirmed incidents, labeled with their classes.
func (a *Analyzer) loadConfirmedFlows(ctx context.Context) ([]digest.SampledFlow, error) {
	query := store.Query{Verdicts: []store.Verdict{store.VerdictConfirmed}, NewestFirst: true, Limit: maxTrainingIncidents}
	page, err := a.store.QueryIncidents(ctx, query)
	if err != nil {
		return nil, err
	}
	var labeledFlows []digest.SampledFlow
	for _, confirmedIncident := range page.Incidents {
		samples, err := a.options.Incidents.LoadSamples(ctx, confirmedIncident.ID, a.options.Names)
		if err != nil {
			return nil, err
		}
		for i := range samples {
			samples[i].Class = a.options.Names.Labels.Add(confirmedIncident.Class)
		}
		labeledFlows = append(labeledFlows, samples...)
	}
	return labeledFlows, nil
}
