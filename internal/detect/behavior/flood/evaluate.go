package flood

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

const (
	// No legitimate client reaches this multiple of Threshold.Rate.
	extremeFactor = 10
	// A flood of this multiple of Threshold.Volume overloads a server.
	severeFactor = 100
	// Batch jobs and crawlers also burst, so requests from internal hosts need this multiple.
	internalFactor = 2
	// Bursts at most this many hours apart are one flood.
	maxGapHours = 2
	// A client depends on a service that it uses heavily in over one of this many hours.
	usageHourDivisor = 5
	// Even the smallest web server tolerates fewer concurrent slow connections than this.
	minConcurrency = 25
	// A burst with this fraction of the server's connections dominates its traffic.
	minDominantRatio = 0.5
)

func (d *detector) Evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	byLoadKey := behavior.GroupBy(d.Bursts.Candidates, (*burst).loadKey)
	floods := behavior.Filter(d.Bursts.Candidates, func(candidate *burst) bool {
		return d.config.isFlood(evaluation.Network, candidate, byLoadKey[candidate.loadKey()])
	})
	// A flooded proxy forwards the load, which does not make it an attacker.
	byTarget := behavior.GroupBy(floods, func(candidate *burst) uint64 { return candidate.Target.ID })
	floods = behavior.Filter(floods, func(candidate *burst) bool {
		return !slices.ContainsFunc(byTarget[candidate.Sources[0].ID], func(cause *burst) bool {
			return cause.FirstWindow == candidate.FirstWindow && cause.Sources[0].ID != candidate.Target.ID
		})
	})
	groups := behavior.GroupCandidates(floods, maxGapHours, func(candidate *burst) []uint64 { return []uint64{candidate.Target.EntityID} })
	return behavior.Map(groups, func(group []*burst) behavior.Finding { return d.config.buildFinding(evaluation.Network, group) })
}

// estimateBaselineRate returns the server's normal load per second, and whether it was learned from other
// windows. It ignores the outlierCount heaviest hours.
func estimateBaselineRate(network *behavior.Network, candidate *burst, outlierCount int) (rate float64, isLearned bool) {
	if !candidate.HasTime() || network.HourCount() <= behavior.WarmUpHours {
		return candidate.MedianRate, false
	}
	return network.EstimateLoad(candidate.loadKey(), outlierCount) / float64(summary.WindowSeconds), true
}

// findOwnSpan returns the time that is no baseline for candidate: its episode, unless that may have always been there.
func findOwnSpan(network *behavior.Network, candidate *burst, serverBursts []*burst) behavior.Span {
	episode := candidate.findEpisode(serverBursts)
	if network.PredatesInput(&candidate.Sources[0], &episode) || network.PredatesInput(&candidate.Target, &episode) {
		return candidate.Span
	}
	return episode
}

// isFlood classifies candidate. serverBursts are all the bursts of its vector and server.
func (c *Config) isFlood(network *behavior.Network, candidate *burst, serverBursts []*burst) bool {
	threshold := c.selectThreshold(candidate.Vector)
	volume := candidate.sumAdjacentVolume(serverBursts)
	if volume < threshold.Volume {
		return false
	}
	ownSpan := findOwnSpan(network, candidate, serverBursts)
	// A steady load may be a working day's, unless no client needs its rate.
	isExtreme := candidate.PeakRate >= extremeFactor*threshold.Rate
	outlierCount := 1
	if isExtreme && threshold.Rate > 0 {
		outlierCount = ownSpan.WindowCount()
	}
	baselineRate, isLearned := estimateBaselineRate(network, candidate, outlierCount)
	isInternal := candidate.Sources[0].Internal
	isElevated := candidate.HasTime() && candidate.PeakRate >= c.LoadFactor*baselineRate
	isDominant := candidate.ConnectionRatio >= minDominantRatio
	isRegularClient := isInternal && (threshold.Rate == 0 || !isExtreme) && usesServiceRegularly(network, candidate, &ownSpan)
	switch candidate.Vector {
	case emptyVector:
		// Regular clients retry when their server is down, which is an outage.
		return !isRegularClient && (isElevated || isDominant && (!isLearned || isExtreme))
	case packetVector:
		return isElevated && !recursDaily(candidate, serverBursts) || !isLearned && (isExtreme || !isInternal || !candidate.Target.Internal)
	case slowVector:
		if candidate.Concurrency < minConcurrency {
			return false
		}
		if !isLearned {
			return candidate.MeanReplyBytes <= maxAckBytes || !isInternal && isDominant
		}
		return volume >= c.LoadFactor*baselineRate*float64(summary.WindowSeconds) && !isRegularClient
	}
	if isInternal {
		isSmall := volume < internalFactor*threshold.Volume || !candidate.Target.Internal && candidate.PeakRate < internalFactor*threshold.Rate
		isJob := len(serverBursts)-ownSpan.WindowCount() >= behavior.SustainedHours && !isExtreme
		if isSmall || isJob || isRegularClient || !behavior.HasRole(candidate.Service, behavior.Web) {
			return false
		}
	}
	return isElevated && !recursDaily(candidate, serverBursts) || !isLearned && isDominant && !isInternal && isExtreme
}

// usesServiceRegularly reports whether the peer group of the largest source uses the service outside span.
func usesServiceRegularly(network *behavior.Network, candidate *burst, span *behavior.Span) bool {
	key := newUsageKey(&candidate.Sources[0], &candidate.Target, candidate.Service)
	return network.CountHoursOutside(key, span) > max(behavior.WarmUpHours, network.HourCount()/usageHourDivisor)
}

// recursDaily reports whether the same peer group sent a similar volume at that hour on two other days.
func recursDaily(candidate *burst, serverBursts []*burst) bool {
	dayCount := 0
	for _, other := range serverBursts {
		if other != candidate && (other.FirstWindow-candidate.FirstWindow)%24 == 0 &&
			other.Sources[0].PeerGroupID == candidate.Sources[0].PeerGroupID && other.Volume >= behavior.PrecedentRatio*candidate.Volume {
			dayCount++
		}
	}
	return dayCount >= 2
}
