package rows

import (
	"io"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// EvidenceWriter writes the flows of incidents as CSV. Each row has the incident's ID, severity
// and kind, the flow's file and line, and the flow columns.
type EvidenceWriter struct {
	lineBuffer
	fields []field
}

// NewEvidenceWriter returns an EvidenceWriter that writes to w.
func NewEvidenceWriter(w io.Writer, names *flow.Names) *EvidenceWriter {
	columns := slices.Concat(column.Location, column.Traffic, column.Destination)
	return &EvidenceWriter{
		newLineBuffer(w, "incident,severity,kind,"+formatHeader(columns)), newFields(columns, names, encodeCSVCell),
	}
}

// Write writes the row for one flow of inc.
func (w *EvidenceWriter) Write(inc *incident.Incident, flowRecord *flow.Flow) error {
	row := w.buf
	for _, cell := range [...]string{inc.ID, inc.Severity.String(), string(inc.Kind)} {
		row = append(append(row, cell...), ',')
	}
	return w.endRow(appendCells(row, w.fields, column.Record{Flow: flowRecord}))
}
