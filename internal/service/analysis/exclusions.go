package analysis

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/incidents"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// loadDispositions returns the analysts' decision on each incident of a detection pass.
func (a *Analyzer) loadDispositions(ctx context.Context, result *passResult) ([]pipeline.Disposition, error) {
	from, to := result.timeBounds()
	storedIncidents, err := a.store.ListOverlappingIncidents(ctx, from, to)
	if err != nil {
		return nil, err
	}
	dispositions := make([]pipeline.Disposition, len(result.Incidents))
	for i, matchedIncident := range incidents.Match(result.Incidents, storedIncidents).Matched {
		dispositions[i] = getDisposition(matchedIncident)
	}
	return dispositions, nil
}

// countAttackFlows counts the last day's flagged flows in serious, classified or confirmed incidents.
func (a *Analyzer) countAttackFlows(ctx context.Context, result *passResult) (int64, error) {
	dispositions, err := a.loadDispositions(ctx, result)
	if err != nil {
		return 0, err
	}
	attackCounts := make(map[flow.Window]float64)
	for i := range result.Incidents {
		detectedIncident := &result.Incidents[i]
		if detectedIncident.Severity >= finding.Medium || detectedIncident.Class != "" || dispositions[i] == pipeline.Confirmed {
			for window, flowCount := range detectedIncident.FlaggedCounts {
				attackCounts[window] += flowCount
			}
		}
	}
	var attackCount int64
	for window, flowCount := range attackCounts {
		if result.isInLastDay(window) {
			attackCount += int64(flowCount)
		}
	}
	return attackCount, nil
}

// loadExclusions applies the analysts' verdicts to the incidents of a detection pass.
func (a *Analyzer) loadExclusions(ctx context.Context, result *passResult) (*pipeline.Exclusions, error) {
	dispositions, err := a.loadDispositions(ctx, result)
	if err != nil {
		return nil, err
	}
	active := a.ActiveModel()
	hasMatureModel := active != nil && (active.Record.Origin != OriginLearned || active.Record.HourCount >= WindowsPerDay)
	return pipeline.NewExclusions(result.DetectResult, dispositions, hasMatureModel), nil
}

// getDisposition returns the decision on a stored incident, which may be nil.
func getDisposition(storedIncident *store.Incident) pipeline.Disposition {
	switch {
	case storedIncident == nil:
		return pipeline.Undecided
	case storedIncident.Verdict == store.VerdictConfirmed:
		return pipeline.Confirmed
	case storedIncident.IsAccepted():
		return pipeline.Accepted
	}
	return pipeline.Undecided
}
