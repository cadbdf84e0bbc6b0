package meter

import (
	"math/bits"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet"
)

// CICFlowMeter's thresholds.
const (
	// idleThreshold is the gap that ends an active period.
	idleThreshold = int64(5 * time.Second)
	// subflowThreshold is the gap that ends a subflow, and maxBulkGap the one that ends a bulk
	// transfer.
	subflowThreshold = int64(time.Second)
	maxBulkGap       = int64(time.Second)
	// minBulkPackets is the number of consecutive payload packets from one side that form a bulk
	// transfer.
	minBulkPackets = 4
)

// statistics holds the accumulators of one flow. Times are in nanoseconds.
type statistics struct {
	start, end       int64
	firstFrameNumber int64
	sides            [2]directionStats
	gaps             runningStats
	flagCounts       [8]uint32 // by bit of flow.TCPFlags
	bulkRun          packetRun

	subflowGapCount uint32
	// burstDuration is the length of the current active period.
	burstDuration int64
	active, idle  runningStats
}

// directionStats accumulates the packets of one direction.
type directionStats struct {
	payloads, gaps     runningStats
	lastTimestamp      int64
	bytes, headerBytes uint64
	minHeaderSize      uint32
	payloadPacketCount uint32
	pshCount, urgCount uint32
	initialWindow      uint16
	flags              flow.TCPFlags
	bulk               bulkStats
}

func (s *statistics) packetCount() int64 {
	return s.sides[0].payloads.count + s.sides[1].payloads.count
}

func (s *statistics) addPacket(pkt *packet.Packet, sender side, timestamp int64) {
	// An out-of-order packet gets the timestamp of its predecessor.
	s.start = min(s.start, timestamp)
	timestamp = max(s.end, timestamp)
	if s.packetCount() > 0 {
		s.addGap(timestamp - s.end)
	}
	s.end = timestamp

	senderStats := &s.sides[sender]
	if senderStats.payloads.count > 0 {
		senderStats.gaps.add(timestamp - senderStats.lastTimestamp)
	}
	senderStats.lastTimestamp = timestamp
	senderStats.payloads.add(int64(pkt.PayloadLength))
	senderStats.bytes += uint64(pkt.Length)
	if pkt.HeaderLength > 0 {
		if senderStats.headerBytes == 0 {
			senderStats.initialWindow = pkt.Window
			senderStats.minHeaderSize = pkt.HeaderLength
		}
		senderStats.headerBytes += uint64(pkt.HeaderLength)
		senderStats.minHeaderSize = min(senderStats.minHeaderSize, pkt.HeaderLength)
	}
	if pkt.PayloadLength > 0 {
		senderStats.payloadPacketCount++
		s.bulkRun.extend(sender, uint64(pkt.PayloadLength), timestamp, &senderStats.bulk)
	}

	senderStats.flags |= pkt.Flags
	for flags := uint8(pkt.Flags); flags != 0; flags &= flags - 1 {
		s.flagCounts[bits.TrailingZeros8(flags)]++
	}
	if pkt.Flags&flow.PSH != 0 {
		senderStats.pshCount++
	}
	if pkt.Flags&flow.URG != 0 {
		senderStats.urgCount++
	}
}

func (s *statistics) addGap(gap int64) {
	s.gaps.add(gap)
	if gap > subflowThreshold {
		s.subflowGapCount++
	}
	if gap <= idleThreshold {
		s.burstDuration += gap
		return
	}
	if s.burstDuration > 0 {
		s.active.add(s.burstDuration)
	}
	s.idle.add(gap)
	s.burstDuration = 0
}

// bulkStats accumulates bulk transfers.
type bulkStats struct {
	count, packets uint32
	bytes          uint64
	duration       int64
}

// packetRun is the latest sequence of consecutive payload packets from one side.
type packetRun struct {
	sender        side
	length        uint32
	lastTimestamp int64
	// uncounted is the part of the run not yet added to the sender's bulkStats.
	uncounted bulkStats
}

func (r *packetRun) extend(sender side, payload uint64, timestamp int64, total *bulkStats) {
	if r.length == 0 || r.sender != sender || timestamp-r.lastTimestamp > maxBulkGap {
		*r = packetRun{sender: sender, lastTimestamp: timestamp, uncounted: bulkStats{count: 1}}
	}
	r.length++
	r.uncounted.packets++
	r.uncounted.bytes += payload
	r.uncounted.duration += timestamp - r.lastTimestamp
	r.lastTimestamp = timestamp
	if r.length >= minBulkPackets {
		total.count += r.uncounted.count
		total.packets += r.uncounted.packets
		total.bytes += r.uncounted.bytes
		total.duration += r.uncounted.duration
		r.uncounted = bulkStats{}
	}
}

// runningStats accumulates statistics of values without storing them. All statistics are 0 if it
// is empty.
type runningStats struct {
	count, sum, min, max int64
	// squaredDeviations is the sum of squared deviations from the mean. Welford's method keeps it
	// accurate for nearly equal values, such as timer intervals.
	squaredDeviations float64
}

func (s *runningStats) add(value int64) {
	if s.count == 0 {
		*s = runningStats{count: 1, sum: value, min: value, max: value}
		return
	}
	count := float64(s.count)
	delta := float64(value)*count - float64(s.sum)
	s.squaredDeviations += delta * delta / (count * (count + 1))
	s.count++
	s.sum += value
	s.min = min(s.min, value)
	s.max = max(s.max, value)
}

// merge returns the statistics of the values of both s and other.
func (s *runningStats) merge(other *runningStats) runningStats {
	switch {
	case s.count == 0:
		return *other
	case other.count == 0:
		return *s
	}
	leftCount := float64(s.count)
	rightCount := float64(other.count)
	delta := s.mean() - other.mean()
	return runningStats{
		count: s.count + other.count, sum: s.sum + other.sum, min: min(s.min, other.min), max: max(s.max, other.max),
		squaredDeviations: s.squaredDeviations + other.squaredDeviations + delta*delta*leftCount*rightCount/(leftCount+rightCount),
	}
}

func (s *runningStats) mean() float64 { return divideOrZero(float64(s.sum), float64(s.count)) }

// variance returns the sample variance.
func (s *runningStats) variance() float64 {
	return divideOrZero(s.squaredDeviations, float64(s.count-1))
}

// divideOrZero returns numerator/denominator, or 0 if denominator is not positive.
func divideOrZero(numerator, denominator float64) float64 {
	if denominator <= 0 {
		return 0
	}
	return numerator / denominator
}
