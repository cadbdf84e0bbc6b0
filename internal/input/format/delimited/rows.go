package delimited

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

var newline = []byte{'\n'}

// layout holds the syntax and column mapping of the rows under one header.
type layout struct {
	syntax
	// mapping is nil for rows that are not flows: a trailer, or another log type.
	mapping *tabular.Mapping
}

// buildMidFileHeader builds the Header for a header line after the first. If no rows follow it
// in the block, the sample is copied from the matching columns of last.
func (r *reader) buildMidFileHeader(tableStart *preamble, previousMapping *tabular.Mapping) *tabular.Header {
	header := tableStart.buildSampledHeader(r.dialect)
	if len(header.Sample) > 0 || previousMapping == nil {
		return header
	}
	header.Sample = make([][]string, len(previousMapping.Header.Sample))
	for _, key := range header.Keys {
		column := previousMapping.Header.FindColumn(key)
		for i, row := range previousMapping.Header.Sample {
			header.Sample[i] = append(header.Sample[i], "")
			if column >= 0 {
				header.Sample[i][len(header.Sample[i])-1] = row[column]
			}
		}
	}
	return header
}

// cursor is a position in a block.
type cursor struct {
	source.Block
	position int
}

func (c *cursor) remaining() []byte { return c.Text[c.position:] }

// readLine consumes the next line and returns it without surrounding whitespace.
func (c *cursor) readLine() []byte {
	line, _, _ := bytes.Cut(c.remaining(), newline)
	c.position += len(line) + 1
	c.Line++
	return cell.Trim(line)
}

// parseBlock parses block, starting with the layout current, and returns the layout in effect at
// its end.
func (r *reader) parseBlock(block source.Block, activeLayout *layout, output *source.Output) (*layout, error) {
	blockCursor := &cursor{Block: block}
	for blockCursor.Line < r.firstLine && len(blockCursor.remaining()) > 0 {
		blockCursor.readLine()
	}
	for len(blockCursor.remaining()) > 0 {
		readSection := r.readRows
		if activeLayout.mapping == nil {
			readSection = r.skipRows
		}
		nextLayout, err := readSection(blockCursor, activeLayout, output)
		if err != nil {
			return activeLayout, err
		}
		activeLayout = nextLayout
	}
	return activeLayout, nil
}

// readRows parses rows until the block ends or the layout changes.
func (r *reader) readRows(blockCursor *cursor, activeLayout *layout, output *source.Output) (*layout, error) {
	parser := activeLayout.mapping.AcquireParser()
	defer parser.Release()
	parser.BeginBatch(output, blockCursor.Offset+int64(blockCursor.position))
	width := len(activeLayout.mapping.Header.Names)
	for blockCursor.position < len(blockCursor.Text) {
		text := blockCursor.remaining()
		if text[0] == '\n' { // empty lines compress extremely well, so skipping them must be cheap
			emptyLineCount := len(text) - len(bytes.TrimLeft(text, "\n"))
			blockCursor.position += emptyLineCount
			blockCursor.Line += int64(emptyLineCount)
			continue
		}
		length, lineCount := activeLayout.splitRecord(&parser.Row, text, width)
		if r.isRagged && !isBlank(text[:length]) && !resizeRaggedRow(parser, width, output) {
			blockCursor.readLine()
			continue
		}
		hasAllCells := parser.Row.Len() == width
		if hasAllCells && (text[0] != activeLayout.comment || activeLayout.comment == 0) && !isBlank(text[:length]) && !isTotalsRow(text) {
			ok, err := parser.TryParseRow(output, blockCursor.Line)
			if err != nil {
				return activeLayout, err
			}
			if ok {
				blockCursor.position += length
				blockCursor.Line += lineCount
				continue
			}
		}
		line := blockCursor.Line
		nextLayout, isHandled, err := r.readNonDataLine(blockCursor, activeLayout, output)
		switch {
		case err != nil || nextLayout != activeLayout:
			return nextLayout, err
		case isHandled:
		case hasAllCells:
			parser.SkipRow(output, line)
			blockCursor.position = len(blockCursor.Text) - len(text) + length
			blockCursor.Line = line + lineCount
		case text[0] == '#':
			output.CountIgnored("comment", 1)
		default:
			detail := fmt.Appendf(nil, "%d, expected %d: %s", parser.Row.Len(), width, cell.Trim(text[:min(length, 40)]))
			output.SkipMalformed(line, "wrong number of fields", "", detail)
			if blockCursor.MissingNewline && len(blockCursor.remaining()) == 0 && parser.Row.Len() < width {
				return activeLayout, fmt.Errorf("%w in line %d", source.ErrTruncated, line)
			}
		}
	}
	return activeLayout, nil
}

// resizeRaggedRow drops the cells beyond width. It returns false for a shorter row that is a record
// of another type, and counts that row in output.
func resizeRaggedRow(parser *tabular.Parser, width int, output *source.Output) bool {
	cellCount := min(parser.Row.Len(), width)
	isFlowRecord := true
	if cellCount < width {
		parser.Row.AppendEmpty(width - cellCount)
		isFlowRecord = parser.FilterRow(output)
	}
	parser.Row.Truncate(cellCount)
	return isFlowRecord
}

// skipRows ignores lines until the block ends or a flow table's header appears.
func (r *reader) skipRows(blockCursor *cursor, activeLayout *layout, output *source.Output) (*layout, error) {
	for len(blockCursor.remaining()) > 0 {
		nextLayout, isHandled, err := r.readNonDataLine(blockCursor, activeLayout, output)
		if err != nil || nextLayout != activeLayout {
			return nextLayout, err
		}
		if !isHandled && r.dialect.Trailer == "" {
			output.CountIgnored("line of another log", 1)
		}
	}
	return activeLayout, nil
}

// readNonDataLine consumes a line that is not a valid row, and returns the layout in effect
// after it. handled reports whether the line is blank, a comment, a trailer, a totals row or a
// header.
func (r *reader) readNonDataLine(blockCursor *cursor, activeLayout *layout, output *source.Output) (nextLayout *layout, isHandled bool, err error) {
	text := blockCursor.remaining()
	lineNumber := blockCursor.Line
	line := blockCursor.readLine()
	switch {
	case isBlank(line), bytes.HasPrefix(line, []byte("```")):
		return activeLayout, true, nil
	case r.dialect.Trailer != "" && string(line) == r.dialect.Trailer:
		return &layout{}, true, nil
	case isTotalsRow(text):
		output.CountIgnored("totals row", 1)
		return activeLayout, true, nil
	}
	isComment := activeLayout.comment != 0 && line[0] == activeLayout.comment
	tableStart := parseHeaderLine(text)
	if tableStart == nil || !tableStart.isDeclared && activeLayout.mapping != nil && !sharesColumnName(tableStart.names, activeLayout.mapping.Header.Names) {
		return activeLayout, isComment, nil
	}
	nextLayout = activeLayout
	if activeLayout.mapping == nil || tableStart.syntax != activeLayout.syntax || !slices.Equal(tableStart.names, activeLayout.mapping.Header.Names) {
		header := r.buildMidFileHeader(tableStart, activeLayout.mapping)
		switch matches := r.dialect.Matches(header); {
		case !matches && tableStart.isDeclared:
			return &layout{syntax: tableStart.syntax}, true, nil
		case !matches:
			return activeLayout, isComment, nil
		}
		nextLayout = &layout{syntax: tableStart.syntax}
		nextLayout.mapping, err = r.dialect.NewMapping(header, r.options)
		if err != nil {
			return activeLayout, true, fmt.Errorf("the header in line %d: %w", lineNumber, err)
		}
	}
	if !tableStart.isDeclared {
		output.CountIgnored("repeated header", 1)
	}
	return nextLayout, true, nil
}

// isTotalsRow reports whether text is a final spreadsheet row labelled "Total".
func isTotalsRow(text []byte) bool {
	const word = "total"
	if text[0] == '"' {
		text = text[1:]
	}
	if len(text) <= len(word) || text[0]|0x20 != 't' || !bytes.EqualFold(text[:len(word)], []byte(word)) {
		return false
	}
	_, rest, _ := bytes.Cut(text, newline)
	return isBlank(bytes.TrimPrefix(text[len(word):], []byte("s"))[:1]) && isBlank(rest)
}

// isBlank reports whether line contains only whitespace, separators and quotes.
func isBlank(line []byte) bool {
	for _, char := range line {
		if char > ' ' && char != ',' && char != ';' && char != '|' && char != '"' {
			return false
		}
	}
	return true
}
