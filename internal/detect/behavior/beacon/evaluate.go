package beacon

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/channel"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

const (
	// A weaker pattern is no channel, whatever its destination.
	minPatternPoints = 1
	// The calls of one implant differ in mean size by at most this factor between its addresses.
	maxRotationSizeRatio = 1.15
	// A service balances load within one address pool, and an implant rotates over at least this many.
	minRotationPools = 3
	// An address that more hosts use is not an implant's.
	maxRotationClients = 20
)

func evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	scorer := channel.NewScorer(evaluation)
	var suspicious []*channel.Channel
	const chunkSize = 256
	for _, candidate := range parallel.Map(listMemberships(scorer.Index), chunkSize, findPattern) {
		if candidate == nil {
			continue
		}
		scorer.AddDestination(candidate)
		scorer.AddBenignCauses(candidate)
		if candidate.Score.Severity() != 0 {
			suspicious = append(suspicious, candidate)
		}
	}
	return behavior.Map(channel.Group(suspicious), func(group []*channel.Channel) behavior.Finding {
		foundFinding, strongestChannel := scorer.BuildFinding(evaluation.Network, group)
		foundFinding.Reason = selectReason(strongestChannel)
		return foundFinding
	})
}

// listMemberships returns the relationships of each possible channel.
func listMemberships(index *relation.Index) (memberships [][]*relation.Relationship) {
	namedRelationships := behavior.Filter(index.Relationships, func(r *relation.Relationship) bool { return r.Domain != "" })
	hashDomain := func(r *relation.Relationship) uint64 { return summary.MixHash(r.Client.ID, r.DestinationKey()) }
	byDomain := behavior.GroupBy(namedRelationships, hashDomain)
	for i, r := range index.Relationships {
		members := byDomain[hashDomain(r)]
		switch {
		case len(members) < 2 && channel.IsCandidate(r):
			memberships = append(memberships, index.Relationships[i:i+1:i+1])
		case len(members) >= 2 && members[0] == r && !r.Onset.Approved:
			memberships = append(memberships, members) // one domain on several addresses
		}
	}
	return append(memberships, listRotations(index)...)
}

// findPattern returns the channel of members, or nil if its calls have too weak a pattern.
func findPattern(members []*relation.Relationship) *channel.Channel {
	candidate := channel.New(members...)
	if candidate.Score.Total() < minPatternPoints || candidate.IsRotating() && candidate.Period == 0 {
		return nil
	}
	return candidate
}

func selectReason(c *channel.Channel) string {
	switch {
	case c.IsRotating():
		return reasonRotating
	case behavior.HasRole(c.Service, behavior.Proxy), c.Server.Internal && c.IsExternal():
		return reasonProxy
	case behavior.HasRole(c.Service, behavior.Common|behavior.Web):
		return reasonStandardPort
	}
	return reasonNonStandardPort
}

// listRotations returns the sets of relationships that may be one channel: one
// client's calls of one size, to one service on several rare external addresses.
func listRotations(index *relation.Index) (rotations [][]*relation.Relationship) {
	rare := behavior.Filter(index.Relationships, func(r *relation.Relationship) bool {
		return r.Client.Internal && !r.Server.Internal && !r.Onset.Known && !behavior.IsVendorDomain(r.Domain) && r.Calls.Sizes.Count > 0 &&
			!behavior.HasRole(r.Service, behavior.Polled) && len(index.ListByServer(&r.Server)) <= maxRotationClients
	})
	hashUsage := func(r *relation.Relationship) uint64 {
		return summary.MixHash(r.Client.ID, uint64(r.Service.SortKey()))
	}
	byUsage := behavior.GroupBy(rare, hashUsage)
	for _, r := range rare {
		relationships := byUsage[hashUsage(r)]
		if relationships[0] != r || len(relationships) < 2 {
			continue
		}
		for _, members := range clusterBySize(relationships) {
			slices.SortStableFunc(members, func(a, b *relation.Relationship) int { return cmp.Compare(a.FirstStart, b.FirstStart) })
			if isRotation(members) {
				rotations = append(rotations, members)
			}
		}
	}
	return rotations
}

// isRotation reports whether members, in time order, share their calls among providers, or among the addresses of a new one.
func isRotation(members []*relation.Relationship) bool {
	// Otherwise the busiest address is a channel on its own, and the rest are coincidences.
	const maxCallRatio = 0.7
	var totalCount, maxCount float64
	for _, member := range members {
		totalCount += member.Calls.Count
		maxCount = max(maxCount, member.Calls.Count)
	}
	isNewPool := members[0].Onset.NewPool && members[0].Onset.Novelty() > 0.5
	return maxCount <= maxCallRatio*totalCount && (isNewPool || len(behavior.GroupBy(members, (*relation.Relationship).PoolID)) >= minRotationPools)
}

// clusterBySize splits relationships wherever consecutive mean sizes differ by more than maxRotationSizeRatio.
func clusterBySize(relationships []*relation.Relationship) (clusters [][]*relation.Relationship) {
	getSize := func(r *relation.Relationship) float64 { return r.Calls.Sizes.GeometricMean() }
	sortedRelationships := slices.SortedStableFunc(slices.Values(relationships), func(a, b *relation.Relationship) int { return cmp.Compare(getSize(a), getSize(b)) })
	start := 0
	for end := 1; end <= len(sortedRelationships); end++ {
		if end == len(sortedRelationships) || getSize(sortedRelationships[end]) > maxRotationSizeRatio*getSize(sortedRelationships[end-1]) {
			clusters = append(clusters, sortedRelationships[start:end])
			start = end
		}
	}
	return clusters
}
