package rows

import (
	"context"
	"io"
	"sync"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// Score is a model's prediction for one record.
type Score struct {
	// Value is the anomaly score. Higher is more suspicious.
	Value float32
	Alert bool
	// Class is the predicted class name.
	Class string
	// Cluster is the 1-based ID of the record's cluster of flagged flows, or 0 for none.
	Cluster int
}

// A ScoreWriter formats chunksPerFlush chunks of rows in the background while it collects the next
// ones, because finding the shortest text of a score is slow.
const scoreRowsPerChunk, chunksPerFlush = 2048, 8

// ScoreWriter writes one CSV row for each input record.
type ScoreWriter struct {
	output     lineBuffer
	files      dictionary
	classCells map[string][]byte
	// lastClass avoids a map lookup for most rows.
	lastClass     string
	lastClassCell []byte
	pending       []pendingScore
	// submitted and its text in chunks belong to the goroutine that formatting waits for.
	submitted  []pendingScore
	chunks     [chunksPerFlush][]byte
	formatting sync.WaitGroup
}

// pendingScore is a row that has not been formatted. Its classCell is nil if the record was skipped.
type pendingScore struct {
	fileCell, classCell []byte
	line                int64
	cluster             int
	value               float32
	alert               bool
}

// NewScoreWriter returns a ScoreWriter that writes to w.
func NewScoreWriter(w io.Writer, names *flow.Names) *ScoreWriter {
	return &ScoreWriter{
		output:     newLineBuffer(w, formatHeader(column.Location)+",score,alert,class,cluster"),
		files:      newDictionary(&column.Location[0], names, encodeCSVCell),
		classCells: make(map[string][]byte),
		pending:    make([]pendingScore, 0, chunksPerFlush*scoreRowsPerChunk),
		submitted:  make([]pendingScore, 0, chunksPerFlush*scoreRowsPerChunk),
	}
}

// Write writes the row for a scored record.
func (w *ScoreWriter) Write(file flow.FileID, line int64, score Score) error {
	if score.Class != w.lastClass || w.lastClassCell == nil {
		if w.classCells[score.Class] == nil {
			w.classCells[score.Class] = append(encodeCSVCell(score.Class), ',')
		}
		w.lastClass = score.Class
		w.lastClassCell = w.classCells[score.Class]
	}
	row := w.addRow(file, line, w.lastClassCell)
	row.cluster = score.Cluster
	row.value = score.Value
	row.alert = score.Alert
	return w.flushIfFull()
}

// WriteSkipped writes a row with empty values for a record that could not be scored.
func (w *ScoreWriter) WriteSkipped(file flow.FileID, line int64) error {
	w.addRow(file, line, nil)
	return w.flushIfFull()
}

func (w *ScoreWriter) addRow(file flow.FileID, line int64, classCell []byte) *pendingScore {
	w.pending = w.pending[:len(w.pending)+1]
	row := &w.pending[len(w.pending)-1]
	row.fileCell = w.files.Get(uint64(file))
	row.classCell = classCell
	row.line = line
	return row
}

func (w *ScoreWriter) flushIfFull() error {
	if len(w.pending) < cap(w.pending) {
		return w.output.err
	}
	return w.flush()
}

// flush writes the rows that were submitted before, and submits the pending ones.
func (w *ScoreWriter) flush() error {
	w.formatting.Wait()
	for _, text := range w.chunks[:(len(w.submitted)+scoreRowsPerChunk-1)/scoreRowsPerChunk] {
		w.output.buf = append(w.output.buf, text...)
	}
	w.pending, w.submitted = w.submitted[:0], w.pending
	if len(w.submitted) > 0 {
		w.formatting.Go(w.formatSubmitted)
	}
	return w.output.Close()
}

func (w *ScoreWriter) formatSubmitted() {
	// The only error is that of the context.
	_ = parallel.ForChunks(context.Background(), len(w.submitted), scoreRowsPerChunk, func(_, start, end int) {
		text := w.chunks[start/scoreRowsPerChunk][:0]
		rows := w.submitted[start:end]
		for i := range rows {
			text = rows[i].appendRow(text)
		}
		w.chunks[start/scoreRowsPerChunk] = text
	})
}

// Close flushes all rows.
func (w *ScoreWriter) Close() error {
	_ = w.flush() // the next call returns the same error
	return w.flush()
}

func (p *pendingScore) appendRow(dst []byte) []byte {
	dst = append(append(dst, p.fileCell...), ',')
	dst = append(appendUint(dst, uint64(p.line)), ',')
	if p.classCell == nil {
		return append(dst, ",,,\n"...)
	}
	alert := byte('0')
	if p.alert {
		alert = '1'
	}
	dst = append(append(appendFloat(dst, p.value), ',', alert, ','), p.classCell...)
	if p.cluster > 0 {
		dst = appendUint(dst, uint64(p.cluster))
	}
	return append(dst, '\n')
}
