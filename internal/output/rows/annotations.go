package rows

import (
	"io"
	"strings"
)

// AnnotationWriter writes CSV rows that each annotate one input record. A row has
// low-cardinality labels, the record's file and line, and optional numbers.
type AnnotationWriter struct {
	lineBuffer
	cellCache map[string][]byte
}

// NewAnnotationWriter returns an AnnotationWriter that writes to w, with columns as the header.
func NewAnnotationWriter(w io.Writer, columns ...string) *AnnotationWriter {
	return &AnnotationWriter{newLineBuffer(w, strings.Join(columns, ",")), make(map[string][]byte)}
}

// Write writes one row. A line of 0, for a synthetic record, is written as an empty cell.
func (w *AnnotationWriter) Write(labels []string, file string, line int64, numbers ...float32) error {
	row := w.buf
	for _, text := range labels {
		row = w.appendCell(row, text)
	}
	row = w.appendCell(row, file)
	if line > 0 {
		row = appendUint(row, uint64(line))
	}
	for _, number := range numbers {
		row = appendFloat(append(row, ','), number)
	}
	return w.endRow(row)
}

func (w *AnnotationWriter) appendCell(row []byte, text string) []byte {
	cell, isCached := w.cellCache[text]
	if !isCached {
		cell = encodeCSVCell(text)
		w.cellCache[text] = cell
	}
	return append(append(row, cell...), ',')
}
