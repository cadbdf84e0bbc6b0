// Package keyvalue reads logs with one record of key=value pairs per line, with or without a syslog
// header. The keys are the column names, which a [tabular.Dialect] interprets.
package keyvalue

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// minPairCount is the number of pairs that distinguishes a record from prose.
const minPairCount = 4

// Format is the [source.Format] for key=value lines.
type Format struct{ Dialects []*tabular.Dialect }

// Name implements [source.Format].
func (Format) Name() string { return "key-value" }

// CanRead implements [source.Format]. Applications also write key=value lines, so the keys must be
// those of a flow log.
func (f Format) CanRead(head []byte, options *source.Options) bool {
	return startsWithPairs(head) && f.selectDialect(inferHeader(head, nil), options) != nil
}

// startsWithPairs reports whether one of the first lines consists mostly of pairs. A table or a
// JSON document with pairs in one field does not.
func startsWithPairs(head []byte) bool {
	const maxProbeLines, maxPrefixSeparators = 30, 1
	lineCount := 0
	for line := range bytes.Lines(head) {
		lineCount++
		if lineCount > maxProbeLines {
			break
		}
		if bytes.Count(line, []byte{'='}) < minPairCount {
			continue
		}
		start, _ := findKey(line, 0, true)
		prefix := line[:start]
		isField := bytes.ContainsAny(prefix, "\"{\t") || bytes.Count(prefix, []byte{','}) > maxPrefixSeparators
		return !isField
	}
	return false
}

func (f Format) selectDialect(header *tabular.Header, options *source.Options) *tabular.Dialect {
	if index := slices.IndexFunc(f.Dialects, func(dialect *tabular.Dialect) bool { return dialect.Matches(header) }); index >= 0 {
		return f.Dialects[index]
	}
	if header.HasEndpoints(options) || options.FormatName == f.Name() {
		return tabular.EventLog
	}
	return nil
}

// Read implements [source.Format].
func (f Format) Read(ctx context.Context, input *source.Input) error {
	header := inferHeader(input.Head(), nil)
	dialect := f.selectDialect(header, input.Options)
	if dialect == nil {
		return fmt.Errorf("the file %w: no keys hold addresses; map them with --columns", source.ErrUnknownFields)
	}
	header = inferHeader(input.Head(), header.FindMissing(dialect.ListOptionalKeys()))
	mapping, err := dialect.NewMapping(header, input.Options)
	if err != nil {
		return err
	}
	if err := mapping.DescribeInput(input); err != nil {
		return err
	}
	return input.ReadLines(ctx, source.MaxLineLength, func(block source.Block) func(*source.Output) error {
		return func(output *source.Output) error { return parseBlock(block, mapping, output) }
	})
}

func parseBlock(block source.Block, mapping *tabular.Mapping, output *source.Output) error {
	parser := mapping.AcquireParser()
	defer parser.Release()
	parser.BeginBatch(output, block.Offset)
	builder := newRowBuilder(mapping.Header.Names)
	lineNumber := block.Line - 1
	for line := range bytes.Lines(block.Text) {
		lineNumber++
		line = cell.Trim(line)
		if len(line) == 0 {
			continue
		}
		if !builder.fillRow(&parser.Row, line) {
			output.SkipMalformed(lineNumber, "unclosed quote", "", line)
			continue
		}
		if err := parser.ParseRow(output, lineNumber); err != nil {
			return err
		}
	}
	return nil
}

// inferHeader returns a header with a column for each key in head and for each of extraKeys, and
// the records of head as its sample.
func inferHeader(head []byte, extraKeys []string) *tabular.Header {
	if len(head) == source.HeadSize {
		head = head[:bytes.LastIndexByte(head, '\n')+1]
	}
	var names []string
	isKnown := make(map[string]bool)
	for line := range bytes.Lines(head) {
		scanPairs(cell.Trim(line), func(key, _ []byte) {
			if !isKnown[string(key)] && len(names) <= cell.MaxCells {
				isKnown[string(key)] = true
				names = append(names, string(key))
			}
		})
	}
	header := tabular.NewHeader(append(names, extraKeys...))
	header.CommaSeparated = true // prevents commas from being read as decimal marks
	builder := newRowBuilder(header.Names)
	var row cell.Row
	for line := range bytes.Lines(head) {
		if len(header.Sample) < tabular.MaxSampleRows && bytes.IndexByte(line, '=') >= 0 && builder.fillRow(&row, cell.Trim(line)) {
			header.Sample = append(header.Sample, row.Strings())
		}
	}
	return header
}

// rowBuilder converts lines to rows. It is not safe for concurrent use.
type rowBuilder struct {
	names   []string
	columns map[string]int
	values  [][]byte
}

func newRowBuilder(names []string) *rowBuilder {
	builder := &rowBuilder{names: names, columns: make(map[string]int, len(names)), values: make([][]byte, len(names))}
	for column, name := range names {
		builder.columns[name] = column
	}
	return builder
}

// fillRow sets row to the values of line, and reports whether line is well formed. Of a repeated
// key, the first value is used: netfilter appends the header that an ICMP error quotes.
func (b *rowBuilder) fillRow(row *cell.Row, line []byte) bool {
	clear(b.values)
	nextColumn := 0
	ok := scanPairs(line, func(key, value []byte) {
		column := nextColumn // key order is usually stable
		if column == len(b.names) || b.names[column] != string(key) {
			var isKnown bool
			column, isKnown = b.columns[string(key)]
			if !isKnown {
				return
			}
		}
		nextColumn = column + 1
		if b.values[column] == nil {
			b.values[column] = value
		}
	})
	row.Reset()
	for _, value := range b.values {
		row.Append(value)
	}
	return ok
}
