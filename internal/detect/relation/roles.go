package relation

import (
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

// Flow logs rarely name workloads, and a subnet holds many, so a host's role is
// inferred from the relationships that it has had since it started. Each gives
// features to its two hosts, and hosts that share their rare features are peers.

const (
	// A relationship shows a role if it began this early in the life of one of its hosts.
	maxRoleOnsetHours = 2
	// A rollout reaches every running host within this many seconds.
	rolloutSeconds = 2 * 60 * 60
	// A group has adopted a destination if this fraction of its running hosts has.
	minAdoptedRatio = 0.9
	// At most this many hosts are compared with one.
	maxComparisons = 200
)

// feature is a property of a host.
type feature struct {
	kind featureKind
	// service is a service's sort key, and subject a destination, a client or a group.
	service uint32
	subject uint64
}

type featureKind uint8

const (
	usesService featureKind = iota
	usesDestination
	offersService
	servesClient
	inPeerGroup
)

// profile describes one internal host.
type profile struct {
	behavior.Span
	host     behavior.Endpoint
	features []feature
}

type roles struct {
	profiles map[uint64]*profile
	// members lists the ids of the hosts that have a feature.
	members map[feature][]uint64
}

func inferRoles(relationships []*Relationship) *roles {
	inferredRoles := &roles{profiles: make(map[uint64]*profile), members: make(map[feature][]uint64)}
	type membership struct {
		hostID uint64
		feature
	}
	recordedSet := make(map[membership]bool)
	addHost := func(host *behavior.Endpoint, r *Relationship, features ...feature) {
		current := inferredRoles.profiles[host.ID]
		if current == nil {
			current = &profile{host: *host}
			inferredRoles.profiles[host.ID] = current
			features = append(features, feature{kind: inPeerGroup, subject: host.PeerGroupID})
		}
		current.Extend(&r.Span)
		for _, f := range features {
			if (f.kind == inPeerGroup || r.showsRole()) && !recordedSet[membership{host.ID, f}] {
				recordedSet[membership{host.ID, f}] = true
				current.features = append(current.features, f)
				inferredRoles.members[f] = append(inferredRoles.members[f], host.ID)
			}
		}
	}
	for _, r := range relationships {
		if !r.Established || !r.Client.Internal {
			continue
		}
		service := r.Service.SortKey()
		addHost(&r.Client, r, feature{usesService, service, uint64(newScope(r.IsExternal()))}, feature{usesDestination, service, r.siteKey()})
		if !r.IsExternal() {
			addHost(&r.Server, r, feature{offersService, service, 0}, feature{servesClient, service, r.Client.EntityID})
		}
	}
	return inferredRoles
}

func (r *Relationship) showsRole() bool {
	onset := &r.Onset
	isOriginal := onset.Known || onset.ClientHours < maxRoleOnsetHours || !r.IsExternal() && onset.ServerHours < maxRoleOnsetHours
	return isOriginal && !behavior.HasRole(r.Service, behavior.Admin)
}

// MeasureSimilarity returns 1 for two internal hosts of one role and 0 for unrelated
// ones. It ignores the use of service, which is what the caller is assessing.
func (x *Index) MeasureSimilarity(a, b *behavior.Endpoint, service summary.Service) float64 {
	const unrelatedCosine, peerCosine = 0.45, 0.75
	if a.HasWorkload && b.HasWorkload || a.ID == b.ID {
		return behavior.Indicator(a.EntityID == b.EntityID)
	}
	inferredRoles := x.roles()
	first := inferredRoles.profiles[a.ID]
	second := inferredRoles.profiles[b.ID]
	if first == nil || second == nil {
		return 0
	}
	// A feature's weight is its inverse frequency. One that no other host has is noise.
	computeWeight := func(f feature) float64 {
		memberCount := len(inferredRoles.members[f])
		if memberCount < 2 || f.service == service.SortKey() && f.kind == usesDestination {
			return 0
		}
		return math.Log(float64(len(inferredRoles.profiles)+1) / float64(memberCount))
	}
	if len(first.features) > len(second.features) {
		first, second = second, first
	}
	var shared, firstTotal, secondTotal float64
	for _, f := range second.features {
		secondTotal += computeWeight(f)
	}
	for _, f := range first.features[:min(len(first.features), maxComparisons)] {
		weight := computeWeight(f)
		firstTotal += weight
		if weight > 0 && slices.Contains(second.features, f) {
			shared += weight
		}
	}
	if shared == 0 {
		return 0
	}
	return behavior.Ramp(shared/math.Sqrt(firstTotal*secondTotal), unrelatedCosine, peerCosine)
}

// MeasurePeerPrecedent returns the confidence, from 0 to 1, that r only repeats what is
// normal for its hosts: an earlier client of the destination has the client's role, or
// an earlier server of the client has the server's.
func (x *Index) MeasurePeerPrecedent(r *Relationship) float64 {
	precedent := 0.0
	comparisonCount := 0
	compare := func(other *Relationship, a, b *behavior.Endpoint) {
		// A relationship that was itself new may be an attack.
		isEarlier := other.Onset.Known || other.FirstStart < r.FirstStart && other.Onset.ClientHours < behavior.DayHours
		if other != r && other.Established && isEarlier && precedent < 1 && comparisonCount < maxComparisons {
			comparisonCount++
			precedent = max(precedent, x.MeasureSimilarity(a, b, r.Service))
		}
	}
	for _, other := range x.ListBySite(r) {
		if other.Client.Internal && other.Client.ID != r.Client.ID {
			compare(other, &r.Client, &other.Client)
		}
	}
	comparisonCount = 0
	if !r.IsExternal() {
		for _, other := range x.ListByClient(&r.Client) {
			if other.Service == r.Service && !other.IsExternal() {
				compare(other, &r.Server, &other.Server)
			}
		}
	}
	return precedent
}

// MeasureServicePrecedent returns the confidence, from 0 to 1, that a host of the client's role uses the service of r.
func (x *Index) MeasureServicePrecedent(r *Relationship) float64 {
	inferredRoles := x.roles()
	userIDs := inferredRoles.members[feature{usesService, r.Service.SortKey(), uint64(newScope(r.IsExternal()))}]
	precedent := 0.0
	for _, id := range userIDs[:min(len(userIDs), maxComparisons)] {
		if id != r.Client.ID {
			precedent = max(precedent, x.MeasureSimilarity(&r.Client, &inferredRoles.profiles[id].host, r.Service))
		}
	}
	return precedent
}

// Adoption maps a host's id to the confidence, from 0 to 1, that it acted with its whole workload.
type Adoption map[uint64]float64

// MeasureAdoption measures whether the clients of relationships are whole workloads,
// as after a rollout, and not scattered hosts, as after an intrusion. A workload is
// any set of hosts that share an unrelated feature.
func (x *Index) MeasureAdoption(relationships []*Relationship) Adoption {
	const scatteredRatio, completeRatio = 0.4, 0.75
	// Two hosts can share a feature by chance.
	const pairConfidence = 0.75
	// In a smaller network, any two hosts look like a workload.
	const minHostCount = 6
	adopters := make(map[uint64]bool)
	var span behavior.Span
	for _, r := range relationships {
		adopters[r.Client.ID] = true
		span.Extend(&r.Span)
	}
	if len(adopters) < 2 {
		return nil
	}
	inferredRoles := x.roles()
	service := relationships[0].Service.SortKey()
	isAdopted := make(map[feature]bool)
	adoption := make(Adoption)
	for id := range adopters {
		current := inferredRoles.profiles[id]
		isCovered := current != nil && slices.ContainsFunc(current.features, func(f feature) bool {
			if f.service == service && (f.kind == usesService || f.subject == relationships[0].siteKey()) {
				return false
			}
			adopted, isCached := isAdopted[f]
			if !isCached {
				adopted = inferredRoles.hasAdopted(f, adopters, &span)
				isAdopted[f] = adopted
			}
			return adopted
		})
		if isCovered {
			adoption[id] = 1
		}
	}
	confidence := behavior.Ramp(float64(len(adoption))/float64(len(adopters)), scatteredRatio, completeRatio)
	confidence *= behavior.Ramp(float64(len(inferredRoles.profiles)), minHostCount, 2*minHostCount)
	if len(adopters) == 2 {
		confidence *= pairConfidence
	}
	for id := range adoption {
		adoption[id] = confidence
	}
	return adoption
}

// hasAdopted reports whether nearly all hosts with f that ran during span are adopters.
func (r *roles) hasAdopted(f feature, adopters map[uint64]bool, span *behavior.Span) bool {
	var adoptedCount, otherCount float64
	for _, id := range r.members[f] {
		member := r.profiles[id]
		switch {
		case adopters[id]:
			adoptedCount++
		case member.End >= min(span.LastStart, span.FirstStart+rolloutSeconds) && member.FirstStart <= max(span.FirstStart, span.End-rolloutSeconds):
			otherCount++
		}
		if otherCount > float64(len(adopters)) {
			return false
		}
	}
	return adoptedCount >= max(2, minAdoptedRatio*(adoptedCount+otherCount))
}
