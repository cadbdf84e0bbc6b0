package rows

import (
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

const (
	// rowsPerRowGroup bounds the number of rows buffered in memory.
	rowsPerRowGroup = 1 << 18
	// rowsPerChunk is small enough for a chunk to stay in the CPU cache while its columns are
	// extracted.
	rowsPerChunk = 512
)

// parquetWriter writes flows column by column. All columns are optional, and unknown values are
// null.
type parquetWriter struct {
	file         *parquet.GenericWriter[any]
	columns      []column.Column
	dictionaries []dictionary
	// pendingRowCount is the number of rows in the current row group.
	pendingRowCount int
	values          []parquet.Value
	// addressBuffer backs the address strings in values.
	addressBuffer []byte
}

func newParquetWriter(w io.Writer, names *flow.Names) Writer {
	writer := &parquetWriter{file: newParquetFile(w, column.All), columns: column.All}
	for i := range column.All {
		writer.dictionaries = append(writer.dictionaries, newDictionary(&column.All[i], names, toValidUTF8))
	}
	return writer
}

func newParquetFile(w io.Writer, columns []column.Column) *parquet.GenericWriter[any] {
	return parquet.NewGenericWriter[any](w, NewParquetSchema(columns, nil), parquet.Compression(&parquet.Snappy))
}

// NewParquetSchema returns the schema of columns, which are all optional. types overrides their default types, by name.
func NewParquetSchema(columns []column.Column, types map[string]parquet.Node) *parquet.Schema {
	group := orderedGroup{Group: make(parquet.Group)}
	for _, spec := range columns {
		node := types[spec.Name]
		if node == nil {
			node = toParquetNode(spec.Kind)
		}
		group.Group[spec.Name] = parquet.Optional(node)
		group.names = append(group.names, spec.Name)
	}
	return parquet.NewSchema("flow", group)
}

func toValidUTF8(text string) []byte { return []byte(strings.ToValidUTF8(text, "\ufffd")) }

func toParquetNode(kind column.Kind) parquet.Node {
	switch kind {
	case column.Integer:
		return parquet.Int(64)
	case column.Timestamp:
		// Spark and Athena cannot read nanoseconds.
		return parquet.Timestamp(parquet.Microsecond)
	case column.Duration:
		return parquet.Leaf(parquet.DoubleType)
	case column.String:
		return parquet.Encoded(parquet.String(), &parquet.RLEDictionary)
	}
	return parquet.Encoded(parquet.String(), &parquet.Plain)
}

// orderedGroup orders its fields as in names. A parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	names []string
}

func (g orderedGroup) Fields() []parquet.Field {
	fields := g.Group.Fields()
	slices.SortFunc(fields, func(left, right parquet.Field) int {
		return slices.Index(g.names, left.Name()) - slices.Index(g.names, right.Name())
	})
	return fields
}

// Write appends a row for each flow of batch.
func (w *parquetWriter) Write(batch *flow.Batch) error {
	for start := 0; start < len(batch.Flows); start += rowsPerChunk {
		end := min(start+rowsPerChunk, len(batch.Flows))
		for index, columnWriter := range w.file.ColumnWriters() {
			w.collectColumnValues(index, batch, start, end)
			if _, err := columnWriter.WriteRowValues(w.values); err != nil {
				return err
			}
		}
		w.pendingRowCount += end - start
		if w.pendingRowCount >= rowsPerRowGroup {
			w.pendingRowCount = 0
			if err := w.file.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// collectColumnValues fills w.values with column index of batch.Flows[start:end]. It reuses the
// previous value if it repeats, which is common and cheaper than converting it.
func (w *parquetWriter) collectColumnValues(index int, batch *flow.Batch, start, end int) {
	spec := &w.columns[index]
	null := parquet.NullValue().Level(0, 0, index)
	w.values = slices.Grow(w.values[:0], end-start)[:end-start]
	w.addressBuffer = w.addressBuffer[:0]
	var previousRaw uint64
	previousIndex := -1
	for i := range w.values {
		flowRecord := column.Record{Flow: &batch.Flows[start+i], Label: batch.Label(start + i)}
		switch {
		case !spec.HasValue(flowRecord.Flow):
			w.values[i] = null
		case spec.Value == nil:
			offset := len(w.addressBuffer)
			w.addressBuffer = appendAddress(w.addressBuffer, spec.Address(flowRecord.Flow))
			w.values[i] = parquet.ByteArrayValue(w.addressBuffer[offset:]).Level(0, 1, index)
		default:
			if raw := spec.Value(flowRecord); raw == previousRaw && previousIndex >= 0 {
				w.values[i] = w.values[previousIndex]
			} else {
				w.values[i] = w.convertValue(index, raw)
				previousRaw = raw
				previousIndex = i
			}
		}
	}
}

// convertValue converts raw, from Value of column index, to a Parquet value. Definition level
// 0 is null.
func (w *parquetWriter) convertValue(index int, raw uint64) parquet.Value {
	switch w.columns[index].Kind {
	case column.Integer:
		return parquet.Int64Value(int64(min(raw, math.MaxInt64))).Level(0, 1, index)
	case column.Timestamp:
		return parquet.Int64Value(time.Unix(0, int64(raw)).UnixMicro()).Level(0, 1, index)
	case column.Duration:
		return parquet.DoubleValue(float64(raw)/1e9).Level(0, 1, index)
	}
	if text := w.dictionaries[index].Get(raw); len(text) > 0 {
		return parquet.ByteArrayValue(text).Level(0, 1, index)
	}
	return parquet.NullValue().Level(0, 0, index)
}

// Close writes the buffered rows and the footer.
func (w *parquetWriter) Close() error { return w.file.Close() }
