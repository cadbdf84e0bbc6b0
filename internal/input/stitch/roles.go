package stitch

import (
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/orient"
)

// inferClient returns the index of the endpoint that initiated the connection, and the traits
// that describe the inference. flowRecord.Src is endpoint 0, which has the lower port.
func (c *connection) inferClient(flowRecord *flow.Flow) (int, flow.Traits) {
	lower := &c.endpoints[0]
	higher := &c.endpoints[1]
	switch {
	case c.placeholder != nil:
		return boolToInt(c.placeholder.reversed), flow.Continued | c.placeholder.Traits&flow.InferredClient
	case c.twoWay != nil:
		return boolToInt(c.twoWay.reversed), c.twoWay.Traits & flow.InferredClient
	case sentInitialSYN(lower) != sentInitialSYN(higher):
		return boolToInt(sentInitialSYN(higher)), 0
	case lower.hasSent != higher.hasSent:
		return inferOneWayClient(flowRecord, boolToInt(higher.hasSent), &c.endpoints[boolToInt(higher.hasSent)])
	case lower.flags&flow.SYN != higher.flags&flow.SYN && flowRecord.HasTraits(flow.CoarseTime):
		return boolToInt(lower.flags&flow.SYN != 0), 0 // interval logs report ACK only as SYN-ACK
	case refusedConnection(flowRecord, lower, higher, flowRecord.DstPort):
		return 1, 0
	case refusedConnection(flowRecord, higher, lower, flowRecord.SrcPort):
		return 0, 0
	}
	srcRank, dstRank := orient.RankPorts(flowRecord.SrcPort, flowRecord.DstPort)
	if srcRank != dstRank && max(srcRank, dstRank).IsService() {
		return boolToInt(srcRank > dstRank), flow.InferredClient
	}
	isMidstream := flowRecord.Proto == flow.TCP && flowRecord.HasTraits(flow.HasFlags) && (lower.flags|higher.flags)&flow.SYN == 0
	switch {
	case lower.start != higher.start && flowRecord.Traits&(flow.CoarseTime|flow.Sampled) == 0 && !isMidstream:
		return boolToInt(higher.start < lower.start), 0
	case flowRecord.SrcPort != flowRecord.DstPort:
		return 1, flow.InferredClient
	case flowRecord.Proto.HasPorts() && flowRecord.Src.IsPublic() != flowRecord.Dst.IsPublic():
		// symmetric-port protocols such as NTP: assume that the private host is the client
		return boolToInt(flowRecord.Src.IsPublic()), flow.InferredClient
	case lower.packets != higher.packets:
		return boolToInt(higher.packets > lower.packets), flow.InferredClient
	}
	return boolToInt(higher.start < lower.start), flow.InferredClient
}

// inferOneWayClient infers the client of a connection with only one observed direction. The
// sender is the client, unless it appears to be a server whose requests were not recorded.
func inferOneWayClient(flowRecord *flow.Flow, sender int, senderState *endpointState) (int, flow.Traits) {
	senderPort := flowRecord.SrcPort
	receiverPort := flowRecord.DstPort
	if sender == 1 {
		senderPort, receiverPort = receiverPort, senderPort
	}
	if !orient.RankPort(senderPort).IsService() || orient.RankPort(receiverPort).IsService() || !senderState.accepted {
		return sender, 0
	}
	switch {
	case flowRecord.HasTraits(flow.Sampled):
		return 1 - sender, flow.InferredClient
	case flowRecord.Proto == flow.TCP && !sentInitialSYN(senderState):
		return 1 - sender, flow.InferredClient | flow.Continued
	}
	return sender, 0 // unsolicited UDP from a service port is typical of reflection floods
}

func boolToInt(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func sentInitialSYN(state *endpointState) bool { return state.flags&(flow.SYN|flow.ACK) == flow.SYN }

// sentOnlyResets reports whether an endpoint sent only resets, based on its flags or, without
// flags, on its packet sizes.
func sentOnlyResets(flowRecord *flow.Flow, state *endpointState) bool {
	if flowRecord.HasTraits(flow.HasFlags) {
		return state.flags&^flow.ACK == flow.RST && state.packets <= orient.MaxSYNAttempts
	}
	return orient.HasResetSize(flowRecord, state.packets, state.bytes)
}

// refusedConnection reports whether an endpoint only reset a few connection attempts by peer. By
// size alone, a fast scanner's minimal SYN and final reset look the same, so without flags
// peerPort must not be a service port.
func refusedConnection(flowRecord *flow.Flow, state, peer *endpointState, peerPort uint16) bool {
	return sentOnlyResets(flowRecord, state) && !sentOnlyResets(flowRecord, peer) &&
		max(state.packets, peer.packets) <= orient.MaxSYNAttempts &&
		(flowRecord.HasTraits(flow.HasFlags) || state.packets <= peer.packets && !orient.RankPort(peerPort).IsService())
}

// classifyOutcome returns the outcome of the client's connection attempt.
func (c *connection) classifyOutcome(flowRecord *flow.Flow, client, server *endpointState) flow.Outcome {
	switch {
	case c.placeholder != nil && c.placeholder.Outcome == flow.Answered:
		return flow.Answered
	case c.twoWay != nil && (c.twoWay.Outcome != flow.Unknown || !server.hasSent):
		return c.twoWay.Outcome
	case server.hasSent && !server.accepted, !server.hasSent && client.rejected:
		return flow.Rejected
	case server.hasSent && client.hasSent && sentOnlyResets(flowRecord, server) && !orient.HasPayload(flowRecord, client.packets, client.bytes):
		return flow.Refused
	case server.hasSent, orient.HasPayload(flowRecord, client.packets, client.bytes) && client.packets > 1:
		return flow.Answered // TCP sends data only after a handshake
	case flowRecord.HasTraits(flow.Sampled):
		return flow.Unknown
	}
	return flow.Unanswered
}
