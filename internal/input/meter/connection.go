package meter

import (
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/orient"
	"github.com/flowsieve/flowsieve/internal/input/packet"
)

// side identifies one endpoint of a connection: 0 for the lower, 1 for the higher.
type side uint8

func (s side) opposite() side { return s ^ 1 }

// connectionKey is equal for both directions of a connection. It has no padding, so it is hashed
// and compared as one block of memory.
type connectionKey struct {
	addrs   [2]flow.Addr
	segment uint64
	ports   [2]uint16
	echoID  uint16
	proto   flow.Proto
	kind    trafficKind
}

// trafficKind separates traffic that would otherwise share a key.
type trafficKind uint8

const (
	kindDefault trafficKind = iota
	kindEcho
	// kindOrphanFragment is for fragments whose first fragment, which has the ports, was not
	// received.
	kindOrphanFragment
	kindICMPError
)

// setFromPacket fills the key from pkt and returns the side that sent it.
func (k *connectionKey) setFromPacket(pkt *packet.Packet) side {
	var sender side
	if order := pkt.Src.Compare(pkt.Dst); order > 0 || order == 0 && (pkt.SrcPort > pkt.DstPort || pkt.Echo == packet.EchoReply) {
		sender = 1
	}
	k.addrs[sender], k.addrs[sender.opposite()] = pkt.Src, pkt.Dst
	k.ports[sender], k.ports[sender.opposite()] = pkt.SrcPort, pkt.DstPort
	k.segment = pkt.SegmentID
	k.echoID = pkt.EchoID
	k.proto = pkt.Proto
	k.kind = kindDefault
	switch {
	case pkt.Echo != 0:
		k.kind = kindEcho
	case pkt.IsICMPError:
		k.kind = kindICMPError
	case pkt.FragmentOffset > 0 && pkt.Proto.HasPorts() && pkt.SrcPort|pkt.DstPort == 0:
		k.kind = kindOrphanFragment
	}
	return sender
}

// connection holds the state that persists across a connection's flows, and the statistics of
// its current flow.
type connection struct {
	queueLinks
	key connectionKey

	// client is the first sender, until a handshake or finalizeClient overrides it.
	client side
	// clientKnown reports that a handshake or ICMP echo packet has identified the client.
	clientKnown bool
	// initialSeq is the sequence number of the client's SYN.
	initialSeq uint32
	// hasSent marks the sides that have sent a packet other than a reset, and sentFIN those that
	// have sent FIN.
	hasSent, sentFIN [2]bool
	// clientFinal reports that a flow has been emitted, after which client cannot change.
	clientFinal    bool
	clientInferred bool
	continued      bool
	closed         bool
	closedAt       int64

	statistics
}

func isInitialSYN(flags flow.TCPFlags) bool {
	return flags&(flow.SYN|flow.ACK) == flow.SYN
}

// idleTimeout returns the longest gap after which a packet still continues the connection.
func (c *connection) idleTimeout() int64 {
	if c.key.proto == flow.TCP {
		return tcpIdleTimeout
	}
	return defaultIdleTimeout
}

// acceptsPacket reports whether pkt, which has the connection's key, belongs to this connection
// rather than to a new one that reuses the ports.
func (c *connection) acceptsPacket(pkt *packet.Packet, sender side, timestamp int64) bool {
	timedOut := c.packetCount() == 0 || timestamp-c.start > ActiveTimeout
	switch {
	case c.end-timestamp > ActiveTimeout: // the capture's timestamps jumped backward
		return false
	case c.closed && timestamp-c.closedAt > closeTimeout:
		return false
	case isInitialSYN(pkt.Flags) && c.isReordered(sender, timestamp):
		return true
	case isInitialSYN(pkt.Flags): // accept only a retransmission or the second SYN of a simultaneous open
		if c.closed || timedOut || !c.clientKnown {
			return false
		}
		if sender == c.client {
			return pkt.Seq == c.initialSeq
		}
		return !c.hasSent[sender]
	}
	return !timedOut || timestamp-c.end <= c.idleTimeout()
}

// isReordered reports whether a SYN was stored after its reply, as happens when a capture merges
// two queues: only the peer has sent, and not before the SYN's timestamp.
func (c *connection) isReordered(sender side, timestamp int64) bool {
	return !c.clientFinal && c.packetCount() > 0 && c.sides[sender].payloads.count == 0 && timestamp <= c.start
}

// updateState tracks which side is the client and whether the connection has closed.
func (c *connection) updateState(pkt *packet.Packet, sender side) {
	if !c.clientKnown && !c.clientFinal {
		switch {
		case isInitialSYN(pkt.Flags) || pkt.Echo == packet.EchoRequest:
			c.clientKnown = true
			c.client = sender
			c.initialSeq = pkt.Seq
		case pkt.Flags&flow.SYN != 0 || pkt.Echo == packet.EchoReply:
			c.clientKnown = true
			c.client = sender.opposite()
			c.initialSeq = pkt.Ack - 1
		}
	}
	if pkt.Flags&flow.RST != 0 {
		c.closed = true
		return
	}
	c.hasSent[sender] = true
	if pkt.Flags&flow.FIN != 0 {
		c.sentFIN[sender] = true
		c.closed = c.closed || c.sentFIN[sender.opposite()]
	}
}

// finalizeClient determines the client before the first flow is emitted. A TCP connection
// without a handshake was captured midstream, so the ports decide instead of the first sender.
// For other protocols, the ports decide if a well-known port sent first and was answered.
func (c *connection) finalizeClient() {
	if c.clientFinal || c.clientKnown {
		c.clientFinal = true
		return
	}
	c.clientFinal = true
	bidirectional := c.hasSent[0] && c.hasSent[1]
	isTCP := c.key.proto == flow.TCP
	isReversed := (isTCP || bidirectional) && orient.IsSenderServer(c.key.proto, c.key.ports[c.client], c.key.ports[c.client.opposite()])
	c.clientInferred = isTCP || isReversed
	c.continued = c.continued || isTCP && bidirectional
	if isReversed {
		c.client = c.client.opposite()
	}
}

func (c *connection) classifyOutcome() flow.Outcome {
	server := c.client.opposite()
	switch {
	case c.hasSent[server]:
		return flow.Answered
	case c.sides[server].flags&flow.RST != 0:
		return flow.Refused
	case c.key.kind == kindOrphanFragment || c.key.proto.IsICMP() && c.key.kind != kindEcho:
		// ICMP error messages and orphan fragments expect no reply
		return flow.Unknown
	}
	return flow.Unanswered
}

// fillFlow writes the current flow to record.
func (c *connection) fillFlow(record *flow.Flow) {
	client, server := &c.sides[c.client], &c.sides[c.client.opposite()]
	*record = flow.Flow{
		Src: c.key.addrs[c.client], SrcPort: c.key.ports[c.client],
		Dst: c.key.addrs[c.client.opposite()], DstPort: c.key.ports[c.client.opposite()],
		SrcPackets: uint64(client.payloads.count), SrcBytes: client.bytes, SrcFlags: client.flags,
		DstPackets: uint64(server.payloads.count), DstBytes: server.bytes, DstFlags: server.flags,
		Proto: c.key.proto, Outcome: c.classifyOutcome(), Layer: flow.IPBytes, Line: c.firstFrameNumber,
		Traits: flow.HasAddrs | flow.HasProto | flow.HasPackets | flow.HasBytes | flow.HasFlags,
	}
	if c.start >= 0 {
		record.Start = c.start
		record.End = c.end
		record.Traits |= flow.HasTime | flow.HasDuration
	}
	if c.key.kind != kindOrphanFragment {
		record.Traits |= flow.HasPorts
	}
	if c.continued || c.key.kind == kindICMPError {
		record.Traits |= flow.Continued
	}
	if c.clientInferred {
		record.Traits |= flow.InferredClient
	}
}
