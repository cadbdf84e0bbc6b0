package simulate

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// packet is one IP packet of a connection.
type packet struct {
	timestamp               time.Duration
	headerSize, payloadSize int64
	side                    side
	flags                   flow.TCPFlags
}

// packetIterator returns a schedule's packets in time order. It consumes the schedule.
type packetIterator struct {
	packetSchedule
	// emittedCounts holds the number of packets emitted from each train's current burst.
	emittedCounts [maxTrains]int64
	// Trains before firstActiveIndex are exhausted. Those from firstUnstartedIndex on have not
	// started.
	firstActiveIndex, firstUnstartedIndex int
}

func (p *packetIterator) loadConnection(connection *conn) {
	p.packetSchedule.loadConnection(connection)
	p.firstActiveIndex = 0
	p.firstUnstartedIndex = 0
}

// next stores the next packet in destination. It returns false if none is left.
func (p *packetIterator) next(destination *packet) bool {
	for p.firstActiveIndex < p.trainCount && p.trains[p.firstActiveIndex].burstCount == 0 {
		p.firstActiveIndex++
	}
	if p.firstActiveIndex == p.trainCount {
		return false
	}
	first := p.firstActiveIndex
	for i := first + 1; i <= p.firstUnstartedIndex && i < p.trainCount; i++ {
		if p.trains[i].burstCount > 0 && p.trains[i].start < p.trains[first].start {
			first = i
		}
	}
	p.firstUnstartedIndex = max(p.firstUnstartedIndex, first+1)

	train := &p.trains[first]
	*destination = packet{train.start, train.headerSize, train.segmentSize, train.side, train.flags}
	p.emittedCounts[first]++
	if p.emittedCounts[first] < train.packetCount {
		destination.flags &^= flow.PSH
		train.start += train.spacing
		return true
	}
	destination.payloadSize = train.payloadBytes - (train.packetCount-1)*train.segmentSize
	train.start += train.interval - time.Duration(train.packetCount-1)*train.spacing
	train.burstCount--
	p.emittedCounts[first] = 0
	return true
}

// windowScale is the TCP window scale option of every host.
const windowScale = 9

// receiveWindow returns the window field of a TCP packet. It depends on the sender's operating
// system, and is unscaled in a SYN.
func (c *conn) receiveWindow(current *packet) uint16 {
	systemIndex := hash64(uint64([...]ipv4{c.client.addr, c.server.addr}[current.side])) % 4
	switch {
	case current.flags&flow.RST != 0:
		return 0
	case current.flags == flow.SYN && c.isRawSYN:
		return 1024
	case current.flags&flow.SYN != 0:
		return [...]uint16{64240, 62727, 65535, 29200}[systemIndex]
	}
	return [...]uint16{502, 491, 2048, 1026}[systemIndex]
}
