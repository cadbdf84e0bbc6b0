package schedule

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// rebuildTimePerByte is the typical duration of a rebuild on two CPUs, for each byte of records.
const rebuildTimePerByte = 125 * time.Nanosecond

// backgroundTask is a started [analysis.Task].
type backgroundTask struct {
	*analysis.Task
	// done receives the timing of the run, which Finish then stores in lastRun.
	done    chan timedRun
	lastRun *timedRun
}

// startDueTask starts a replay or a rebuild, if one is due and none is running.
func (s *Scheduler) startDueTask(ctx context.Context, load loadState) error {
	if s.task != nil || s.options.Once {
		return nil
	}
	hours, err := s.options.Reader.ListHours(ctx)
	if err != nil {
		return err
	}
	analyzer := s.options.Analyzer
	timeline := s.findTimeline(hours)
	state := analyzer.LookbackState()
	now := s.options.MonotonicNow()
	needsReplay := state.IsEvaluated && state.From == timeline.lookback.From && slices.ContainsFunc(timeline.lookback.Hours, state.NeedsReplay)
	index := s.selectRebuild(hours, load)
	// While there is no input, the rebuilds come first, since each would need another replay.
	defersReplay := index >= 0 && load.idleTime >= s.replayRun.duration

	task := &backgroundTask{done: make(chan timedRun, 1)}
	switch {
	case needsReplay && !defersReplay && analyzer.IsReplaySlow(timeline.lookback) && load.allowsTask(s.replayRun, false, now):
		task.lastRun = &s.replayRun
		task.Task, err = analyzer.PlanReplay(ctx, timeline.lookback)
	case index >= 0:
		task.lastRun = &s.rebuildRun
		task.Task, err = analyzer.PlanRebuild(ctx, hours, index)
	}
	if task.Task == nil {
		return err
	}
	s.task = task
	go func() {
		task.Run(ctx)
		end := s.options.MonotonicNow()
		task.done <- timedRun{end: end, duration: end.Sub(now)}
		s.options.Wakeup.Notify()
	}()
	return nil
}

// selectRebuild returns the index of the large hour whose rebuild is due and was longest ago, or -1.
func (s *Scheduler) selectRebuild(hours []store.Hour, load loadState) int {
	now := s.options.MonotonicNow()
	selectedIndex := -1
	for i := range hours {
		hour := &hours[i]
		if !analysis.IsRebuildWasteful(hour, s.options.Limits) {
			continue
		}
		// The next increment covers the new records, so they do not count here.
		digestedHours := hours
		if hour.LastRecordID > hour.LastDigestedID {
			digestedHours = slices.Clone(hours)
			digestedHours[i].LastRecordID = hour.LastDigestedID
		}
		staleness := analysis.CheckStaleness(digestedHours, i)
		isCorrection := staleness == analysis.NeedsRebuild
		isPremature := load.isBackfilling && (!isCorrection || isReceivingRecords(hours, i, s.options.Now()))
		// Another increment is likely during the rebuild if the last one was more recent than that takes.
		expectedDuration := time.Duration(hour.RecordBytes) * rebuildTimePerByte
		isPremature = isPremature || !isCorrection && now.Sub(s.digestRuns[hour.Window].end) < expectedDuration
		isUnchanged := hour.LastRecordID > hour.LastDigestedID && hour.LastRebuiltID == hour.LastDigestedID
		if staleness == analysis.UpToDate || isPremature || isUnchanged || !load.allowsTask(s.rebuildRun, isCorrection, now) {
			continue
		}
		if selectedIndex < 0 || hour.LastRebuiltID < hours[selectedIndex].LastRebuiltID {
			selectedIndex = i
		}
	}
	return selectedIndex
}

// finishTask applies the result of the background task, if that has ended.
func (s *Scheduler) finishTask() error {
	if s.task == nil || len(s.task.done) == 0 {
		return nil
	}
	task := s.task
	s.task = nil
	*task.lastRun = <-task.done
	if err := task.Finish(); !errors.Is(err, analysis.ErrObsolete) {
		return err
	}
	return nil
}

func (s *Scheduler) waitForTask() {
	if s.task != nil {
		<-s.task.done
	}
}
