package behavior

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// ActiveHosts counts the hours in which an internal host was a client.
const ActiveHosts baseline.Statistic = 1

// Activity during this fraction of the input's hours probably predates the input.
const routineRatio = 0.7

// Network holds the statistics that are common to all detectors.
type Network struct {
	// Observed is learned from the observed windows. Supplied is read-only, and may be empty.
	Observed *baseline.Baseline
	Supplied *baseline.Baseline
	// FirstWindow is the earliest window with timestamps.
	FirstWindow flow.Window
	// HostCount is the maximum number of internal clients in one window.
	HostCount int
	// FailureRatio averages the fraction of failed connections over the edges that carry data.
	FailureRatio Mean
	// EvictedCount counts the reportable candidates that full trackers evicted.
	EvictedCount int
}

// AddWindow updates the statistics. The engine calls it before the detectors observe the window.
func (n *Network) AddWindow(window *Window) {
	for edge := range window.Edges() {
		if edge.SessionCount() > 0 {
			n.FailureRatio.Add(float64(edge.FailedCount) / float64(edge.ConnectionCount))
		}
	}
	if !window.HasTime || len(window.edges) == 0 {
		return
	}
	if n.Observed.HourCount() == 0 {
		n.FirstWindow = window.ID
	}
	n.Observed.AddHour()
	hostCount := 0
	for edges := range SplitRuns(window.ByClient, HaveSameClient) {
		// A spoofed address never completes a session.
		client := edges[0].Source
		if client.Internal && slices.ContainsFunc(edges, func(edge *Edge) bool { return edge.SessionCount() > 0 }) {
			n.Observed.Record(ActiveHosts.Key(client.ID, 0), window.ID, 0)
			hostCount++
		}
	}
	n.HostCount = max(n.HostCount, hostCount)
}

// HourCount returns the number of hours in the input and the supplied baseline together.
func (n *Network) HourCount() int { return n.Observed.HourCount() + n.Supplied.HourCount() }

// HasBaselineOutside reports whether at least [WarmUpHours] are known outside span.
func (n *Network) HasBaselineOutside(span *Span) bool {
	return span.HasTime() && n.HourCount()-span.WindowCount() >= WarmUpHours
}

// HasDayBefore reports whether a whole day is known before window.
func (n *Network) HasDayBefore(window flow.Window) bool {
	return n.Supplied.HourCount()+min(int(window-n.FirstWindow), n.Observed.HourCount()) >= DayHours-1
}

// IsNewHost reports whether an internal host first appeared in window since or later.
func (n *Network) IsNewHost(host *Endpoint, since flow.Window) bool {
	key := ActiveHosts.Key(host.ID, 0)
	firstSeen := flow.Window(n.Observed.Lookup(key).FirstWindow)
	hasEarlierData := firstSeen > n.FirstWindow || n.Supplied.HourCount() > 0
	return firstSeen >= since && hasEarlierData && n.Supplied.Lookup(key).HourCount == 0
}

// IsRoutine reports whether activity of activeHours covers most of an input
// that has more than one host and at least [RoutineHours].
func (n *Network) IsRoutine(activeHours int) bool {
	inputHours := n.Observed.HourCount()
	return n.HostCount > 1 && inputHours >= RoutineHours && float64(activeHours) >= routineRatio*float64(inputHours)
}

// PredatesInput reports whether the activity of source in span began with the input or with the
// source, so that it may have always been there.
func (n *Network) PredatesInput(source *Endpoint, span *Span) bool {
	// The first window may be partial.
	return span.FirstWindow <= n.FirstWindow+1 || source.Internal && n.IsNewHost(source, span.FirstWindow-1)
}

// LookupPeak returns the largest amount of key in either baseline.
func (n *Network) LookupPeak(key baseline.Key) uint64 {
	return max(n.Observed.Lookup(key).Peak, n.Supplied.Lookup(key).Peak)
}

// CountHoursOutside returns a lower bound of the hours in which key was recorded outside span.
func (n *Network) CountHoursOutside(key baseline.Key, span *Span) int {
	return int(n.Supplied.Lookup(key).HourCount) + max(0, int(n.Observed.Lookup(key).HourCount)-span.WindowCount())
}

// EstimateLoad is [baseline.EstimateLoad] over both baselines.
func (n *Network) EstimateLoad(key baseline.Key, outlierCount int) float64 {
	return baseline.EstimateLoad(n.Observed, n.Supplied, key, outlierCount)
}

// NewFailureEvidence compares the failure ratio of outcomes with the network's.
func (n *Network) NewFailureEvidence(outcomes Outcomes) finding.Evidence {
	return NewEvidence("attempts that failed", 100*outcomes.Failed/max(1, outcomes.Opened), 100*n.FailureRatio.Value(), finding.Percent)
}
