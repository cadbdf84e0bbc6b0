package summary

import (
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/columnar"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// An edge's total size cannot decide whether it is kept: one part of the input may drop its small
// flows before another sees the large ones. A flow's own size is the same in every part. Bulk flows
// are therefore aggregated a second time, by edge and size class, and the largest classes are kept.
// If no other sample keeps an edge, it is represented by these flows alone.

const (
	// A bulk flow has at least 2^minBulkBits bytes. That is 1 MiB, about the least that a host must
	// send in an hour for any detector of volume.
	minBulkBits = 20
	// Each size class spans a factor of four. The highest has no upper limit.
	bitsPerSizeClass = 2
	sizeClassBits    = 4
	maxSizeClass     = 1<<sizeClassBits - 1
)

// bulkEdge aggregates the flows of one key and one size class.
type bulkEdge struct {
	Edge
	SizeClass uint8 `column:"SizeClass"`
}

// bulkSample maps ranks to bulk edges, and keeps the lowest ranks. An entry that is evicted and added
// again is incomplete, but then ranks too high to survive trim.
type bulkSample map[uint64]*bulkEdge

// computeRank orders bulk edges by descending size class, and then by a hash that is independent of
// the uniform samples. Two entries collide in about one full window in ten billion.
func computeRank(keyHash uint64, sizeClass uint8) uint64 {
	return uint64(maxSizeClass-sizeClass)<<(64-sizeClassBits) | MixHash(keyHash, 0)>>sizeClassBits
}

func estimateBytes(record *flow.Flow) uint64 { return record.Bytes() * uint64(max(1, record.Sampling)) }

func isBulk(record *flow.Flow) bool { return estimateBytes(record) >= 1<<minBulkBits }

// computeSizeClass returns the size class of a bulk flow.
func computeSizeClass(record *flow.Flow) uint8 {
	return uint8(min(maxSizeClass, (bits.Len64(estimateBytes(record))-minBulkBits-1)/bitsPerSizeClass))
}

func (s *Summary) bulkCapacity() int { return s.capacity / 10 }

// findOrAddBulkEdge returns the aggregate of the flows with key and sizeClass, adding it if needed.
func (s *Summary) findOrAddBulkEdge(key *Key, hash uint64, sizeClass uint8) *bulkEdge {
	rank := computeRank(hash, sizeClass)
	if edge := s.bulkEdges[rank]; edge != nil {
		return edge
	}
	if len(s.bulkEdges) >= 2*s.bulkCapacity() {
		s.bulkEdges.trim(s.bulkCapacity())
	}
	edge := &bulkEdge{Edge{Key: *key, hash: hash, FirstStart: math.MaxUint16}, sizeClass}
	s.bulkEdges[rank] = edge
	return edge
}

// trim evicts all but capacity entries, and returns those in order of rank.
func (b bulkSample) trim(capacity int) []bulkEdge {
	var keptEdges []bulkEdge
	for _, rank := range slices.Sorted(maps.Keys(b)) {
		if len(keptEdges) < capacity {
			keptEdges = append(keptEdges, *b[rank])
		} else {
			delete(b, rank)
		}
	}
	return keptEdges
}

// collectBulkEdges fills bulkHashes, and bulkOnlyEdges with one edge for each key that no other sample keeps.
func (s *Summary) collectBulkEdges() {
	s.bulkOnlyEdges = nil
	s.bulkHashes = make(map[uint64]bool)
	indexes := make(map[uint64]int)
	for _, bulk := range s.bulkEdges.trim(s.bulkCapacity()) {
		s.bulkHashes[bulk.hash] = true
		index, isListed := indexes[bulk.hash]
		switch {
		case isListed:
			s.bulkOnlyEdges[index].merge(&bulk.Edge)
		case !s.admits(&bulk.Key, bulk.hash):
			indexes[bulk.hash] = len(s.bulkOnlyEdges)
			s.bulkOnlyEdges = append(s.bulkOnlyEdges, bulk.Edge)
		}
	}
}

func (s *Summary) encodeBulkEdges() *columnar.Table {
	rows := s.bulkEdges.trim(s.bulkCapacity())
	if len(rows) == 0 {
		return nil
	}
	for i := range rows {
		rows[i].hash = 0
	}
	return new(columnar.Encode(rows))
}

// decodeBulkEdges adds the rows of table, which may be nil.
func (s *Summary) decodeBulkEdges(table *columnar.Table) error {
	if table == nil {
		return nil
	}
	if table.RowCount > s.bulkCapacity() {
		return columnar.ErrCorrupt
	}
	rows, err := columnar.Decode[bulkEdge](*table)
	for i := range rows {
		row := &rows[i]
		if row.SizeClass > maxSizeClass || !row.isValid() {
			return columnar.ErrCorrupt
		}
		row.hash = row.Hash()
		s.bulkEdges[computeRank(row.hash, row.SizeClass)] = row
	}
	return err
}
