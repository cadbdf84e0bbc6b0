package delimited

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// maxTitleLines is the number of non-comment lines searched for a header.
const maxTitleLines = 30

// preamble describes the start of a table: its syntax, header and first row.
type preamble struct {
	syntax
	// names holds the column names. Without a header, firstRow is set instead.
	names, firstRow []string
	// isDeclared is set if a directive supplied names. logName is the value of Zeek's #path.
	isDeclared bool
	logName    string
	// nullValues lists the missing-value markers that the file declares.
	nullValues []string
	// body is the text starting at the first row, and line is that row's line number. titleLineCount
	// counts the other text lines before it.
	body           []byte
	line           int64
	titleLineCount uint64
}

// buildHeader returns a Header with up to limit sample rows.
func (p *preamble) buildHeader(limit int) *tabular.Header {
	header := tabular.NewHeader(p.names)
	header.CommaSeparated = p.separator == ','
	header.LogName = p.logName
	header.NullValues = p.nullValues
	var row cell.Row
	text := p.body
	for attemptCount := 0; len(text) > 0 && len(header.Sample) < limit && attemptCount < maxTitleLines+4*len(header.Sample); attemptCount++ {
		length := p.splitLenient(&row, text, len(p.names))
		if row.Len() == len(p.names) && text[0] != p.comment && !isBlank(text[:length]) && !isTotalsRow(text) {
			if cells := row.Strings(); !isHeader(cells) {
				header.Sample = append(header.Sample, cells)
			} else if !slices.Equal(cells, p.names) && sharesColumnName(cells, p.names) {
				break // another table starts here
			}
		}
		text = text[length:]
	}
	return header
}

// buildSampledHeader returns a Header with as many sample rows as dialect needs.
func (p *preamble) buildSampledHeader(dialect *tabular.Dialect) *tabular.Header {
	return p.buildHeader(dialect.SampleRowCount(p.buildHeader(0)))
}

// sharesColumnName reports whether words and names have a column name in common. This
// distinguishes the header of a concatenated file from a row of units.
func sharesColumnName(words, names []string) bool {
	keys := make(map[string]bool, len(words))
	for _, word := range words {
		keys[tabular.NormalizeName(word)] = true
	}
	delete(keys, "")
	return slices.ContainsFunc(names, func(name string) bool { return keys[tabular.NormalizeName(name)] })
}

// findPreamble locates the table in head. It returns nil if there is none.
func findPreamble(head []byte) *preamble {
	if source.UsesCRLineEndings(head) {
		head = bytes.ReplaceAll(head, []byte{'\r'}, newline)
	}
	if completeLength := bytes.LastIndexByte(head, '\n') + 1; len(head) == source.HeadSize && completeLength > 0 {
		head = head[:completeLength]
	} else if completeLength < len(head) { // otherwise a header without a newline would be its own first row
		head = append(slices.Clip(head), '\n')
	}
	trimmedBytes := cell.Trim(head)
	isMarkup := len(trimmedBytes) > 1 && trimmedBytes[0] == '<' && trimmedBytes[1]-'0' > 9 // a syslog priority is numeric
	if len(trimmedBytes) == 0 || trimmedBytes[0] == '{' || isMarkup || bytes.HasPrefix(trimmedBytes, []byte("[{")) || !isText(trimmedBytes) {
		return nil
	}
	if tableStart := parseDirectives(head); tableStart != nil {
		return tableStart
	}
	return findPlainPreamble(head)
}

// isText reports whether head is text. It tolerates a few control characters, such as terminal
// colour codes.
func isText(head []byte) bool {
	head = head[:min(len(head), 512)]
	controlCount := 0
	for _, char := range head {
		if char < '\t' || char > '\r' && char < ' ' {
			controlCount++
		}
	}
	return controlCount <= len(head)/32
}

// candidate is a line that may be a table's header or its first row.
type candidate struct {
	preamble
	width int
	// nameCount is the number of distinct names in a possible header, or 0 for a data row.
	nameCount int
}

// findPlainPreamble finds the header, or else the first row, after any title and export
// metadata.
func findPlainPreamble(head []byte) *preamble {
	lines := collectCandidates(head)
	maxWidth := 0
	for _, lineCandidate := range lines {
		if lineCandidate.nameCount == 0 {
			maxWidth = max(maxWidth, lineCandidate.width)
		}
	}
	row := slices.IndexFunc(lines, func(lineCandidate candidate) bool {
		return lineCandidate.nameCount == 0 && lineCandidate.width > 1 && 2*lineCandidate.width > maxWidth
	})
	header, isConfirmed := selectHeaderLine(lines)
	switch {
	case header >= 0 && row < 0,
		header >= 0 && header < row && (isConfirmed || 2*lines[header].width > maxWidth),
		header > row && lines[header].width > lines[row].width:
		tableStart := &lines[header].preamble
		if header+2 == row && lines[row-1].nameCount > 0 { // skip a row of units
			tableStart.body = lines[row].body
			tableStart.line = lines[row].line
			tableStart.titleLineCount++
		}
		return tableStart
	case row >= 0:
		return &lines[row].preamble
	}
	return nil
}

// collectCandidates returns the first lines that are neither blank nor comments.
func collectCandidates(head []byte) (lines []candidate) {
	// An export metadata line has a name, a value and an optional unit.
	const maxMetadataWidth = 4
	for text, lineNumber, maxWidth := head, int64(1), 0; len(text) > 0 && len(lines) < maxTitleLines; lineNumber++ {
		line, rest, _ := bytes.Cut(text, newline)
		if isBlank(line) {
			text = rest
			continue
		}
		lineCandidate := parseCandidate(text)
		lineCandidate.line = lineNumber + int64(bytes.Count(text[:len(text)-len(lineCandidate.body)], newline))
		lineCandidate.titleLineCount = uint64(len(lines))
		text = rest
		if line[0] == '#' && (lineCandidate.nameCount < 2 || lineCandidate.separator == ' ') {
			continue
		}
		lines = append(lines, lineCandidate)
		maxWidth = max(maxWidth, lineCandidate.width)
		isWidestRow := lineCandidate.nameCount == 0 && lineCandidate.width > maxMetadataWidth && lineCandidate.width == maxWidth
		if isWidestRow && lines[max(0, len(lines)-2)].width == lineCandidate.width {
			break
		}
	}
	return lines
}

// selectHeaderLine returns the index of the first line whose name count is near the maximum, or -1.
// Lines followed by rows of the same width are confirmed, and rank above the others.
func selectHeaderLine(lines []candidate) (headerIndex int, isConfirmed bool) {
	scores := make([]int, len(lines))
	best := 0
	for i := range lines {
		scores[i] = lines[i].nameCount
		if scores[i] > 1 && len(lines[i].buildHeader(1).Sample) > 0 {
			scores[i] *= cell.MaxCells
			isConfirmed = true
		}
		best = max(best, scores[i])
	}
	headerIndex = slices.IndexFunc(scores, func(score int) bool { return score > 1 && 3*score > 2*best })
	for i := headerIndex + 1; headerIndex >= 0 && i < len(lines) && lines[i].nameCount > 0; i++ {
		if scores[i] > scores[headerIndex] { // the second of two header rows
			headerIndex = i
		}
	}
	return headerIndex, isConfirmed
}

// parseCandidate parses the first line of text, as a header if possible.
func parseCandidate(text []byte) candidate {
	line, _, _ := bytes.Cut(text, newline)
	lineCandidate := candidate{preamble: preamble{syntax: newSyntax(detectSeparator(line)), body: text}}
	var row cell.Row
	length := lineCandidate.splitLenient(&row, text, math.MaxInt)
	cells := row.Strings()
	lineCandidate.width = len(cells)
	if !isHeader(cells) {
		for len(cells) > 1 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		lineCandidate.firstRow = cells
		return lineCandidate
	}
	lineCandidate.names = cells
	lineCandidate.body = text[length:]
	lineCandidate.splitSpaceSeparatedNames()
	// An unnamed last column is kept only if it has values, like an index column.
	lineCandidate.splitLenient(&row, lineCandidate.body, 1)
	for len(lineCandidate.names) > row.Len() && lineCandidate.names[len(lineCandidate.names)-1] == "" {
		lineCandidate.names = lineCandidate.names[:len(lineCandidate.names)-1]
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(lineCandidate.names)))
	lineCandidate.nameCount = max(1, len(slices.DeleteFunc(distinct, func(name string) bool { return name == "" })))
	return lineCandidate
}

// splitSpaceSeparatedNames detects column names appended with spaces instead of tabs.
func (p *preamble) splitSpaceSeparatedNames() {
	last := len(p.names) - 1
	if p.separator == '\t' && strings.Contains(p.names[last], "   ") {
		p.names = append(p.names[:last], strings.Fields(p.names[last])...)
		p.hasSpaceSeparatedTail = true
	}
}

// isHeader reports whether cells are column names. Consecutive integers are accepted, because
// pandas uses them for unnamed columns.
func isHeader(cells []string) bool {
	numberedCount := 0
	nextNumber := 0
	for _, text := range cells {
		if !isValue(text) {
			continue
		}
		number, err := strconv.Atoi(text)
		if err != nil || number != nextNumber && (numberedCount > 0 || number != 1) {
			return false
		}
		numberedCount++
		nextNumber = number + 1
	}
	return numberedCount == 0 || numberedCount >= 5
}

// isValue reports whether text looks like a number, an address or a date.
func isValue(text string) bool {
	text = strings.TrimLeft(text, "+-.:")
	if strings.Contains(text, "::") {
		return true
	}
	if text == "" || text[0]-'0' > 9 {
		return false
	}
	return strings.Trim(text, "0123456789.,:/+-eExTZ \u00a0\u202f") == "" || cell.IsDate([]byte(text))
}

// parseHeaderLine parses the first line of text as a mid-file header. It returns nil if the line
// is not a header.
func parseHeaderLine(text []byte) *preamble {
	line, rest, _ := bytes.Cut(text, newline)
	if tableStart := parseZeekFields(line); tableStart != nil {
		tableStart.body = rest
		return tableStart
	}
	// Fast rejection: most malformed rows start with a digit.
	line = cell.Trim(line)
	if len(line) == 0 || line[0]-'0' <= 9 {
		return nil
	}
	if lineCandidate := parseCandidate(text); lineCandidate.nameCount > 1 {
		return &lineCandidate.preamble
	}
	return nil
}
