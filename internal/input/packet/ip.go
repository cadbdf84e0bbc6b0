package packet

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// The protocol numbers of IPv6 extension headers and IP-in-IP encapsulation.
const (
	protoHopByHop    flow.Proto = 0
	protoIPv4        flow.Proto = 4
	protoIPv6        flow.Proto = 41
	protoRouting     flow.Proto = 43
	protoFragment    flow.Proto = 44
	protoAuth        flow.Proto = 51
	protoDestination flow.Proto = 60
)

func (d *decoder) decodeIP(data []byte) DecodeStatus {
	switch {
	case len(data) < 20:
		return Truncated
	case !d.incrementDepth():
		return TooDeep
	case data[0]>>4 == 4:
		return d.decodeIPv4(data)
	case data[0]>>4 == 6:
		return d.decodeIPv6(data)
	}
	return Malformed
}

func (d *decoder) decodeIPv4(data []byte) DecodeStatus {
	headerLength := int(data[0]&0x0f) * 4
	length := int(readUint16(data[2:]))
	if length == 0 { // segmentation offload leaves the length at 0
		length = len(data) + d.uncapturedBytes
	}
	if headerLength < 20 || length < headerLength {
		return Malformed
	}
	if len(data) < headerLength {
		return Truncated
	}
	d.Src, d.Dst = flow.AddrFrom4([4]byte(data[12:])), flow.AddrFrom4([4]byte(data[16:]))
	d.Proto = flow.Proto(data[9])
	d.Length = uint32(length)
	const moreFragmentsMask, offsetMask = 0x2000, 0x1fff
	if fragmentField := readUint16(data[6:]); fragmentField&(moreFragmentsMask|offsetMask) != 0 {
		d.setFragment(uint32(readUint16(data[4:])), fragmentField&offsetMask*8, fragmentField&moreFragmentsMask != 0)
	}
	return d.decodeTransport(data[headerLength:min(length, len(data))], length-headerLength)
}

func (d *decoder) decodeIPv6(data []byte) DecodeStatus {
	const headerLength, noNextHeader = 40, 59
	if len(data) < headerLength {
		return Truncated
	}
	length := headerLength + int(readUint16(data[4:]))
	if length == headerLength && data[6] != noNextHeader { // a jumbogram, or segmentation offload
		length = len(data) + d.uncapturedBytes
	}
	d.Src = flow.Addr(data[8:])
	d.Dst = flow.Addr(data[24:])
	d.Proto = flow.Proto(data[6])
	d.Length = uint32(length)
	data = data[headerLength:min(length, len(data))]
	length -= headerLength

	for isExtensionHeader(d.Proto) && d.FragmentOffset == 0 {
		if len(data) < 8 {
			return Truncated
		}
		if !d.incrementDepth() {
			return TooDeep
		}
		kind := d.Proto
		size := (int(data[1]) + 1) * 8
		d.Proto = flow.Proto(data[0])
		switch kind {
		case protoAuth:
			size = (int(data[1]) + 2) * 4
		case protoFragment:
			size = 8
			const moreFragmentsMask, offsetMask = 1, 0xfff8
			if fragmentField := readUint16(data[2:]); fragmentField&(moreFragmentsMask|offsetMask) != 0 {
				d.setFragment(readUint32(data[4:]), fragmentField&offsetMask, fragmentField&moreFragmentsMask != 0)
			}
		}
		if len(data) < size {
			return Truncated
		}
		data = data[size:]
		length -= size
	}
	return d.decodeTransport(data, length)
}

func isExtensionHeader(proto flow.Proto) bool {
	switch proto {
	case protoHopByHop, protoRouting, protoFragment, protoAuth, protoDestination:
		return true
	}
	return false
}

// setFragment sets the fragment fields. DatagramID hashes the fields common to all fragments of
// a datagram.
func (d *decoder) setFragment(id uint32, offset uint16, moreFragments bool) {
	var key [37]byte
	copy(key[:], d.Src[:])
	copy(key[16:], d.Dst[:])
	binary.BigEndian.PutUint32(key[32:], id)
	key[36] = byte(d.Proto)
	d.DatagramID = max(1, xxh3.HashSeed(key[:], d.SegmentID))
	d.FragmentOffset = offset
	d.MoreFragments = moreFragments
}

// decodeTransport decodes an IP payload of length bytes, of which data is the captured part.
func (d *decoder) decodeTransport(data []byte, length int) DecodeStatus {
	if d.FragmentOffset > 0 {
		d.PayloadLength = uint32(length)
		d.Data = data
		return OK
	}
	if d.Proto.HasPorts() {
		if len(data) < 4 {
			return Truncated
		}
		d.SrcPort, d.DstPort = readUint16(data), readUint16(data[2:])
	}
	headerLength := 0
	switch d.Proto {
	case flow.TCP:
		headerLength = d.decodeTCP(data)
	case flow.UDP:
		headerLength = 8
	case flow.SCTP:
		headerLength = 12
	case flow.ICMP:
		headerLength = 8
		d.decodeICMP(data, 8, 0)
	case flow.ICMPv6:
		headerLength = 8
		d.decodeICMP(data, 128, 129)
	}
	headerLength = min(headerLength, length)
	d.HeaderLength = uint32(headerLength)
	d.PayloadLength = uint32(length - headerLength)
	d.Data = data[min(headerLength, len(data)):]
	if kind := d.detectTunnel(); kind != noTunnel {
		return d.decapsulate(kind)
	}
	return OK
}

// decodeTCP decodes the captured part of a TCP header and returns the header's length.
func (d *decoder) decodeTCP(data []byte) int {
	var header [16]byte
	copy(header[:], data)
	d.Seq, d.Ack = readUint32(header[4:]), readUint32(header[8:])
	d.Flags, d.Window = flow.TCPFlags(header[13]), readUint16(header[14:])
	return max(20, int(header[12]>>4)*4)
}

func (d *decoder) decodeICMP(data []byte, requestType, replyType byte) {
	switch {
	case len(data) < 6:
	case d.Proto.IsICMPError(data[0]):
		d.IsICMPError = true
	case data[0] == requestType:
		d.Echo, d.EchoID = EchoRequest, readUint16(data[4:])
	case data[0] == replyType:
		d.Echo, d.EchoID = EchoReply, readUint16(data[4:])
	}
}
