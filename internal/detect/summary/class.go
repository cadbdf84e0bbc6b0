package summary

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// FlowClass is a bit set that classifies one flow.
type FlowClass uint8

// The flow classes. A continued flow can only be a SlowFlow.
const (
	// Failed means that the connection was rejected, refused or unanswered.
	Failed FlowClass = 1 << iota
	// NoPayload means that the connection failed, or carried only a handshake or an ICMP echo.
	NoPayload
	// ShortFlow is a small exchange, such as a failed login or a beacon.
	ShortFlow
	// SlowFlow is a long-lived connection with a low byte rate.
	SlowFlow
)

const (
	// A client sends at most four packets for a handshake and close.
	maxHandshakePackets = 4
	// Some systems send this many more bytes of TCP options than the common size.
	extraOptionBytes = 4
	// A TLS or SSH handshake with certificates and a few messages fits in this size.
	maxShortFlowBytes = 32 << 10
	// Servers respond within seconds, so a connection of this duration is being kept open.
	minSlowFlowDuration = 30 * time.Second
	// Interval timestamps can add up to a minute to a duration.
	coarseTimeError = time.Minute
	// One header line every few seconds stays below this many bytes per second.
	maxSlowFlowByteRate = 200
)

// ClassifyFlow returns the classes of record. It assumes no value for a field that the record's
// traits mark as unknown.
func ClassifyFlow(record *flow.Flow) FlowClass {
	var class FlowClass
	if isSlowFlow(record) {
		class = SlowFlow
	}
	switch {
	case record.HasTraits(flow.Continued):
		return class
	case record.Outcome == flow.Rejected, record.Outcome == flow.Refused, record.Outcome == flow.Unanswered &&
		!record.HasTraits(flow.Sampled) && !sentTCPPayload(record):
		return Failed | NoPayload
	case isHandshakeOnly(record):
		if record.Outcome != flow.Answered && record.DstPackets == 0 {
			return Failed | NoPayload
		}
		return NoPayload
	case record.HasTraits(flow.HasBytes) && !record.HasTraits(flow.Sampled) && record.Bytes() <= maxShortFlowBytes:
		return class | ShortFlow
	}
	return class
}

// sentTCPPayload reports whether the client sent TCP payload. That implies a completed
// handshake, even if the input lacks the reply.
func sentTCPPayload(record *flow.Flow) bool {
	return record.Proto == flow.TCP && record.SrcPackets >= maxHandshakePackets-1 &&
		record.SrcBytes > record.SrcPackets*(synPacketSize(record)+extraOptionBytes)
}

func isSlowFlow(record *flow.Flow) bool {
	duration := record.Duration()
	if record.HasTraits(flow.CoarseTime) {
		duration -= coarseTimeError
	}
	return duration >= minSlowFlowDuration && record.Proto == flow.TCP && record.Outcome == flow.Answered &&
		!record.HasTraits(flow.Sampled) &&
		record.SrcPackets >= maxHandshakePackets && record.Bytes() <= maxSlowFlowByteRate*uint64(record.Duration()/time.Second)
}

// isHandshakeOnly reports whether the client sent only a handshake or an ICMP echo.
func isHandshakeOnly(record *flow.Flow) bool {
	switch {
	case !record.HasTraits(flow.HasPackets) || record.SrcPackets > maxHandshakePackets:
		return false
	case record.Proto == flow.ICMP || record.Proto == flow.ICMPv6:
		return true
	case record.Proto != flow.TCP || !record.HasTraits(flow.HasBytes):
		return false
	case record.SrcPackets == 0 && record.DstBytes > record.DstPackets*(synPacketSize(record)+extraOptionBytes):
		return false // the sensor saw only the server's packets
	case record.HasTraits(flow.Sampled | flow.HasFlags):
		// A sampled ACK is as small as a probe, so use the flags.
		return record.SrcFlags&(flow.SYN|flow.ACK) == flow.SYN
	}
	return record.SrcBytes <= record.SrcPackets*synPacketSize(record)
}

// synPacketSize returns the size of a SYN with common options, at the record's counting layer.
func synPacketSize(record *flow.Flow) uint64 {
	const tcp, ipv4, ipv6, ethernet = 40, 20, 40, 14
	if record.Layer == flow.PayloadBytes {
		return 0
	}
	size := uint64(tcp + ipv6)
	if record.Src.IP().Is4() {
		size = tcp + ipv4
	}
	if record.Layer == flow.FrameBytes {
		size += ethernet
	}
	return size
}
