// Package relation learns which hosts use which services.
//
// A [Graph] follows every relationship, which is the traffic from one client to
// one service of one server, and records how surprising it was when it began.
// What is known about hosts, workloads and destinations is kept in the baseline,
// so it survives in model files and beyond the lookback window. An [Index]
// answers the questions that need all relationships, such as which hosts are peers.
package relation

import (
	"math"
	"math/bits"
	"runtime"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// capacity bounds a graph at about 120 MB.
	capacity = 250_000
	// A service with this many external users is public, and further ones are not followed.
	maxExternalClients = 16
)

// Graph holds a bounded number of relationships. It is not safe for concurrent use.
type Graph struct {
	Relationships behavior.Tracker[uint64, *Relationship]
	// NoveltyRates averages, by scope, whether a client had a new destination in an hour.
	NoveltyRates [scopeCount]behavior.Mean
}

// NewGraph returns an empty graph.
func NewGraph() *Graph {
	return &Graph{Relationships: behavior.NewTracker[uint64](math.Inf(1), capacity, (*Relationship).retentionPriority)}
}

// Clone returns a deep copy.
func (g *Graph) Clone() *Graph {
	return &Graph{Relationships: g.Relationships.Clone(), NoveltyRates: g.NoveltyRates}
}

// Observe adds the edges of the next window that no detector accounts for.
func (g *Graph) Observe(observation *behavior.Observation) {
	if !observation.HasTime {
		return
	}
	known := newKnowledge(observation, g)
	for edges := range behavior.SplitRuns(observation.ByServer, behavior.HaveSameService) {
		if !edges[0].UnmatchedReply {
			g.observeService(known, edges)
		}
	}
	known.recordPendingKeys()
	known.updateNoveltyRates()
	known.countNewSites()
}

// observeService takes the edges to one service of one server.
func (g *Graph) observeService(known *knowledge, edges []*behavior.Edge) {
	isPublic := false
	for i, edge := range edges {
		if i%prefetchCount == 0 {
			g.prefetchRelationships(edges[i:min(len(edges), i+prefetchCount)])
		}
		switch {
		case known.Attributed.Contains(edge):
		case edge.Source.Internal:
			g.observeEdge(known, edge)
		case edge.Target.Internal && !isPublic && carriesData(edge):
			isPublic = known.isPublic(edge)
			if !isPublic {
				g.observeEdge(known, edge)
			}
		}
	}
}

// prefetchCount is the number of edges whose relationships are prefetched together.
const prefetchCount = 16

// prefetchRelationships loads the relationships of edges, so that their cache misses overlap.
func (g *Graph) prefetchRelationships(edges []*behavior.Edge) {
	if len(edges) == 1 {
		return
	}
	var keys [prefetchCount]uint64
	for i, edge := range edges {
		keys[i] = hashEdge(edge)
	}
	g.Relationships.Prefetch(keys[:len(edges)])
	var sum float64
	for _, key := range keys[:len(edges)] {
		if r, isFound := g.Relationships.FindLatest(key); isFound {
			sum += float64(r.ActiveHours+len(r.Domain)+r.Calls.TickCount) + r.SentBytes + r.Calls.Count
		}
	}
	runtime.KeepAlive(sum)
}

func hashEdge(edge *behavior.Edge) uint64 {
	return summary.MixHash(edge.Source.ID+uint64(edge.ServiceSortKey()), edge.Target.ID)
}

// findRelationship returns the relationship of edge and its key. Names come and go
// with DNS caches, so the first relationship with a service of an address holds its
// unnamed traffic too. Further domains there, and all behind a proxy, have their own.
func (g *Graph) findRelationship(edge *behavior.Edge) (foundRelationship *Relationship, key uint64, isByDomain bool) {
	key = hashEdge(edge)
	foundRelationship, _ = g.Relationships.FindLatest(key)
	if !hasExternalName(edge) || edge.Traits&flow.Proxied == 0 && (foundRelationship == nil || foundRelationship.Domain == "" || foundRelationship.Domain == edge.Domain) {
		return foundRelationship, key, false
	}
	key = summary.MixHash(key, uint64(edge.DomainHash))
	foundRelationship, _ = g.Relationships.FindLatest(key)
	return foundRelationship, key, true
}

func (g *Graph) observeEdge(known *knowledge, edge *behavior.Edge) {
	current, key, isByDomain := g.findRelationship(edge)
	exists := current != nil
	if !exists {
		current = &Relationship{Client: *edge.Source, Server: *edge.Target, Service: edge.Service}
	}
	if current.Domain == "" && (!exists || hasExternalName(edge)) {
		current.setDestination(edge, isByDomain)
	}
	if !exists {
		current.Onset = known.describeOnset(current, edge)
		g.Relationships.Insert(known.Observation, key, current)
		if current.IsExternal() && behavior.HasRole(current.Service, behavior.Web) && !current.Onset.Known {
			known.webVisits = append(known.webVisits, current)
		}
	}
	wasEstablished := current.Established
	current.addEdge(known.Window, edge)
	// A full baseline evicts what was recorded least often. Recording at powers of
	// two retains lasting relationships, and saves the lookups of most windows.
	if current.Established && (!wasEstablished || bits.OnesCount(uint(current.ActiveHours)) == 1) {
		known.recordEstablished(current)
	} else if !exists {
		known.recordAttempt(current)
	}
}

// hasExternalName reports whether edge has the name of a destination outside the network.
func hasExternalName(edge *behavior.Edge) bool {
	return edge.Domain != "" && edge.Source.Internal && (!edge.Target.Internal || edge.Traits&flow.Proxied != 0)
}

// carriesData reports whether edge holds more than connection attempts.
func carriesData(edge *behavior.Edge) bool { return edge.SessionCount() > 0 || edge.ContinuedBytes > 0 }
