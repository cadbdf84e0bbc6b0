package flood

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// vector is a way to exhaust a server. An edge counts toward the first vector
// whose attack volume is positive. Baseline keys depend on the values.
type vector uint8

const (
	// packetVector is unanswered packets: UDP, ICMP and reflection floods.
	packetVector vector = iota
	// emptyVector is connections without payload: SYN and connection floods.
	emptyVector
	// slowVector is connections that are kept open at a very low data rate.
	slowVector
	// requestVector is answered requests in a pattern that only a program produces.
	requestVector
	vectorCount
)

const (
	// At least this fraction of an attacking edge's connections is of one class.
	minUniformRatio = 0.8
	// A packet of at most this many bytes is an acknowledgment.
	maxAckBytes = 80
)

func (c *Config) selectThreshold(v vector) Threshold {
	return [vectorCount]Threshold{c.Packets, c.EmptyConnections, c.SlowConnections, c.Requests}[v]
}

// measureLoad returns the volume of edge, whether or not it looks like an attack.
func (v vector) measureLoad(edge *behavior.Edge) float64 {
	switch v {
	case emptyVector:
		return float64(edge.NoPayloadCount)
	case requestVector:
		return float64(edge.ConnectionCount)
	default:
		return v.measureAttack(edge)
	}
}

// measureAttack returns the volume of edge if it looks like an attack, and otherwise 0.
func (v vector) measureAttack(edge *behavior.Edge) float64 {
	switch v {
	case packetVector:
		return countUnansweredPackets(edge)
	case emptyVector:
		return countEmptyConnections(edge)
	case slowVector:
		return countSlowConnections(edge)
	default:
		return countRepetitiveRequests(edge)
	}
}

// countIfDominant returns count if it is nearly all of the edge's connections, and otherwise 0.
func countIfDominant(count summary.Count, edge *behavior.Edge) float64 {
	if float64(count) < minUniformRatio*float64(edge.ConnectionCount) {
		return 0
	}
	return float64(count)
}

func isICMP(protocol flow.Proto) bool { return protocol == flow.ICMP || protocol == flow.ICMPv6 }

func countUnansweredPackets(edge *behavior.Edge) float64 {
	// Even a bulk transfer gets a reply to every few dozen packets.
	const maxPacketsPerReply, maxProbePackets = 50, 4
	switch {
	case edge.ClientPackets <= maxProbePackets*uint64(edge.ConnectionCount) && (edge.HasOnlyProbes() || edge.Proto == flow.UDP && !edge.UnmatchedReply):
		return 0 // these belong to emptyVector
	case isICMP(edge.Proto):
	case edge.ServerPackets*maxPacketsPerReply > edge.ClientPackets, behavior.HasRole(edge.Service, behavior.OneWay|behavior.Media):
		return 0
	case edge.ServerPackets > 0 && behavior.HasRole(edge.Service, behavior.RemoteAccess):
		return 0 // a tunnel's peer answers only an authenticated sender
	case edge.Proto != flow.UDP && (edge.FailedCount == 0 || edge.Traits&flow.Sampled != 0):
		return 0
	}
	return float64(edge.ClientPackets)
}

func countEmptyConnections(edge *behavior.Edge) float64 {
	if edge.Proto == flow.UDP && behavior.HasRole(edge.Service, behavior.OneWay) {
		return 0
	}
	return countIfDominant(edge.NoPayloadCount, edge)
}

func countSlowConnections(edge *behavior.Edge) float64 {
	// A browser keeps six connections to a site open, and receives pages over them.
	const minConnections = 20
	if !behavior.HasRole(edge.Service, behavior.Web) || edge.SlowFlowCount < minConnections && edge.ServerBytes > maxAckBytes*edge.ServerPackets {
		return 0
	}
	return countIfDominant(edge.SlowFlowCount, edge)
}

func countRepetitiveRequests(edge *behavior.Edge) float64 {
	// A person makes neither this many connections, nor this many of one size.
	const minConnections, minUniformConnections, maxSizeSpread = 300, 10, 0.5
	if edge.ConnectionCount >= minConnections ||
		edge.ShortFlowCount >= minUniformConnections && countIfDominant(edge.ShortFlowCount, edge) > 0 && edge.SizeStats().LogStdDev() <= maxSizeSpread {
		return float64(edge.ConnectionCount)
	}
	return 0
}
