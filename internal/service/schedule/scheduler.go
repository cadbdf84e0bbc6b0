// Package schedule decides when digests are built, detection passes run and
// models are trained. It does none of that work itself.
//
// Work that is repeated as records arrive is throttled in proportion to its
// last duration, which bounds its share of the CPU. The decisions are in
// policy.go, as functions of the stored hours and the time.
package schedule

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/ingest"
	"github.com/flowsieve/flowsieve/internal/service/retrain"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// pollInterval is how often postponed work is reconsidered.
	pollInterval = 100 * time.Millisecond
	// maintenanceInterval is how often Options.Maintain runs.
	maintenanceInterval = 5 * time.Second
	// retryInterval is the delay after a failed cycle.
	retryInterval = time.Second
)

// Options configure a Scheduler. All fields but Once are required.
type Options struct {
	Reader   store.Reader
	Writer   *ingest.Writer
	Analyzer *analysis.Analyzer
	Trainer  *retrain.Trainer
	// Maintain does the periodic work that depends on the clock and not on input.
	Maintain func(context.Context) error
	// Once replaces throttling with turns: analysis runs only while the inputs have caught up or are
	// blocked, and waits for training. Its results then do not depend on timing.
	Once   bool
	Limits analysis.Limits
	// Now is the calendar clock, and MonotonicNow the clock that measures durations.
	Now, MonotonicNow func() time.Time
	// Wakeup is notified when there may be new work.
	Wakeup wait.Signal
	// OnCycleResult is called with the result of each cycle, and OnIdle when the scheduler becomes idle.
	OnCycleResult func(error)
	OnIdle        func()
}

// Scheduler runs one step of analysis at a time, and one background task beside it. Only
// IsIdle may be called concurrently with Run.
type Scheduler struct {
	options Options
	// idleVersion is the sum of the commit count and the trainer's generation
	// when there was last no work, or -1.
	idleVersion atomic.Int64

	// digestRuns holds the last digest build of each recently active window.
	digestRuns map[flow.Window]timedRun
	// lateDigestRun totals the last cycle's digest builds for earlier windows.
	lateDigestRun timedRun
	// detectionRun is the last detection pass, and replayRun the last lookback pass without a checkpoint.
	detectionRun, replayRun timedRun
	// task is the unfinished background task, or nil, and rebuildRun the last one that rebuilt a digest.
	task       *backgroundTask
	rebuildRun timedRun
	// lastTurnID is the last record ID that analysis had at the end of its previous turn under Once.
	lastTurnID int64
	// lastInputTime is when the commit count was first seen to be lastCommitCount.
	lastInputTime       time.Time
	lastCommitCount     int64
	lastMaintenanceTime time.Time
	// isRepairing disables throttling after a quarantine, so that a lost digest is rebuilt before the next pass.
	isRepairing bool
}

// New returns a Scheduler. It starts nothing.
func New(options Options) *Scheduler {
	s := &Scheduler{options: options, digestRuns: make(map[flow.Window]timedRun)}
	s.idleVersion.Store(-1)
	return s
}

// IsIdle reports whether all available input is analyzed and no model is being trained.
func (s *Scheduler) IsIdle() bool {
	watermark := s.options.Writer.Watermark()
	if !watermark.CaughtUp || s.options.Trainer.IsTraining() {
		return false
	}
	return s.idleVersion.Load() == watermark.CommitCount+s.options.Trainer.Generation()
}

// Run runs cycles until ctx is canceled. A failed cycle is retried, after
// quarantining the corrupt block if that was the cause.
func (s *Scheduler) Run(ctx context.Context) {
	defer s.options.Analyzer.Close()
	defer s.waitForTask()
	for {
		isComplete, err := s.runCycle(ctx)
		if ctx.Err() != nil {
			return
		}
		if corrupt, isCorrupt := errors.AsType[*store.CorruptError](err); isCorrupt {
			err = s.options.Analyzer.Quarantine(ctx, corrupt)
			s.isRepairing = true
		}
		s.options.OnCycleResult(err)
		switch {
		case err != nil:
			wait.Sleep(ctx, retryInterval)
		case isComplete:
			s.options.Wakeup.Wait(ctx, maintenanceInterval)
		default:
			s.options.Wakeup.Wait(ctx, pollInterval)
		}
	}
}

// runCycle does the work that is due, and reports whether none was postponed.
func (s *Scheduler) runCycle(ctx context.Context) (isComplete bool, err error) {
	// These are read first, so that the store contains everything that they count.
	isTraining := s.options.Trainer.IsTraining()
	watermark := s.options.Writer.Watermark()
	version := watermark.CommitCount + s.options.Trainer.Generation()

	// Maintenance precedes analysis, since on a full disk it frees the space that analysis needs.
	maintenanceErr := s.maintainIfDue(ctx)
	if s.options.Once && (isTraining || !watermark.CaughtUp && !watermark.IsBlocked) {
		return true, maintenanceErr
	}
	if err := s.finishTask(); err != nil {
		return false, err
	}
	load := s.measureLoad(watermark)
	digests, err := s.buildDueDigests(ctx, load)
	if err != nil {
		return false, err
	}
	s.isRepairing = false
	detection, err := s.runDuePasses(ctx, load)
	if err != nil {
		return false, err
	}
	if err := s.startDueTask(ctx, load); err != nil {
		return false, err
	}
	// A large network nearly always has work for background tasks, so only the idle state waits for them.
	isDetectionCurrent := detection != passesPending
	isComplete = !digests.hasPostponed && !digests.hasPendingTask && detection == detectionComplete && s.task == nil
	if err := s.options.Trainer.StartIfDue(ctx, !digests.hasPostponed && isDetectionCurrent && !load.isBackfilling); err != nil {
		return false, err
	}
	hasNewModel := s.options.Trainer.IsTraining() || version != watermark.CommitCount+s.options.Trainer.Generation()
	if s.options.Once && hasNewModel {
		return true, maintenanceErr // the turn continues with that model
	}
	if !digests.hasPostponedRecent && (isDetectionCurrent || load.isUrgent) {
		s.lastTurnID = digests.lastRecordID
		s.options.Writer.Acknowledge(watermark)
	}
	if !digests.hasPostponedRecent && isDetectionCurrent {
		s.options.Writer.MeasureDelay(watermark)
	}
	if isComplete && watermark.CaughtUp && s.idleVersion.Load() != version {
		s.idleVersion.Store(version)
		s.options.OnIdle()
	}
	return isComplete, maintenanceErr
}

func (s *Scheduler) maintainIfDue(ctx context.Context) error {
	now := s.options.MonotonicNow()
	if now.Sub(s.lastMaintenanceTime) < maintenanceInterval {
		return nil
	}
	s.lastMaintenanceTime = now
	return s.options.Maintain(ctx)
}

func (s *Scheduler) measureLoad(watermark ingest.Watermark) loadState {
	now := s.options.MonotonicNow()
	if watermark.CommitCount != s.lastCommitCount {
		s.lastCommitCount = watermark.CommitCount
		s.lastInputTime = now
	}
	if s.options.Once {
		return loadState{isBackfilling: !watermark.CaughtUp, isUrgent: true}
	}
	return loadState{
		isBackfilling: s.options.Writer.IsBackfilling(),
		isUrgent:      s.isRepairing || s.options.Writer.IsOverloaded(),
		idleTime:      now.Sub(s.lastInputTime),
	}
}

// measureRun calls work and returns its timing.
func (s *Scheduler) measureRun(work func() error) (timedRun, error) {
	start := s.options.MonotonicNow()
	err := work()
	end := s.options.MonotonicNow()
	return timedRun{end: end, duration: end.Sub(start)}, err
}
