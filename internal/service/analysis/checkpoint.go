package analysis

import (
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// LookbackState describes what the Analyzer has cached from the last lookback pass.
type LookbackState struct {
	// IsEvaluated is set if there has been a pass since the start or the last
	// slide. From is then the first window of its range, and Period its period.
	IsEvaluated bool
	From        flow.Window
	Period      detect.Period
	// LastCachedWindow is the last window in the detector checkpoint, or flow.UntimedWindow.
	LastCachedWindow flow.Window
	// cachedRevisions holds the revision of each window up to it.
	cachedRevisions map[flow.Window]int64
}

// NeedsReplay reports whether hour has changes that only a replay evaluates.
func (s LookbackState) NeedsReplay(hour store.Hour) bool {
	return NeedsDetection(hour) && hour.Window <= s.LastCachedWindow && hour.Revision != s.cachedRevisions[hour.Window]
}

// LookbackState returns the state that the next pass would start from.
func (a *Analyzer) LookbackState() LookbackState {
	state := LookbackState{LastCachedWindow: flow.UntimedWindow}
	if a.checkpoint != nil {
		state.LastCachedWindow = a.checkpoint.LastWindow()
		state.cachedRevisions = a.checkpoint.revisions
	}
	if a.latestPass != nil {
		state.IsEvaluated = true
		state.From = a.latestPass.From
		state.Period = a.latestPass.Period
	}
	return state
}

// checkpoint is a detector checkpoint with the revision of each window that it covers.
type checkpoint struct {
	*pipeline.DetectorCheckpoint
	revisions map[flow.Window]int64
}

func newCheckpoint() *checkpoint {
	return &checkpoint{pipeline.NewDetectorCheckpoint(), make(map[flow.Window]int64)}
}

// recordRevisions sets the revisions of the hours after previousWindow that the checkpoint covers.
func (c *checkpoint) recordRevisions(hours []store.Hour, previousWindow flow.Window) {
	for _, hour := range hours {
		if previousWindow < hour.Window && hour.Window <= c.LastWindow() {
			c.revisions[hour.Window] = hour.Revision
		}
	}
}

// markRescored keeps c, which may be nil, valid for the next revision of hour, which has the same summary.
func (c *checkpoint) markRescored(hour *store.Hour) {
	if c != nil && hour.Window <= c.LastWindow() && c.revisions[hour.Window] == hour.Revision {
		c.revisions[hour.Window]++
		c.DiscardDigest(hour.Window)
	}
}

// IsReplaySlow reports whether a replay of lookback would noticeably delay other passes.
func (a *Analyzer) IsReplaySlow(lookback Range) bool {
	var digestBytes int64
	for _, hour := range lookback.Hours {
		digestBytes += hour.DigestBytes
	}
	return digestBytes > a.options.Limits.SmallLookbackBytes
}

// PlanReplay returns the task that brings the checkpoint up to date with lookback, which must be
// the range of the last pass. The next pass then evaluates the changes.
func (a *Analyzer) PlanReplay(ctx context.Context, lookback Range) (*Task, error) {
	options := pipeline.DetectOptions{Network: a.options.Network, Names: a.options.Names, Period: new(a.latestPass.Period)}
	var err error
	options.History, err = a.loadDetectorBaseline(ctx)
	if err != nil {
		return nil, err
	}
	lookback.Hours = slices.Clone(lookback.Hours)
	current := a.checkpoint
	next := newCheckpoint()
	a.task = &Task{analyzer: a}
	a.task.run = func(ctx context.Context) error {
		return next.Prepare(ctx, a.archive, lookback.listDigestedWindows(), options)
	}
	a.task.apply = func() {
		if a.checkpoint != current { // a slide, a reload or another replay has superseded this one
			return
		}
		next.recordRevisions(lookback.Hours, flow.UntimedWindow)
		for window, revision := range current.revisions {
			if revision != next.revisions[window] {
				current.DiscardDigest(window)
			}
		}
		current.ReplaceEngine(next.DetectorCheckpoint)
		current.revisions = next.revisions
	}
	return a.task, nil
}

// DiscardCache makes the next lookback pass due, and makes it evaluate every window again.
func (a *Analyzer) DiscardCache() {
	a.checkpoint = nil
	a.latestPass = nil
}
