package relation

import (
	"slices"
	"sync"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Index is a read-only view of a graph for one evaluation. It builds each table
// on first use, and is safe for concurrent use.
type Index struct {
	// Relationships is in order of creation.
	Relationships []*Relationship

	network                    *behavior.Network
	byClient, byServer, bySite func() map[uint64][]*Relationship
	roles                      func() *roles
	typical                    func() Typical
}

// NewIndex returns an index of graph, which must not change while the index is in use.
func NewIndex(graph *Graph, network *behavior.Network) *Index {
	index := &Index{Relationships: graph.Relationships.Candidates, network: network}
	groupLazily := func(getKey func(*Relationship) uint64) func() map[uint64][]*Relationship {
		return sync.OnceValue(func() map[uint64][]*Relationship { return behavior.GroupBy(index.Relationships, getKey) })
	}
	index.byClient = groupLazily(func(r *Relationship) uint64 { return r.Client.ID })
	index.byServer = groupLazily(func(r *Relationship) uint64 { return r.Server.ID })
	index.bySite = groupLazily((*Relationship).siteKey)
	index.roles = sync.OnceValue(func() *roles { return inferRoles(index.Relationships) })
	index.typical = sync.OnceValue(index.computeTypical)
	return index
}

// FindIndex returns the index of an evaluation.
func FindIndex(evaluation *behavior.Evaluation) *Index { return evaluation.FindShared[*Index]() }

// ListByClient returns the relationships in which host is the client.
func (x *Index) ListByClient(host *behavior.Endpoint) []*Relationship { return x.byClient()[host.ID] }

// ListByServer returns the relationships in which host is the server.
func (x *Index) ListByServer(host *behavior.Endpoint) []*Relationship { return x.byServer()[host.ID] }

// ListBySite returns the relationships with the service of r, on its destination or on an adjacent external address.
func (x *Index) ListBySite(r *Relationship) []*Relationship { return x.bySite()[r.siteKey()] }

func (r *Relationship) siteKey() uint64 {
	if r.Server.Internal || r.DestinationID != r.Server.ID {
		return r.DestinationKey()
	}
	return behavior.HashSubnet(r.Server.Host) + uint64(r.Service.SortKey())
}

// IsLocal reports whether the server of r is a host of the monitored network. A private address in
// another range than the client's, which never opens a connection, is probably behind a VPN or a peering.
func (x *Index) IsLocal(r *Relationship) bool {
	if r.IsExternal() {
		return false
	}
	// A reply that was taken for a request has an ephemeral port.
	isRequest := func(other *Relationship) bool {
		return other.Service.Port != 0 && other.Service.Port < flow.FirstEphemeralPort
	}
	return r.Server.HasWorkload || behavior.HashAddressPool(r.Server.Host) == behavior.HashAddressPool(r.Client.Host) ||
		slices.ContainsFunc(x.ListByClient(&r.Server), isRequest)
}

// IsFailover reports whether the hosts of r have swapped roles: its client had been the server of that
// service for the other, as a database's primary is for its replica.
func (x *Index) IsFailover(r *Relationship) bool {
	return !r.IsExternal() && !behavior.HasRole(r.Service, behavior.Admin|behavior.Web) &&
		slices.ContainsFunc(x.ListByClient(&r.Server), func(other *Relationship) bool {
			return other.Server.ID == r.Client.ID && other.Service == r.Service && other.IsOriginal() && other.FirstStart < r.FirstStart
		})
}

// IsOriginal reports whether r has carried data, and may have existed for as long as its client.
func (r *Relationship) IsOriginal() bool { return r.Established && r.Onset.Novelty() < 0.3 }

// MeasureLongStanding returns the confidence, from 0 to 1, that r belongs to the network's
// configuration: its novelty is low, and the clients of its destination have been observed for days.
func (x *Index) MeasureLongStanding(r *Relationship, novelty float64) float64 {
	const minHours, fullHours = behavior.DayHours + 5, 2 * behavior.DayHours
	span := r.Span
	users := x.ListBySite(r)
	for _, other := range users[max(0, len(users)-maxComparisons):] {
		span.Extend(&other.Span)
		client := x.roles().profiles[other.Client.ID]
		if client != nil {
			span.Extend(&client.Span)
		}
	}
	hours := span.Seconds()/float64(summary.WindowSeconds) + float64(x.network.Supplied.HourCount())
	isOld := 1 - behavior.Ramp(novelty, 0.1, 0.3)
	return isOld * behavior.Ramp(hours, minHours, fullHours)
}

// Typical holds the medians over the relationships of internal clients.
type Typical struct{ OpenRatio, CallsPerHour float64 }

// MeasureTypical returns the medians, for comparison in evidence.
func (x *Index) MeasureTypical() Typical { return x.typical() }

func (x *Index) computeTypical() Typical {
	var openRatios, rates []float64
	for _, r := range x.Relationships {
		if r.Client.Internal {
			openRatios = append(openRatios, r.MeasureOpenRatio())
			rates = append(rates, r.Calls.Count/float64(r.ActiveHours))
		}
	}
	if len(openRatios) == 0 {
		return Typical{}
	}
	slices.Sort(openRatios)
	slices.Sort(rates)
	return Typical{OpenRatio: openRatios[len(openRatios)/2], CallsPerHour: rates[len(rates)/2]}
}
