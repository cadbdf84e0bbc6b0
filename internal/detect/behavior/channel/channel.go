// Package channel scores how much a relationship resembles a control channel.
// The beacon and cryptomining detectors share it.
package channel

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// The most points of each property of the traffic. Telemetry is periodic,
// frequent and uniform too, so those together stay below a serious score.
const (
	periodicPoints  = 3
	callCountPoints = 2
	fastPoints      = 1
	uniformPoints   = 1
	jitterPoints    = 2
	failurePoints   = 3
	sessionPoints   = 3.5
	reversedPoints  = 1
	reconnectPoints = 4
)

// The signals that discounts refer to.
const (
	newSignal          = "new for this host"
	hiddenJitterSignal = "new, and too fast to measure jitter"
	jitterSignal       = "randomized intervals"
	failureSignal      = "retries although attempts fail"
	unnamedSignal      = "addressed without a name"
	plaintextSignal    = "unencrypted HTTP"
	uncommonPortSignal = "uncommon port"
)

// A channel has at least this many ticks with a call, or seconds with an open connection.
const (
	minTickCount   = 5
	minOpenSeconds = 120
)

// Channel is the traffic from one client to one service, on one server or on several in rotation.
type Channel struct {
	// Relationship is the first of Members.
	*relation.Relationship
	Members []*relation.Relationship
	Score   finding.Score
	// Period is the typical number of seconds between calls, or 0 if they are not periodic.
	Period float64
	// Failure is 1 if nearly all of many attempts fail.
	Failure float64
	// Novelty is 1 if the channel was certainly absent before it was first observed.
	Novelty float64

	timing timing
}

// IsCandidate reports whether r has enough traffic to be a channel on its own.
func IsCandidate(r *relation.Relationship) bool {
	return r.Client.Internal && !r.Onset.Approved && (r.Calls.TickCount >= minTickCount || r.OpenSeconds >= minOpenSeconds)
}

// New scores the traffic of members, which have one client and service, and are in time order.
func New(members ...*relation.Relationship) *Channel {
	c := &Channel{Relationship: members[0], Members: members}
	var total relation.Relationship
	var timestamps []int64
	for _, member := range members {
		total.SentBytes += member.SentBytes
		total.ReceivedBytes += member.ReceivedBytes
		total.OpenSeconds += member.OpenSeconds
		total.Calls.Count += member.Calls.Count
		total.Calls.FailedCount += member.Calls.FailedCount
		total.Calls.OutageCount = max(total.Calls.OutageCount, member.Calls.OutageCount)
		total.Calls.Sizes.Add(member.Calls.Sizes)
		total.Calls.MaxFlowBytes = max(total.Calls.MaxFlowBytes, member.Calls.MaxFlowBytes)
		total.Calls.CoarseTime = total.Calls.CoarseTime || member.Calls.CoarseTime
		timestamps = member.Calls.AppendTimestamps(timestamps)
	}
	slices.Sort(timestamps)
	c.Novelty = c.Onset.Novelty()
	c.scoreCalls(&total, measureTiming(slices.Compact(timestamps), total.Calls.CoarseTime))
	session := scoreSession(&total, c.Service.Proto)
	if session.Total() > c.Score.Total() {
		c.Score = session
		c.Period = 0
		c.Failure = 0
	}
	if c.Period > 0 {
		// A slow timer may not have fired yet.
		c.Novelty *= behavior.Ramp(c.Onset.NetworkHours*float64(summary.WindowSeconds)/c.Period, 1.5, 4)
	}
	return c
}

// IsRotating reports whether the channel has several destinations.
func (c *Channel) IsRotating() bool {
	return slices.ContainsFunc(c.Members, func(member *relation.Relationship) bool { return member.DestinationID != c.DestinationID })
}

func (c *Channel) scoreCalls(total *relation.Relationship, measuredTiming timing) {
	calls := &total.Calls
	c.timing = measuredTiming
	// Much UDP expects no reply.
	if c.Service.Proto == flow.TCP {
		c.Failure = behavior.Ramp(calls.FailedCount/max(1, calls.Count), 0.3, 0.8) * behavior.LogRamp(calls.FailedCount, 5, 40)
	}
	uniformity := measureUniformity(total)
	regularity := measuredTiming.regularity
	if measuredTiming.saturated {
		// A busy client fills every tick too. Only equal sizes tell a fast timer from it.
		regularity *= 0.4 + 0.6*max(uniformity*uniformity, c.Failure)
	}
	if regularity >= 0.5 {
		c.Period = measuredTiming.period
	}
	if measuredTiming.saturated && len(c.Members) == 1 {
		c.Period = min(c.Period, c.Seconds()/calls.Count)
	}
	// The other properties matter for a program that calls on its own schedule.
	automation := max(regularity, c.Failure)
	c.Score.Add("periodic connections", periodicPoints*regularity)
	c.Score.Add("number of connections", callCountPoints*(0.5+automation/2)*behavior.LogRamp(calls.Count, 20, 2000))
	c.Score.Add("frequent enough for an operator", fastPoints*automation*behavior.LogRamp(measuredTiming.period, 600, 60)*behavior.Indicator(measuredTiming.period > 0))
	c.Score.Add("uniform sizes", uniformPoints*regularity*uniformity)
	c.Score.Add(jitterSignal, jitterPoints*regularity*measuredTiming.jitter)
	// A new channel must not score less for being faster. An old one may be a health check.
	hiddenJitter := (1 - measuredTiming.jitter) * behavior.Ramp(measuredTiming.period, 5*summary.TickSeconds, 3*summary.TickSeconds)
	c.Score.Add(hiddenJitterSignal, jitterPoints*regularity*hiddenJitter*behavior.Ramp(c.Novelty, 0.5, 0.9))
	c.Score.Add(failureSignal, failurePoints*c.Failure*behavior.LogRamp(calls.FailedCount, 2, 200))
}

// measureUniformity returns 1 if the calls have equal sizes, as idle check-ins do.
func measureUniformity(total *relation.Relationship) float64 {
	calls := &total.Calls
	sessionCount := calls.Count - calls.FailedCount
	switch {
	case sessionCount < minTickCount-1:
		return 0
	case float64(calls.Sizes.Count) >= sessionCount/2:
		return behavior.Ramp(calls.Sizes.LogStdDev(), 1, 0.25)
	case calls.MaxFlowBytes == 0:
		return 0
	}
	// Sizes covers only short flows.
	return behavior.Ramp(float64(calls.MaxFlowBytes)*sessionCount/total.Bytes(), 3, 1.5)
}

func scoreSession(total *relation.Relationship, proto flow.Proto) finding.Score {
	const fullOpenSeconds = 4 * 60 * 60
	var score finding.Score
	duration := behavior.LogRamp(float64(total.OpenSeconds), minOpenSeconds, fullOpenSeconds)
	score.Add("long-lived connection", sessionPoints*duration)
	// A shell receives commands and sends their output. So does a log shipper, but without pause.
	if total.ReceivedBytes > 0 {
		score.Add("client sends more than it receives", reversedPoints*min(1, 2*duration)*behavior.LogRamp(total.SentBytes/total.ReceivedBytes, 1, 3))
	}
	// Any client retries through one outage. An implant's server fails repeatedly, and is still retried.
	calls := &total.Calls
	persistence := behavior.Ramp(calls.FailedCount/max(1, calls.Count), 0.3, 0.8) * behavior.LogRamp(calls.FailedCount, 2, 10)
	recurrence := behavior.Ramp(float64(calls.OutageCount), 0, 2) * behavior.Indicator(proto == flow.TCP)
	score.Add("reconnects through repeated outages", reconnectPoints*duration*persistence*recurrence)
	return score
}
