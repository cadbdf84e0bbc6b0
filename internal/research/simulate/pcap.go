package simulate

import (
	"bufio"
	"encoding/binary"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	ethernetHeaderSize = 14
	// snapLength covers the longest headers. Payloads are all zeros.
	snapLength = ethernetHeaderSize + synHeaderSize
)

var bigEndian = binary.BigEndian

// pcapEncoder writes the packets seen inside the NAT gateways, in time order.
type pcapEncoder struct {
	*Scenario
	writer            *pcapgo.Writer
	activeConnections eventQueue[pcapConn]
	frame             [snapLength]byte
}

type pcapConn struct {
	conn
	packets    packetIterator
	nextPacket packet
	// Per side: the next sequence number, the packets sent, and the latest TCP timestamp.
	sequence, sentCounts, timestamps [2]uint32
}

func newPcapEncoder(scenario *Scenario, writer *bufio.Writer) *pcapEncoder {
	enc := &pcapEncoder{Scenario: scenario, writer: pcapgo.NewWriter(writer)}
	_ = enc.writer.WriteFileHeader(snapLength, layers.LinkTypeEthernet)
	return enc
}

func (e *pcapEncoder) addConnection(connection *conn) {
	active := e.activeConnections.push(connection.start)
	random := hash64(uint64(connection.start))
	active.conn = *connection
	active.sentCounts = [2]uint32{}
	active.timestamps = [2]uint32{}
	active.sequence = [2]uint32{uint32(random), uint32(random >> 32)}
	active.packets.loadConnection(connection)
	active.packets.next(&active.nextPacket)
}

func (e *pcapEncoder) advanceTo(now time.Duration) {
	for e.activeConnections.hasEventBefore(now) {
		_, connection := e.activeConnections.peek()
		e.writePacket(connection, &connection.nextPacket)
		if connection.packets.next(&connection.nextPacket) {
			e.activeConnections.rescheduleFirst(connection.nextPacket.timestamp)
		} else {
			e.activeConnections.pop()
		}
	}
}

func (e *pcapEncoder) writePacket(connection *pcapConn, current *packet) {
	src := connection.client
	dst := connection.server
	sourcePort := connection.sourcePort
	destinationPort := connection.destinationPort
	if current.side == fromServer {
		src, dst = dst, src
		sourcePort, destinationPort = destinationPort, sourcePort
	}
	connection.sentCounts[current.side]++
	clear(e.frame[:])
	putMAC(e.frame[0:], dst)
	putMAC(e.frame[6:], src)
	bigEndian.PutUint16(e.frame[12:], uint16(layers.EthernetTypeIPv4))

	ip := e.frame[ethernetHeaderSize : ethernetHeaderSize+current.headerSize]
	length := current.headerSize + current.payloadSize
	ip[0] = 0x45 // version and header length
	ip[6] = 0x40 // don't fragment
	ip[8] = 64   // TTL
	ip[9] = byte(connection.proto)
	if src.isExternal() {
		ip[8] -= byte(6 + src.addr>>16%16)
	}
	bigEndian.PutUint16(ip[2:], uint16(length))
	bigEndian.PutUint16(ip[4:], sourcePort+uint16(connection.sentCounts[current.side]))
	bigEndian.PutUint32(ip[12:], uint32(src.addr))
	bigEndian.PutUint32(ip[16:], uint32(dst.addr))
	bigEndian.PutUint16(ip[10:], computeChecksum(ip[:ipHeaderSize], 0))

	// The payload is zeros, so a checksum of the headers is valid for the whole packet.
	segment := ip[ipHeaderSize:]
	pseudoHeader := gopacket.ComputeChecksum(ip[12:ipHeaderSize], uint32(connection.proto)+uint32(length-ipHeaderSize))
	bigEndian.PutUint16(segment[0:], sourcePort)
	bigEndian.PutUint16(segment[2:], destinationPort)
	switch connection.proto {
	case flow.TCP:
		connection.putTCP(segment, current)
		bigEndian.PutUint16(segment[16:], computeChecksum(segment, pseudoHeader))
	case flow.UDP:
		bigEndian.PutUint16(segment[4:], uint16(length-ipHeaderSize))
		bigEndian.PutUint16(segment[6:], computeChecksum(segment, pseudoHeader))
	default:
		clear(segment)
		if current.side == fromClient {
			segment[0] = layers.ICMPv4TypeEchoRequest
		}
		bigEndian.PutUint16(segment[4:], connection.sourcePort)
		bigEndian.PutUint16(segment[6:], uint16(connection.sentCounts[current.side]))
		bigEndian.PutUint16(segment[2:], computeChecksum(segment, 0))
	}

	frameLength := ethernetHeaderSize + int(length)
	capturedBytes := e.frame[:min(frameLength, snapLength)]
	timestamp := time.UnixMicro(e.toUnixMicros(current.timestamp))
	info := gopacket.CaptureInfo{Timestamp: timestamp, CaptureLength: len(capturedBytes), Length: frameLength}
	_ = e.writer.WritePacket(info, capturedBytes)
}

// putTCP fills a TCP header, apart from its ports and checksum.
func (c *pcapConn) putTCP(header []byte, current *packet) {
	bigEndian.PutUint32(header[4:], c.sequence[current.side])
	if current.flags&flow.ACK != 0 {
		bigEndian.PutUint32(header[8:], c.sequence[1-current.side])
	}
	c.sequence[current.side] += uint32(current.payloadSize)
	if current.flags&(flow.SYN|flow.FIN) != 0 && c.reply != replyFiltered &&
		c.reply != replyNone { // a retransmitted SYN keeps its sequence number
		c.sequence[current.side]++
	}
	header[12] = byte(len(header) / 4 << 4)
	header[13] = byte(current.flags)
	bigEndian.PutUint16(header[14:], c.receiveWindow(current))

	options := header[minTCPHeaderSize-ipHeaderSize:]
	if len(header) <= mssHeaderSize-ipHeaderSize {
		copy(options, []byte{2, 4, 0x05, 0xb4}) // segment size 1460, if there is room
		return
	}
	if current.flags&flow.SYN != 0 { // segment size 1460, window scale, SACK permitted
		options = options[copy(options, []byte{2, 4, 0x05, 0xb4, 1, 3, 3, windowScale, 4, 2}):]
	} else {
		options = options[copy(options, []byte{1, 1}):]
	}
	c.timestamps[current.side] = uint32(current.timestamp.Milliseconds()) + uint32(c.sourcePort)<<(8+current.side)
	options[0], options[1] = 8, 10 // timestamps
	bigEndian.PutUint32(options[2:], c.timestamps[current.side])
	bigEndian.PutUint32(options[6:], c.timestamps[1-current.side])
}

// putMAC writes a locally administered MAC address. External hosts have the router's.
func putMAC(field []byte, peer endpoint) {
	field[0], field[5] = 0x02, 0x01
	if !peer.isExternal() {
		bigEndian.PutUint32(field[2:], uint32(peer.addr))
	}
}

func computeChecksum(data []byte, initial uint32) uint16 {
	return gopacket.FoldChecksum(gopacket.ComputeChecksum(data, initial))
}
