package schedule

import (
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// detectionState says whether the incidents reflect the digests.
type detectionState int

const (
	// passesPending means that a pass was postponed.
	passesPending detectionState = iota
	// replayPending means that only changes to earlier windows remain, for a background replay.
	replayPending
	detectionComplete
)

func (s *Scheduler) findDetectionState(hours []store.Hour) detectionState {
	switch {
	case !s.options.Analyzer.LookbackState().IsEvaluated:
		return passesPending
	case !slices.ContainsFunc(hours, analysis.NeedsDetection):
		return detectionComplete
	case s.isWaitingForReplay(hours):
		return replayPending
	}
	return passesPending
}

// runDuePasses runs detection over the changed windows if the backoff has
// elapsed.
func (s *Scheduler) runDuePasses(ctx context.Context, load loadState) (detectionState, error) {
	analyzer := s.options.Analyzer
	hours, err := s.options.Reader.ListHours(ctx)
	if err != nil {
		return passesPending, err
	}
	if state := s.findDetectionState(hours); state != passesPending {
		return state, nil
	}
	if !load.allowsDetection(s.detectionRun, s.options.MonotonicNow()) {
		return passesPending, nil
	}
	for _, hour := range hours {
		if analysis.NeedsDetection(hour) {
			if err := analyzer.CompactDigests(ctx, hour.Window); err != nil {
				return passesPending, err
			}
		}
	}
	period, err := analyzer.FindPeriod(ctx, hours)
	if err != nil {
		return passesPending, err
	}
	for {
		selector := passSelector{
			hours:        hours,
			lookback:     analysis.SelectLookback(hours, analyzer.Snapshot().FirstWindow, period),
			period:       period,
			state:        analyzer.LookbackState(),
			now:          s.options.Now(),
			isBackfilled: s.buildBackfillTest(load),
		}
		isReplayInForeground := s.options.Once || !analyzer.IsReplaySlow(selector.lookback)
		selector.isReplayDue = isReplayInForeground && load.allowsLowPriority(s.replayRun, s.options.MonotonicNow())
		pass, ok := selector.selectPass()
		if !ok {
			return s.findDetectionState(hours), nil
		}
		isTraining, err := s.trainBeforeSlide(ctx, pass)
		if isTraining || err != nil {
			return passesPending, err
		}
		run, err := s.measureRun(func() error { return analyzer.Detect(ctx, pass) })
		if err != nil {
			return passesPending, err
		}
		// Only the last pass of a cycle is likely to be repeated, so it alone
		// sets the backoff. A replay has a separate backoff.
		s.detectionRun = run
		usedCheckpoint := !pass.Replay && selector.state.LastCachedWindow != flow.UntimedWindow
		if pass.IsLookback && !pass.Slide && !usedCheckpoint {
			s.replayRun = run
			s.detectionRun.duration = 0
		}
	}
}

// buildBackfillTest returns [passSelector.isBackfilled].
func (s *Scheduler) buildBackfillTest(load loadState) func(*store.Hour) bool {
	switch {
	case !load.isBackfilling:
		return nil
	case s.options.Once:
		return func(hour *store.Hour) bool { return hour.LastRecordID > s.lastTurnID }
	}
	return func(hour *store.Hour) bool { return s.options.Now().Sub(hour.LastUpdateTime) < slideDelay }
}

// trainBeforeSlide starts training the first model under Once, so that it also scores the day that
// pass would remove from the lookback window. It reports whether pass must wait for that model.
func (s *Scheduler) trainBeforeSlide(ctx context.Context, pass analysis.Pass) (isTraining bool, err error) {
	if !s.options.Once || !pass.Slide || s.options.Analyzer.ActiveModel() != nil {
		return false, nil
	}
	pass.Slide = false
	if err := s.options.Analyzer.Detect(ctx, pass); err != nil {
		return false, err
	}
	generation := s.options.Trainer.Generation()
	err = s.options.Trainer.StartIfDue(ctx, true)
	return s.options.Trainer.IsTraining() || generation != s.options.Trainer.Generation(), err
}

// isWaitingForReplay reports whether only a background replay can evaluate the changes in hours.
func (s *Scheduler) isWaitingForReplay(hours []store.Hour) bool {
	state := s.options.Analyzer.LookbackState()
	if s.options.Once {
		return false
	}
	lookback := analysis.SelectLookback(hours, state.From, state.Period)
	return s.options.Analyzer.IsReplaySlow(lookback) && !slices.ContainsFunc(hours, func(hour store.Hour) bool {
		return analysis.NeedsDetection(hour) && (!lookback.Contains(hour.Window) || !state.NeedsReplay(hour))
	})
}
