// Package packet decodes the headers of one captured frame, down to the innermost IP packet. It
// does not allocate, keep state or verify checksums.
package packet

import (
	"encoding/binary"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// MaxHeaderDepth is the maximum number of headers (tags, labels, IP, extension and tunnel
// headers) in a frame. A mirrored nested overlay has about 12.
const MaxHeaderDepth = 32

// Packet holds the header fields of the innermost IP packet of a frame. Lengths come from the IP
// header, so snap length and padding do not affect them.
type Packet struct {
	Src, Dst flow.Addr
	// SegmentID is a hash of the packet's VLAN and virtual network IDs, or 0 if it has none.
	SegmentID uint64

	// DatagramID identifies the datagram that the packet is a fragment of. OuterDatagramID
	// identifies the fragmented tunnel datagram whose first fragment held the packet. Either may be
	// 0.
	DatagramID, OuterDatagramID uint64
	// FragmentOffset is the fragment's byte offset in its datagram, and MoreFragments reports that
	// it is not the last. Only the fragment at offset 0 has a transport header.
	FragmentOffset uint16
	MoreFragments  bool

	// Length is the IP length. HeaderLength and PayloadLength are those of the transport header and
	// its payload.
	Length, HeaderLength, PayloadLength uint32
	// Data is the captured part of the payload. It aliases the frame.
	Data []byte

	Proto            flow.Proto
	SrcPort, DstPort uint16

	Flags    flow.TCPFlags
	Window   uint16
	Seq, Ack uint32

	// Echo is the type of an ICMP echo message, and EchoID is its identifier.
	Echo   EchoType
	EchoID uint16
	// IsICMPError is set for an ICMP error message.
	IsICMPError bool
}

// EchoType distinguishes ICMP echo requests from replies.
type EchoType uint8

// The echo types. Zero means that the packet is not an echo message.
const (
	EchoRequest EchoType = iota + 1
	EchoReply
)

// DecodeStatus is OK, or the reason that a frame holds no usable packet.
type DecodeStatus uint8

// The decode statuses.
const (
	OK DecodeStatus = iota
	NotIP
	Truncated
	Malformed
	TooDeep
	UnknownLink
)

func (f DecodeStatus) String() string {
	return [...]string{
		OK:          "ok",
		NotIP:       "not IP",
		Truncated:   "truncated headers",
		Malformed:   "malformed IP header",
		TooDeep:     "headers nested too deeply",
		UnknownLink: "unsupported link type",
	}[f]
}

// Decode fills p from frame, the captured part of a frame of length bytes. Unless the result is
// OK, the content of p is undefined.
func (p *Packet) Decode(link LinkType, frame []byte, length int) DecodeStatus {
	*p = Packet{}
	frameDecoder := decoder{Packet: p, uncapturedBytes: max(0, length-len(frame))}
	return frameDecoder.decodeLink(link, frame)
}

// decoder holds the state for decoding one frame.
type decoder struct {
	*Packet
	uncapturedBytes int
	depth           int
}

// incrementDepth counts a header and reports whether the depth is within MaxHeaderDepth.
func (d *decoder) incrementDepth() bool {
	d.depth++
	return d.depth <= MaxHeaderDepth
}

// addSegment mixes a VLAN or virtual network ID into SegmentID. It ignores ID 0.
func (d *decoder) addSegment(networkID uint32) {
	const multiplier = 0x9e3779b97f4a7c15 // odd, so multiplication is a bijection
	if networkID != 0 {
		d.SegmentID = (d.SegmentID + uint64(networkID)) * multiplier
	}
}

func readUint16(data []byte) uint16 { return binary.BigEndian.Uint16(data) }
func readUint32(data []byte) uint32 { return binary.BigEndian.Uint32(data) }
