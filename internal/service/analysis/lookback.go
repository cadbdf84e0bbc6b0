package analysis

import (
	"sort"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// LookbackDays is the length of the lookback window: enough for a daily job
	// to recur. When traffic passes its end, its first day is merged into the
	// baseline, so once it has been full it always holds at least three days.
	LookbackDays = 4
	// WindowsPerDay is the number of windows in a day.
	WindowsPerDay = 24
	// maxClockSkew is how far an input's clock may lead before its timestamps count as future.
	maxClockSkew = 15 * time.Minute
)

// Range is the windows in [From, To), which one detection pass evaluates together.
type Range struct {
	From, To flow.Window
	// Hours is the stored windows in the range. It aliases the slice that it
	// was selected from, and Detect marks its elements as evaluated.
	Hours []store.Hour
	// IsLookback is set for the lookback window, and unset for a range around
	// records that are earlier, later or without timestamps.
	IsLookback bool
}

// NewRange selects [from, to) from hours, which is sorted by window.
func NewRange(hours []store.Hour, from, to flow.Window) Range {
	return Range{From: from, To: to, Hours: hours[SearchHours(hours, from):SearchHours(hours, to)]}
}

// SelectLookback returns the lookback window: LookbackDays, from the day of the
// first of hours that is in period and not before firstWindow.
func SelectLookback(hours []store.Hour, firstWindow flow.Window, period detect.Period) Range {
	inside := SelectPeriod(hours, period)
	if period.Last < firstWindow && len(inside) > 0 {
		// Misdated records that arrived before any others have advanced firstWindow.
		firstWindow = TruncateToDay(period.Last)
	}
	first := SearchHours(inside, firstWindow)
	if first == len(inside) {
		return Range{From: firstWindow, To: firstWindow, IsLookback: true}
	}
	from := TruncateToDay(inside[first].Window)
	lookback := NewRange(hours, from, from+LookbackDays*WindowsPerDay)
	lookback.IsLookback = true
	return lookback
}

// Contains reports whether window is in the range.
func (r *Range) Contains(window flow.Window) bool { return r.From <= window && window < r.To }

// IsBeforeSecondDay reports whether window precedes the second day of the range.
func (r *Range) IsBeforeSecondDay(window flow.Window) bool { return window < r.From+WindowsPerDay }

// timeBounds returns the inclusive event time bounds, which are zero for flows without timestamps.
func (r *Range) timeBounds() (from, to time.Time) {
	if r.From == flow.UntimedWindow {
		return time.Time{}, time.Time{}
	}
	return windowStart(r.From), windowStart(r.To).Add(-time.Nanosecond)
}

// listDigestedWindows returns the windows of the range that have a digest.
func (r *Range) listDigestedWindows() []flow.Window {
	var windows []flow.Window
	for _, hour := range r.Hours {
		if hour.Revision > 0 {
			windows = append(windows, hour.Window)
		}
	}
	return windows
}

// TruncateToDay returns the first window of the UTC day that contains window.
func TruncateToDay(window flow.Window) flow.Window {
	return window - (window%WindowsPerDay+WindowsPerDay)%WindowsPerDay
}

// SearchHours returns the index of the first of hours that is not before window.
func SearchHours(hours []store.Hour, window flow.Window) int {
	return sort.Search(len(hours), func(i int) bool { return hours[i].Window >= window })
}

// FindLatestWindow returns the latest window that traffic has reached. It
// ignores a window in the future, and one with no other in the preceding day,
// as the product of a wrong clock.
func FindLatestWindow(hours []store.Hour, now time.Time) flow.Window {
	limit := flow.WindowAt(now.Add(maxClockSkew).UnixNano())
	for i := len(hours) - 1; i > 0; i-- {
		window := hours[i].Window
		if window <= limit && hours[i-1].Window >= window-WindowsPerDay {
			return window
		}
	}
	return flow.UntimedWindow
}

// NeedsDetection reports whether the digest of hour has changed since its last detection pass.
func NeedsDetection(hour store.Hour) bool { return hour.Revision != hour.EvaluatedRevision }

func windowStart(window flow.Window) time.Time {
	return time.Unix(int64(window)*int64(flow.WindowLength/time.Second), 0).UTC()
}
