package netflow

import (
	"net/netip"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
)

// sFlow 5 address types, sample types and record types.
const (
	sflowAddrIPv4 = 1
	sflowAddrIPv6 = 2

	sflowSample         = 1
	sflowExpandedSample = 3

	sflowHeader = 1
	sflowIPv4   = 3
	sflowIPv6   = 4
)

// sflowLinks maps sFlow header protocols to link types.
var sflowLinks = map[uint32]packet.LinkType{1: packet.Ethernet, 11: packet.IPv4, 12: packet.IPv6}

// packetTraits are the traits of a unidirectional record derived from packet headers.
const packetTraits = flow.OneWay | flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes | flow.HasFlags

func (d *Decoder) decodeSFlow(buffer []byte, arrivalTime int64) {
	reader := xdrReader{remaining: buffer[4:]}
	// Agents are identified by their reported address, because relays and NAT change the sender
	// address.
	agent := d.sender.Addr()
	if size := [...]uint32{sflowAddrIPv4: 4, sflowAddrIPv6: 16}[reader.readUint32()]; size > 0 {
		if agentAddr, ok := netip.AddrFromSlice(reader.readBytes(size)); ok && !agentAddr.IsUnspecified() {
			agent = agentAddr
		}
	}
	subAgent := reader.readUint32()
	sequence := reader.readUint32()
	_ = reader.readUint32()
	sampleCount := reader.readUint32()
	exporterState := d.getOrCreateExporter(agent)
	d.checkSequence(exporterState, stream{domain: subAgent, version: versionSFlow}, sequencePosition{sequence, 1}, 0)

	for ; sampleCount > 0; sampleCount-- {
		kind := reader.readUint32()
		sample := reader.readOpaque()
		if reader.truncated {
			break
		}
		if kind == sflowSample || kind == sflowExpandedSample {
			d.decodeSample(exporterState, sample, kind == sflowExpandedSample, arrivalTime)
		} else {
			d.output.CountIgnored(reasonNotTraffic, 1)
		}
	}
	if reader.truncated {
		d.skipMalformed(reasonTruncated)
	}
}

// decodeSample decodes one sampled packet. If several records describe it, the raw header record
// takes precedence.
func (d *Decoder) decodeSample(exporterState *exporter, buffer []byte, isExpanded bool, arrivalTime int64) {
	reader := xdrReader{remaining: buffer}
	bytesBeforeRate := uint32(8)
	bytesAfterRate := uint32(16)
	if isExpanded {
		bytesBeforeRate = 12
		bytesAfterRate = 24
	}
	reader.readBytes(bytesBeforeRate)
	rate := reader.readUint32()
	reader.readBytes(bytesAfterRate)

	var flowRecord flow.Flow
	isFound := false
	for recordCount := reader.readUint32(); recordCount > 0 && !reader.truncated; recordCount-- {
		kind := reader.readUint32()
		record := xdrReader{remaining: reader.readOpaque()}
		switch {
		case kind == sflowHeader:
			link, isSupported := sflowLinks[record.readUint32()]
			length := record.readUint32()
			_ = record.readUint32()
			header := record.readOpaque()
			isFound = isSupported && populateFromFrame(&flowRecord, link, header, length) == packet.OK || isFound
		case kind == sflowIPv4 && !isFound:
			isFound = populateFromSummary(&flowRecord, &record, 4)
		case kind == sflowIPv6 && !isFound:
			isFound = populateFromSummary(&flowRecord, &record, 16)
		}
	}
	switch {
	case isFound:
		if arrivalTime >= 0 {
			flowRecord.Start = arrivalTime
			flowRecord.End = arrivalTime
			flowRecord.Traits |= flow.HasTime
		}
		flowRecord.Traits |= flow.Sampled
		setSampling(&flowRecord, rate)
		d.addFlow(exporterState, &flowRecord)
	case reader.truncated:
		d.skipMalformed(reasonTruncated)
	default:
		d.output.CountIgnored(reasonNoAddresses, 1)
	}
}

// populateFromFrame sets flowRecord from the first bytes of a sampled frame, if they can be
// decoded.
func populateFromFrame(flowRecord *flow.Flow, link packet.LinkType, start []byte, length uint32) packet.DecodeStatus {
	var decodedPacket packet.Packet
	status := decodedPacket.Decode(link, start, int(length))
	if status == packet.OK {
		*flowRecord = flow.Flow{
			Src: decodedPacket.Src, Dst: decodedPacket.Dst, SrcPort: decodedPacket.SrcPort, DstPort: decodedPacket.DstPort, Proto: decodedPacket.Proto, SrcFlags: decodedPacket.Flags,
			SrcPackets: 1, SrcBytes: uint64(length), Layer: flow.FrameBytes, Traits: packetTraits,
		}
		if decodedPacket.FragmentOffset > 0 {
			flowRecord.Traits &^= flow.HasPorts | flow.HasFlags
		}
	}
	return status
}

// populateFromSummary sets flowRecord from a sampled IPv4 or IPv6 record, which the agent has
// already decoded.
func populateFromSummary(flowRecord *flow.Flow, reader *xdrReader, addrSize uint32) bool {
	length := reader.readUint32()
	proto := reader.readUint32()
	src, _ := netip.AddrFromSlice(reader.readBytes(addrSize))
	dst, _ := netip.AddrFromSlice(reader.readBytes(addrSize))
	*flowRecord = flow.Flow{
		Src: flow.AddrFrom(src), Dst: flow.AddrFrom(dst), Proto: flow.Proto(proto),
		SrcPort: uint16(reader.readUint32()), DstPort: uint16(reader.readUint32()), SrcFlags: flow.TCPFlags(reader.readUint32()),
		SrcPackets: 1, SrcBytes: uint64(length), Layer: flow.IPBytes, Traits: packetTraits,
	}
	return !reader.truncated
}

// xdrReader reads big-endian values padded to four bytes. Reading past the end sets truncated
// and returns zero values.
type xdrReader struct {
	remaining []byte
	truncated bool
}

func (x *xdrReader) readBytes(size uint32) []byte {
	if uint64(size) > uint64(len(x.remaining)) {
		x.remaining = nil
		x.truncated = true
		return nil
	}
	buffer := x.remaining[:size]
	x.remaining = x.remaining[min(len(x.remaining), (len(buffer)+3)&^3):]
	return buffer
}

func (x *xdrReader) readUint32() uint32 {
	if buffer := x.readBytes(4); buffer != nil {
		return readUint32(buffer)
	}
	return 0
}

// readOpaque reads a length-prefixed byte string.
func (x *xdrReader) readOpaque() []byte { return x.readBytes(x.readUint32()) }
