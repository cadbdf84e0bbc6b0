package relation

import (
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// maxIntervalCount intervals are enough to estimate a period.
	maxIntervalCount = 96
	// With coarse timestamps each direction has its own clock, so starts fewer
	// seconds apart than this may belong to one minute.
	minCoarseGapSeconds = 45
	// Browsers keep an idle connection open for five minutes, so a shorter one is no session.
	maxKeepAliveSeconds = 330
)

// Relationship is the traffic from one client to one service of one server.
type Relationship struct {
	behavior.Span
	Client  behavior.Endpoint
	Server  behavior.Endpoint
	Service summary.Service
	// Name and Domain are those of an external destination, if known. DomainHash
	// is set if other traffic to the server has other domains.
	Name       string
	Domain     string
	DomainHash uint32
	// DestinationID identifies the domain, or else the internal workload, or else the server.
	DestinationID uint64
	Onset         Onset
	// Established is set once a connection has carried data.
	Established bool

	SentBytes     float64
	ReceivedBytes float64
	Packets       float64
	// OpenSeconds is the time during which a long connection was open, through OpenUntil.
	OpenSeconds int64
	OpenUntil   int64
	Calls       Calls
}

// Calls describes the new connections of a relationship. If it has both healthy
// and failing hours, the retries of the failing ones are left out as an outage.
type Calls struct {
	Count        float64
	FailedCount  float64
	Sizes        summary.SizeStats
	MaxFlowBytes uint32
	// FirstTick and LastTick are the Unix times of the first and last of TickCount ticks with a call.
	FirstTick int64
	LastTick  int64
	TickCount int
	// Intervals holds the distances between the first ticks, in ticks.
	Intervals  []uint16
	CoarseTime bool
	// HasHealthyHour is set if calls succeeded throughout some window.
	HasHealthyHour bool
	// OutageCount counts the separate periods in which most calls failed. The latest ended in LastOutageWindow.
	OutageCount      int
	LastOutageWindow flow.Window
}

// Clone returns a copy. Intervals is append-only, so the copies share its elements.
func (r *Relationship) Clone() *Relationship {
	clone := *r
	clone.Calls.Intervals = slices.Clip(r.Calls.Intervals)
	return &clone
}

// Bytes returns the bytes of both directions.
func (r *Relationship) Bytes() float64 { return r.SentBytes + r.ReceivedBytes }

// MeasureOpenRatio returns the fraction of the relationship's time in which a long connection was open.
func (r *Relationship) MeasureOpenRatio() float64 { return min(1, float64(r.OpenSeconds)/r.Seconds()) }

// NewRule returns the rule that selects the relationship's flows.
func (r *Relationship) NewRule() behavior.MatchRule {
	rule := r.Span.NewRule(r.Client.Host, r.Server.Host).WithService(r.Service)
	rule.DomainHash = r.DomainHash
	return rule
}

// IsExternal reports whether the destination is outside the network, directly or through a proxy.
func (r *Relationship) IsExternal() bool { return !r.Server.Internal || r.Domain != "" }

func (r *Relationship) setDestination(edge *behavior.Edge, isByDomain bool) {
	switch {
	case hasExternalName(edge):
		r.Name = edge.Name
		r.Domain = edge.Domain
		r.DestinationID = xxh3.HashString(edge.Domain)
	case edge.Target.Internal:
		r.DestinationID = edge.Target.EntityID
	default:
		r.DestinationID = edge.Target.ID
	}
	if isByDomain {
		r.DomainHash = edge.DomainHash
	}
}

// DestinationKey is equal for the relationships with one service of one destination.
func (r *Relationship) DestinationKey() uint64 {
	return summary.MixHash(r.DestinationID, uint64(r.Service.SortKey()))
}

// retentionPriority is at least 1 for a surprising relationship, which a full graph keeps longest.
func (r *Relationship) retentionPriority() float64 {
	activity := math.Log1p(float64(r.Calls.TickCount) + float64(r.OpenSeconds)/maxKeepAliveSeconds + r.Bytes()/1e6)
	isSurprising := r.Onset.Novelty() > 0.5 && r.Onset.Stability() > 0.5
	return behavior.Indicator(isSurprising) + activity/(1+activity)
}

func (r *Relationship) addEdge(window *behavior.Window, edge *behavior.Edge) {
	r.AddEdge(window, edge)
	r.Established = r.Established || carriesData(edge)
	r.SentBytes += float64(edge.ClientBytes)
	r.ReceivedBytes += float64(edge.ServerBytes)
	r.Packets += float64(edge.ClientPackets + edge.ServerPackets)
	if edge.MaxFlowSeconds > maxKeepAliveSeconds || edge.ContinuedBytes > 0 {
		r.addOpenTime(window, edge)
	}
	r.Calls.addEdge(window, edge)
}

func (r *Relationship) addOpenTime(window *behavior.Window, edge *behavior.Edge) {
	end := window.Start + int64(edge.LastEnd)
	start := max(r.OpenUntil, window.Start+int64(edge.FirstStart))
	seconds := max(0, end-start)
	if edge.ContinuedBytes == 0 {
		// Only the longest duration is known, so the others count by how far that exceeds an idle timeout.
		longest := int64(edge.MaxFlowSeconds)
		seconds = min(seconds, longest+(longest-maxKeepAliveSeconds)*int64(max(0, edge.SessionCount()-1)))
	}
	r.OpenSeconds += seconds
	r.OpenUntil = max(r.OpenUntil, end)
}

func (c *Calls) addEdge(window *behavior.Window, edge *behavior.Edge) {
	const minOutageFailures, maxHealthyFailureRatio = 5, 0.1
	count := float64(edge.ConnectionCount)
	// An unanswered packet of an open connection is not a failed attempt.
	failedCount := float64(edge.FailedCount - edge.MidstreamCount)
	// A rare client shows over several windows that its server works.
	hasSeveralSessions := edge.SessionCount() > 1 || edge.SessionCount() > 0 && c.FailedCount == 0 && c.Count >= minOutageFailures
	isHealthy := hasSeveralSessions && failedCount <= maxHealthyFailureRatio*count
	switch {
	case c.HasHealthyHour && failedCount >= max(minOutageFailures, count/2):
		return
	case isHealthy && !c.HasHealthyHour && c.FailedCount >= max(minOutageFailures, c.Count/2):
		*c = Calls{}
	}
	c.HasHealthyHour = c.HasHealthyHour || isHealthy
	if failedCount > max(1, count/2) {
		if c.OutageCount == 0 || window.ID > c.LastOutageWindow+1 {
			c.OutageCount++
		}
		c.LastOutageWindow = window.ID
	}
	c.Count += count
	c.FailedCount += failedCount
	c.Sizes.Add(edge.SizeStats())
	c.MaxFlowBytes = max(c.MaxFlowBytes, edge.MaxFlowBytes)
	// Records no longer than a tick have packet timestamps, whatever their format allows.
	if edge.Traits&flow.CoarseTime != 0 && (edge.MaxFlowSeconds > summary.TickSeconds || edge.SessionCount() == 0) {
		c.CoarseTime = true
	}
	if edge.IsPartial {
		return // its large flows may be periodic although its calls are not
	}
	for second := range edge.Ticks.All() {
		c.addTick(window.Start + int64(second))
	}
}

func (c *Calls) addTick(tick int64) {
	gap := tick - c.LastTick
	switch {
	case c.TickCount == 0:
		c.FirstTick = tick
	case gap <= 0, c.CoarseTime && gap < minCoarseGapSeconds:
		return
	case len(c.Intervals) < maxIntervalCount:
		c.Intervals = append(c.Intervals, uint16(min(gap/summary.TickSeconds, math.MaxUint16)))
	}
	c.TickCount++
	c.LastTick = tick
}

// AppendTimestamps appends the Unix times of the first ticks with a call.
func (c *Calls) AppendTimestamps(timestamps []int64) []int64 {
	if c.TickCount == 0 {
		return timestamps
	}
	timestamp := c.FirstTick
	timestamps = append(timestamps, timestamp)
	for _, interval := range c.Intervals {
		timestamp += int64(interval) * summary.TickSeconds
		timestamps = append(timestamps, timestamp)
	}
	return timestamps
}
