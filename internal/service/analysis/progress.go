package analysis

import (
	"fmt"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// progressKey is the state key of Progress.
const progressKey = "progress"

// Progress is the stored position of the detection passes.
type Progress struct {
	// FirstWindow is the first window that has not been merged into the baseline.
	FirstWindow flow.Window `json:"Base"`
	// MergedWindowCount counts the non-empty windows that have been merged.
	MergedWindowCount int   `json:"Folded"`
	FlowCount         int64 `json:"Flows"`
	// LatestEventTime is the latest event time within the lookback window.
	LatestEventTime time.Time `json:"Newest"`
}

// Snapshot holds the progress and the statistics of the latest lookback pass.
type Snapshot struct {
	Progress
	// Period is the period of the latest pass. It is unbounded before the first.
	Period detect.Period
	// CompleteWindowCount counts the lookback's windows, except the last, which is still open.
	CompleteWindowCount int
	// Warnings describe traffic that could not be fully analyzed.
	Warnings []string
	// ClockWarning describes the misdated flows, or is empty.
	ClockWarning string
	// ScoredCount and FlaggedCount count the last day's flows, and RecentFlows is a sample of them.
	ScoredCount, FlaggedCount int64
	RecentFlows               []digest.SampledFlow
	// AttackCount is the part of FlaggedCount that is in serious, classified or confirmed incidents.
	AttackCount int64
}

// Snapshot returns the current snapshot. The caller must not modify its slices.
func (a *Analyzer) Snapshot() Snapshot { return *a.snapshot.Load() }

// publishSnapshot replaces the snapshot. Without a latestPass it keeps the previous statistics.
func (a *Analyzer) publishSnapshot(progress Progress, period detect.Period, hours []store.Hour) {
	snapshot := a.Snapshot()
	if a.latestPass != nil {
		snapshot = a.latestPass.buildSnapshot(a.ActiveModel() != nil)
	}
	snapshot.Progress = progress
	snapshot.Period = period
	snapshot.ClockWarning = describeMisdatedHours(hours, period)
	a.snapshot.Store(&snapshot)
	a.options.OnChange()
}

func (p *passResult) buildSnapshot(hasModel bool) Snapshot {
	snapshot := Snapshot{Warnings: p.Warnings, RecentFlows: p.recentFlows, AttackCount: p.attackCount}
	inside := p.listStatsInPeriod()
	if len(inside) == 0 {
		return snapshot
	}
	snapshot.CompleteWindowCount = len(inside) - 1
	for _, stats := range inside {
		if p.isInLastDay(stats.window) {
			snapshot.ScoredCount += stats.scoredCount
			snapshot.FlaggedCount += int64(p.FlaggedCounts[stats.window])
		}
	}
	unscoredCount := inside[len(inside)-1].unscoredCount
	if hasModel && unscoredCount > 0 {
		warning := fmt.Sprintf("Only the behaviour detectors analysed %s of the last hour: "+
			"the model does not support their input type, or their sensor had not received it.",
			textfmt.FormatCount(unscoredCount, "flow"))
		snapshot.Warnings = append(slices.Clone(snapshot.Warnings), warning)
	}
	return snapshot
}

// listStatsInPeriod returns the statistics of the windows that are not misdated.
func (p *passResult) listStatsInPeriod() []windowStats {
	return slices.DeleteFunc(slices.Clone(p.windowStats), func(stats windowStats) bool { return !p.Period.Contains(stats.window) })
}

// computeProgress returns the progress after pass.
func (a *Analyzer) computeProgress(pass *passResult) Progress {
	progress := a.Snapshot().Progress
	for _, stats := range pass.listUpdatedWindows() {
		progress.FlowCount += stats.flowCount - pass.findHour(stats.window).FlowCount
	}
	inside := pass.listStatsInPeriod()
	if !pass.IsLookback || len(inside) == 0 {
		return progress
	}
	if pass.Period.Last < progress.FirstWindow {
		progress.FirstWindow = pass.From
	}
	// An end more than a window after the last start of a flow is wrong.
	cutoff := windowStart(inside[len(inside)-1].window + 2)
	if !progress.LatestEventTime.Before(cutoff) {
		progress.LatestEventTime = time.Time{}
	}
	futureCutoff := a.options.Now().Add(maxClockSkew)
	for _, stats := range inside {
		for _, eventTime := range []time.Time{time.Unix(0, stats.latestEnd).UTC(), stats.latestMinute} {
			isPlausible := eventTime.Unix() > 0 && eventTime.Before(cutoff) && eventTime.Before(futureCutoff)
			if isPlausible && eventTime.After(progress.LatestEventTime) {
				progress.LatestEventTime = eventTime
			}
		}
	}
	return progress
}
