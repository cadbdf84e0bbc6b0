// Package cell splits lines into cells and parses numbers, addresses and times without
// allocating. Each parser has a fast path for machine-generated values and a slow path for
// hand-edited or spreadsheet formats.
package cell

import (
	"slices"
	"strings"
	"unsafe"
)

// Padding is the spare capacity, in bytes, that a Row's text must have beyond its length.
const Padding = 64

// Row holds the cells of one record.
type Row struct {
	// Cell i is text[bounds[i]:bounds[i+1]-1].
	text   []byte
	bounds []uint32
	// buffer backs text when the row is built with Append instead of Split.
	buffer []byte
	// decimals is the scratch space of ParseFloats, allocated on first use.
	decimals *decimalBatch
}

// Len returns the number of cells.
func (r *Row) Len() int { return max(0, len(r.bounds)-1) }

// Cell returns the cell at index, including surrounding whitespace.
func (r *Row) Cell(index int) []byte { return r.text[r.bounds[index] : r.bounds[index+1]-1] }

// Text returns the cell at index without surrounding whitespace. It returns nil if index is
// negative or the cell is "-".
func (r *Row) Text(index int) []byte {
	if index < 0 {
		return nil
	}
	text := r.Cell(index)
	if length := len(text); length > 0 && (text[0] <= ' ' || text[length-1] <= ' ') {
		text = Trim(text)
	}
	if len(text) == 1 && text[0] == '-' {
		return nil
	}
	return text
}

// Strings returns a copy of the cells without surrounding whitespace.
func (r *Row) Strings() []string {
	cells := make([]string, r.Len())
	joinedText := string(r.text[:r.bounds[r.Len()]])
	for i := range cells {
		cells[i] = strings.TrimFunc(joinedText[r.bounds[i]:r.bounds[i+1]-1], func(char rune) bool { return char <= ' ' })
	}
	return cells
}

// Reset empties the row so that it can be built with Append.
func (r *Row) Reset() {
	r.text = r.buffer[:0]
	r.buffer = r.buffer[:0]
	r.bounds = append(r.bounds[:0], 0)
}

// Append adds a copy of a cell to a row that has been Reset.
func (r *Row) Append(cell []byte) {
	const fixedCopySize = 16 // a fixed-size copy is faster than a variable-size one
	end := len(r.buffer) + len(cell) + 1
	if len(cell) > fixedCopySize || cap(cell) < fixedCopySize || cap(r.buffer) < end+Padding {
		r.buffer = append(r.buffer, cell...)
		r.endCell()
		return
	}
	*(*[fixedCopySize]byte)(r.buffer[len(r.buffer):cap(r.buffer)]) = [fixedCopySize]byte(cell[:fixedCopySize])
	r.buffer = r.buffer[:end]
	r.text = r.buffer
	r.bounds = append(r.bounds, uint32(end))
}

// AppendEmpty adds count empty cells to a row that has been Reset.
func (r *Row) AppendEmpty(count int) {
	end := len(r.buffer)
	first := len(r.bounds)
	r.buffer = slices.Grow(r.buffer, count+Padding)[:end+count]
	r.bounds = slices.Grow(r.bounds, count)[:first+count]
	r.text = r.buffer
	for i, bounds := 0, r.bounds[first:]; i < len(bounds); i++ {
		bounds[i] = uint32(end + i + 1)
	}
}

func (r *Row) endCell() {
	r.buffer = append(slices.Grow(r.buffer, 1+Padding), 0)
	r.text = r.buffer
	r.bounds = append(r.bounds, uint32(len(r.buffer)))
}

// Truncate keeps the first cellCount cells.
func (r *Row) Truncate(cellCount int) { r.bounds = r.bounds[:cellCount+1] }

// Trim removes spaces and control characters from both ends.
func Trim(text []byte) []byte {
	for len(text) > 0 && text[0] <= ' ' {
		text = text[1:]
	}
	for len(text) > 0 && text[len(text)-1] <= ' ' {
		text = text[:len(text)-1]
	}
	return text
}

// IsMissing reports whether text is empty or a missing-value marker.
func IsMissing(text []byte) bool {
	text = Trim(text)
	if len(text) > len("(empty)") {
		return false
	}
	for _, word := range [...]string{"", "-", "?", "nan", "na", "n/a", "#n/a", "<na>", "nat", "null", "none", `\N`, "(empty)"} {
		if EqualFold(text, word) {
			return true
		}
	}
	return false
}

// EqualFold reports whether text equals word, ignoring case.
func EqualFold(text []byte, word string) bool {
	return len(text) == len(word) && (string(text) == word || text[0]|0x20 == word[0]|0x20 && strings.EqualFold(UnsafeString(text), word))
}

// UnsafeString returns text as a string without copying. The string must not outlive text.
func UnsafeString(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }
