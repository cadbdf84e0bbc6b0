package orient

import (
	"encoding/binary"
	"maps"
	"math/bits"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// maxSampledConnections bounds a directionSample.
	maxSampledConnections = 2048
	// minBidirectionalRatio is the number of connections with both directions, for each with one,
	// that identifies a log of both directions.
	minBidirectionalRatio = 10
)

// directionSample holds the directions that were logged for a uniform sample of the TCP connections
// that are yet to be stitched. It does not depend on the order of the records.
type directionSample struct {
	// connections holds the connections whose hash has at least level leading zero bits.
	connections map[uint64]loggedDirections
	level       int
	// counts caches the totals of connections.
	counts *directionCounts
}

type loggedDirections struct{ fromLower, fromHigher, hasPayload bool }

// hashSampledEndpoint uses only the last bytes of addr, which suffices for a sample.
func hashSampledEndpoint(addr *flow.Addr, port uint16) uint64 {
	value := uint64(binary.LittleEndian.Uint32(addr[12:]))<<16 | uint64(port)
	high, low := bits.Mul64(value^0xa0761d6478bd642f, value^0xe7037ed1a0b428db)
	return high ^ low
}

func (s *directionSample) add(records []flow.Flow) {
	s.counts = nil
	if s.connections == nil {
		s.connections = make(map[uint64]loggedDirections)
	}
	for i := range records {
		record := &records[i]
		srcHash := hashSampledEndpoint(&record.Src, record.SrcPort)
		dstHash := hashSampledEndpoint(&record.Dst, record.DstPort)
		if hash := srcHash + dstHash; bits.LeadingZeros64(hash) >= s.level && record.Proto == flow.TCP {
			s.addRecord(record, hash, srcHash < dstHash)
		}
	}
}

func (s *directionSample) addRecord(record *flow.Flow, hash uint64, isFromLower bool) {
	directions := s.connections[hash]
	hasReply := record.DstPackets > 0
	directions.fromLower = directions.fromLower || isFromLower || hasReply
	directions.fromHigher = directions.fromHigher || !isFromLower || hasReply
	directions.hasPayload = directions.hasPayload || HasPayload(record, record.SrcPackets, record.SrcBytes)
	s.connections[hash] = directions
	for len(s.connections) > maxSampledConnections {
		s.level++
		maps.DeleteFunc(s.connections, func(hash uint64, _ loggedDirections) bool { return bits.LeadingZeros64(hash) < s.level })
	}
}

// isBidirectional reports whether nearly all connections with payload have both directions.
func (s *directionSample) isBidirectional() bool {
	if s.counts == nil {
		s.counts = new(directionCounts)
		for _, directions := range s.connections {
			switch {
			case !directions.hasPayload:
			case directions.fromLower && directions.fromHigher:
				s.counts.bidirectional++
			default:
				s.counts.oneSided++
			}
		}
	}
	return s.counts.bidirectional >= minBidirectionalRatio*max(1, s.counts.oneSided)
}

// ObserveRecords samples records before they are stitched. If they show that the log has both
// directions, its first few flows cannot make it appear to have one.
func (o *Orienter) ObserveRecords(batch *flow.Batch) {
	o.recordCount += len(batch.Flows)
	o.recordSample.add(batch.Flows)
}

// DependsOnOtherHosts reports whether f, a stitched flow that o has emitted, could differ if o had
// also received flows without its addresses. mayShowRole reports whether those flows may have
// evidence about an endpoint.
func (o *Orienter) DependsOnOtherHosts(f *flow.Flow, mayShowRole func(addr *flow.Addr, port uint16) bool) bool {
	if f.Proto != flow.TCP && (f.Outcome == flow.Unanswered || f.Outcome == flow.Unknown) && !o.recordSample.isBidirectional() {
		return true // see clearUnanswered
	}
	// A flow adds at most two entries to a map, and the other flows may have filled it first.
	if 2*o.recordCount > maxEvidenceEntries && o.evidence.appliesTo(f) {
		return true
	}
	return hasAmbiguousPorts(f) && !isPublicPeering(f) && (mayShowRole(&f.Src, f.SrcPort) || mayShowRole(&f.Dst, f.DstPort))
}
