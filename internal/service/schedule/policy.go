package schedule

import (
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/ingest"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// Work is repeated only after a backoff of this multiple of its duration:
	// shortBackoff normally, and longBackoff if its result is likely to be invalidated soon.
	shortBackoff = 2
	longBackoff  = 8
	// maxShortBackoff keeps the alert delay close to the duration of the work itself.
	maxShortBackoff = time.Second

	// backfillInterval applies during a backfill. It is the longest that an
	// active window postpones its digest, and the time between detection passes.
	backfillInterval = 10 * time.Second
	// slideDelay is how long a day must have had no new record before it can
	// leave the lookback window during a backfill.
	slideDelay = 20 * time.Second
	// outlierMargin is the context on each side of a day outside the lookback window.
	outlierMargin = analysis.LookbackDays / 2 * analysis.WindowsPerDay
)

// timedRun is when a piece of work ended, and how long it took.
type timedRun struct {
	end      time.Time
	duration time.Duration
}

func (r timedRun) hasBackoffElapsed(factor time.Duration, now time.Time) bool {
	return now.Sub(r.end) >= factor*r.duration
}

func (r timedRun) hasShortBackoffElapsed(now time.Time) bool {
	return now.Sub(r.end) >= min(shortBackoff*r.duration, maxShortBackoff)
}

// loadState is the input load at the start of a cycle.
type loadState struct {
	// isBackfilling is set while a feed is reading old records.
	isBackfilling bool
	// isUrgent disables throttling. It is set when inputs or the process exit wait for analysis.
	isUrgent bool
	// idleTime is the time since the last commit.
	idleTime time.Duration
}

// allowsLowPriority reports whether work on earlier windows may be repeated. An
// idle period longer than the work suggests that it will not delay new input.
func (l loadState) allowsLowPriority(last timedRun, now time.Time) bool {
	return l.isUrgent || last.hasBackoffElapsed(longBackoff, now) || l.idleTime >= last.duration
}

// allowsDigest reports whether the digest of a window may be rebuilt.
func (l loadState) allowsDigest(last timedRun, isWindowActive bool, now time.Time) bool {
	switch {
	case l.isUrgent:
		return true
	case !l.isBackfilling:
		return last.hasShortBackoffElapsed(now)
	case isWindowActive && now.Sub(last.end) < backfillInterval:
		return false
	}
	return last.hasBackoffElapsed(longBackoff, now)
}

// allowsDetection reports whether detection may be repeated.
func (l loadState) allowsDetection(last timedRun, now time.Time) bool {
	switch {
	case l.isUrgent:
		return true
	case l.isBackfilling:
		return now.Sub(last.end) >= backfillInterval && last.hasBackoffElapsed(shortBackoff, now)
	}
	return last.hasShortBackoffElapsed(now)
}

// allowsTask reports whether a background task may start after last. isCorrection is set if the
// task may change which flows there are.
func (l loadState) allowsTask(last timedRun, isCorrection bool, now time.Time) bool {
	if isCorrection && !l.isBackfilling {
		return last.hasBackoffElapsed(shortBackoff, now)
	}
	return last.hasBackoffElapsed(longBackoff, now) || l.idleTime >= last.duration
}

// isReceivingRecords reports whether hours[index], or an hour that stitches
// with it, was updated within ingest.ActivityTimeout.
func isReceivingRecords(hours []store.Hour, index int, now time.Time) bool {
	relatedHours := append(analysis.FindAdjacentHours(hours, index), &hours[index])
	return slices.ContainsFunc(relatedHours, func(hour *store.Hour) bool {
		return now.Sub(hour.LastUpdateTime) < ingest.ActivityTimeout
	})
}

// passSelector holds the inputs of the choice of the next detection pass.
type passSelector struct {
	hours    []store.Hour
	period   detect.Period
	lookback analysis.Range
	state    analysis.LookbackState
	// now is calendar time.
	now         time.Time
	isReplayDue bool
	// isBackfilled, if set, reports whether more old records are likely to arrive for an hour.
	isBackfilled func(*store.Hour) bool
}

// selectPass returns the next pass to run, if any. The lookback window has priority.
func (s *passSelector) selectPass() (analysis.Pass, bool) {
	latestWindow := analysis.FindLatestWindow(analysis.SelectPeriod(s.hours, s.period), s.now)
	isSlideDue := len(s.lookback.Hours) > 0 && latestWindow >= s.lookback.To
	pass := analysis.Pass{Range: s.lookback, Period: s.period, Slide: isSlideDue && s.canSlide()}

	// Long connections constantly add records to cached windows. Their replay
	// is throttled, so that it does not delay the detection of new traffic.
	hasCachedChanges := slices.ContainsFunc(s.lookback.Hours, s.state.NeedsReplay)
	hasNewChanges := slices.ContainsFunc(s.lookback.Hours, func(hour store.Hour) bool {
		return analysis.NeedsDetection(hour) && !s.state.NeedsReplay(hour)
	})
	isNewRange := s.state.IsEvaluated && (s.state.From != s.lookback.From || s.state.Period != s.period)
	pass.Replay = isNewRange || hasCachedChanges && (pass.Slide || s.isReplayDue || !s.state.IsEvaluated)
	if pass.Slide || pass.Replay || hasNewChanges || !s.state.IsEvaluated {
		return pass, true
	}

	for _, hour := range s.hours {
		awaitsSlide := isSlideDue && hour.Window >= s.lookback.To && s.period.Contains(hour.Window)
		if analysis.NeedsDetection(hour) && !s.lookback.Contains(hour.Window) && !awaitsSlide {
			return analysis.Pass{Range: s.selectOutlierRange(hour.Window), Period: s.period}, true
		}
	}
	return analysis.Pass{}, false
}

// canSlide reports whether the digests in the lookback window have all its records, and its first
// day is up to date and no longer being backfilled.
func (s *passSelector) canSlide() bool {
	offset := analysis.SearchHours(s.hours, s.lookback.From)
	for i, hour := range s.lookback.Hours {
		staleness := analysis.CheckStaleness(s.hours, offset+i)
		isIncomplete := staleness != analysis.UpToDate || s.isBackfilled != nil && s.isBackfilled(&hour)
		if staleness == analysis.NewRecords || isIncomplete && s.lookback.IsBeforeSecondDay(hour.Window) {
			return false
		}
	}
	return true
}

// selectOutlierRange returns the range in which to evaluate a window outside the lookback window.
func (s *passSelector) selectOutlierRange(window flow.Window) analysis.Range {
	day := analysis.TruncateToDay(window)
	switch {
	case window == flow.UntimedWindow:
		return analysis.NewRange(s.hours, window, window+1)
	case window < s.lookback.From:
		return analysis.NewRange(s.hours, day-outlierMargin, min(s.lookback.From, day+outlierMargin))
	}
	return analysis.NewRange(s.hours, max(s.lookback.To, day-outlierMargin), day+outlierMargin)
}
