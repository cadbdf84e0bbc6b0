// Package summary aggregates the flows of one window into a mergeable summary.
//
// A [Summary] holds one [Edge] per client, server and service. Adding flows and merging
// summaries are associative and commutative, even above the capacity, so the result is
// independent of thread count, record order and distribution over machines.
//
// A summary is not safe for concurrent use.
package summary

import (
	"maps"
	"math"
	"runtime"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// DefaultCapacity is the edge count up to which a summary is exact. A summary of this capacity
// uses at most about 100 MB.
const DefaultCapacity = 150_000

// Summary aggregates the flows of one window.
type Summary struct {
	Window flow.Window
	Totals Totals

	capacity int
	edges    []Edge
	// slots is an open-addressing hash index: each slot holds an index into edges plus one, or 0 if
	// empty.
	slots []uint32
	// samples and rareSamples define which edges are kept after the capacity has been exceeded.
	samples     [2]stratifiedSample
	rareSamples [2]rareSample
	bulkEdges   bulkSample
	// isFinished is set if nothing has been added since finishSampling, which derives the next two fields.
	isFinished    bool
	bulkHashes    map[uint64]bool
	bulkOnlyEdges []Edge

	lookups map[LookupKey]*Lookup
}

// Totals holds a window's exact flow counts, unaffected by edge sampling.
type Totals struct {
	FlowCount int64 `cbor:"Flows"`
	// The counts of flows that lack each field, and of sampled flows.
	MissingAddrsCount    int64 `cbor:"NoAddrs"`
	MissingPortsCount    int64 `cbor:"NoPorts"`
	MissingCountersCount int64 `cbor:"NoCounters"`
	SampledCount         int64 `cbor:"Sampled"`
	// EvictedLookupCount counts the lookups that exceeded LookupCapacity.
	EvictedLookupCount int64 `cbor:"EvictedLookups,omitempty"`
	// OneSidedCount counts the established connections of which only one direction was recorded.
	OneSidedCount int64 `cbor:"OneSided,omitempty"`
}

// Add adds the counts of other to t.
func (t *Totals) Add(other Totals) {
	t.FlowCount += other.FlowCount
	t.MissingAddrsCount += other.MissingAddrsCount
	t.MissingPortsCount += other.MissingPortsCount
	t.MissingCountersCount += other.MissingCountersCount
	t.SampledCount += other.SampledCount
	t.EvictedLookupCount += other.EvictedLookupCount
	t.OneSidedCount += other.OneSidedCount
}

func (t *Totals) countFlow(record *flow.Flow) {
	t.FlowCount++
	if !record.HasTraits(flow.HasAddrs) {
		t.MissingAddrsCount++
		return
	}
	if !record.HasTraits(flow.HasDstPort) && (record.Proto.HasPorts() || !record.HasTraits(flow.HasProto)) {
		t.MissingPortsCount++
	}
	if !record.HasTraits(flow.HasBytes) {
		t.MissingCountersCount++
	}
	if record.HasTraits(flow.Sampled) {
		t.SampledCount++
	}
	if record.LacksOneDirection() {
		t.OneSidedCount++
	}
}

// New returns an empty summary that is exact up to capacity edges.
func New(window flow.Window, capacity int) *Summary {
	const initialSlotCount = 256
	return &Summary{Window: window, capacity: capacity, slots: make([]uint32, initialSlotCount), bulkEdges: make(bulkSample)}
}

// Reset empties the summary and assigns it to window, keeping its allocated memory.
func (s *Summary) Reset(window flow.Window) {
	clear(s.slots)
	clear(s.bulkEdges)
	*s = Summary{Window: window, capacity: s.capacity, edges: s.edges[:0], slots: s.slots, bulkEdges: s.bulkEdges}
}

// Len returns the number of edges in memory.
func (s *Summary) Len() int { return len(s.edges) }

// Add aggregates flows, which must belong to the summary's window.
func (s *Summary) Add(flows []flow.Flow, assets AssetKeys) {
	s.isFinished = false
	var start int64
	if s.Window != flow.UntimedWindow {
		start = s.Window.Start()
	}
	var keys [prefetchBatchSize]Key
	var hashes [prefetchBatchSize]uint64
	for chunk := range slices.Chunk(flows, prefetchBatchSize) {
		for i := range chunk {
			keys[i] = KeyOf(&chunk[i])
		}
		for i := range chunk {
			hashes[i] = keys[i].Hash()
		}
		s.prefetchEdges(hashes[:len(chunk)])
		for i := range chunk {
			record := &chunk[i]
			s.Totals.countFlow(record)
			if record.Traits&(flow.HasAddrs|flow.Tunnel) != flow.HasAddrs {
				continue
			}
			client, server := assets.lookup(record.SrcAsset), assets.lookup(record.DstAsset)
			if edge := s.findOrAddEdge(&keys[i], hashes[i]); edge != nil {
				edge.addFlow(record, start, client, server)
			}
			if isBulk(record) {
				s.findOrAddBulkEdge(&keys[i], hashes[i], computeSizeClass(record)).addFlow(record, start, client, server)
			}
		}
	}
}

// prefetchBatchSize is the number of flows whose edges are prefetched together.
const prefetchBatchSize = 32

// prefetchEdges loads the edges in the first slots of hashes, so that their cache misses
// overlap. It does not modify the summary.
func (s *Summary) prefetchEdges(hashes []uint64) {
	if len(s.edges) == 0 {
		return
	}
	var sum uint64
	for _, hash := range hashes {
		edge := &s.edges[max(1, s.slots[hash&uint64(len(s.slots)-1)])-1]
		sum += uint64(edge.Client.Addr[0]) + uint64(edge.SlowFlowCount) + edge.Ticks[2] + edge.hash // one load per cache line
	}
	runtime.KeepAlive(sum)
}

// Merge adds other, which must have the same window and capacity, to s.
func (s *Summary) Merge(other *Summary) {
	s.Totals.Add(other.Totals)
	s.mergeLookups(other)
	s.isFinished = false
	if other.IsSampled() {
		s.beginSampling()
		for side := range s.samples {
			s.samples[side].intersect(&other.samples[side])
			s.rareSamples[side].intersect(&other.rareSamples[side])
		}
	}
	for _, edge := range other.bulkEdges {
		s.findOrAddBulkEdge(&edge.Key, edge.hash, edge.SizeClass).merge(&edge.Edge)
	}
	for i := range other.edges {
		otherEdge := &other.edges[i]
		if edge := s.findOrAddEdge(&otherEdge.Key, otherEdge.hash); edge != nil {
			edge.merge(otherEdge)
		}
	}
}

// Edges returns the edges in unspecified order. The slice is valid until the summary changes.
// Even if [Summary.IsSampled] is true, each edge's counts are exact, unless [Summary.IsPartial].
func (s *Summary) Edges() []Edge {
	s.finishSampling()
	// The spare capacity of s.edges holds the additional edges, which are not indexed.
	s.edges = slices.Grow(s.edges, len(s.bulkOnlyEdges))
	return append(s.edges, s.bulkOnlyEdges...)
}

// IsPartial reports whether the edge at index in [Summary.Edges] is kept only for its bulk flows.
// It lacks its other flows, and is absent from the windows in which it has only those.
func (s *Summary) IsPartial(index int) bool { return index >= len(s.edges) }

// DeleteEdges removes the edges whose key satisfies matches.
func (s *Summary) DeleteEdges(matches func(*Key) bool) {
	s.finishSampling()
	isMatched := func(edge Edge) bool { return matches(&edge.Key) }
	s.edges = slices.DeleteFunc(s.edges, isMatched)
	s.bulkOnlyEdges = slices.DeleteFunc(s.bulkOnlyEdges, isMatched)
	maps.DeleteFunc(s.bulkEdges, func(_ uint64, edge *bulkEdge) bool { return matches(&edge.Key) })
	clear(s.slots)
	s.rebuildIndex()
}

// findOrAddEdge returns the edge with key, adding it if needed. It returns nil if the sample
// excludes key.
func (s *Summary) findOrAddEdge(key *Key, hash uint64) *Edge {
	mask := uint64(len(s.slots) - 1)
	slot := hash & mask
	for ; s.slots[slot] != 0; slot = (slot + 1) & mask {
		if edge := &s.edges[s.slots[slot]-1]; edge.hash == hash && edge.Key == *key {
			return edge
		}
	}
	if s.IsSampled() && !s.admits(key, hash) {
		return nil
	}
	// The headroom amortizes the cost of downsampling.
	limit := maxKeptEdges(s.capacity) + s.capacity/4 + 1
	switch {
	case len(s.edges) >= limit:
		s.downsample()
		return s.findOrAddEdge(key, hash)
	case len(s.edges) >= len(s.slots)/2:
		s.slots = make([]uint32, 2*len(s.slots))
		s.rebuildIndex()
		return s.findOrAddEdge(key, hash)
	case len(s.edges) == cap(s.edges) && len(s.edges) > limit/8:
		// Grow to the limit in one step, because growing holds both arrays at once. Unlike slices.Grow,
		// make does not touch the unused pages.
		s.edges = append(make([]Edge, 0, limit), s.edges...)
	case len(s.edges) == cap(s.edges):
		s.edges = append(make([]Edge, 0, 2*len(s.edges)), s.edges...) // append would grow by only a quarter
	}
	s.edges = append(s.edges, Edge{Key: *key, hash: hash, FirstStart: math.MaxUint16})
	s.slots[slot] = uint32(len(s.edges))
	return &s.edges[len(s.edges)-1]
}

// rebuildIndex fills slots, which must be zeroed.
func (s *Summary) rebuildIndex() {
	mask := uint64(len(s.slots) - 1)
	for i := range s.edges {
		slot := s.edges[i].hash & mask
		for s.slots[slot] != 0 {
			slot = (slot + 1) & mask
		}
		s.slots[slot] = uint32(i + 1)
	}
}
