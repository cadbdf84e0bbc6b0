package pipeline

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/anomaly"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Disposition is an analyst's decision on an incident.
type Disposition uint8

// The dispositions.
const (
	// Undecided leaves the decision to the exclusion policy.
	Undecided Disposition = iota
	// Confirmed marks an attack.
	Confirmed
	// Accepted marks traffic that is benign or suppressed.
	Accepted
)

// Exclusions selects the flows of untrusted traffic that must not be learned
// as normal: those of every incident, however long it lasts, until it is accepted.
// Its methods are safe for concurrent use.
type Exclusions struct {
	// findIncident returns the index in scopes of the incident that contains a flow.
	findIncident func(*flow.Flow) (index int, found bool)
	scopes       []exclusionScope
	// anomalyEdges holds the edges of excluded anomalies. Their unflagged flows are
	// excluded too, or each new model would accept more of the anomaly.
	anomalyEdges map[summary.Key]bool
}

// exclusionScope specifies what an incident's flows are excluded from.
type exclusionScope struct {
	// training is the model's training set, and baseline the detectors' baseline.
	training, baseline bool
}

// decideExclusion is the exclusion policy for one incident. class is its
// classifier label, or empty. hasMatureModel is described at [NewExclusions].
func decideExclusion(f *finding.Finding, class string, disposition Disposition, hasMatureModel bool) exclusionScope {
	isAnomaly := f.Kind == finding.Anomaly
	switch {
	case disposition == Accepted:
		return exclusionScope{}
	case disposition == Confirmed:
		return exclusionScope{training: true, baseline: !isAnomaly}
	case !isAnomaly:
		return exclusionScope{training: true, baseline: detect.IsExcludedFromBaseline(f.Kind, f.Severity, false)}
	case f.Severity > finding.Low || class != "":
		return exclusionScope{training: true}
	}
	// Scattered flows are the model's expected false positives.
	return exclusionScope{training: hasMatureModel && f.Variant != anomaly.ScatteredVariant}
}

// newScanExclusions returns the exclusions of a scan, which trains before any
// flow is flagged and has no dispositions.
func newScanExclusions(behaviors *detect.Result) *Exclusions {
	exclusions := &Exclusions{findIncident: behaviors.MatchFlow}
	for i := range behaviors.Findings {
		exclusions.scopes = append(exclusions.scopes, decideExclusion(&behaviors.Findings[i], "", Undecided, false))
	}
	return exclusions
}

// NewExclusions returns the exclusions of a detection pass. dispositions has one
// entry per incident of result. hasMatureModel is false while the model has been
// trained on less than a day: it then flags the normal traffic of the other
// hours, so its low-severity anomalies are not excluded.
func NewExclusions(result *DetectResult, dispositions []Disposition, hasMatureModel bool) *Exclusions {
	exclusions := &Exclusions{findIncident: result.FindIncident, anomalyEdges: make(map[summary.Key]bool)}
	for i := range result.Incidents {
		detectedIncident := &result.Incidents[i]
		scope := decideExclusion(&detectedIncident.Finding, detectedIncident.Class, dispositions[i], hasMatureModel)
		exclusions.scopes = append(exclusions.scopes, scope)
		if !scope.training || detectedIncident.Kind != finding.Anomaly {
			continue
		}
		for _, edge := range detectedIncident.flaggedEdges {
			exclusions.anomalyEdges[edge] = true
		}
	}
	return exclusions
}

// IsExcludedFromBaseline reports whether f must be left out of the detectors' baseline.
func (e *Exclusions) IsExcludedFromBaseline(f *flow.Flow) bool {
	index, isFound := e.findIncident(f)
	return isFound && e.scopes[index].baseline
}

// isExcludedFromTraining reports whether f must be left out of the model's training set.
func (e *Exclusions) isExcludedFromTraining(f *flow.Flow) bool {
	index, isFound := e.findIncident(f)
	if isFound {
		return e.scopes[index].training
	}
	return len(e.anomalyEdges) > 0 && f.HasTraits(flow.HasAddrs) && e.anomalyEdges[summary.KeyOf(f)]
}

// FilterBaselineSample removes the flows that are excluded from training from
// the baseline sample of d. It returns that sample with its PopulationSize set.
func (e *Exclusions) FilterBaselineSample(d *digest.Digest) digest.Sample {
	sample := &d.BaselineSample
	// Flow groups count the excluded flows exactly. Flows without addresses are
	// in no group, so their number is estimated from the sample.
	remainingCount := float64(d.Summary.Totals.FlowCount)
	for i := range d.FlowGroups {
		group := &d.FlowGroups[i]
		if e.isExcludedFromTraining(&group.Flow) {
			remainingCount -= float64(weighGroup(d, group, "").FlowCount)
		}
	}
	sample.Flows = slices.DeleteFunc(sample.Flows, func(f digest.SampledFlow) bool {
		isExcluded := e.isExcludedFromTraining(&f.Flow)
		if isExcluded && !f.HasTraits(flow.HasAddrs) {
			remainingCount -= 1 / sample.Rate
		}
		return isExcluded
	})
	// The flows of an accepted scan or flood remain, but were never sampled.
	sample.PopulationSize = min(int64(remainingCount), d.ScoredCount+d.UnscoredCount)
	return *sample
}
