package segment

import (
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"

	"github.com/flowsieve/flowsieve/internal/base/radix"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// source is the content of a segment that is being written. Once it has its encodings, it is only read.
type source struct {
	flows []flow.Flow
	names *flow.Names
	order *rowOrder
	// encodings has an element for each of storedColumns, which is set for the numeric ones.
	encodings []format.Encoding
}

// block holds the rows that are being encoded, and the memory to do so.
type block struct {
	rows  []radix.Entry
	flows []flow.Flow
	// differences has the bits set in which some two flows differ.
	differences flow.Flow

	values [RowsPerBlock]int64
	levels [RowsPerBlock]byte
	encodeBuffers
	pageBuffers
}

var blockPool = sync.Pool{New: func() any { return new(block) }}

// load copies the flows of rows, so that each column is then read from the CPU cache.
func (b *block) load(flows []flow.Flow, rows []radix.Entry) {
	b.rows = rows
	b.flows = slices.Grow(b.flows[:0], len(rows))[:len(rows)]
	for i, row := range rows {
		b.flows[i] = flows[row.Index]
	}
	for i := range b.flows {
		f := &b.flows[i]
		f.Start = TruncateTime(f.Start)
		f.End = TruncateTime(f.End)
	}
	b.differences = findDifferences(b.flows)
}

// flowWords is the memory of a flow.
type flowWords [unsafe.Sizeof(flow.Flow{}) / 8]uint64

// findDifferences returns a flow that has the bits set in which some two of flows differ.
func findDifferences(flows []flow.Flow) (differences flow.Flow) {
	first := (*flowWords)(unsafe.Pointer(&flows[0]))
	result := (*flowWords)(unsafe.Pointer(&differences))
	for i := range flows {
		for j, word := range (*flowWords)(unsafe.Pointer(&flows[i])) {
			result[j] |= word ^ first[j]
		}
	}
	return differences
}

// isConstant reports whether all rows certainly have one value in a column. About half of the columns
// usually do. It recognizes those that need no traits, each of which is a copy of one field.
func (b *block) isConstant(spec *column.Column) bool {
	return spec.RequiredTraits == 0 && spec.Value(column.Record{Flow: &b.differences}) == 0
}

// extractLevels returns 1 for each row that has the traits of a column, and 0 for each other.
func (b *block) extractLevels(spec *column.Column) []byte {
	levels := b.levels[:copy(b.levels[:len(b.flows)], allPresent)]
	if spec.HasValue(&b.flows[0]) && b.differences.Traits&(spec.RequiredTraits|spec.ExcludedTraits) == 0 {
		return levels
	}
	for i := range levels {
		if !spec.HasValue(&b.flows[i]) {
			levels[i] = 0
		}
	}
	return levels
}

// extractValues returns a column's stored number for each row or, for text, its ID. An address's ID is its rank.
func (b *block) extractValues(spec *column.Column, order *rowOrder) []int64 {
	flows := b.flows
	values := b.values[:len(flows)]
	getValue := spec.Value
	switch spec.Kind {
	case column.SrcAddr:
		for i, row := range b.rows {
			values[i] = order.getClientRank(row)
		}
	case column.DstAddr:
		for i, row := range b.rows {
			values[i] = order.getServerRank(row)
		}
	case column.Timestamp, column.Duration:
		for i := range flows {
			values[i] = toMicroseconds(int64(getValue(column.Record{Flow: &flows[i]})))
		}
	default:
		for i := range flows {
			values[i] = int64(min(getValue(column.Record{Flow: &flows[i]}), math.MaxInt64))
		}
	}
	return values
}

func (b *block) encodePage(encoder columnEncoder, spec *column.Column, order *rowOrder) dataPage {
	if b.isConstant(spec) {
		return encoder.encodeConstantPage(int64(spec.Value(column.Record{Flow: &b.flows[0]})), len(b.flows), &b.encodeBuffers)
	}
	return encoder.encodePage(b.extractValues(spec, order), b.extractLevels(spec), &b.encodeBuffers)
}

func isNumeric(spec *column.Column) bool { return spec.Value != nil && spec.Kind != column.String }

// chooseEncodings chooses from runs of consecutive rows that are spread over the segment.
func (s *source) chooseEncodings() {
	const runCount, runLength = 8, 128
	var sample []radix.Entry
	for part := range slices.Chunk(s.order.rows, max(runLength, len(s.order.rows)/runCount+1)) {
		sample = append(sample, part[:min(runLength, len(part))]...)
	}
	b := blockPool.Get().(*block)
	defer blockPool.Put(b)
	b.load(s.flows, sample)
	s.encodings = make([]format.Encoding, len(storedColumns))
	for i := range storedColumns {
		if spec := &storedColumns[i]; isNumeric(spec) {
			s.encodings[i] = chooseIntegerEncoding(removeNulls(b.extractValues(spec, s.order), b.extractLevels(spec)))
		}
	}
}

func (s *source) newEncoder(columnIndex int) columnEncoder {
	switch spec := &storedColumns[columnIndex]; spec.Kind {
	case column.SrcAddr:
		return newDistinctTextEncoder(func(rank uint64) string { return s.order.clients[rank].String() })
	case column.DstAddr:
		return newDistinctTextEncoder(func(rank uint64) string { return s.order.servers[rank].String() })
	case column.String:
		return newTextEncoder(func(id uint64) string { return spec.FormatID(s.names, id) })
	}
	return newIntegerEncoder(s.encodings[columnIndex])
}

func (s *source) encodeRowGroup(rows []radix.Entry) rowGroup {
	b := blockPool.Get().(*block)
	defer blockPool.Put(b)
	group := rowGroup{chunks: make([]chunk, len(storedColumns))}
	encoders := make([]columnEncoder, len(storedColumns))
	for i := range encoders {
		encoders[i] = s.newEncoder(i)
	}
	indexer := newIndexer(s.order)
	for blockRows := range slices.Chunk(rows, RowsPerBlock) {
		b.load(s.flows, blockRows)
		group.blocks = append(group.blocks, indexer.indexBlock(blockRows, b.flows))
		for i, encoder := range encoders {
			group.chunks[i].addDataPage(b.encodePage(encoder, &storedColumns[i], s.order), &b.pageBuffers)
		}
	}
	for i, encoder := range encoders {
		encoder.finish(&group.chunks[i])
	}
	return group
}
