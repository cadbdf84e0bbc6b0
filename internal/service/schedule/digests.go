package schedule

import (
	"context"
	"errors"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// digestOutcome describes the stale windows that a cycle left for later.
type digestOutcome struct {
	hasPostponed bool
	// hasPostponedRecent is set if one of them is recent and has new records of its own.
	hasPostponedRecent bool
	// hasPendingTask is set if a window awaits a rebuild in the background, which hasPostponed does not count.
	hasPendingTask bool
	// lastRecordID is the last record that the cycle knew.
	lastRecordID int64
}

// digestPlan lists the digests of one cycle, by index in its hours.
type digestPlan struct {
	digestOutcome
	rebuilds, increments []int
	// hasLateWork is set if some are for earlier windows.
	hasLateWork bool
}

// timeline locates the traffic and the lookback window among the stored hours.
type timeline struct {
	latestWindow flow.Window
	lookback     analysis.Range
}

func (s *Scheduler) findTimeline(hours []store.Hour) timeline {
	snapshot := s.options.Analyzer.Snapshot()
	return timeline{
		latestWindow: analysis.FindLatestWindow(analysis.SelectPeriod(hours, snapshot.Period), s.options.Now()),
		lookback:     analysis.SelectLookback(hours, snapshot.FirstWindow, snapshot.Period),
	}
}

// blocksSlide reports whether a slide is due, and waits for the digest of hour.
func (t timeline) blocksSlide(hour *store.Hour, staleness analysis.Staleness) bool {
	isRequired := staleness == analysis.NewRecords || staleness != analysis.UpToDate && t.lookback.IsBeforeSecondDay(hour.Window)
	return isRequired && t.latestWindow >= t.lookback.To && t.lookback.Contains(hour.Window)
}

// buildDueDigests builds the digests of the stale windows whose backoff has elapsed.
func (s *Scheduler) buildDueDigests(ctx context.Context, load loadState) (digestOutcome, error) {
	hours, err := s.options.Reader.ListHours(ctx)
	if err != nil {
		return digestOutcome{}, err
	}
	planDigests := s.planThrottledDigests
	if s.options.Once {
		planDigests = s.planTurnDigests
	}
	plan := planDigests(hours, load)
	plan.lastRecordID = analysis.FindLastRecordID(hours)
	run, err := s.measureRun(func() error {
		for _, index := range plan.increments {
			if err := s.options.Analyzer.ExtendDigest(ctx, hours, index); err != nil {
				return err
			}
		}
		return s.options.Analyzer.BuildDigests(ctx, hours, plan.rebuilds)
	})
	for _, index := range slices.Concat(plan.increments, plan.rebuilds) {
		s.digestRuns[hours[index].Window] = run
	}
	if plan.hasLateWork {
		s.lateDigestRun = run
	}
	if errors.Is(err, analysis.ErrObsolete) {
		return digestOutcome{hasPostponed: true, hasPostponedRecent: true}, nil
	}
	return plan.digestOutcome, err
}

// planThrottledDigests selects the digests of a running service. It leaves the rebuilds of large
// hours to background tasks.
func (s *Scheduler) planThrottledDigests(hours []store.Hour, load loadState) (plan digestPlan) {
	timeline := s.findTimeline(hours)
	now := s.options.MonotonicNow()
	isLateWorkDue := load.allowsLowPriority(s.lateDigestRun, now)
	for i := range hours {
		hour := &hours[i]
		staleness := analysis.CheckStaleness(hours, i)
		lastRun, isTracked := s.digestRuns[hour.Window]
		if staleness == analysis.UpToDate {
			if lastRun.hasBackoffElapsed(longBackoff, now) {
				delete(s.digestRuns, hour.Window)
			}
			continue
		}
		if !isTracked {
			lastRun = timedRun{end: now}
			s.digestRuns[hour.Window] = lastRun
		}
		hasOwnRecords := staleness == analysis.NewRecords
		isLarge := analysis.IsRebuildWasteful(hour, s.options.Limits)
		isLate := !load.isBackfilling && (!hasOwnRecords || hour.Window+1 < timeline.latestWindow)
		isDue := isLateWorkDue
		if !isLate {
			isDue = load.allowsDigest(lastRun, isReceivingRecords(hours, i, s.options.Now()), now)
		}
		switch {
		case isLarge && !hasOwnRecords && !timeline.blocksSlide(hour, staleness):
			plan.hasPendingTask = true
			continue
		case !isDue:
			plan.hasPostponed = true
			plan.hasPostponedRecent = plan.hasPostponedRecent || hasOwnRecords && !isLate
			continue
		case isLarge && hasOwnRecords:
			plan.increments = append(plan.increments, i)
		default:
			plan.rebuilds = append(plan.rebuilds, i)
		}
		plan.hasLateWork = plan.hasLateWork || isLate
	}
	return plan
}

// planTurnDigests selects the digests of a turn under Once. Before the last turn, it postpones
// those that more input would make it repeat.
func (s *Scheduler) planTurnDigests(hours []store.Hour, load loadState) (plan digestPlan) {
	timeline := s.findTimeline(hours)
	for i := range hours {
		hour := &hours[i]
		staleness := analysis.CheckStaleness(hours, i)
		isOpen := hour.Window == timeline.latestWindow || hour.Window+1 == timeline.latestWindow && hour.LastUnidirectionalID > 0
		isPremature := isOpen || analysis.IsRebuildWasteful(hour, s.options.Limits)
		switch {
		case staleness == analysis.UpToDate:
		case analysis.IsTooLargeToRebuild(hour) && hour.LastDigestedID > 0:
			plan.increments = append(plan.increments, i)
		case load.isBackfilling && isPremature && !analysis.IsTooLargeToRebuild(hour) && !timeline.blocksSlide(hour, staleness):
			plan.hasPostponed = true
		default:
			plan.rebuilds = append(plan.rebuilds, i)
		}
	}
	return plan
}
