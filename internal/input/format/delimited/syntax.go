package delimited

import (
	"bytes"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
)

// syntax describes how a table's lines are split into cells.
type syntax struct {
	separator, quote byte
	// comment is the first byte of a comment line, or 0 if the format has no comments.
	comment byte
	// hasSpaceSeparatedTail marks trailing columns that are separated by several spaces, like the
	// labels that IoT-23 appends to Zeek logs.
	hasSpaceSeparatedTail bool
}

func newSyntax(separator byte) syntax {
	return syntax{separator: separator, quote: '"'}
}

// splitRecord splits the first record of text into row, expecting width cells. It returns the
// record's length in bytes and in lines.
func (s *syntax) splitRecord(row *cell.Row, text []byte, width int) (length int, lineCount int64) {
	length, isQuoted := row.Split(text, s.separator)
	if s.quote == '\'' {
		isQuoted = bytes.IndexByte(text[:length], '\'') >= 0
	}
	if row.Len() == width && (!isQuoted || s.separator != ' ' && row.BlankQuotes(s.quote)) {
		return length, 1
	}
	if s.hasSpaceSeparatedTail && !isQuoted {
		row.SplitLastCell()
		if row.Len() == width {
			return length, 1
		}
	}
	if recordLength := s.splitLenient(row, text, width); recordLength > length && row.Len() == width {
		return recordLength, int64(bytes.Count(text[:recordLength], newline))
	} else if recordLength > length { // the quote was unbalanced
		s.splitLenient(row, text[:length], width)
	}
	return length, 1
}

// splitLenient splits a record and drops the empty cells beyond width that trailing separators
// produce.
func (s *syntax) splitLenient(row *cell.Row, text []byte, width int) (length int) {
	length = row.SplitLenient(text, s.separator, s.quote)
	if s.hasSpaceSeparatedTail && row.Len() < width {
		row.SplitLastCell()
	}
	cellCount := row.Len()
	for cellCount > width && len(row.Cell(cellCount-1)) == 0 {
		cellCount--
	}
	row.Truncate(cellCount)
	return length
}

// detectSeparator returns the most likely separator of line. Commas may be decimal marks, so
// they must be over twice as frequent as any other separator. Space is the fallback.
func detectSeparator(line []byte) byte {
	var counts [256]int
	isQuoted := false
	for _, char := range line {
		isQuoted = isQuoted != (char == '"')
		if !isQuoted {
			counts[char]++
		}
	}
	best := byte('\t')
	for _, char := range []byte(";|") {
		if counts[char] > counts[best] {
			best = char
		}
	}
	switch {
	case counts[best] > 0 && 2*counts[best] >= counts[',']:
		return best
	case counts[','] > 0:
		return ','
	}
	return ' '
}
