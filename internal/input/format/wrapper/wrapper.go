// Package wrapper reads a flow log that another tool has wrapped: in one column of a CSV export, in
// one member of JSON documents, or after a syslog header.
//
// It converts the wrapper to the wrapped log, keeping each record's line number, and has that log's
// own format read the result.
package wrapper

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Format is the [source.Format] for wrapped logs.
type Format struct {
	// IsFlowLog reports whether head is a flow log of a known product, as opposed to a generic table.
	IsFlowLog func(head []byte, options *source.Options) bool
	// SearchExportsOnly limits CanRead to the exports of search engines. They must be detected before
	// the formats that look for their keys at any depth.
	SearchExportsOnly bool
}

// An extractor passes each wrapped record of input to emit, with its line number, until emit returns
// false. record is nil if the wrapper holds none. An invalid wrapper is passed whole, so that the
// wrapped format counts it as malformed.
type extractor func(input io.Reader, emit func(record []byte, line int64) bool) error

// Name implements [source.Format].
func (Format) Name() string { return "wrapped" }

// CanRead implements [source.Format].
func (f Format) CanRead(head []byte, options *source.Options) bool {
	if f.SearchExportsOnly {
		return findSearchExtractor(head) != nil
	}
	return f.findExtractor(head, options) != nil && !f.IsFlowLog(head, options)
}

// findExtractor returns the first extractor that yields a flow log from head, or nil.
func (f Format) findExtractor(head []byte, options *source.Options) extractor {
	// Detection runs for most inputs, so it examines only the first records.
	const maxProbeBytes, maxProbeRecords = 32 << 10, 8
	probe := head[:min(len(head), maxProbeBytes)]
	var candidates []extractor
	if jsonlog.IsJSON(head) {
		candidates = listMemberExtractors(probe)
	} else {
		candidates = append(listSyslogExtractors(probe), listColumnExtractors(probe)...)
	}
	for _, extract := range candidates {
		var sample []byte
		recordCount := 0
		_ = extract(bytes.NewReader(probe), func(record []byte, _ int64) bool { // probe may end within a record
			if record != nil {
				sample = appendLine(sample, record)
				recordCount++
			}
			return recordCount < maxProbeRecords
		})
		if recordCount > 0 && f.IsFlowLog(sample, options) {
			return extract
		}
	}
	return nil
}

// Read implements [source.Format].
func (f Format) Read(ctx context.Context, input *source.Input) error {
	head := bytes.Clone(input.Head())
	extract := findSearchExtractor(head)
	if extract == nil {
		extract = f.findExtractor(head, input.Options)
	}
	if extract == nil {
		return fmt.Errorf("the file %w: no column or member holds a known format", source.ErrUnknownFields)
	}
	var emptyCount uint64
	err := input.ReadWrapped(ctx, func(outer io.Reader, inner io.Writer) error {
		var text []byte
		var writeErr error
		nextLine := int64(1)
		err := extract(outer, func(record []byte, line int64) bool {
			if record == nil {
				emptyCount++
				return true
			}
			text = text[:0]
			for ; nextLine < line; nextLine++ {
				text = append(text, '\n')
			}
			nextLine++
			text = appendLine(text, record)
			_, writeErr = inner.Write(text)
			return writeErr == nil
		})
		return cmp.Or(writeErr, err)
	})
	input.Output.CountIgnored("record of another log", emptyCount)
	return err
}

// appendLine appends record to text as one line.
func appendLine(text, record []byte) []byte {
	start := len(text)
	text = append(text, bytes.TrimRight(record, "\r\n")...)
	for rest := text[start:]; ; {
		index := bytes.IndexByte(rest, '\n')
		if index < 0 {
			return append(text, '\n')
		}
		rest[index] = ' '
		rest = rest[index:]
	}
}
