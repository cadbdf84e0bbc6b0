package segment

import (
	"bufio"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/output/rows"
)

// MaxFlows is the limit of a segment's rows, which are sorted in about 200 MB of memory.
const MaxFlows = 1 << 20

// storedColumns holds the columns of the flows command, and those that restore a [flow.Flow].
var storedColumns = slices.Concat(column.All, []column.Column{
	{Name: "traits", Value: func(r column.Record) uint64 { return uint64(r.Traits) }},
	{Name: "side", Value: func(r column.Record) uint64 { return uint64(r.Side) }},
	{Name: "src_scope", Value: func(r column.Record) uint64 { return uint64(r.SrcScope) }},
	{Name: "dst_scope", Value: func(r column.Record) uint64 { return uint64(r.DstScope) }},
})

// getEmptyFooter returns the footer of a segment without rows.
var getEmptyFooter = sync.OnceValue(func() *format.FileMetaData {
	// As seconds with six decimal places, a duration takes under half the space of a double, whose low bits do not compress.
	types := map[string]parquet.Node{"duration": parquet.Decimal(6, 18, parquet.Int64Type)}
	writer := parquet.NewGenericWriter[any](io.Discard, rows.NewParquetSchema(storedColumns, types))
	_ = writer.Close() // io.Discard cannot fail
	return writer.File().Metadata()
})

// TruncateTime rounds Unix nanoseconds down to the precision of a segment.
func TruncateTime(nanoseconds int64) int64 {
	return toMicroseconds(nanoseconds) * int64(time.Microsecond)
}

func toMicroseconds(nanoseconds int64) int64 {
	microseconds := nanoseconds / int64(time.Microsecond)
	if microseconds*int64(time.Microsecond) > nanoseconds {
		microseconds--
	}
	return microseconds
}

// Write writes from 1 to [MaxFlows] flows, whose strings are in names, as a segment.
// Their times are rounded down to microseconds. Row groups are encoded concurrently.
func Write(w io.Writer, flows []flow.Flow, names *flow.Names, replacement Replacement) error {
	source := &source{flows: flows, names: names, order: sortFlows(flows)}
	source.chooseEncodings()
	rowsByGroup := slices.Collect(slices.Chunk(source.order.rows, RowsPerRowGroup))
	rowGroups := make([]rowGroup, len(rowsByGroup))
	_ = parallel.For(context.Background(), len(rowGroups), func(_, i int) { rowGroups[i] = source.encodeRowGroup(rowsByGroup[i]) })
	index := Index{Replacement: replacement}
	for _, group := range rowGroups {
		index.Blocks = append(index.Blocks, group.blocks...)
	}
	encodedIndex, err := index.encode()
	if err != nil {
		return err
	}
	return writeFile(w, rowGroups, format.KeyValue{Key: indexKey, Value: encodedIndex})
}

// rowGroup is an encoded row group.
type rowGroup struct {
	chunks []chunk
	blocks []Block
}

// magic starts and ends a Parquet file.
const magic = "PAR1"

// fileWriter counts the bytes that are written. Flush returns the first error.
type fileWriter struct {
	*bufio.Writer
	offset int64
}

// add writes data, and returns its offset.
func (w *fileWriter) add(data []byte) int64 {
	_, _ = w.Write(data)
	w.offset += int64(len(data))
	return w.offset - int64(len(data))
}

// writeFile writes rowGroups, the checksum of the footer, and the footer.
func writeFile(w io.Writer, rowGroups []rowGroup, metadata format.KeyValue) error {
	file := fileWriter{Writer: bufio.NewWriterSize(w, 64<<10)}
	file.add([]byte(magic))
	footer := *getEmptyFooter()
	footer.KeyValueMetadata = []format.KeyValue{metadata}
	footer.RowGroups = make([]format.RowGroup, len(rowGroups))
	for i, group := range rowGroups {
		footer.RowGroups[i] = file.addRowGroup(group.chunks)
		footer.RowGroups[i].Ordinal = int16(i)
		footer.NumRows += footer.RowGroups[i].NumRows
	}
	encodedFooter := marshalThrift(&footer)
	file.add(binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(encodedFooter)))
	file.add(encodedFooter)
	file.add(binary.LittleEndian.AppendUint32(nil, uint32(len(encodedFooter))))
	file.add([]byte(magic))
	return file.Flush()
}

// addRowGroup writes the pages of chunks and then their offset indexes, and returns their metadata.
func (w *fileWriter) addRowGroup(chunks []chunk) format.RowGroup {
	group := format.RowGroup{FileOffset: w.offset, NumRows: chunks[0].metadata.NumValues}
	offsetIndexes := make([]format.OffsetIndex, len(chunks))
	for i := range chunks {
		c := &chunks[i]
		if c.dictionaryPage != nil {
			c.metadata.DictionaryPageOffset = w.add(c.dictionaryPage)
		}
		c.metadata.DataPageOffset = w.offset
		for j, page := range c.dataPages {
			location := format.PageLocation{Offset: w.add(page), CompressedPageSize: int32(len(page)), FirstRowIndex: int64(j * RowsPerBlock)}
			offsetIndexes[i].PageLocations = append(offsetIndexes[i].PageLocations, location)
		}
		c.metadata.PathInSchema = []string{storedColumns[i].Name}
		c.metadata.Codec = codec.CompressionCodec()
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: c.metadata})
		group.TotalByteSize += c.metadata.TotalUncompressedSize
		group.TotalCompressedSize += c.metadata.TotalCompressedSize
	}
	for i := range offsetIndexes {
		encodedIndex := marshalThrift(&offsetIndexes[i])
		group.Columns[i].OffsetIndexOffset = w.add(encodedIndex)
		group.Columns[i].OffsetIndexLength = int32(len(encodedIndex))
	}
	return group
}
