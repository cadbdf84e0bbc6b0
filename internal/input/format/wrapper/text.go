package wrapper

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// minRecordBytes is shorter than any flow record, and longer than a column name.
const minRecordBytes = 40

// isRecordText reports whether text is long enough, and has enough separators, to be a flow record.
func isRecordText(text []byte) bool {
	const minSeparatorCount = 4
	separatorCount := 0
	for _, separator := range []byte(" \t,|") {
		separatorCount += bytes.Count(text, []byte{separator})
	}
	return len(text) >= minRecordBytes && separatorCount >= minSeparatorCount
}

// scanLines calls visit with each line of input and its number, until visit returns false.
func scanLines(input io.Reader, visit func(text []byte, line int64) bool) error {
	scanner := bufio.NewScanner(input)
	scanner.Buffer(nil, source.MaxLineLength)
	line := int64(1)
	for scanner.Scan() && visit(scanner.Bytes(), line) {
		line++
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d bytes", line, source.MaxLineLength)
	}
	return scanner.Err()
}

// syslogJSONPattern matches a line with a JSON object after a header.
var syslogJSONPattern = regexp.MustCompile(`^[^{"\n]{1,200}[ :]\{ ?"`)

// listSyslogExtractors returns the extractor for JSON after a syslog header, if head starts with one.
func listSyslogExtractors(head []byte) []extractor {
	if !syslogJSONPattern.Match(head) {
		return nil
	}
	return []extractor{func(input io.Reader, emit func(record []byte, line int64) bool) error {
		return scanLines(input, func(text []byte, line int64) bool {
			if start := bytes.IndexByte(text, '{'); start >= 0 {
				return emit(text[start:], line)
			}
			return len(cell.Trim(text)) == 0 || emit(nil, line)
		})
	}}
}

// listColumnExtractors returns an extractor for each column that may have a record in its first rows.
func listColumnExtractors(head []byte) (extractors []extractor) {
	const maxProbeLines = 12
	var row cell.Row
	for _, separator := range []byte(",;\t|") {
		var names []string
		var headerLine int64
		isListed := make(map[int]bool)
		_ = scanLines(bytes.NewReader(head), func(text []byte, line int64) bool { // head is shorter than the line limit
			if isBlank(text) {
				return true
			}
			row.SplitLenient(text, separator, '"')
			if row.Len() != len(names) || isTitle(names) {
				names = row.Strings()
				headerLine = line
				return line < maxProbeLines && len(isListed) == 0
			}
			for column, name := range names {
				if !isListed[column] && len(name) < minRecordBytes && isRecordText(row.Cell(column)) {
					isListed[column] = true
					extractors = append(extractors, newColumnExtractor(separator, names, column, headerLine))
				}
			}
			return line < maxProbeLines
		})
	}
	return extractors
}

// isTitle reports whether cells are a spreadsheet's title, which only the first cell holds.
func isTitle(cells []string) bool { return len(cells) > 1 && strings.Join(cells[1:], "") == "" }

// isBlank reports whether line contains only whitespace, separators and quotes.
func isBlank(line []byte) bool { return len(bytes.Trim(line, " \t,;|\"\r\n")) == 0 }

// maxQuotedLines is the number of lines after which an open quote is assumed to be malformed.
const maxQuotedLines = 32

func newColumnExtractor(separator byte, names []string, column int, headerLine int64) extractor {
	return func(input io.Reader, emit func(record []byte, line int64) bool) error {
		var row cell.Row
		var pendingBytes []byte
		var pendingLine int64
		flush := func() bool {
			text := pendingBytes
			pendingBytes = pendingBytes[:0]
			if isBlank(text) {
				return true
			}
			row.SplitLenient(text, separator, '"')
			switch {
			case row.Len() < len(names):
				return emit(text, pendingLine)
			case len(row.Text(column)) == 0, string(row.Text(column)) == names[column]:
				return emit(nil, pendingLine)
			}
			return emit(row.Text(column), pendingLine)
		}
		err := scanLines(input, func(text []byte, line int64) bool {
			if line <= headerLine {
				return true
			}
			if len(pendingBytes) == 0 {
				pendingLine = line
			}
			pendingBytes = append(append(pendingBytes, text...), '\n')
			isQuoteOpen := bytes.Count(pendingBytes, []byte{'"'})%2 == 1
			return isQuoteOpen && line-pendingLine < maxQuotedLines || flush()
		})
		if err == nil && len(pendingBytes) > 0 {
			return fmt.Errorf("%w in the quoted cell at line %d", source.ErrTruncated, pendingLine)
		}
		return err
	}
}
