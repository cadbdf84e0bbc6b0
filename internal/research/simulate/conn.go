package simulate

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// conn describes a connection in enough detail to derive every packet: a handshake, a setup
// exchange, a number of identical data exchanges, and a close.
type conn struct {
	start          time.Duration
	client, server endpoint
	// sourcePort is 0 until emitConnection assigns it, unless an attack sets it. For ICMP it is the echo
	// identifier.
	sourcePort, destinationPort uint16
	proto                       flow.Proto
	reply                       replyKind
	closeMode                   closeMode
	// isMidstream marks a connection opened before the scenario starts.
	isMidstream bool
	// isRawSYN marks a SYN without options, as sent by raw-socket tools.
	isRawSYN bool
	isIPv6   bool
	// synCount is the number of SYNs sent if there is no reply, at most 3.
	synCount uint8

	setupExchange, dataExchange exchange
	exchangeCount               int64
	// interval is the minimum time between the starts of two data exchanges.
	interval time.Duration
	// serverDelay is the server's processing time per exchange.
	serverDelay, rtt time.Duration

	bytesPerSecond int64

	service string
	// label is empty for benign traffic.
	label finding.Kind
}

// exchange holds the payload sizes of a request and its response.
type exchange struct{ requestBytes, responseBytes int64 }

// replyKind is the server's response to the first packet.
type replyKind uint8

const (
	replyAccepted replyKind = iota
	replyReset              // the server sends RST
	replyFiltered           // dropped by the server's security group
	replyNone               // accepted by the firewall, or sent out of the network, without a response
	replyHalfOpen           // the server sends SYN-ACK, and the client does not complete the handshake
)

type closeMode uint8

const (
	closeByClient closeMode = iota
	closeByServer
	closeByReset
	closeNever
)

// side is the sender of a packet.
type side uint8

const (
	fromClient side = iota
	fromServer
)

// packetTrain is a burst of evenly spaced packets from one side, repeated burstCount times.
type packetTrain struct {
	start, spacing, interval time.Duration
	packetCount, burstCount  int64
	// payloadBytes is the payload of one burst. Every packet but the last carries segmentSize bytes.
	payloadBytes, segmentSize int64
	// headerSize is the length of each packet's IP and transport headers.
	headerSize int64
	side       side
	flags      flow.TCPFlags
}

func (t *packetTrain) endTime() time.Duration {
	return t.start + time.Duration(t.burstCount-1)*t.interval + time.Duration(t.packetCount-1)*t.spacing
}

// Header sizes, including the 20-byte IPv4 header. TCP sizes include the options that Linux
// sends.
const (
	ipHeaderSize       = 20
	ipv6HeaderSize     = 40
	datagramHeaderSize = 28
	minTCPHeaderSize   = 40
	mssHeaderSize      = 44 // a server sends the MSS option even in reply to a raw SYN
	tcpHeaderSize      = 52
	synHeaderSize      = 60
)

const (
	// mss is the maximum segment size on a 1,500-byte link.
	mss = 1448
	// Bursts of more than offloadThreshold segments are merged into packets of up to
	// maxOffloadSegments, as with segmentation offload. This keeps captures small.
	offloadThreshold   = 48
	maxOffloadSegments = 44
	// stackLatency is the response time of a network stack.
	stackLatency = 40 * time.Microsecond
)

// maxTrains covers a handshake, two exchanges with their acknowledgements, and a close.
const maxTrains = 3 + 2*4 + 3

// packetSchedule holds a connection's packets as trains, sorted by start time.
type packetSchedule struct {
	trains     [maxTrains]packetTrain
	trainCount int

	lastPacketTime time.Duration
}

func (s *packetSchedule) activeTrains() []packetTrain { return s.trains[:s.trainCount] }

// loadConnection replaces the schedule with that of connection.
func (s *packetSchedule) loadConnection(connection *conn) {
	s.addTrains(connection)
	if connection.isIPv6 {
		for i := range s.activeTrains() {
			s.trains[i].headerSize += ipv6HeaderSize - ipHeaderSize
		}
	}
}

func (s *packetSchedule) addTrains(connection *conn) {
	s.trainCount = 0
	s.lastPacketTime = connection.start
	if connection.proto != flow.TCP {
		dataExchange := connection.dataExchange
		if connection.reply != replyAccepted {
			dataExchange.responseBytes = 0
		}
		s.addExchange(connection, dataExchange, connection.exchangeCount, connection.serverDelay)
		return
	}
	if !connection.isMidstream && !s.addHandshake(connection) {
		return
	}
	s.addExchange(connection, connection.setupExchange, 1, stackLatency)
	s.addExchange(connection, connection.dataExchange, connection.exchangeCount, connection.serverDelay)
	switch connection.closeMode {
	case closeByClient, closeByServer:
		first := side(connection.closeMode)
		s.addControlPacket(stackLatency, first, flow.FIN|flow.ACK, tcpHeaderSize)
		s.addControlPacket(connection.rtt, 1-first, flow.FIN|flow.ACK, tcpHeaderSize)
		s.addControlPacket(stackLatency, first, flow.ACK, tcpHeaderSize)
	case closeByReset:
		s.addControlPacket(stackLatency, fromClient, flow.RST, minTCPHeaderSize)
	}
}

// addHandshake adds the TCP handshake and reports whether it completes.
func (s *packetSchedule) addHandshake(connection *conn) bool {
	header := int64(synHeaderSize)
	if connection.isRawSYN {
		header = minTCPHeaderSize
	}
	s.addControlPacket(0, fromClient, flow.SYN, header)
	switch connection.reply {
	case replyFiltered, replyNone:
		for attempt := uint8(1); attempt < connection.synCount; attempt++ {
			s.addControlPacket(time.Second<<(attempt-1)+connection.rtt%(30*time.Millisecond), fromClient, flow.SYN, header)
		}
	case replyReset:
		s.addControlPacket(connection.rtt, fromServer, flow.RST|flow.ACK, minTCPHeaderSize)
	case replyHalfOpen:
		s.addControlPacket(connection.rtt, fromServer, flow.SYN|flow.ACK, max(header, mssHeaderSize))
		if connection.closeMode == closeByReset {
			s.addControlPacket(stackLatency, fromClient, flow.RST, minTCPHeaderSize)
		}
	case replyAccepted:
		s.addControlPacket(connection.rtt, fromServer, flow.SYN|flow.ACK, max(header, mssHeaderSize))
		s.addControlPacket(stackLatency, fromClient, flow.ACK, tcpHeaderSize)
	}
	return connection.reply == replyAccepted
}

// addControlPacket adds one packet without payload.
func (s *packetSchedule) addControlPacket(delay time.Duration, from side, flags flow.TCPFlags, header int64) {
	s.lastPacketTime += delay
	s.trains[s.trainCount] = packetTrain{
		start:       s.lastPacketTime,
		packetCount: 1,
		burstCount:  1,
		headerSize:  header,
		side:        from,
		flags:       flags,
	}
	s.trainCount++
}

// addExchange adds an exchange that occurs repeatCount times.
func (s *packetSchedule) addExchange(connection *conn, sizes exchange, repeatCount int64, serverDelay time.Duration) {
	if repeatCount == 0 || sizes == (exchange{}) {
		return
	}
	if s.trainCount > 0 {
		s.lastPacketTime += stackLatency
	}
	first := s.trainCount
	startTime := s.lastPacketTime
	s.addTransfer(connection, fromClient, sizes.requestBytes, sizes.responseBytes > 0)
	if sizes.responseBytes > 0 {
		s.lastPacketTime += connection.rtt + serverDelay
		s.addTransfer(connection, fromServer, sizes.responseBytes, false)
	}
	interval := max(connection.interval, s.lastPacketTime-startTime+stackLatency)
	for i := first; i < s.trainCount; i++ {
		s.trains[i].burstCount = repeatCount
		s.trains[i].interval = interval
	}
	s.lastPacketTime += time.Duration(repeatCount-1) * interval
}

// addTransfer adds one side's data, and the peer's acknowledgement of every second packet. If a
// response follows, it carries the last acknowledgement.
func (s *packetSchedule) addTransfer(connection *conn, from side, payload int64, responseFollows bool) {
	if payload == 0 {
		return
	}
	data := &s.trains[s.trainCount]
	s.trainCount++
	*data = packetTrain{
		start:        s.lastPacketTime,
		packetCount:  1,
		payloadBytes: payload,
		segmentSize:  mss,
		headerSize:   datagramHeaderSize,
		side:         from,
		spacing:      2 * time.Microsecond,
	}
	if payload > mss {
		if connection.proto == flow.TCP {
			data.segmentSize *= min(maxOffloadSegments, 1+payload/(mss*offloadThreshold))
		}
		data.packetCount = (payload + data.segmentSize - 1) / data.segmentSize
		data.spacing += time.Duration(data.segmentSize) * time.Second / time.Duration(connection.bytesPerSecond)
		s.lastPacketTime += time.Duration(data.packetCount-1) * data.spacing
	}
	if connection.proto != flow.TCP {
		return
	}
	data.headerSize = tcpHeaderSize
	data.flags = flow.PSH | flow.ACK
	acks := (data.packetCount + 1) / 2
	if responseFollows {
		acks = data.packetCount / 2
	}
	if acks > 0 {
		ack := &s.trains[s.trainCount]
		s.trainCount++
		*ack = packetTrain{
			start:       data.start + data.spacing*3/2,
			spacing:     2 * data.spacing,
			packetCount: acks,
			headerSize:  tcpHeaderSize,
			side:        1 - from,
			flags:       flow.ACK,
		}
		s.lastPacketTime = max(s.lastPacketTime, ack.start+time.Duration(acks-1)*ack.spacing)
	}
}

// trafficCounters holds what one side sent. Byte counts include the IP header.
type trafficCounters struct {
	packets, bytes, payload int64
}

func (t *trafficCounters) add(train *packetTrain, bursts int64) {
	t.packets += bursts * train.packetCount
	t.payload += bursts * train.payloadBytes
	t.bytes += bursts * (train.payloadBytes + train.packetCount*train.headerSize)
}

func (s *packetSchedule) computeTotals() (sentCounters [2]trafficCounters) {
	for i := range s.activeTrains() {
		train := &s.trains[i]
		sentCounters[train.side].add(train, train.burstCount)
	}
	return sentCounters
}
