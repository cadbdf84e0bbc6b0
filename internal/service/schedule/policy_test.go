package schedule

import (
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

var testTime = time.Date(2026, 1, 20, 0, 0, 0, 0, time.UTC)

func TestBackoffScalesWithDuration(t *testing.T) {
	last := timedRun{end: testTime, duration: time.Second}
	for name, test := range map[string]struct {
		load loadState
		// The expected delays, in seconds.
		expected [4]int
	}{
		"steady":   {loadState{}, [4]int{1, 1, 1, 8}},
		"idle":     {loadState{idleTime: time.Second}, [4]int{1, 1, 1, 0}},
		"backfill": {loadState{isBackfilling: true}, [4]int{8, 10, 10, 8}},
		"urgent":   {loadState{isBackfilling: true, isUrgent: true}, [4]int{0, 0, 0, 0}},
	} {
		for elapsed := range 12 {
			now := testTime.Add(time.Duration(elapsed) * time.Second)
			for i, isAllowed := range []bool{
				test.load.allowsDigest(last, false, now),
				test.load.allowsDigest(last, true, now),
				test.load.allowsDetection(last, now),
				test.load.allowsLowPriority(last, now),
			} {
				if isAllowed != (elapsed >= test.expected[i]) {
					t.Errorf("%s: decision %d is %t after %d s, expected a delay of %d s", name, i, isAllowed, elapsed, test.expected[i])
				}
			}
		}
	}
}

func TestSelectPass(t *testing.T) {
	start := flow.WindowAt(testTime.AddDate(0, 0, -10).UnixNano())
	evaluated := func(offset flow.Window) store.Hour {
		return store.Hour{Window: start + offset, Revision: 1, EvaluatedRevision: 1}
	}
	changed := func(offset flow.Window) store.Hour { return store.Hour{Window: start + offset, Revision: 1} }
	stale := store.Hour{Window: start, LastRecordID: 1}
	type decision struct{ run, lookback, slide, replay bool }
	for name, test := range map[string]struct {
		hours       []store.Hour
		isReplayDue bool
		expected    decision
	}{
		"no change":          {[]store.Hour{evaluated(0), evaluated(1)}, true, decision{}},
		"new window":         {[]store.Hour{evaluated(0), changed(1)}, true, decision{run: true, lookback: true}},
		"throttled replay":   {[]store.Hour{changed(0), evaluated(1)}, false, decision{}},
		"due replay":         {[]store.Hour{changed(0), evaluated(1)}, true, decision{run: true, lookback: true, replay: true}},
		"past the end":       {[]store.Hour{evaluated(0), changed(96), changed(97)}, true, decision{run: true, lookback: true, slide: true}},
		"stale before slide": {[]store.Hour{stale, changed(96), changed(97)}, true, decision{}},
		"isolated window":    {[]store.Hour{evaluated(0), changed(200)}, true, decision{run: true}},
	} {
		selector := passSelector{
			hours:       test.hours,
			lookback:    analysis.SelectLookback(test.hours, start, detect.UnboundedPeriod),
			period:      detect.UnboundedPeriod,
			state:       analysis.LookbackState{IsEvaluated: true, From: start, Period: detect.UnboundedPeriod, LastCachedWindow: start},
			now:         testTime,
			isReplayDue: test.isReplayDue,
		}
		pass, ok := selector.selectPass()
		actual := decision{ok, pass.IsLookback, pass.Slide, pass.Replay}
		if actual != test.expected {
			t.Errorf("%s: selected %+v, expected %+v", name, actual, test.expected)
		}
	}
}
