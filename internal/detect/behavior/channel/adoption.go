package channel

import (
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// A worm's victim calls its controller within this many seconds of being reached.
const maxInfectionSeconds = 30 * 60

// covertSignals are the signals that a rollout does not explain, and the fraction of their points that remains.
var covertSignals = map[string]float64{
	jitterSignal: 1, failureSignal: 1, unnamedSignal: 1, plaintextSignal: 1,
	uncommonPortSignal: 1.0 / 3, // managed databases and brokers have such ports
}

// addAdoption subtracts the evidence that whole workloads use the channel's destination. A new
// destination stays listed, and is serious if the channel is covert, as one from a poisoned image is.
func (s *Scorer) addAdoption(c *Channel) {
	const signal = "whole workloads do the same"
	adoption := s.measureAdoption(c)
	if c.Novelty <= 0.5 || !c.Onset.NewDestination {
		c.Score.Add(signal, -adoptionDiscount*adoption)
		return
	}
	covertPoints := 0.0
	for _, contribution := range c.Score {
		weight := covertSignals[contribution.Signal]
		if contribution.Signal == jitterSignal {
			weight *= 1 - c.MeasureOpenRatio() // a connection pool randomizes the lifetime of its connections
		}
		covertPoints += weight * contribution.Points
	}
	c.Score.Add(signal, -adoption*max(0, c.Score.Total()-finding.LowScore-covertPoints))
}

// measureAdoption returns the confidence, from 0 to 1, that the client acted with its whole workload.
func (s *Scorer) measureAdoption(c *Channel) float64 {
	// A rotation may include a stray call of the same size.
	r := behavior.MaxBy(c.Members, func(member *relation.Relationship) float64 { return member.Calls.Count })
	adoption, isCached := s.adoptions[r.DestinationKey()]
	if !isCached {
		adoption = s.measureUsersAdoption(s.ListBySite(r))
		s.adoptions[r.DestinationKey()] = adoption
	}
	if adoption[r.Client.ID] > 0 || r.Domain != "" || r.Server.Internal || c.Novelty == 0 {
		return adoption[r.Client.ID]
	}
	// Without a name, a service's other addresses show only by their pool and their equal calls.
	sizeClass := math.Round(math.Log2(max(1, r.Calls.Sizes.GeometricMean())))
	key := summary.MixHash(hashPoolService(r), uint64(sizeClass))
	adoption, isCached = s.adoptions[key]
	if !isCached {
		adoption = s.measureUsersAdoption(behavior.Filter(s.byPoolService()[hashPoolService(r)], func(other *relation.Relationship) bool {
			return other.Calls.Sizes.Count >= behavior.PollingAttempts && math.Abs(math.Log2(other.Calls.Sizes.GeometricMean())-sizeClass) <= 1
		}))
		s.adoptions[key] = adoption
	}
	return adoption[r.Client.ID]
}

func hashPoolService(r *relation.Relationship) uint64 {
	return summary.MixHash(r.PoolID(), uint64(r.Service.SortKey()))
}

func (s *Scorer) measureUsersAdoption(users []*relation.Relationship) relation.Adoption {
	adoption := s.MeasureAdoption(users)
	if len(adoption) > 0 && s.isSpreading(users) {
		return nil
	}
	return adoption
}

// isSpreading reports whether most users began just after another user's first connection to them.
func (s *Scorer) isSpreading(users []*relation.Relationship) bool {
	starts := make(map[uint64]int64)
	for _, r := range users {
		start, exists := starts[r.Client.ID]
		if !exists || r.FirstStart < start {
			starts[r.Client.ID] = r.FirstStart
		}
	}
	reachedCount := 0
	for _, r := range users {
		isReached := r.FirstStart == starts[r.Client.ID] && !r.Onset.AtStartup &&
			slices.ContainsFunc(s.ListByServer(&r.Client), func(access *relation.Relationship) bool {
				sourceStart, isUser := starts[access.Client.ID]
				delay := r.FirstStart - access.FirstStart
				return isUser && access.Established && !access.IsOriginal() && sourceStart <= access.FirstStart && delay >= 0 && delay <= maxInfectionSeconds
			})
		reachedCount += int(behavior.Indicator(isReached))
	}
	return 2*reachedCount >= len(starts)
}
