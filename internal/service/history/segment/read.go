package segment

import (
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// RowGroupReader reads the blocks of one row group. It is not safe for concurrent use.
type RowGroupReader struct {
	segment  *Segment
	chunks   []parquet.ColumnChunk
	metadata *format.RowGroup
	columns  map[string]*columnReader
}

// OpenRowGroup returns a reader of the row group that holds the block at blockIndex. The caller must close it.
func (s *Segment) OpenRowGroup(blockIndex int) *RowGroupReader {
	index := blockIndex / BlocksPerRowGroup
	return &RowGroupReader{
		segment: s, chunks: s.parquet.RowGroups()[index].ColumnChunks(), metadata: &s.parquet.Metadata().RowGroups[index],
		columns: make(map[string]*columnReader),
	}
}

// Close releases the reader's buffers.
func (r *RowGroupReader) Close() {
	for _, reader := range r.columns {
		if reader.pages != nil {
			parquet.Release(reader.page)
			_ = reader.pages.Close() // it only releases buffers
		}
	}
}

// Decoder sets some fields of flows from the rows of a row group.
type Decoder struct {
	reader  *RowGroupReader
	columns []*columnReader
	setters []setter
}

// NewDecoder returns a decoder of fields that adds strings to names.
func (r *RowGroupReader) NewDecoder(fields Fields, names *flow.Names) *Decoder {
	decoder := &Decoder{reader: r}
	for i, spec := range storedFields {
		if fields&(1<<i) == 0 {
			continue
		}
		columns := make([]*columnReader, len(spec.columnNames))
		for j, name := range spec.columnNames {
			columns[j] = r.openColumn(name)
		}
		if slices.ContainsFunc(columns, func(c *columnReader) bool { return c.chunk != nil }) {
			decoder.columns = append(decoder.columns, columns...)
			decoder.setters = append(decoder.setters, spec.bind(columns, names))
		}
	}
	return decoder
}

// Decode appends a flow to dst for each of rowIndexes, which ascend and are relative to the block at blockIndex.
// The fields that the decoder lacks are zero.
func (d *Decoder) Decode(dst []flow.Flow, blockIndex int, rowIndexes []int32) (flows []flow.Flow, err error) {
	segment := d.reader.segment
	defer segment.recoverCorruption(&err)
	for _, reader := range d.columns {
		if err := reader.loadRows(blockIndex, segment.Blocks[blockIndex].RowCount, rowIndexes); err != nil {
			return dst, segment.wrapError(err)
		}
	}
	offset := len(dst)
	dst = append(dst, make([]flow.Flow, len(rowIndexes))...)
	for _, set := range d.setters {
		set(dst[offset:])
	}
	return dst, nil
}

// allRowIndexes holds the integers from 0 to RowsPerBlock-1.
var allRowIndexes = func() (indexes [RowsPerBlock]int32) {
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return indexes
}()

// ListRowIndexes returns the indexes of all rows of b. The caller must not modify them.
func (b *Block) ListRowIndexes() []int32 { return allRowIndexes[:b.RowCount:b.RowCount] }

// AppendAll appends all flows of the segment to dst, and adds their strings to names.
func (s *Segment) AppendAll(dst []flow.Flow, names *flow.Names) (flows []flow.Flow, err error) {
	for first := 0; first < len(s.Blocks) && err == nil; first += BlocksPerRowGroup {
		reader := s.OpenRowGroup(first)
		decoder := reader.NewDecoder(AllFields, names)
		for i := first; i < min(first+BlocksPerRowGroup, len(s.Blocks)) && err == nil; i++ {
			dst, err = decoder.Decode(dst, i, s.Blocks[i].ListRowIndexes())
		}
		reader.Close()
	}
	return dst, err
}
