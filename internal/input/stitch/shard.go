package stitch

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

const (
	// reportingSkew is the maximum time difference between the records of one exchange. AWS
	// timestamps differ from packet times by up to a minute in either direction.
	reportingSkew = int64(2 * time.Minute)
	// tcpIdleTimeout is the longest gap within a TCP connection. Cloud gateways and load balancers
	// expire connections after 350 seconds.
	tcpIdleTimeout = int64(6 * time.Minute)
	// defaultIdleTimeout applies to connectionless protocols, and matches Zeek's.
	defaultIdleTimeout = int64(time.Minute)
)

// shard holds one window's records of one hash partition of endpoint pairs. Its lists are nil
// if it has no records.
type shard struct {
	packed *spool.List[packedRecord]
	// others holds the records that a packedRecord cannot represent.
	others *spool.List[record]
}

// record is a flow record with its index and label.
type record struct {
	flow.Flow
	recordIndex int64
	label       flow.LabelID
	// reversed is set if canonicalize changed the record's direction.
	reversed bool
	// isPlaceholder marks the state of a connection split at a window boundary. Its counters are
	// ignored.
	isPlaceholder bool
}

// canonicalize makes Src the lower endpoint.
func (r *record) canonicalize() {
	r.reversed = r.SrcPort > r.DstPort || r.SrcPort == r.DstPort && r.Src.Compare(r.Dst) > 0
	if r.reversed {
		r.Reverse()
	}
}

func (r *record) scope() flow.Scope { return max(r.SrcScope, r.DstScope) }

func (r *record) hasSameEndpoints(other *record) bool {
	return r.SrcPort == other.SrcPort && r.DstPort == other.DstPort && r.Proto == other.Proto &&
		r.Src == other.Src && r.Dst == other.Dst
}

// hashEndpoints returns a hash that is equal for both directions of a connection.
func hashEndpoints(flowRecord *flow.Flow) uint64 {
	return mixHash(hashEndpoint(&flowRecord.Src, flowRecord.SrcPort)+hashEndpoint(&flowRecord.Dst, flowRecord.DstPort),
		uint64(flowRecord.Proto))
}

func hashEndpoint(addr *flow.Addr, port uint16) uint64 {
	return hashEndpointWords(binary.LittleEndian.Uint64(addr[:8]), binary.LittleEndian.Uint64(addr[8:]), port)
}

// hashEndpointWords is hashEndpoint for the little-endian halves of an address.
func hashEndpointWords(first, second uint64, port uint16) uint64 {
	return mixHash(mixHash(bits.ReverseBytes64(first), uint64(port)), bits.ReverseBytes64(second))
}

func mixHash(first, second uint64) uint64 {
	high, low := bits.Mul64(first^0xa0761d6478bd642f, second^0xe7037ed1a0b428db)
	return high ^ low
}

// joiner holds one worker's reusable buffers.
type joiner struct {
	interfaces *interfaceTable
	onJoin     func(duplicate, primary int64)
	boundary   windowBoundary
	// A sortEntry indexes the concatenation of records and packed. records are canonical.
	records    []record
	packed     []packedRecord
	hashes     []uint64
	bucketEnds []int32 // end offset of each hash bucket
	order      []sortEntry
	unpacked   []record
	group      []*record
	conn       connection
	legs       []leg
	// carryover collects, for the next window, the records of connections that started just before
	// the boundary, and a placeholder for each connection split at it.
	carryover []record
}

// sortEntry is a record's index with its endpoint hash. Sorting by hash makes a connection's
// records adjacent.
type sortEntry struct {
	hash  uint64
	index int
}

// joinShard appends the flows of partition to legs, and empties partition. It reads the previous
// window's carryover, and replaces it with that for the next window.
func (j *joiner) joinShard(legs *[]leg, partition *shard, carryover *[]record) error {
	if err := j.loadRecords(partition, *carryover); err != nil {
		return err
	}
	j.legs = *legs
	j.carryover = (*carryover)[:0]
	j.sortByHash()
	for remainingEntries := j.order; len(remainingEntries) > 0; {
		count := 1
		for count < len(remainingEntries) && remainingEntries[count].hash == remainingEntries[0].hash {
			count++
		}
		j.joinEqualHashes(remainingEntries[:count])
		remainingEntries = remainingEntries[count:]
	}
	*legs = j.legs
	*carryover = j.carryover
	return nil
}

func (j *joiner) loadRecords(partition *shard, carryover []record) (err error) {
	j.records = append(j.records[:0], carryover...)
	j.packed = j.packed[:0]
	if partition.packed == nil {
		return nil
	}
	j.records, err = partition.others.AppendTo(j.records)
	if err != nil {
		return err
	}
	for i := len(carryover); i < len(j.records); i++ {
		j.records[i].canonicalize()
	}
	j.packed, err = partition.packed.AppendTo(j.packed)
	partition.others.Clear()
	partition.packed.Clear()
	return err
}

// joinEqualHashes joins the records of entries, which almost always have equal endpoints.
func (j *joiner) joinEqualHashes(entries []sortEntry) {
	j.unpacked = resizeSlice(j.unpacked, len(entries))
	j.group = resizeSlice(j.group, len(entries))
	for i, entry := range entries {
		if entry.index < len(j.records) {
			j.group[i] = &j.records[entry.index]
			continue
		}
		incoming := &j.unpacked[i]
		j.packed[entry.index-len(j.records)].unpack(incoming, j.boundary.window.Start())
		incoming.canonicalize()
		j.group[i] = incoming
	}
	for remainingRecords := j.group; len(remainingRecords) > 0; {
		count := 1
		for count < len(remainingRecords) && remainingRecords[count].hasSameEndpoints(remainingRecords[0]) {
			count++
		}
		j.joinGroup(remainingRecords[:count])
		remainingRecords = remainingRecords[count:]
	}
}

// sortByHash sorts the records by hash. A counting sort on the top bits leaves about one
// connection per bucket to sort by comparison.
func (j *joiner) sortByHash() {
	count := len(j.records) + len(j.packed)
	shift := 64 - bits.Len(uint(count/2))
	j.order = resizeSlice(j.order, count)
	j.bucketEnds = resizeSlice(j.bucketEnds, 1<<(64-shift)+1)
	clear(j.bucketEnds)
	j.hashes = j.hashes[:0]
	for i := range j.records {
		j.hashes = append(j.hashes, hashEndpoints(&j.records[i].Flow))
	}
	for i := range j.packed {
		j.hashes = append(j.hashes, j.packed[i].hashEndpoints())
	}
	for _, hash := range j.hashes {
		j.bucketEnds[hash>>shift+1]++
	}
	for bucket := range j.bucketEnds[1:] {
		j.bucketEnds[bucket+1] += j.bucketEnds[bucket]
	}
	for i, hash := range j.hashes {
		j.order[j.bucketEnds[hash>>shift]] = sortEntry{hash, i}
		j.bucketEnds[hash>>shift]++
	}
	// The buckets are in order, so each inversion is within one bucket.
	for i := 1; i < count; i++ {
		if j.order[i].hash < j.order[i-1].hash {
			j.sortBucket(j.order[i].hash >> shift)
		}
	}
}

func (j *joiner) sortBucket(bucket uint64) {
	var start int32
	if bucket > 0 {
		start = j.bucketEnds[bucket-1]
	}
	slices.SortFunc(j.order[start:j.bucketEnds[bucket]], func(left, right sortEntry) int { return cmp.Compare(left.hash, right.hash) })
}

func resizeSlice[T any](values []T, count int) []T {
	if count > cap(values) {
		return append(values, make([]T, count-len(values))...)
	}
	return values[:count]
}

// joinGroup splits a group of records with equal endpoints into connections.
func (j *joiner) joinGroup(group []*record) {
	publicSide := findPublicSide(&group[0].Flow)
	for _, incoming := range group {
		if !incoming.isPlaceholder {
			j.interfaces.inferSide(&incoming.Flow, publicSide)
		}
	}
	markAppliances(group)
	splitByScope := areSeparateNetworks(group)
	slices.SortFunc(group, func(left, right *record) int {
		switch {
		case splitByScope && left.scope() != right.scope():
			return cmp.Compare(left.scope(), right.scope())
		case left.Start != right.Start:
			return cmp.Compare(left.Start, right.Start)
		case left.End != right.End:
			return cmp.Compare(left.End, right.End)
		}
		return cmp.Or(cmp.Compare(left.SrcFlags, right.SrcFlags), cmp.Compare(left.DstFlags, right.DstFlags),
			cmp.Compare(left.File, right.File), cmp.Compare(left.Line, right.Line))
	})
	for remainingRecords := group; len(remainingRecords) > 0; {
		j.conn.reset(remainingRecords[0], j.interfaces, publicSide)
		count := 1
		for _, next := range remainingRecords[1:] {
			if splitByScope && next.scope() != remainingRecords[0].scope() || !j.conn.acceptsRecord(next) {
				break
			}
			j.conn.addRecord(next)
			count++
		}
		j.finishConnection(remainingRecords[:count])
		remainingRecords = remainingRecords[count:]
	}
}

// finishConnection emits the connection formed by records, or carries it over to the next
// window.
func (j *joiner) finishConnection(records []*record) {
	boundary := j.boundary
	first := j.conn.first
	if first == nil {
		return // a placeholder with no later records
	}
	if boundary.hasNextWindow && first == records[0] && first.Window() == boundary.window &&
		first.End+reportingSkew >= boundary.endTime() {
		for _, incoming := range records {
			j.carryover = append(j.carryover, *incoming)
		}
		return
	}
	for _, incoming := range records {
		if incoming != first && !incoming.isPlaceholder {
			j.onJoin(incoming.recordIndex, first.recordIndex)
		}
	}
	j.legs = resizeSlice(j.legs, len(j.legs)+1)
	leg := &j.legs[len(j.legs)-1]
	j.conn.buildLeg(leg)
	if boundary.hasNextWindow && leg.End+idleTimeout(leg.Proto, j.conn.traits&flow.Partial != 0) >= boundary.endTime() && !j.conn.isClosed() {
		placeholder := record{Flow: leg.Flow, isPlaceholder: true}
		placeholder.canonicalize()
		j.carryover = append(j.carryover, placeholder)
	}
}

// idleTimeout returns the longest gap before a record of the same connection. isSessionUpdate is
// set if the log tracks sessions itself, as Azure does with an update every five minutes.
func idleTimeout(proto flow.Proto, isSessionUpdate bool) int64 {
	if proto == flow.TCP || isSessionUpdate {
		return tcpIdleTimeout
	}
	return defaultIdleTimeout
}
