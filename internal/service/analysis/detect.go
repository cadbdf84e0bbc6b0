package analysis

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/incidents"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Pass specifies one detection pass.
type Pass struct {
	Range
	// Period is the result of [Analyzer.FindPeriod] for all stored hours.
	Period detect.Period
	// Slide merges the first day of the lookback window into the baseline after the pass.
	Slide bool
	// Replay discards the detector checkpoint, because windows that it covers have changed.
	Replay bool
}

// passResult is the result of one detection pass.
type passResult struct {
	*pipeline.DetectResult
	Pass
	// state describes the checkpoint that the pass started from.
	state LookbackState
	// windowStats is in window order.
	windowStats []windowStats
	// recentFlows is a small baseline sample from each window of the last day.
	recentFlows []digest.SampledFlow
	// attackCount is [Snapshot.AttackCount]. Only a lookback pass sets it.
	attackCount int64
}

type windowStats struct {
	window                                flow.Window
	minutes                               []store.Traffic
	flowCount, scoredCount, unscoredCount int64
	// latestEnd is the latest end of a flow, and latestMinute the start of the last minute with flows.
	latestEnd    int64
	latestMinute time.Time
}

func (p *passResult) collectStats(d *digest.Digest) {
	stats := windowStats{
		window:        d.Window(),
		flowCount:     d.Summary.Totals.FlowCount,
		scoredCount:   d.ScoredCount,
		unscoredCount: d.UnscoredCount,
		latestEnd:     d.LatestEnd,
	}
	for i, minute := range &d.Minutes {
		if minute.Flows > 0 && stats.window != flow.UntimedWindow {
			stats.minutes = append(stats.minutes, store.Traffic{
				Start:   windowStart(stats.window).Add(time.Duration(i) * time.Minute),
				Flows:   minute.Flows,
				Bytes:   int64(min(minute.Bytes, math.MaxInt64)),
				Flagged: minute.Flagged,
			})
		}
	}
	if len(stats.minutes) > 0 {
		stats.latestMinute = stats.minutes[len(stats.minutes)-1].Start
	}
	p.windowStats = append(p.windowStats, stats)
	if p.isInLastDay(stats.window) {
		sample, _ := digest.SelectLowestHashes(d.BaselineSample.Flows, pipeline.MinVisitedFlows)
		p.recentFlows = append(p.recentFlows, sample...)
	}
}

// isInLastDay reports whether window is among the last WindowsPerDay stored windows of the range
// that are not misdated.
func (p *passResult) isInLastDay(window flow.Window) bool {
	hours := SelectPeriod(p.Hours, p.Period)
	lastDay := hours[max(0, len(hours)-WindowsPerDay):]
	return len(lastDay) > 0 && window >= lastDay[0].Window && window <= p.Period.Last
}

// listLearnableWindows returns the windows of the range that have a digest and are not misdated.
func (p *passResult) listLearnableWindows() []flow.Window {
	inside, _ := p.Period.Split(p.listDigestedWindows())
	return inside
}

// listUpdatedWindows returns the statistics of the windows whose changes the pass evaluated.
func (p *passResult) listUpdatedWindows() []windowStats {
	return slices.DeleteFunc(slices.Clone(p.windowStats), func(stats windowStats) bool {
		hour := *p.findHour(stats.window)
		return !NeedsDetection(hour) || p.IsLookback && p.state.NeedsReplay(hour)
	})
}

func (p *passResult) findHour(window flow.Window) *store.Hour {
	return &p.Hours[SearchHours(p.Hours, window)]
}

// Detect runs a detection pass, and commits its incidents, notifications and
// progress in one transaction. It then ends the incidents that have become inactive.
func (a *Analyzer) Detect(ctx context.Context, pass Pass) error {
	detectorBaseline, err := a.loadDetectorBaseline(ctx)
	if err != nil {
		return err
	}
	result := &passResult{Pass: pass, state: LookbackState{LastCachedWindow: flow.UntimedWindow}}
	options := a.buildDetectOptions(result)
	options.History = detectorBaseline
	nextCheckpoint := newCheckpoint()
	if pass.IsLookback {
		if !pass.Replay && a.checkpoint != nil {
			nextCheckpoint = a.checkpoint
			result.state = a.LookbackState()
			if a.hasSameSummaries(pass) {
				options.SameSummaries = a.latestPass.DetectResult
			}
		}
		options.Checkpoint = nextCheckpoint.DetectorCheckpoint
		options.GetRevision = func(window flow.Window) int64 { return result.findHour(window).Revision }
		// The checkpoint leads the store until the commit, so a failure must discard it.
		a.checkpoint = nil
	}
	result.DetectResult, err = pipeline.DetectFromDigests(ctx, a.archive, pass.listDigestedWindows(), options)
	if err != nil {
		return err
	}
	home := result.Home // a copy, which does not retain result
	a.home.Store(&home)
	if err := a.options.History.RecordHome(home); err != nil {
		a.options.Log.Warn("recording the internal networks in the flow history failed", "error", err)
	}

	if pass.IsLookback {
		result.attackCount, err = a.countAttackFlows(ctx, result)
		if err != nil {
			return err
		}
	}
	progress := a.computeProgress(result)
	var update BaselineUpdate
	if pass.Slide {
		update, err = a.mergeFirstDay(ctx, result, detectorBaseline)
		if err != nil {
			return err
		}
		progress.FirstWindow = pass.From + WindowsPerDay
		progress.MergedWindowCount += len(update.Samples)
	}
	if err := a.commitPass(ctx, result, update, progress); err != nil {
		return err
	}

	switch {
	case pass.Slide:
		a.memory = result.Memory
		a.latestPass = nil // the new lookback window needs its own pass
		a.expireNames()    // that pass interns the names of the remaining days again
	case pass.IsLookback:
		a.latestPass = result
		a.checkpoint = nextCheckpoint
		a.checkpoint.recordRevisions(pass.Hours, result.state.LastCachedWindow)
	}
	hours, err := a.store.ListHours(ctx)
	a.publishSnapshot(progress, pass.Period, hours)
	if err != nil {
		return err
	}
	return a.options.Incidents.EndInactive(ctx, progress.LatestEventTime)
}

// hasSameSummaries reports whether only the scores of digests have changed since the last pass.
func (a *Analyzer) hasSameSummaries(pass Pass) bool {
	return a.latestPass != nil && slices.EqualFunc(a.latestPass.Hours, pass.Hours, func(before, now store.Hour) bool {
		isNextRevision := now.Revision == before.Revision+1
		isRescored := isNextRevision && now.Revision == a.rescoredRevisions[now.Window]
		return now.Window == before.Window && !NeedsDetection(before) && (now.Revision == before.Revision || isRescored)
	})
}

// expireNames expires the interned names, unless a task may still use them.
func (a *Analyzer) expireNames() {
	if a.task == nil {
		a.Close()
		a.options.Names.Expire()
		a.options.Names.Domains.Expire(a.options.Now())
	}
}

func (a *Analyzer) buildDetectOptions(result *passResult) pipeline.DetectOptions {
	options := pipeline.DetectOptions{
		Network: a.options.Network,
		Names:   a.options.Names,
		Rules:   a.options.Incidents.ActiveFileRules(),
		Period:  &result.Period,
		Memory:  a.memory,
		Visit:   result.collectStats,
	}
	if active := a.ActiveModel(); active != nil {
		options.Model = active.Model
		options.ModelHash = active.Record.Hash
		options.TrustedBaseline = active.Record.Origin != OriginLearned
	}
	if result.Slide {
		options.IsExpiring = result.IsBeforeSecondDay
	}
	return options
}

// commitPass stores the result of a pass, and then marks its hours as evaluated in memory.
func (a *Analyzer) commitPass(ctx context.Context, result *passResult, update BaselineUpdate, progress Progress) error {
	detection := incidents.Detection{
		Incidents:       result.Incidents,
		IsLookback:      result.IsLookback,
		LatestEventTime: progress.LatestEventTime,
	}
	detection.From, detection.To = result.timeBounds()
	var err error
	detection.IncompleteWindows, err = a.store.ListIncompleteWindows(ctx, time.Time{})
	if err != nil {
		return err
	}
	updated := result.listUpdatedWindows()
	err = a.options.Update(ctx, func(tx *store.Tx) error {
		if len(result.Hours) > 0 {
			if err := a.options.Incidents.Reconcile(ctx, tx, &detection); err != nil {
				return err
			}
		}
		for _, stats := range updated {
			tx.SetEvaluatedRevision(stats.window, result.findHour(stats.window).Revision, stats.flowCount)
			if stats.window != flow.UntimedWindow {
				tx.PutTraffic(windowStart(stats.window), stats.minutes)
			}
		}
		update.Save(tx)
		if result.Slide && len(result.Memory.StartTimes) > 0 {
			if err := tx.SaveJSON(memoryKey, result.Memory); err != nil {
				return err
			}
		}
		return tx.SaveJSON(progressKey, progress)
	})
	if err != nil {
		return err
	}
	for _, stats := range updated {
		hour := result.findHour(stats.window)
		hour.EvaluatedRevision = hour.Revision
		hour.FlowCount = stats.flowCount
	}
	return nil
}
