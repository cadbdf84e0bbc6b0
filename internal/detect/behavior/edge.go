package behavior

import (
	"iter"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Edge is a read-only edge of a summary with its endpoints resolved.
type Edge struct {
	*summary.Edge
	// Source is the client and Target the server. Within a window, equal hosts have equal pointers.
	Source, Target *Endpoint
	// Name is the name by which the client addressed the server or a proxy's target, and Domain is
	// its registered domain. Both are empty if unknown.
	Name, Domain string
	// IsPartial is [summary.Summary.IsPartial].
	IsPartial bool

	weight                                 float32
	index                                  uint32
	clientRank, serverRank, serviceSortKey uint32
}

// Weight returns the number of edges that this one represents: 1 unless the summary is sampled.
func (e *Edge) Weight() float64 { return float64(e.weight) }

// ClientRank returns the position of the client in the order of [Window.ByClient].
func (e *Edge) ClientRank() uint32 { return e.clientRank }

// ServiceSortKey returns the cached [summary.Service.SortKey].
func (e *Edge) ServiceSortKey() uint32 { return e.serviceSortKey }

// IsInternal reports whether both hosts are internal.
func (e *Edge) IsInternal() bool { return e.Source.Internal && e.Target.Internal }

// IsOutbound reports whether only the client is internal.
func (e *Edge) IsOutbound() bool { return e.Source.Internal && !e.Target.Internal }

// IsInbound reports whether only the server is internal.
func (e *Edge) IsInbound() bool { return !e.Source.Internal && e.Target.Internal }

// SessionCount returns the number of connections that carried data.
func (e *Edge) SessionCount() int { return int(e.ConnectionCount - e.NoPayloadCount) }

// HasOnlyProbes reports whether every connection is a probe without payload.
func (e *Edge) HasOnlyProbes() bool {
	// A probe is retransmitted a few times, and the largest UDP probes have about this size.
	const maxProbePackets, maxPacketBytes = 10, 300
	return e.ConnectionCount > 0 && e.NoPayloadCount == e.ConnectionCount && !e.UnmatchedReply && e.ClientBytes <= maxPacketBytes*e.ClientPackets &&
		(e.ClientPackets <= maxProbePackets*uint64(e.ConnectionCount) || e.Traits&flow.Sampled != 0)
}

// HasSubstantialSession reports whether a connection carried more than a
// banner, a failed login or an error page.
func (e *Edge) HasSubstantialSession() bool {
	const minBytes, minInteractiveSeconds, minInteractiveBytes = 100_000, 15 * 60, 10_000
	return uint64(e.MaxFlowBytes)+uint64(e.ContinuedBytes) >= minBytes || e.MaxFlowSeconds >= minInteractiveSeconds && e.MaxFlowBytes >= minInteractiveBytes
}

// SplitRuns yields each maximal run of consecutive edges that are equivalent to the run's first.
func SplitRuns(edges []*Edge, equivalent func(a, b *Edge) bool) iter.Seq[[]*Edge] {
	return func(yield func([]*Edge) bool) {
		for start := 0; start < len(edges); {
			end := start + 1
			for end < len(edges) && equivalent(edges[start], edges[end]) {
				end++
			}
			if !yield(edges[start:end]) {
				return
			}
			start = end
		}
	}
}

// HaveSameClient groups [Window.ByClient] by client.
func HaveSameClient(a, b *Edge) bool { return a.Source == b.Source }

// HaveSameHosts groups [Window.ByClient] by client and server.
func HaveSameHosts(a, b *Edge) bool { return a.Source == b.Source && a.Target == b.Target }

// HaveSameServer groups [Window.ByServer] by server.
func HaveSameServer(a, b *Edge) bool { return a.Target == b.Target }

// HaveSameService groups [Window.ByServer] by server and service.
func HaveSameService(a, b *Edge) bool {
	return a.Target == b.Target && a.serviceSortKey == b.serviceSortKey
}

// EdgeSet is an immutable set of the edges of one window. The zero value is empty.
type EdgeSet struct{ words []uint64 }

// Contains reports whether edge is in the set.
func (s EdgeSet) Contains(edge *Edge) bool {
	wordIndex := int(edge.index / 64)
	return wordIndex < len(s.words) && s.words[wordIndex]&(1<<(edge.index%64)) != 0
}

// Union returns a set that also contains edges.
func (s EdgeSet) Union(edges []*Edge) EdgeSet {
	if len(edges) == 0 {
		return s
	}
	words := slices.Clone(s.words)
	for _, edge := range edges {
		wordIndex := int(edge.index / 64)
		for len(words) <= wordIndex {
			words = append(words, 0)
		}
		words[wordIndex] |= 1 << (edge.index % 64)
	}
	return EdgeSet{words}
}
