package behavior

import (
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Span is the time range of some flows. The zero value is empty.
type Span struct {
	// The earliest start, the latest start and the latest end, in Unix seconds.
	FirstStart int64
	LastStart  int64
	End        int64
	// The windows of FirstStart and LastStart.
	FirstWindow flow.Window
	LastWindow  flow.Window
	// ActiveHours counts the windows that have a flow.
	ActiveHours int
}

// TimeSpan returns s, so that a struct that embeds a Span has this method of [Candidate].
func (s *Span) TimeSpan() *Span { return s }

// AddEdge extends the span to an edge of the latest window.
func (s *Span) AddEdge(window *Window, edge *Edge) {
	s.Extend(&Span{
		FirstStart:  window.Start + int64(edge.FirstStart),
		LastStart:   window.Start + int64(edge.LastStart),
		End:         window.Start + int64(edge.LastEnd),
		FirstWindow: window.ID,
		LastWindow:  window.ID,
		ActiveHours: 1,
	})
}

// Extend includes other. If the spans overlap, ActiveHours becomes a lower bound.
func (s *Span) Extend(other *Span) {
	if s.ActiveHours == 0 {
		*s = *other
		return
	}
	if other.FirstWindow > s.LastWindow || other.LastWindow < s.FirstWindow {
		s.ActiveHours += other.ActiveHours
	} else {
		s.ActiveHours = max(s.ActiveHours, other.ActiveHours)
	}
	s.FirstStart = min(s.FirstStart, other.FirstStart)
	s.LastStart = max(s.LastStart, other.LastStart)
	s.End = max(s.End, other.End)
	s.FirstWindow = min(s.FirstWindow, other.FirstWindow)
	s.LastWindow = max(s.LastWindow, other.LastWindow)
}

// HasTime reports whether the flows have timestamps.
func (s *Span) HasTime() bool { return s.FirstWindow != flow.UntimedWindow }

// Seconds returns the time from FirstStart to End, and at least 1.
func (s *Span) Seconds() float64 { return float64(max(1, s.End-s.FirstStart)) }

// Hours returns [Span.Seconds] in hours.
func (s *Span) Hours() float64 { return s.Seconds() / float64(summary.WindowSeconds) }

// WindowCount returns the number of windows from the first to the last, active or not.
func (s *Span) WindowCount() int { return int(s.LastWindow-s.FirstWindow) + 1 }

// IdleHours returns the hours from End to now, which is in Unix seconds.
func (s *Span) IdleHours(now int64) float64 {
	return float64(now-s.End) / float64(summary.WindowSeconds)
}
