package cell

import (
	"bytes"
	"slices"
)

// MaxCells is the maximum number of cells in a row. The widest public flow tables have a few
// hundred columns, and nPrint's packet tables about 1,100.
const MaxCells = 8192

// maxQuotedLines is the maximum number of lines in a quoted cell. Beyond it, the opening quote
// is treated as a literal character.
const maxQuotedLines = 32

// Split sets the row to the first line of text, and returns the line's length including the
// newline. text must contain a newline and have [Padding] bytes of spare capacity; the row
// references it. If quoted is true, the line contains a double quote and the caller must use
// [Row.SplitLenient] instead. A line with more than MaxCells cells is truncated shortly after
// that limit.
func (r *Row) Split(text []byte, separator byte) (length int, isQuoted bool) {
	if cap(r.bounds) < MaxCells+2*Padding {
		r.bounds = make([]uint32, MaxCells+2*Padding)
	}
	bounds := r.bounds[:MaxCells+2*Padding]
	boundCount, isQuoted := findBounds(text[:len(text)+Padding], separator, bounds)
	r.text = text
	r.bounds = bounds[:boundCount]
	length = int(bounds[boundCount-1])
	if boundCount > MaxCells {
		return bytes.IndexByte(text, '\n') + 1, isQuoted
	}
	if length > 1 && text[length-2] == '\r' {
		bounds[boundCount-1]--
	}
	return length, isQuoted
}

// findBoundsGo writes 0 to bounds, followed by the offset after each separator and after the
// first newline. It returns their count, stopping once that exceeds MaxCells.
func findBoundsGo(text []byte, separator byte, bounds []uint32) (boundCount int, isQuoted bool) {
	bounds[0] = 0
	boundCount = 1
	for i, char := range text {
		bounds[boundCount] = uint32(i + 1)
		if char == separator {
			boundCount++
		}
		if char == '\n' {
			return boundCount + 1, isQuoted
		}
		if char == '"' {
			isQuoted = true
		}
		if boundCount > MaxCells {
			break
		}
	}
	return boundCount, isQuoted
}

// BlankQuotes replaces the quotes around cells with spaces, in place. This is faster than
// SplitLenient for numeric tables with a few quoted cells. It returns false and changes nothing
// if many cells are quoted, or if a quote does not enclose a complete cell.
func (r *Row) BlankQuotes(quote byte) bool {
	quoteCount := bytes.Count(r.text[:r.bounds[r.Len()]], []byte{quote})
	if 2*quoteCount > r.Len() { // padded numbers take the slow parsing path
		return false
	}
	isQuoted := func(text []byte) bool { return len(text) >= 2 && text[0] == quote && text[len(text)-1] == quote }
	for i := range r.Len() {
		if isQuoted(r.Cell(i)) {
			quoteCount -= 2
		}
	}
	for i := 0; i < r.Len() && quoteCount == 0; i++ {
		if text := r.Cell(i); isQuoted(text) {
			text[0], text[len(text)-1] = ' ', ' '
		}
	}
	return quoteCount == 0
}

// SplitLastCell splits the last cell at each sequence of two or more spaces.
func (r *Row) SplitLastCell() {
	last := len(r.bounds) - 1
	start := r.bounds[last-1]
	end := r.bounds[last]
	r.bounds = r.bounds[:last]
	for i := start + 2; i+1 < end && len(r.bounds) <= MaxCells; i++ {
		if r.text[i-1] == ' ' && r.text[i-2] == ' ' && r.text[i] != ' ' {
			r.bounds = append(r.bounds, i)
		}
	}
	r.bounds = append(r.bounds, end)
}

// SplitLenient is like Split but accepts any line. It copies the cells, so text needs no newline
// or spare capacity. Cells may be padded or enclosed in quote; a quoted cell may contain
// newlines and doubled quotes. Consecutive spaces count as one separator.
func (r *Row) SplitLenient(text []byte, separator, quote byte) (length int) {
	r.Reset()
	isBlank := func(i int) bool {
		return i < len(text) && (text[i] == ' ' || text[i] == '\r' || text[i] == '\t' && separator != '\t')
	}
	for i := 0; ; i++ {
		for isBlank(i) {
			i++
		}
		if separator == ' ' && (i == len(text) || text[i] == '\n') && r.Len() > 0 {
			return min(i+1, len(text))
		}
		if i < len(text) && text[i] == quote {
			i += r.appendUnquoted(text[i:], separator)
		}
		start := i
		for i < len(text) && text[i] != separator && text[i] != '\n' {
			i++
		}
		if r.Len() <= MaxCells {
			r.Append(Trim(text[start:i]))
		}
		if i == len(text) || text[i] == '\n' {
			return min(i+1, len(text))
		}
	}
}

// appendUnquoted appends the quoted prefix of text to the current cell and returns the number of
// bytes consumed. It returns 0 unless the closing quote ends the cell.
func (r *Row) appendUnquoted(text []byte, separator byte) int {
	start := len(r.buffer)
	lineCount := 0
	for i := 1; i < len(text) && lineCount < maxQuotedLines && r.Len() <= MaxCells; i++ {
		switch {
		case text[i] == '\n':
			lineCount++
		case text[i] != text[0]:
		case i+1 < len(text) && text[i+1] == text[0]:
			i++
		case i+1 == len(text) || slices.Contains([]byte{separator, '\n', '\r', ' '}, text[i+1]):
			return i + 1
		default:
			lineCount = maxQuotedLines
		}
		r.buffer = append(r.buffer, text[i])
	}
	r.buffer = r.buffer[:start]
	return 0
}
