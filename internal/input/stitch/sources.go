package stitch

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

const (
	// maxSensorSkew is the maximum clock difference between two sources of packet timestamps.
	maxSensorSkew = int64(time.Second)
	// maxPreferredDuration is the longest complete flow that replaces stitched flows. A longer one
	// is replaced by them, because serve reads only that far into other windows.
	maxPreferredDuration = int64(10 * time.Minute)
	// maxComparedFlows is the number of flows compared at a time, at 64 bytes each.
	maxComparedFlows = 1 << 20
	// maxNeighborDistance bounds the search for a duplicate among flows with equal endpoints, in
	// order of start time.
	maxNeighborDistance = 32
	// A stitched flow is kept if the other sources together logged less than 1/maxPacketRatio of its
	// packets, and missed more than maxMissedPackets.
	maxPacketRatio, maxMissedPackets = 4, 100
)

// stitchedSource is the source of all stitched flows, whose duplicates the [Stitcher] has joined.
// Every other flow's source is its file.
const stitchedSource flow.FileID = 0

func sourceOf(f *flow.Flow) flow.FileID {
	if f.HasTraits(flow.Stitched) {
		return stitchedSource
	}
	return f.File
}

// SourceMerger spools flows, and keeps the most exact flow of each connection that several sources
// logged, such as Zeek and a cloud's flow log. It ignores flows with supplied features.
type SourceMerger struct {
	// DuplicateCount is the number of flows that Finish removed.
	DuplicateCount int64

	flows *spool.Flows
	// endRanges holds the range of each source's end times.
	endRanges map[flow.FileID]timeRange
}

type timeRange struct{ first, last int64 }

func (r timeRange) length() int64 { return r.last - r.first }

// NewSourceMerger returns a merger that adds to flows.
func NewSourceMerger(flows *spool.Flows) *SourceMerger {
	return &SourceMerger{flows: flows, endRanges: make(map[flow.FileID]timeRange)}
}

// Add copies batch to the spool.
func (m *SourceMerger) Add(batch *flow.Batch) error {
	for remainingFlows := batch.Flows; len(remainingFlows) > 0 && batch.Schema == nil; {
		source := sourceOf(&remainingFlows[0])
		ends, isKnown := m.endRanges[source]
		if !isKnown {
			ends = timeRange{math.MaxInt64, math.MinInt64}
		}
		for ; len(remainingFlows) > 0 && sourceOf(&remainingFlows[0]) == source; remainingFlows = remainingFlows[1:] {
			if remainingFlows[0].HasTraits(flow.HasTime) {
				ends = timeRange{min(ends.first, remainingFlows[0].End), max(ends.last, remainingFlows[0].End)}
			}
		}
		if ends.first <= ends.last {
			m.endRanges[source] = ends
		}
	}
	return m.flows.Add(batch)
}

// hasConcurrentSources reports whether two sources may cover the same period. The rotated files of
// one source overlap only by its timeouts.
func (m *SourceMerger) hasConcurrentSources() bool {
	if _, hasStitched := m.endRanges[stitchedSource]; hasStitched {
		return len(m.endRanges) > 1
	}
	ranges := slices.SortedFunc(maps.Values(m.endRanges), func(left, right timeRange) int { return cmp.Compare(left.first, right.first) })
	var latestRange timeRange
	for i, next := range ranges {
		overlap := min(latestRange.last, next.last) - next.first + maxSensorSkew
		if i > 0 && overlap > min(latestRange.length(), next.length())/4 {
			return true
		}
		if i == 0 || next.last > latestRange.last {
			latestRange = next
		}
	}
	return false
}

// Finish removes the duplicates from the spool. It gives the remaining flows the scopes and assets
// that stitched flows have for their addresses, so that a host has one identity in all sources.
func (m *SourceMerger) Finish(ctx context.Context) error {
	if !m.hasConcurrentSources() {
		return nil
	}
	for _, window := range m.flows.Windows() {
		if window == flow.UntimedWindow {
			continue
		}
		if err := m.mergeWindow(ctx, window); err != nil {
			return err
		}
	}
	return nil
}

func (m *SourceMerger) mergeWindow(ctx context.Context, window flow.Window) error {
	flowCount := 0
	for _, part := range m.flows.Parts(window) {
		flowCount += part.Len()
	}
	isDuplicate := make([]bool, flowCount)
	identities := make(identityTable)
	passCount := uint64(1 + flowCount/maxComparedFlows)
	var candidates []candidateFlow
	for pass := range passCount {
		candidates = candidates[:0]
		err := m.forEachNearbyFlow(ctx, window, func(f *flow.Flow, index int) {
			if hash := hashEndpoints(f); hash%passCount == pass {
				candidates = append(candidates, newCandidateFlow(f, hash, index))
				identities.add(f)
			}
		})
		if err != nil {
			return err
		}
		markDuplicates(candidates, isDuplicate)
	}
	if len(identities) == 0 && !slices.Contains(isDuplicate, true) {
		return nil
	}
	return m.flows.Rewrite(window, func(batch *flow.Batch) {
		count := len(batch.Flows)
		batch.Filter(func(i int) bool {
			identities.apply(&batch.Flows[i])
			return !isDuplicate[i]
		})
		isDuplicate = isDuplicate[count:]
		m.DuplicateCount += int64(count - len(batch.Flows))
	})
}

// forEachNearbyFlow calls visit with each flow of window and its index among those without a
// Schema, and with the index -1 for each flow of an adjacent window that is near it in time.
func (m *SourceMerger) forEachNearbyFlow(ctx context.Context, window flow.Window, visit func(f *flow.Flow, index int)) error {
	earliestEnd := window.Start() - reportingSkew
	latestStart := (window + 1).Start() + reportingSkew
	flowCount := 0
	return spool.ForEachBatch(ctx, m.flows.Parts(window-1, window, window+1), 1, func(_ int, batch *flow.Batch) error {
		if batch.Schema != nil {
			return nil
		}
		for i := range batch.Flows {
			f := &batch.Flows[i]
			index := -1
			if f.Window() == window {
				index = flowCount
				flowCount++
			}
			if f.HasTraits(flow.HasAddrs|flow.HasPorts) && f.End >= earliestEnd && f.Start <= latestStart {
				visit(f, index)
			}
		}
		return nil
	})
}

// candidateFlow holds the fields that determine whether a flow duplicates another.
type candidateFlow struct {
	hash, packets uint64
	start, end    int64
	index         int
	// series is nil unless more than two flows have these endpoints.
	series    *flowSeries
	source    flow.FileID
	scope     flow.Scope
	precision precision
	layer     flow.Layer
}

// flowSeries is the time range of one source's flows with equal endpoints, each within
// maxSensorSkew of the previous one, as in a flood from a fixed port.
type flowSeries struct {
	timeRange
	flowCount int
}

// precedes reports whether other continues s, as it does in the next file of one log. Two sources
// that logged the same series overlap instead.
func (s *flowSeries) precedes(other *flowSeries) bool {
	return s.flowCount+other.flowCount > 2 && s.last <= other.first && s.first < other.last
}

// assignSeries sets the series of candidates, which have equal endpoints and are sorted by start time.
func assignSeries(candidates []candidateFlow) {
	latestSeries := make(map[flow.FileID]*flowSeries)
	for i := range candidates {
		candidate := &candidates[i]
		series := latestSeries[candidate.source]
		if series == nil || candidate.start > series.last+maxSensorSkew {
			series = &flowSeries{timeRange: timeRange{candidate.start, candidate.end}}
			latestSeries[candidate.source] = series
		}
		series.last = max(series.last, candidate.end)
		series.flowCount++
		candidate.series = series
	}
}

// precision orders the flows of one connection by preference.
type precision uint8

const (
	incompleteCounters precision = iota
	longComplete
	stitchedIntervals
	shortComplete
)

func newCandidateFlow(f *flow.Flow, hash uint64, index int) candidateFlow {
	candidate := candidateFlow{
		hash: hash, packets: f.Packets(), start: f.Start, end: f.End, index: index,
		source: sourceOf(f), scope: max(f.SrcScope, f.DstScope), precision: shortComplete, layer: f.Layer,
	}
	switch {
	case f.Traits&(flow.Sampled|flow.Cumulative) != 0 || f.LacksOneDirection():
		candidate.precision = incompleteCounters
	case f.HasTraits(flow.Stitched):
		candidate.precision = stitchedIntervals
	case f.End-f.Start > maxPreferredDuration:
		candidate.precision = longComplete
	}
	return candidate
}

// supersedes reports whether c describes the connection of other, which has the same endpoints,
// and is preferred to it.
func (c *candidateFlow) supersedes(other *candidateFlow) bool {
	if c.source == other.source { // snapshots in a log that does not declare them
		return c.source != stitchedSource && c.scope == other.scope && c.start == other.start && c.end > other.end && c.packets > other.packets
	}
	skew := maxSensorSkew
	switch {
	case c.source == stitchedSource || other.source == stitchedSource:
		skew = reportingSkew
	case c.scope != other.scope && c.scope != 0 && other.scope != 0:
		return false
	case c.series != nil && (c.series.precedes(other.series) || other.series.precedes(c.series)):
		return false
	}
	if c.start > other.end+skew || other.start > c.end+skew {
		return false
	}
	return cmp.Or(cmp.Compare(c.precision, other.precision), cmp.Compare(c.packets, other.packets),
		cmp.Compare(other.layer, c.layer), cmp.Compare(other.source, c.source)) > 0
}

// isRemovable reports whether c is in the current window and, if it is stitched, whether the other
// sources account for its traffic. unstitchedPackets is their total for its endpoints, or 0 if they
// do not count packets.
func (c *candidateFlow) isRemovable(unstitchedPackets uint64) bool {
	isMostlyMissed := c.source == stitchedSource && unstitchedPackets > 0 &&
		c.packets > max(maxPacketRatio*unstitchedPackets, unstitchedPackets+maxMissedPackets)
	return c.index >= 0 && !isMostlyMissed
}

// markDuplicates sorts candidates, and sets isDuplicate at the index of each superseded one.
func markDuplicates(candidates []candidateFlow, isDuplicate []bool) {
	slices.SortFunc(candidates, func(left, right candidateFlow) int {
		if left.hash != right.hash {
			return cmp.Compare(left.hash, right.hash)
		}
		return cmp.Or(cmp.Compare(left.start, right.start), cmp.Compare(left.end, right.end))
	})
	for len(candidates) > 0 {
		count := 1
		for count < len(candidates) && candidates[count].hash == candidates[0].hash {
			count++
		}
		markSuperseded(candidates[:count], isDuplicate)
		candidates = candidates[count:]
	}
}

// markSuperseded is markDuplicates for sorted candidates with equal endpoints.
func markSuperseded(candidates []candidateFlow, isDuplicate []bool) {
	if len(candidates) > 2 {
		assignSeries(candidates)
	}
	var unstitchedPackets uint64
	for i := range candidates {
		if candidates[i].source != stitchedSource {
			unstitchedPackets += candidates[i].packets
		}
	}
	for i := range candidates {
		earlier := &candidates[i]
		for j := i + 1; j < min(len(candidates), i+maxNeighborDistance); j++ {
			later := &candidates[j]
			if later.isRemovable(unstitchedPackets) && earlier.supersedes(later) {
				isDuplicate[later.index] = true
			}
			if earlier.isRemovable(unstitchedPackets) && later.supersedes(earlier) {
				isDuplicate[earlier.index] = true
			}
		}
	}
}
