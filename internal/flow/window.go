package flow

import (
	"math"
	"time"
)

// WindowLength is the event-time interval that is summarized and evaluated as a unit. It is long
// enough for stable statistics and short enough to resolve the daily cycle.
const WindowLength = time.Hour

// Window is the index of an epoch-aligned interval of WindowLength.
type Window int64

// UntimedWindow is the window of all flows without a timestamp.
const UntimedWindow Window = math.MinInt64

// Window returns the window of the flow's start.
func (f *Flow) Window() Window {
	if !f.HasTraits(HasTime) {
		return UntimedWindow
	}
	return WindowAt(f.Start)
}

// WindowAt returns the window that contains nanos, a time in Unix nanoseconds.
func WindowAt(nanos int64) Window {
	window := nanos / int64(WindowLength)
	if nanos%int64(WindowLength) < 0 {
		window--
	}
	return Window(window)
}

// Start returns the window's start time in Unix nanoseconds.
func (w Window) Start() int64 { return int64(w) * int64(WindowLength) }
