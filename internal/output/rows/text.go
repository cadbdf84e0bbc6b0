package rows

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// field is a column with its text formatting caches.
type field struct {
	column.Column
	dictionary    dictionary
	timeFormatter timeFormatter
}

func newFields(columns []column.Column, names *flow.Names, encode func(string) []byte) []field {
	fields := make([]field, len(columns))
	for i := range fields {
		fields[i] = field{Column: columns[i], dictionary: newDictionary(&columns[i], names, encode)}
	}
	return fields
}

// appendValue appends the field's value in flowRecord to dst, or nothing if the value is
// unknown.
func (f *field) appendValue(dst []byte, flowRecord column.Record) []byte {
	if !f.HasValue(flowRecord.Flow) {
		return dst
	}
	switch f.Kind {
	case column.Integer:
		return appendUint(dst, f.Value(flowRecord))
	case column.String:
		if text := f.dictionary.Get(f.Value(flowRecord)); len(text) > 0 {
			return append(dst, text...)
		}
		return dst
	case column.Timestamp:
		return f.timeFormatter.appendTime(dst, int64(f.Value(flowRecord)))
	case column.Duration:
		return appendSeconds(dst, f.Value(flowRecord))
	}
	return appendAddress(dst, f.Address(flowRecord.Flow))
}

// appendCells appends the comma-separated values of fields.
func appendCells(dst []byte, fields []field, flowRecord column.Record) []byte {
	for i := range fields {
		dst = append(fields[i].appendValue(dst, flowRecord), ',')
	}
	return dst[:len(dst)-1]
}

func formatHeader(columns []column.Column) string {
	names := make([]string, len(columns))
	for i, spec := range columns {
		names[i] = spec.Name
	}
	return strings.Join(names, ",")
}

func newLineBuffer(w io.Writer, header string) lineBuffer {
	return lineBuffer{w: w, buf: []byte(header + "\n")}
}

type csvWriter struct {
	lineBuffer
	fields []field
}

func newCSVWriter(w io.Writer, names *flow.Names) Writer {
	return &csvWriter{newLineBuffer(w, formatHeader(column.All)), newFields(column.All, names, encodeCSVCell)}
}

func (w *csvWriter) Write(batch *flow.Batch) error {
	for i := range batch.Flows {
		if err := w.endRow(appendCells(w.buf, w.fields, column.Record{Flow: &batch.Flows[i], Label: batch.Label(i)})); err != nil {
			return err
		}
	}
	return nil
}

// jsonWriter writes one JSON object for each flow, omitting unknown values.
type jsonWriter struct {
	lineBuffer
	fields []field
	// keys holds the text before each field's value: the name, a colon and any opening quote.
	keys []string
}

func newJSONWriter(w io.Writer, names *flow.Names) Writer {
	writer := &jsonWriter{lineBuffer: lineBuffer{w: w}, fields: newFields(column.All, names, encodeJSONStringContent)}
	for i := range column.All {
		key := `"` + column.All[i].Name + `":`
		if isQuoted(column.All[i].Kind) {
			key += `"`
		}
		writer.keys = append(writer.keys, key)
	}
	return writer
}

func isQuoted(kind column.Kind) bool { return kind != column.Integer && kind != column.Duration }

// encodeJSONStringContent encodes text as a JSON string without the enclosing quotes.
func encodeJSONStringContent(text string) []byte {
	quotedBytes, _ := json.Marshal(text) // marshaling a string cannot fail
	return quotedBytes[1 : len(quotedBytes)-1]
}

func (w *jsonWriter) Write(batch *flow.Batch) error {
	for i := range batch.Flows {
		if err := w.endRow(w.appendObject(w.buf, column.Record{Flow: &batch.Flows[i], Label: batch.Label(i)})); err != nil {
			return err
		}
	}
	return nil
}

func (w *jsonWriter) appendObject(dst []byte, flowRecord column.Record) []byte {
	dst = append(dst, '{')
	for i := range w.fields {
		keyOffset := len(dst)
		dst = w.fields[i].appendValue(append(dst, w.keys[i]...), flowRecord)
		switch {
		case len(dst) == keyOffset+len(w.keys[i]):
			dst = dst[:keyOffset]
		case isQuoted(w.fields[i].Kind):
			dst = append(dst, '"', ',')
		default:
			dst = append(dst, ',')
		}
	}
	// The line field is always present, so dst ends with a comma.
	dst[len(dst)-1] = '}'
	return dst
}
