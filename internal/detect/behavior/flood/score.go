package flood

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// The most points of each signal, beside the volume.
const (
	harmPoints        = 2
	overloadPoints    = 3
	loadRatioPoints   = 0.5
	sourceCountPoints = 0.5
	durationPoints    = 3.5
	outboundPoints    = 3
)

// A packet flood below both of these ends before it causes harm.
const (
	minHarmfulPackets = 50_000
	minHarmfulBytes   = 50e6
)

// scoreFlood takes a finding with its span and sources, and the server's normal load per second, or 0.
func (c *Config) scoreFlood(foundFinding *behavior.Finding, largestBurst *burst, sum totals, baselineRate float64) (score finding.Score) {
	threshold := c.selectThreshold(largestBurst.Vector)
	multiple := max(1, sum.volume/threshold.Volume) // the bursts of a flood across a boundary may be too small to count
	harm := 1.0
	if largestBurst.Vector == packetVector {
		harm = behavior.LogRamp(max(sum.volume/minHarmfulPackets, sum.bytes/minHarmfulBytes, sum.sourceCount/behavior.DistributedSourceCount), 0.5, 1)
	}
	passedRatio := 1 - sum.outcomes.Rejected/max(1, sum.outcomes.Opened)
	isOutbound := len(foundFinding.InternalSources) > 0 && !largestBurst.Target.Internal && largestBurst.Vector != requestVector
	score.Add("volume of traffic", behavior.ScoreSize(multiple))
	score.Add("enough to slow a server", harmPoints*harm)
	overload := overloadPoints * behavior.LogRamp(multiple, extremeFactor, severeFactor) * behavior.Ramp(passedRatio, 0, 0.1)
	outbound := outboundPoints * behavior.LogRamp(multiple, 2, extremeFactor) * behavior.Indicator(isOutbound)
	// Both say that the flood is large, so only the stronger counts.
	if outbound >= overload {
		score.Add("an internal host attacks an external one", outbound)
	} else {
		score.Add("enough to overload a server", overload)
	}
	loadRatio := largestBurst.PeakRate / max(baselineRate, threshold.Rate/c.LoadFactor, 1)
	score.Add("multiple of the server's normal load", loadRatioPoints*harm*behavior.LogRamp(loadRatio, c.LoadFactor, extremeFactor*c.LoadFactor))
	score.Add("number of sources", sourceCountPoints*behavior.LogRamp(sum.sourceCount, behavior.DistributedSourceCount, 1000))
	score.Add("continues for hours", durationPoints*harm*behavior.MeasurePersistence(&foundFinding.Span, foundFinding.Span.ActiveHours))
	return score
}
