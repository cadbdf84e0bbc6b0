package dissect

import (
	"bytes"

	"golang.org/x/crypto/cryptobyte"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
)

const (
	// A ClientHello with post-quantum keys spans two segments, and the server name may be in either.
	// maxHelloBytes and maxPendingHellos bound their reassembly at 32 MB.
	maxHelloBytes    = 8 << 10
	maxPendingHellos = 4096
)

// segmentKey identifies the next segment of one direction of a connection.
type segmentKey struct {
	src, dst         flow.Addr
	srcPort, dstPort uint16
	sequence         uint32
}

// helloReassembler joins the segments of ClientHello messages that arrive in order.
type helloReassembler struct{ pending map[segmentKey][]byte }

// findServerName returns the server name if segment completes enough of a ClientHello, or nil.
func (r *helloReassembler) findServerName(segment *packet.Packet) []byte {
	hello := segment.Data
	if len(r.pending) == 0 && !isClientHello(hello) {
		return nil
	}
	key := segmentKey{segment.Src, segment.Dst, segment.SrcPort, segment.DstPort, segment.Seq}
	if start, isPending := r.pending[key]; isPending {
		delete(r.pending, key)
		hello = append(start, hello...)
	}
	if !isClientHello(hello) {
		return nil
	}
	serverName, isTruncated := parseServerName(hello)
	if isTruncated && len(hello) < maxHelloBytes && len(segment.Data) == int(segment.PayloadLength) {
		if r.pending == nil || len(r.pending) >= maxPendingHellos {
			r.pending = make(map[segmentKey][]byte)
		}
		key.sequence += segment.PayloadLength
		r.pending[key] = bytes.Clone(hello)
	}
	return serverName
}

const recordHeaderSize = 5

func isClientHello(data []byte) bool {
	const handshakeRecord, majorVersion, clientHello = 22, 3, 1
	return len(data) > recordHeaderSize && data[0] == handshakeRecord && data[1] == majorVersion && data[recordHeaderSize] == clientHello
}

// parseServerName returns the server name (RFC 6066, section 3) in the start of a ClientHello
// record (RFC 8446, section 4.1.2). isTruncated reports that the missing part may have it.
func parseServerName(record []byte) (serverName []byte, isTruncated bool) {
	const handshakeHeaderSize, versionAndRandomSize, lengthSize, serverNameExtension = 4, 34, 2, 0
	recordSize := recordHeaderSize + int(record[3])<<8 + int(record[4])
	isTruncated = len(record) < recordSize
	input := cryptobyte.String(record[:min(len(record), recordSize)])
	var field cryptobyte.String
	hasExtensions := input.Skip(recordHeaderSize+handshakeHeaderSize+versionAndRandomSize) &&
		input.ReadUint8LengthPrefixed(&field) && // session id
		input.ReadUint16LengthPrefixed(&field) && // cipher suites
		input.ReadUint8LengthPrefixed(&field) && // compression methods
		input.Skip(lengthSize)
	var extensionType uint16
	for hasExtensions && input.ReadUint16(&extensionType) && input.ReadUint16LengthPrefixed(&field) {
		const nameTypeSize = 1
		var name cryptobyte.String
		if extensionType == serverNameExtension && field.Skip(lengthSize+nameTypeSize) && field.ReadUint16LengthPrefixed(&name) {
			return name, false
		}
	}
	return nil, isTruncated
}
