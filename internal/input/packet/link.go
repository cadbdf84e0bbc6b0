package packet

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// LinkType is a link-layer header type, as numbered by tcpdump.org.
type LinkType uint16

// The link types that can be decoded.
const (
	Null      LinkType = 0
	Ethernet  LinkType = 1
	Raw       LinkType = 101
	Loop      LinkType = 108
	LinuxSLL  LinkType = 113
	IPv4      LinkType = 228
	IPv6      LinkType = 229
	NFLog     LinkType = 239
	LinuxSLL2 LinkType = 276

	// Some systems use their own number for Raw.
	rawBSD     LinkType = 12
	rawOpenBSD LinkType = 14
)

// unsupportedLinkNames holds the names of common unsupported link types, for error messages.
var unsupportedLinkNames = map[LinkType]string{
	9: "PPP", 10: "FDDI", 50: "PPP in HDLC", 104: "Cisco HDLC", 105: "802.11", 107: "Frame Relay", 117: "pflog",
	119: "802.11 with Prism", 127: "802.11 with radiotap", 187: "Bluetooth", 189: "USB", 192: "PPI", 197: "ERF",
	201: "Bluetooth", 220: "USB", 227: "CAN", 249: "USB", 252: "Wireshark export", 253: "netlink", 258: "Apple PKTAP",
}

// String returns the number, with the name of a common unsupported type.
func (l LinkType) String() string {
	if name, ok := unsupportedLinkNames[l]; ok {
		return fmt.Sprintf("%d (%s)", uint16(l), name)
	}
	return fmt.Sprint(uint16(l))
}

// EtherTypes, which tunnel headers also use as their payload type.
const (
	etherMaxLength = 1500 // values up to this are IEEE 802.3 lengths
	etherIPv4      = 0x0800
	etherERSPAN3   = 0x22eb
	etherBridged   = 0x6558
	etherVLAN      = 0x8100
	etherIPv6      = 0x86dd
	etherMPLS      = 0x8847
	etherMPLSMulti = 0x8848
	etherPPPoE     = 0x8864
	etherQinQ      = 0x88a8
	etherERSPAN2   = 0x88be
	etherVNTag     = 0x8926
	etherOldQinQ   = 0x9100
)

func (d *decoder) decodeLink(link LinkType, data []byte) DecodeStatus {
	switch link {
	case Ethernet:
		return d.decodeEthernet(data)
	case Raw, IPv4, IPv6, rawBSD, rawOpenBSD:
		return d.decodeIP(data)
	case Null, Loop:
		return d.decodeLoopback(data)
	case LinuxSLL:
		return d.decodeEtherTypeHeader(data, 14, 16)
	case LinuxSLL2:
		return d.decodeEtherTypeHeader(data, 0, 20)
	case NFLog:
		return d.decodeNFLog(data)
	}
	return UnknownLink
}

func (d *decoder) decodeEthernet(data []byte) DecodeStatus {
	return d.decodeEtherTypeHeader(data, 12, 14)
}

// decodeEtherTypeHeader decodes a header of size bytes that has an EtherType at offset.
func (d *decoder) decodeEtherTypeHeader(data []byte, offset, size int) DecodeStatus {
	if len(data) < size {
		return Truncated
	}
	if !d.incrementDepth() {
		return TooDeep
	}
	return d.decodeEtherPayload(readUint16(data[offset:]), data[size:])
}

// decodeEtherPayload decodes data according to etherType.
func (d *decoder) decodeEtherPayload(etherType uint16, data []byte) DecodeStatus {
	switch etherType {
	case etherIPv4, etherIPv6:
		return d.decodeIP(data)
	case etherVLAN, etherQinQ, etherOldQinQ:
		if len(data) >= 2 {
			d.addSegment(uint32(readUint16(data) & 0x0fff))
		}
		return d.decodeEtherTypeHeader(data, 2, 4)
	case etherVNTag:
		return d.decodeEtherTypeHeader(data, 4, 6)
	case etherMPLS, etherMPLSMulti:
		return d.decodeMPLS(data)
	case etherPPPoE:
		const pppIPv4, pppIPv6 = 0x21, 0x57
		if len(data) >= 8 && (readUint16(data[6:]) == pppIPv4 || readUint16(data[6:]) == pppIPv6) {
			return d.decodeIP(data[8:])
		}
	}
	const snapHeader = "\xaa\xaa\x03\x00\x00\x00"
	if etherType <= etherMaxLength && len(data) >= len(snapHeader) && string(data[:len(snapHeader)]) == snapHeader {
		return d.decodeEtherTypeHeader(data, 6, 8)
	}
	return NotIP
}

// decodeMPLS skips a label stack. Labels differ by direction, so SegmentID excludes them.
func (d *decoder) decodeMPLS(data []byte) DecodeStatus {
	for bottomOfStack := false; !bottomOfStack; data = data[4:] {
		if len(data) < 8 {
			return Truncated
		}
		if !d.incrementDepth() {
			return TooDeep
		}
		bottomOfStack = data[2]&1 != 0
	}
	switch data[0] >> 4 {
	case 4, 6:
		return d.decodeIP(data)
	case 0: // the control word of an Ethernet pseudowire
		return d.decodeEthernet(data[4:])
	}
	return NotIP
}

// decodeLoopback decodes an address family header, which is in the capturing host's byte order.
func (d *decoder) decodeLoopback(data []byte) DecodeStatus {
	if len(data) < 4 {
		return Truncated
	}
	switch min(readUint32(data), bits.ReverseBytes32(readUint32(data))) {
	case 2, 10, 23, 24, 28, 30: // AF_INET, and each system's AF_INET6
		return d.decodeIP(data[4:])
	}
	return NotIP
}

// decodeNFLog decodes the payload attribute of an NFLOG frame. Attributes are in the capturing
// host's byte order, which is inferred from the small type number.
func (d *decoder) decodeNFLog(data []byte) DecodeStatus {
	const payloadAttribute, nestedFlag = 9, 0x80
	for offset := 4; offset+4 <= len(data); {
		size := readUint16(data[offset:])
		kind := data[offset+3]
		if data[offset+2]&^nestedFlag != 0 {
			size = binary.LittleEndian.Uint16(data[offset:])
			kind = data[offset+2]
		}
		if kind == payloadAttribute {
			return d.decodeIP(data[offset+4:])
		}
		offset += max(4, (int(size)+3)&^3)
	}
	return NotIP
}
