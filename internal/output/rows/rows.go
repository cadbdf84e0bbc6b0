// Package rows writes tables with one row for each flow: flow records, incident evidence and
// scores.
//
// Writers are buffered, do not allocate for each row, and are not safe for concurrent use. Close
// flushes the output without closing the underlying writer. A value that the input lacks is
// written as empty, not zero. CSV cells are escaped so that spreadsheets do not evaluate them as
// formulas.
package rows

import (
	"io"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// Writer writes batches of flows.
type Writer interface {
	Write(*flow.Batch) error
	Close() error
}

// Format is a named output format for flows.
type Format struct {
	Name string
	// Binary is true if the output must not be written to a terminal.
	Binary bool
	New    func(io.Writer, *flow.Names) Writer
	// WriteGroups is nil if the format cannot hold grouped rows.
	WriteGroups func(io.Writer, []*column.Column, []aggregate.Group) error
}

func (f Format) String() string { return f.Name }

// ListFormats returns all formats. The first is the default.
func ListFormats() []Format {
	return []Format{
		{Name: "csv", New: newCSVWriter, WriteGroups: writeGroupsCSV},
		{Name: "json", New: newJSONWriter, WriteGroups: writeGroupsJSON},
		{Name: "parquet", Binary: true, New: newParquetWriter, WriteGroups: writeGroupsParquet},
		{Name: "cicflowmeter", New: newCICWriter},
	}
}

// ListFormatNames returns the names of all formats.
func ListFormatNames() []string { return configfile.FormatChoices(ListFormats()) }

// LookupFormat returns the format called name, ignoring case.
func LookupFormat(name string) (Format, error) {
	return configfile.ParseChoice(name, "a format for flows", ListFormats())
}

// flushThreshold is the buffer size, in bytes, that triggers a write.
const flushThreshold = 64 << 10

// lineBuffer buffers rows of text. After a write error, every call returns that error.
type lineBuffer struct {
	w   io.Writer
	buf []byte
	err error
}

// endRow terminates row, which must be l.buf with one row appended, and flushes the buffer if it
// is full.
func (b *lineBuffer) endRow(row []byte) error {
	row = append(row, '\n')
	b.buf = row
	if len(row) < flushThreshold {
		return b.err
	}
	return b.Close()
}

// Close flushes the buffer.
func (b *lineBuffer) Close() error {
	if b.err == nil && len(b.buf) > 0 {
		_, b.err = b.w.Write(b.buf)
	}
	b.buf = b.buf[:0]
	return b.err
}
