package detect

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

const (
	// maxMisdatedRatio bounds the fraction of all flows that may lie on one side of a period.
	maxMisdatedRatio = 0.1
	// maxMisdatedDensity is the fraction of the usual hourly flow count below
	// which flows are too sparse to extend a period.
	maxMisdatedDensity = 0.01
	// MaxWindowGap is the gap above which a wrong year is more likely than a pause in logging.
	MaxWindowGap = flow.Window(300 * 24 * time.Hour / flow.WindowLength)
	// maxConnectionWindows is the duration above which a flow's start is more likely wrong than early.
	maxConnectionWindows = flow.Window(7 * 24 * time.Hour / flow.WindowLength)
)

// Period is the inclusive range of windows that an input really covers. The few
// flows outside it are misdated. Detectors measure warm-up and novelty from
// their first window, so misdated flows must be observed by a separate [Engine].
type Period struct{ First, Last flow.Window }

// UnboundedPeriod contains every window.
var UnboundedPeriod = Period{First: math.MinInt64, Last: math.MaxInt64}

// Contains reports whether window is in the period. Flows without timestamps are never misdated.
func (p Period) Contains(window flow.Window) bool {
	return window == flow.UntimedWindow || p.First <= window && window <= p.Last
}

// Split partitions sorted windows into those in the period, and the groups before and after it.
func (p Period) Split(windows []flow.Window) (inside []flow.Window, misdated [2][]flow.Window) {
	for _, window := range windows {
		switch {
		case p.Contains(window):
			inside = append(inside, window)
		case window < p.First:
			misdated[0] = append(misdated[0], window)
		default:
			misdated[1] = append(misdated[1], window)
		}
	}
	return inside, misdated
}

// WindowSource describes the windows of an input to [FindPeriod].
type WindowSource interface {
	// Windows returns the windows, earliest first.
	Windows() []flow.Window
	CountFlows(flow.Window) (int64, error)
	// FindLatestEnd returns the latest end of the window's flows, in Unix nanoseconds.
	FindLatestEnd(flow.Window) (int64, error)
}

// segment is a maximal sequence of consecutive windows.
type segment struct {
	Period
	flowCount    int64
	hourlyCounts []int64
}

// FindPeriod returns the period of source. It excludes the earliest and latest
// segments while they are separated by empty windows and negligible in volume.
// A side from which nothing is excluded is unbounded.
func FindPeriod(source WindowSource) (Period, error) {
	windows := slices.DeleteFunc(source.Windows(), func(window flow.Window) bool { return window == flow.UntimedWindow })
	if len(windows) == 0 || int(windows[len(windows)-1]-windows[0]) < len(windows) {
		return UnboundedPeriod, nil
	}
	segments, err := listSegments(source, windows)
	if err != nil {
		return Period{}, err
	}
	largestSegment := slices.MaxFunc(segments, func(a, b segment) int { return cmp.Compare(a.flowCount, b.flowCount) })
	limits := newMisdatedLimits(segments, largestSegment)
	period := UnboundedPeriod
	if count := limits.countMisdated(segments); count > 0 {
		period.First, err = includeLongConnections(source, windows, segments[count].First)
	}
	slices.Reverse(segments)
	if count := limits.countMisdated(segments); count > 0 {
		period.Last = segments[count].Last
	}
	return period, err
}

func listSegments(source WindowSource, windows []flow.Window) ([]segment, error) {
	var segments []segment
	for i, window := range windows {
		flowCount, err := source.CountFlows(window)
		if err != nil {
			return nil, err
		}
		if i == 0 || window > windows[i-1]+1 {
			segments = append(segments, segment{Period: Period{First: window}})
		}
		current := &segments[len(segments)-1]
		current.Last = window
		current.flowCount += flowCount
		current.hourlyCounts = append(current.hourlyCounts, flowCount)
	}
	return segments, nil
}

// misdatedLimits holds the volumes relative to which a segment is negligible.
type misdatedLimits struct {
	// largest is the segment with the most flows, and hourlyCount its median flow count per window.
	largest                 Period
	hourlyCount, totalCount float64
}

func newMisdatedLimits(segments []segment, largestSegment segment) misdatedLimits {
	sortedCounts := slices.Sorted(slices.Values(largestSegment.hourlyCounts))
	limits := misdatedLimits{largest: largestSegment.Period, hourlyCount: float64(sortedCounts[len(sortedCounts)/2])}
	for _, s := range segments {
		limits.totalCount += float64(s.flowCount)
	}
	return limits
}

// countMisdated returns the number of negligible segments at the start of segments.
func (l misdatedLimits) countMisdated(segments []segment) int {
	var misdatedCount float64
	for i, s := range segments {
		misdatedCount += float64(s.flowCount)
		distance := max(l.largest.First-s.First, s.Last-l.largest.Last)
		isSparse := float64(s.flowCount) < maxMisdatedDensity*l.hourlyCount*float64(distance)
		// Traffic that resumes after an outage joins the period within about an hour.
		isFew := misdatedCount < l.hourlyCount || distance > MaxWindowGap
		if !isSparse || !isFew || misdatedCount > maxMisdatedRatio*l.totalCount {
			return i
		}
	}
	return 0
}

// includeLongConnections returns the earliest of windows that has a flow which lasts until first.
// A log records a connection when it ends, so such a flow is dated correctly.
func includeLongConnections(source WindowSource, windows []flow.Window, first flow.Window) (flow.Window, error) {
	from, _ := slices.BinarySearch(windows, first-maxConnectionWindows)
	to, _ := slices.BinarySearch(windows, first)
	for _, window := range windows[from:to] {
		latestEnd, err := source.FindLatestEnd(window)
		if err != nil || latestEnd >= first.Start() {
			return window, err
		}
	}
	return first, nil
}

// spoolSource implements [WindowSource] for a spool.
type spoolSource struct{ *spool.Flows }

func (s spoolSource) CountFlows(window flow.Window) (int64, error) {
	return s.Select(window).Len(), nil
}

func (s spoolSource) FindLatestEnd(window flow.Window) (int64, error) {
	latestEnd := window.Start()
	var batch flow.Batch
	for _, part := range s.Parts(window) {
		err := part.Load(&batch)
		if err != nil {
			return 0, err
		}
		for i := range batch.Flows {
			latestEnd = max(latestEnd, batch.Flows[i].End)
		}
	}
	return latestEnd, nil
}
