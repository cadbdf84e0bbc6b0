package netflow

import (
	"cmp"
	"math"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
)

// record holds the elements of one NetFlow 9 or IPFIX record.
type record struct {
	present  uint64 // one bit per slot
	values   [slotCount]uint64
	src, dst flow.Addr
	frame    []byte
}

func (r *record) has(fieldSlot slot) bool { return r.present&(1<<fieldSlot) != 0 }

// get returns the value of fieldSlot, or 0 if it is absent.
func (r *record) get(fieldSlot slot) uint64 {
	if r.has(fieldSlot) {
		return r.values[fieldSlot]
	}
	return 0
}

// findFirstPresent returns the first of candidates that the record has, or unused.
func (r *record) findFirstPresent(candidates ...slot) slot {
	for _, fieldSlot := range candidates {
		if r.has(fieldSlot) {
			return fieldSlot
		}
	}
	return unused
}

// set stores a field value. If several fields share a slot, the first non-zero value is kept,
// except that TCP flags are combined.
func (r *record) set(fieldSlot slot, buffer []byte) {
	switch fieldSlot {
	case srcIPv4:
		setAddr(&r.src, flow.AddrFrom4([4]byte(buffer)))
	case dstIPv4:
		setAddr(&r.dst, flow.AddrFrom4([4]byte(buffer)))
	case srcIPv6:
		setAddr(&r.src, flow.Addr(buffer))
	case dstIPv6:
		setAddr(&r.dst, flow.Addr(buffer))
	case frameSection:
		r.frame = buffer
	default:
		var value uint64
		for _, octet := range buffer {
			value = value<<8 | uint64(octet)
		}
		if previous := r.get(fieldSlot); fieldSlot == tcpFlags || fieldSlot == reverseFlags {
			value |= previous
		} else if previous != 0 {
			value = previous
		}
		r.values[fieldSlot] = value
	}
	r.present |= 1 << fieldSlot
}

// setAddr sets dst unless it already holds a non-zero address. Some templates have both IPv4 and
// IPv6 fields and zero the unused one.
func setAddr(dst *flow.Addr, addr flow.Addr) {
	if *dst == (flow.Addr{}) || *dst == flow.AddrFrom4([4]byte{}) && addr != (flow.Addr{}) {
		*dst = addr
	}
}

// populateFlow sets the endpoints and counters of flowRecord, and reports whether the record has
// both addresses. outCountsReply selects the meaning of the out counters; see [record.hasReplyInOutCounters].
func (r *record) populateFlow(flowRecord *flow.Flow, outCountsReply bool) bool {
	if r.findFirstPresent(srcIPv4, srcIPv6) == unused || r.findFirstPresent(dstIPv4, dstIPv6) == unused {
		length := max(len(r.frame), int(uint16(r.get(frameSize))))
		return r.has(frameSection) && populateFromFrame(flowRecord, packet.Ethernet, r.frame, uint32(length)) == packet.OK
	}
	bytes := r.findFirstPresent(deltaBytes, initiatorBytes, totalBytes, outBytes, linkBytes)
	packets := r.findFirstPresent(deltaPackets, totalPackets, outPackets)
	replyBytes := r.findFirstPresent(reverseBytes, reverseTotalBytes)
	replyPackets := r.findFirstPresent(reversePackets, reverseTotalPackets)
	if outCountsReply && replyBytes == unused && replyPackets == unused {
		replyBytes = outBytes
		replyPackets = outPackets
	}
	*flowRecord = flow.Flow{
		Src: r.src, SrcPort: uint16(r.get(srcPort)), SrcFlags: flow.TCPFlags(r.get(tcpFlags)),
		Dst: r.dst, DstPort: uint16(r.get(dstPort)), DstFlags: flow.TCPFlags(r.get(reverseFlags)),
		SrcPackets: r.get(packets), DstPackets: r.get(replyPackets),
		SrcBytes: r.get(bytes), DstBytes: r.get(replyBytes),
		Proto: flow.Proto(r.get(protocol)),
		Traits: flow.HasAddrs | r.traitIfPresent(srcPort, flow.HasSrcPort) | r.traitIfPresent(dstPort, flow.HasDstPort) |
			r.traitIfPresent(protocol, flow.HasProto) |
			r.traitIfPresent(tcpFlags, flow.HasFlags) | r.traitIfPresent(packets, flow.HasPackets) | r.traitIfPresent(bytes, flow.HasBytes),
	}
	switch bytes {
	case initiatorBytes:
		flowRecord.Layer = flow.PayloadBytes
		flowRecord.DstBytes = r.get(responderBytes)
	case linkBytes:
		flowRecord.Layer = flow.FrameBytes
	case totalBytes:
		flowRecord.Traits |= flow.Cumulative
	}
	flowRecord.SetICMPType(uint8(cmp.Or(r.get(icmpType), r.get(icmpTypeCode)>>8)))

	// A biflow or firewall event describes a connection, with the initiator as the source.
	if bytes != initiatorBytes && r.findFirstPresent(replyBytes, replyPackets, firewallEvent, natEvent) == unused {
		flowRecord.Traits |= flow.OneWay
		return true
	}
	flowRecord.Traits |= flow.Partial
	const reverseInitiator = 2
	if r.get(biflowDirection) == reverseInitiator {
		flowRecord.Reverse()
	}
	return true
}

// hasReplyInOutCounters reports whether the record shows that its exporter uses OUT_BYTES and
// OUT_PKTS for the reverse direction, as nProbe and Meraki do. RFC 3954 defines them as the same
// packets after the device, which may drop them or change their encapsulation.
func (r *record) hasReplyInOutCounters() bool {
	const maxEncapsulationBytes = 100
	inPackets := r.get(deltaPackets)
	if r.get(deltaBytes) == 0 || r.get(outBytes) == 0 {
		return false
	}
	if r.get(outPackets) > inPackets {
		return r.has(deltaPackets) && r.dst.IP().IsGlobalUnicast() // multicast is replicated
	}
	if r.get(outPackets) == 0 {
		return r.get(outBytes) > 2*r.get(deltaBytes)
	}
	inSize := r.get(deltaBytes) / inPackets
	outSize := r.get(outBytes) / r.get(outPackets)
	return max(inSize, outSize)-min(inSize, outSize) > maxEncapsulationBytes
}

func (r *record) traitIfPresent(fieldSlot slot, trait flow.Traits) flow.Traits {
	if r.has(fieldSlot) {
		return trait
	}
	return 0
}

// inferOutcome returns the connection outcome that this record alone supports.
func (r *record) inferOutcome(flowRecord *flow.Flow) flow.Outcome {
	const denied, statusBits, dropped = 3, 0xc0, 0x80
	switch {
	case r.get(firewallEvent) == denied || r.get(forwardingStatus)&statusBits == dropped:
		return flow.Rejected
	case flowRecord.Proto == flow.TCP && flowRecord.DstFlags&^flow.ACK == flow.RST && flowRecord.SrcFlags&flow.ACK == 0:
		return flow.Refused
	case flowRecord.DstPackets > 0 || flowRecord.DstBytes > 0:
		return flow.Answered
	case r.findFirstPresent(reversePackets, reverseTotalPackets, outPackets) != unused && flowRecord.HasTraits(flow.Partial) &&
		flowRecord.SrcPackets > 0 && !flowRecord.HasTraits(flow.Sampled):
		return flow.Unanswered
	}
	return flow.Unknown
}

// computeSamplingRate returns the sampling rate in the record, or 0 if it has none.
func (r *record) computeSamplingRate() uint32 {
	var rate float64
	switch packetInterval := float64(r.get(samplingPacketInterval)); {
	case r.get(samplingInterval) > 0:
		rate = float64(r.values[samplingInterval])
	case packetInterval > 0 && r.has(samplingPacketSpace):
		rate = (packetInterval + float64(r.values[samplingPacketSpace])) / packetInterval
	case packetInterval > 0:
		rate = packetInterval
	case r.get(sampleSize) > 0:
		rate = float64(r.get(samplePopulation)) / float64(r.values[sampleSize])
	case r.has(samplingProbability):
		rate = 1 / math.Float64frombits(r.values[samplingProbability])
	}
	if rate >= 1 && rate < math.MaxUint32 {
		return uint32(math.Round(rate))
	}
	return 0
}
