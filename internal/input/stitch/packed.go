package stitch

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// packedRecord is a lossless 56-byte form of a typical unidirectional IPv4 record. Cloud logs have
// several records per flow, so their size decides how much of the input spills to disk.
type packedRecord struct {
	// startMillis is relative to the start of the record's window.
	startMillis, durationMillis uint32
	src, dst                    uint32
	packets, bytes              uint32
	line, recordIndex           uint32
	file                        flow.FileID
	observer                    flow.AssetID
	// scope applies to the endpoints in scopedSides.
	scope            flow.Scope
	traits           flow.Traits
	srcPort, dstPort uint16
	proto            flow.Proto
	flags            flow.TCPFlags
	label            uint8
	// attributes has, from its lowest bit, two bits each for the outcome, the layer, the side and
	// scopedSides.
	attributes uint8
}

const millisecond = int64(time.Millisecond)

// pack sets p to f, which starts in the window that begins at windowStart. It returns false if p
// cannot represent f.
func (p *packedRecord) pack(f *flow.Flow, windowStart int64, label flow.LabelID, recordIndex int64) bool {
	startMillis := uint64(f.Start-windowStart) / uint64(millisecond)
	durationMillis := uint64(f.End-f.Start) / uint64(millisecond)
	scope := max(f.SrcScope, f.DstScope)
	scopedSides := uint8(boolToInt(f.SrcScope != 0) | boolToInt(f.DstScope != 0)<<1)

	p.startMillis = uint32(startMillis)
	p.durationMillis = uint32(durationMillis)
	p.src = binary.LittleEndian.Uint32(f.Src[12:])
	p.dst = binary.LittleEndian.Uint32(f.Dst[12:])
	p.packets = uint32(f.SrcPackets)
	p.bytes = uint32(f.SrcBytes)
	p.line = uint32(f.Line)
	p.recordIndex = uint32(recordIndex)
	p.file = f.File
	p.observer = f.Observer
	p.scope = scope
	p.traits = f.Traits
	p.srcPort = f.SrcPort
	p.dstPort = f.DstPort
	p.proto = f.Proto
	p.flags = f.SrcFlags
	p.label = uint8(label)
	p.attributes = uint8(f.Outcome) | uint8(f.Layer)<<2 | uint8(f.Side)<<4 | scopedSides<<6

	isInRange := startMillis|durationMillis|f.SrcPackets|f.SrcBytes|uint64(f.Line|recordIndex) <= math.MaxUint32 &&
		label <= math.MaxUint8 && uint8(f.Outcome)|uint8(f.Layer)|uint8(f.Side) < 1<<2
	hasOtherFields := f.DstPackets|f.DstBytes|uint64(f.DstFlags)|uint64(f.SrcAsset|f.DstAsset)|uint64(f.Sampling) != 0 ||
		f.Domain != flow.DomainKey{} || scopedSides == uint8(bothSides) && f.SrcScope != f.DstScope
	return isInRange && !hasOtherFields && isIPv4(&f.Src) && isIPv4(&f.Dst) &&
		windowStart+int64(startMillis)*millisecond == f.Start && f.Start+int64(durationMillis)*millisecond == f.End
}

// unpack is the inverse of pack.
func (p *packedRecord) unpack(r *record, windowStart int64) {
	*r = record{}
	r.Start = windowStart + int64(p.startMillis)*millisecond
	r.End = r.Start + int64(p.durationMillis)*millisecond
	binary.LittleEndian.PutUint64(r.Src[8:], mapIPv4(p.src))
	binary.LittleEndian.PutUint64(r.Dst[8:], mapIPv4(p.dst))
	r.SrcPackets = uint64(p.packets)
	r.SrcBytes = uint64(p.bytes)
	r.Line = int64(p.line)
	r.File = p.file
	r.SrcScope = p.scope * flow.Scope(p.attributes>>6&1)
	r.DstScope = p.scope * flow.Scope(p.attributes>>7)
	r.Observer = p.observer
	r.SrcPort = p.srcPort
	r.DstPort = p.dstPort
	r.Traits = p.traits
	r.Proto = p.proto
	r.SrcFlags = p.flags
	r.Outcome = flow.Outcome(p.attributes & 3)
	r.Layer = flow.Layer(p.attributes >> 2 & 3)
	r.Side = flow.Side(p.attributes >> 4 & 3)
	r.recordIndex = int64(p.recordIndex)
	r.label = flow.LabelID(p.label)
}

// mapIPv4 returns the last eight bytes of the [flow.Addr] of octets. Both are little-endian.
func mapIPv4(octets uint32) uint64 { return uint64(octets)<<32 | 0xffff0000 }

// hashEndpoints equals hashEndpoints of the unpacked record.
func (p *packedRecord) hashEndpoints() uint64 {
	return mixHash(hashEndpointWords(0, mapIPv4(p.src), p.srcPort)+hashEndpointWords(0, mapIPv4(p.dst), p.dstPort), uint64(p.proto))
}
