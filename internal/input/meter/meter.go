// Package meter aggregates packets into bidirectional flows with CICFlowMeter's features.
//
// A [Meter] is not safe for concurrent use. Its clock comes from packet timestamps and
// [Meter.Tick], so the same calls always produce the same flows in the same order.
// docs/captures.md defines the flows and their features.
package meter

import (
	"cmp"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
)

const (
	// ActiveTimeout is the maximum duration of one flow, as in CICFlowMeter. A longer connection
	// produces further flows.
	ActiveTimeout = int64(120 * time.Second)
	// closeTimeout is how long a closed TCP connection accepts its final ACK and retransmissions.
	closeTimeout = int64(10 * time.Second)
	// After these idle timeouts, which match Zeek's, a packet starts a new connection.
	tcpIdleTimeout     = int64(5 * time.Minute)
	defaultIdleTimeout = int64(time.Minute)

	// DefaultCapacity holds 4,000 new connections per second for one ActiveTimeout.
	DefaultCapacity = 500_000

	// packetBatchSize is the number of packets processed together.
	packetBatchSize = 32
)

// Meter tracks connections and emits their flows.
type Meter struct {
	emit     func(*flow.Flow, []float32)
	capacity int

	// pendingPackets holds the packets that have not been processed yet.
	pendingPackets []packetEntry

	connections connectionIndex
	// Each connection is in one queue: activeQueue while it accumulates a flow, closingQueue after
	// TCP has closed it, and idleQueue between flows.
	activeQueue, closingQueue, idleQueue queue
	freeList                             *connection
	fragments                            fragmentTable

	// clock is monotonic, and previousTimestamp is the time of the last packet.
	clock, previousTimestamp int64
	evictedCount             uint64

	flow flow.Flow
	row  [cicflow.ColumnCount]float32
}

// New returns a meter that tracks at most capacity connections, or DefaultCapacity if capacity
// is 0. It calls emit with each flow and its row of [Schema], and reuses both afterwards.
func New(capacity int, emit func(record *flow.Flow, row []float32)) *Meter {
	return &Meter{
		emit:           emit,
		capacity:       cmp.Or(capacity, DefaultCapacity),
		pendingPackets: make([]packetEntry, 0, packetBatchSize),
		connections:    newConnectionIndex(),
	}
}

// packetEntry is a packet with its timestamp, frame number and connection key.
type packetEntry struct {
	packet                 packet.Packet
	timestamp, frameNumber int64
	key                    connectionKey
	hash                   uint64
	sender                 side
}

// computeKey sets the key, sender and hash of entry.
func (m *Meter) computeKey(entry *packetEntry) {
	entry.sender = entry.key.setFromPacket(&entry.packet)
	entry.hash = m.connections.hash(&entry.key)
}

// Add queues pkt, which is processed no later than the next Tick or Flush. timestamp is in Unix
// nanoseconds, or negative if unknown, and frameNumber is the packet's number in the capture.
func (m *Meter) Add(pkt *packet.Packet, timestamp, frameNumber int64) {
	m.pendingPackets = m.pendingPackets[:len(m.pendingPackets)+1]
	entry := &m.pendingPackets[len(m.pendingPackets)-1]
	entry.packet = *pkt
	entry.timestamp = timestamp
	entry.frameNumber = frameNumber
	entry.packet.Data = nil
	m.computeKey(entry)
	if len(m.pendingPackets) == packetBatchSize {
		m.processBatch()
	}
}

func (m *Meter) processBatch() {
	m.connections.prefetch(m.pendingPackets)
	for i := range m.pendingPackets {
		entry := &m.pendingPackets[i]
		// Advancing the clock takes two packets, so one outlier timestamp expires no flows.
		m.advanceClock(min(entry.timestamp, m.previousTimestamp))
		m.previousTimestamp = entry.timestamp
		if entry.packet.DatagramID|entry.packet.OuterDatagramID != 0 {
			m.addFragment(entry)
		} else {
			m.countPacket(entry)
		}
	}
	m.pendingPackets = m.pendingPackets[:0]
}

// Tick emits the flows that have expired at now. A live capture calls it about once a second,
// because packets may stop arriving.
func (m *Meter) Tick(now int64) {
	m.processBatch()
	m.advanceClock(now)
}

func (m *Meter) advanceClock(now int64) {
	if now <= m.clock {
		return
	}
	m.clock = now
	for m.fragments.hasExpired(now) {
		m.evictOldestDatagram()
	}
	for m.closingQueue.hasExpired(now) {
		m.endConnection(m.closingQueue.head)
	}
	for m.activeQueue.hasExpired(now) {
		m.moveToIdle(m.activeQueue.head)
	}
	for m.idleQueue.hasExpired(now) {
		m.endConnection(m.idleQueue.head)
	}
}

// Flush emits every flow and removes every connection.
func (m *Meter) Flush() {
	m.processBatch()
	for len(m.fragments.order) > 0 {
		m.evictOldestDatagram()
	}
	for _, connectionQueue := range []*queue{&m.closingQueue, &m.activeQueue, &m.idleQueue} {
		for connectionQueue.head != nil {
			m.endConnection(connectionQueue.head)
		}
	}
}

// EvictedCount returns the number of flows that were emitted early because the table was full.
func (m *Meter) EvictedCount() uint64 { return m.evictedCount }

// countPacket adds a packet to its flow. Only the packet determines whether the previous flow
// has ended, so flows do not depend on the timing of Tick calls.
func (m *Meter) countPacket(entry *packetEntry) {
	pkt := &entry.packet
	sender := entry.sender
	timestamp := entry.timestamp
	conn := m.connections.find(&entry.key, entry.hash)
	if conn != nil && !conn.acceptsPacket(pkt, sender, timestamp) {
		m.endConnection(conn)
		conn = nil
	}
	switch {
	case conn == nil:
		conn = m.addConnection(entry)
	case conn.queue == &m.idleQueue:
		conn.continued = true
	case timestamp-conn.start > ActiveTimeout:
		m.emitFlow(conn)
		conn.continued = true
	}
	if conn.packetCount() == 0 {
		conn.start = timestamp
		conn.end = timestamp
		conn.firstFrameNumber = entry.frameNumber
		m.activeQueue.push(conn, max(m.clock, timestamp)+ActiveTimeout)
	}
	conn.updateState(pkt, sender)
	conn.addPacket(pkt, sender, timestamp)
	if conn.closed && conn.queue != &m.closingQueue {
		conn.closedAt = cmp.Or(conn.closedAt, timestamp)
		m.closingQueue.push(conn, max(m.clock, timestamp)+closeTimeout)
	}
}

// addConnection creates a connection for entry, evicting one if the table is full.
func (m *Meter) addConnection(entry *packetEntry) *connection {
	if m.connections.size >= m.capacity {
		oldestConnection := cmp.Or(m.closingQueue.head, m.idleQueue.head, m.activeQueue.head)
		if oldestConnection.queue == &m.activeQueue && entry.timestamp-oldestConnection.start <= ActiveTimeout {
			m.evictedCount++
		}
		m.endConnection(oldestConnection)
	}
	conn := m.freeList
	if conn == nil {
		conn = new(connection)
	} else {
		m.freeList = conn.next
		*conn = connection{}
	}
	conn.key = entry.key
	conn.client = entry.sender
	m.connections.insert(conn, entry.hash)
	return conn
}

// moveToIdle emits the flow of conn, and keeps conn until its idle timeout.
func (m *Meter) moveToIdle(conn *connection) {
	if m.clock-conn.end > conn.idleTimeout() {
		m.endConnection(conn)
		return
	}
	m.emitFlow(conn)
	m.idleQueue.push(conn, m.clock+tcpIdleTimeout)
}

// endConnection emits the flow of conn, if it has packets, and removes conn.
func (m *Meter) endConnection(conn *connection) {
	if conn.packetCount() > 0 {
		m.emitFlow(conn)
	}
	conn.queue.remove(conn)
	m.connections.remove(conn)
	conn.next = m.freeList
	m.freeList = conn
}

// emitFlow emits the flow of conn and resets its statistics.
func (m *Meter) emitFlow(conn *connection) {
	conn.finalizeClient()
	conn.fillFlow(&m.flow)
	conn.fillFeatures(&m.row)
	m.emit(&m.flow, m.row[:])
	conn.statistics = statistics{start: conn.start, end: conn.end}
}
