package flood

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// totals sums the bursts of a flood's main vector.
type totals struct {
	volume, bytes, sourceCount float64
	outcomes                   behavior.Outcomes
	isSampled                  bool
}

func sumBursts(group []*burst, v vector) totals {
	var sum totals
	for _, candidate := range group {
		if candidate.Vector == v {
			sum.volume += candidate.Volume
			sum.bytes += candidate.Bytes
			sum.sourceCount = max(sum.sourceCount, candidate.SourceCount)
			sum.isSampled = sum.isSampled || candidate.IsSampled
			sum.outcomes.Merge(candidate.Outcomes)
		}
	}
	if v == slowVector && sum.outcomes.Opened > 0 {
		sum.volume = min(sum.volume, sum.outcomes.Opened) // each record of a split connection counts as slow
	}
	return sum
}

func (c *Config) buildFinding(network *behavior.Network, group []*burst) behavior.Finding {
	// A later burst is the largest only if it leads by a whole multiple of the threshold.
	largestBurst := slices.MaxFunc(group, func(a, b *burst) int {
		return int(a.Volume/c.selectThreshold(a.Vector).Volume - b.Volume/c.selectThreshold(b.Vector).Volume)
	})
	reason, unit := describeVector(largestBurst)
	foundFinding := behavior.Finding{Reason: reason, PrimaryHost: group[0].Target.Host}
	var targets behavior.DistinctCounter
	for _, candidate := range group {
		foundFinding.Span.Extend(&candidate.Span)
		foundFinding.Rules = append(foundFinding.Rules, candidate.buildRules()...)
		targets.Add(candidate.Target.ID)
		for _, source := range candidate.Sources {
			if candidate.SourcesComplete && source.Internal && !slices.Contains(foundFinding.InternalSources, source.Host) {
				foundFinding.InternalSources = append(foundFinding.InternalSources, source.Host)
			}
		}
	}
	sum := sumBursts(group, largestBurst.Vector)
	values := details{
		Source: largestBurst.Sources[0], SourceCount: sum.sourceCount, Target: largestBurst.Target, TargetCount: targets.Count(),
		IsSampled: sum.isSampled, CountsFlows: largestBurst.Vector != packetVector,
		Volume: sum.volume, Unit: unit, Service: largestBurst.Service, SinglePort: largestBurst.SinglePort, Span: foundFinding.Span,
	}
	if largestBurst.Vector == emptyVector || sum.outcomes.Rejected > 0 {
		values.Outcomes = &sum.outcomes
	}
	foundFinding.Details = values

	baselineRate, _ := estimateBaselineRate(network, largestBurst, foundFinding.Span.ActiveHours)
	if baselineRate >= largestBurst.PeakRate/c.LoadFactor && network.HourCount() <= behavior.WarmUpHours {
		baselineRate = 0 // the input contains only the flood
	}
	foundFinding.Score = c.scoreFlood(&foundFinding, largestBurst, sum, baselineRate)
	if largestBurst.Vector == slowVector || !foundFinding.Span.HasTime() {
		evidence := behavior.NewCountEvidence(unit+"s", sum.volume, baselineRate*max(foundFinding.Span.Seconds(), float64(summary.WindowSeconds)))
		if values.CountsFlows {
			evidence.Total = finding.FlowCount
		}
		foundFinding.Evidence = append(foundFinding.Evidence, evidence)
	} else {
		foundFinding.Evidence = append(foundFinding.Evidence, behavior.NewCountEvidence("peak "+unit+"s per second", largestBurst.PeakRate, baselineRate))
	}
	if largestBurst.Vector == packetVector {
		baselineBytes := baselineRate * foundFinding.Span.Seconds() * sum.bytes / sum.volume
		foundFinding.Evidence = append(foundFinding.Evidence, behavior.NewEvidence("unanswered bytes", sum.bytes, baselineBytes, table.Bytes))
	}
	return foundFinding
}

// describeVector returns the reason code of a burst and the unit of its volume.
func describeVector(candidate *burst) (reason, unit string) {
	switch {
	case candidate.Vector == packetVector:
		return reasonPackets, "packet"
	case candidate.Vector == slowVector:
		return reasonSlowConnections, "slow connection"
	case candidate.Vector == requestVector:
		return reasonRequests, "request"
	case candidate.Service.Proto == flow.TCP:
		return reasonEmptyConnections, "empty connection"
	}
	return reasonShortFlows, "short flow"
}

// buildRules selects the burst's flows. Near a window boundary the rules extend
// into the adjacent window, whose part may be too small to be a burst.
func (b *burst) buildRules() []behavior.MatchRule {
	const boundarySeconds, listedExtensionSeconds = 60, 5 * 60
	rule := b.NewRule(behavior.AnyHost, b.Target.Host)
	rule.Service = b.Service
	rule.ExactService = b.SinglePort
	windowStart := int64(b.FirstWindow) * int64(summary.WindowSeconds)
	extension := int64(boundarySeconds)
	if b.SourcesComplete {
		extension = listedExtensionSeconds
	}
	if b.HasTime() && b.FirstStart < windowStart+boundarySeconds {
		rule.FirstStart -= extension
	}
	if b.HasTime() && b.LastStart >= windowStart+int64(summary.WindowSeconds)-boundarySeconds {
		rule.LastStart += extension
	}
	switch {
	case b.SourcesComplete:
		return behavior.Map(b.Sources, func(source behavior.Endpoint) behavior.MatchRule {
			rule.Client = source.Host
			return rule
		})
	case b.Vector == emptyVector:
		rule.Classes = summary.NoPayload
	case b.Vector == packetVector && !isICMP(b.Service.Proto):
		rule.Classes = summary.Failed
	}
	return []behavior.MatchRule{rule}
}
