// Package delimited reads character-separated tables: CSV, TSV, Zeek logs and ARFF, including
// hand-edited and spreadsheet variants. A [tabular.Dialect] interprets the columns.
package delimited

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Format is the [source.Format] for one dialect in delimited text.
type Format struct{ Dialect *tabular.Dialect }

// Name implements [source.Format].
func (f Format) Name() string { return f.Dialect.Name }

// CanRead implements [source.Format].
func (f Format) CanRead(head []byte, options *source.Options) bool {
	tableStart := findPreamble(head)
	switch {
	case tableStart == nil:
		return false
	case tableStart.names != nil:
		return f.Dialect.Matches(tableStart.buildHeader(tabular.MatchSampleRows))
	case f.Dialect.InferColumns == nil:
		return false
	}
	names, err := f.inferColumns(tableStart, options)
	return names != nil || err != nil
}

// inferColumns infers the column names from the first row or, because that row may be truncated,
// from the second.
func (f Format) inferColumns(tableStart *preamble, options *source.Options) ([]string, error) {
	names, err := f.Dialect.InferColumns(tableStart.firstRow, options)
	if _, rest, _ := bytes.Cut(tableStart.body, newline); names == nil && len(rest) > 0 {
		if secondRow := parseCandidate(rest).firstRow; secondRow != nil {
			if names, _ := f.Dialect.InferColumns(secondRow, options); names != nil {
				return names, nil
			}
		}
	}
	return names, err
}

// Read implements [source.Format].
func (f Format) Read(ctx context.Context, input *source.Input) error {
	tableStart := findPreamble(input.Head())
	if tableStart == nil {
		return errors.New("not a delimited table: no header or data row found")
	}
	isRagged := tableStart.names == nil && f.Dialect.IsRagged
	if tableStart.names == nil && f.Dialect.InferColumns != nil {
		var err error
		tableStart.names, err = f.inferColumns(tableStart, input.Options)
		if err != nil {
			return err
		}
	}
	if tableStart.names == nil {
		return fmt.Errorf("line %d is a data row with no header above it; add a header line", tableStart.line)
	}
	if head := input.Head(); len(tableStart.body) == 0 && len(head) < source.HeadSize && head[len(head)-1] > ' ' {
		return fmt.Errorf("%w in its header", source.ErrTruncated)
	}
	mapping, err := f.Dialect.NewMapping(tableStart.buildSampledHeader(f.Dialect), input.Options)
	if err != nil {
		return err
	}
	if err := mapping.DescribeInput(input); err != nil {
		return err
	}
	initialLayout := &layout{tableStart.syntax, mapping}
	input.Output.CountIgnored("line above the header", tableStart.titleLineCount)
	tableReader := &reader{dialect: f.Dialect, options: input.Options, firstLine: tableStart.line, isRagged: isRagged, previousLayout: make(chan *layout, 1)}
	tableReader.previousLayout <- initialLayout
	tableReader.latestLayout.Store(initialLayout)
	return input.ReadLines(ctx, source.MaxLineLength, tableReader.newBlockParser)
}

// reader parses the blocks of one file concurrently. A header in one block changes the layout of
// the following blocks, so each block is parsed speculatively with the latest known layout, and
// reparsed if that layout was wrong.
type reader struct {
	dialect      *tabular.Dialect
	options      *source.Options
	firstLine    int64
	isRagged     bool
	latestLayout atomic.Pointer[layout]
	// previousLayout receives the layout in effect at the end of the last submitted block.
	previousLayout chan *layout
}

func (r *reader) newBlockParser(block source.Block) func(*source.Output) error {
	startLayout := r.previousLayout
	endLayout := make(chan *layout, 1)
	r.previousLayout = endLayout
	return func(output *source.Output) error {
		assumedLayout := r.latestLayout.Load()
		finalLayout, err := r.parseBlock(block, assumedLayout, output)
		if actualLayout := <-startLayout; actualLayout != assumedLayout {
			output.Reset()
			finalLayout, err = r.parseBlock(block, actualLayout, output)
		}
		r.latestLayout.Store(finalLayout)
		endLayout <- finalLayout
		return err
	}
}
