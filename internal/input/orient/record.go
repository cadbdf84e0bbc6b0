package orient

import "github.com/flowsieve/flowsieve/internal/flow"

const (
	// MaxSYNAttempts is the maximum number of SYNs that clients send to a port that resets them.
	MaxSYNAttempts = 3
	// maxTCPOptionBytes is the maximum size of TCP options.
	maxTCPOptionBytes = 40
	// ethernetHeaderBytes precede the IP header, and shorter frames are padded to minFrameBytes.
	ethernetHeaderBytes, minFrameBytes = 14, 60
)

// minSegmentSize returns the size of a TCP packet without options or payload, such as a reset, at
// the counting layer of f.
func minSegmentSize(f *flow.Flow) uint64 {
	const ipv4, ipv6 = 40, 60
	size := uint64(ipv6)
	if f.Src.IP().Is4() {
		size = ipv4
	}
	if f.Layer == flow.FrameBytes {
		size += ethernetHeaderBytes
	}
	return size
}

func hasTCPByteCounts(f *flow.Flow) bool {
	return f.Proto == flow.TCP && f.Layer != flow.PayloadBytes && f.HasTraits(flow.HasPackets|flow.HasBytes)
}

// HasResetSize reports whether packets and bytes, the counters of one direction of f, are those of
// TCP resets.
func HasResetSize(f *flow.Flow, packets, bytes uint64) bool {
	return hasTCPByteCounts(f) && packets > 0 && bytes == packets*minSegmentSize(f)
}

// HasPayload reports whether packets and bytes, the counters of one direction of f, include TCP
// payload.
func HasPayload(f *flow.Flow, packets, bytes uint64) bool {
	return hasTCPByteCounts(f) && bytes > packets*(minSegmentSize(f)+maxTCPOptionBytes)
}

// orientFlow applies the evidence that f itself holds.
func orientFlow(f *flow.Flow) {
	if f.HasTraits(flow.HasPorts) && f.Proto.HasPorts() {
		correctDirection(f)
	}
	switch {
	case f.HasTraits(flow.Continued):
		if f.Proto.IsICMP() && f.Outcome == flow.Unanswered {
			f.Outcome = flow.Unknown
		}
	case f.Proto != flow.TCP:
	case f.Outcome == flow.Answered:
		if isResetWithoutFlags(f) {
			f.Outcome = flow.Refused
		}
	case f.Outcome != flow.Rejected && isEstablishedOneWay(f):
		f.Outcome = flow.Answered
	}
}

// correctDirection reverses f if its handshake or, without one, its ports show that Src is the
// server.
func correctDirection(f *flow.Flow) {
	const synAck = flow.SYN | flow.ACK
	hasTCPFlags := f.Proto == flow.TCP && f.HasTraits(flow.HasFlags)
	isBidirectional := f.SrcPackets > 0 && f.DstPackets > 0
	srcRank, dstRank := RankPorts(f.SrcPort, f.DstPort)
	switch {
	case f.HasTraits(flow.Stitched | flow.HasFlags), f.HasTraits(flow.Stitched | flow.Continued):
		if !f.HasTraits(flow.InferredClient) {
			return // the stitcher saw the handshake, possibly in an earlier window
		}
	case hasTCPFlags && f.DstFlags == flow.SYN && f.SrcFlags&flow.ACK != 0:
		f.Reverse() // the reply to a SYN was recorded first
		return
	case hasTCPFlags && f.SrcFlags&synAck == flow.SYN:
		return
	case hasTCPFlags && isBidirectional && (f.SrcFlags|f.DstFlags)&flow.SYN == 0:
		f.Traits |= flow.InferredClient
	case dstRank.IsService(): // a client may send from port 53 to pass a firewall
	case f.Proto == flow.UDP && isBidirectional && f.Side == 0 && IsSenderServer(f.Proto, f.SrcPort, f.DstPort):
		f.Traits |= flow.InferredClient
	}
	if f.HasTraits(flow.InferredClient) && f.Outcome == flow.Answered && srcRank > dstRank {
		f.Reverse()
	}
}

// isResetWithoutFlags reports whether the sizes of a flow without flags are those of SYNs that were
// each answered by a reset. A padded reset is as long as a short SYN-ACK, but the client would
// reply to that.
func isResetWithoutFlags(f *flow.Flow) bool {
	if f.Traits&(flow.HasFlags|flow.Sampled) != 0 || f.SrcPackets > MaxSYNAttempts || f.DstPackets != f.SrcPackets {
		return false
	}
	isPadded := f.Layer == flow.FrameBytes && f.DstPackets > 0 && f.DstBytes == f.DstPackets*minFrameBytes
	return (isPadded || HasResetSize(f, f.DstPackets, f.DstBytes)) && !HasPayload(f, f.SrcPackets, f.SrcBytes)
}

// isEstablishedOneWay reports whether the only recorded direction of f shows a completed handshake:
// a SYN, and then data or a close.
func isEstablishedOneWay(f *flow.Flow) bool {
	const minPackets = 3
	const synAck = flow.SYN | flow.ACK
	const allFlags = synAck | flow.FIN | flow.RST | flow.PSH | flow.URG // a scanner's invalid combination
	flags := f.SrcFlags | f.DstFlags
	return (f.SrcPackets == 0 || f.DstPackets == 0) && f.Packets() >= minPackets &&
		flags&synAck == synAck && flags&(flow.PSH|flow.FIN) != 0 && flags&allFlags != allFlags
}
