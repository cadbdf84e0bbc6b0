package jsonlog

import (
	"bytes"
	"strings"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
)

// flatScanner fills rows directly from the text of flat objects: known keys, no escapes and no
// nesting. It is nearly twice as fast as the JSON parser. It is not safe for concurrent use.
type flatScanner struct {
	// keyPrefixes holds each column's quoted key and colon. valueRanges holds the byte range of each
	// column's value in the current object.
	keyPrefixes []string
	valueRanges [][2]int
}

func (c *Columns) newFlatScanner() *flatScanner {
	scanner := &flatScanner{keyPrefixes: make([]string, len(c.Names)), valueRanges: make([][2]int, len(c.Names))}
	for _, node := range c.root.children {
		if node.column >= 0 && !strings.Contains(node.key, `"`) {
			scanner.keyPrefixes[node.column] = `"` + node.key + `":`
		}
	}
	return scanner
}

// fillRow reports whether text is a flat object. If so, it fills row as [rowExtractor.fillRow]
// would.
func (f *flatScanner) fillRow(row *cell.Row, text []byte) bool {
	text = cell.Trim(text)
	if len(text) < 2 || text[0] != '{' || text[len(text)-1] != '}' || bytes.IndexByte(text, '\\') >= 0 {
		return false
	}
	clear(f.valueRanges)
	for offset, column := 0, -1; offset < len(text)-1; {
		offset = skipSpace(text, offset+1)
		column = f.findColumn(cell.UnsafeString(text[offset:]), column+1)
		if column < 0 {
			return false
		}
		offset = skipSpace(text, offset+len(f.keyPrefixes[column]))
		f.valueRanges[column], offset = scanScalar(text, offset)
		if offset < 0 || offset < len(text)-1 && text[offset] != ',' {
			return false
		}
	}
	row.Reset()
	for _, value := range f.valueRanges {
		row.Append(text[value[0]:value[1]])
	}
	return true
}

// findColumn returns the column whose key starts text, or -1. Key order is usually stable, so
// the search starts at column.
func (f *flatScanner) findColumn(text string, column int) int {
	for range f.keyPrefixes {
		if column >= len(f.keyPrefixes) {
			column = 0
		}
		if keyPrefix := f.keyPrefixes[column]; keyPrefix != "" && strings.HasPrefix(text, keyPrefix) {
			return column
		}
		column++
	}
	return -1
}

func skipSpace(text []byte, offset int) int {
	if text[offset] == ' ' {
		return offset + 1
	}
	return offset
}

var isNumberChar = func() (charset [256]bool) {
	for _, c := range "0123456789.eE+-" {
		charset[c] = true
	}
	return charset
}()

// scanScalar returns the content range and end offset of the value at offset in object. end is
// negative unless the value is a string, number, boolean or null.
func scanScalar(object []byte, offset int) (content [2]int, end int) {
	switch char := object[offset]; {
	case char == '"':
		if length := bytes.IndexByte(object[offset+1:], '"'); length >= 0 {
			return [2]int{offset + 1, offset + 1 + length}, offset + length + 2
		}
	case char-'0' <= 9, char == '-' && object[offset+1]-'0' <= 9:
		end = offset + 1
		for isNumberChar[object[end]] {
			end++
		}
		return [2]int{offset, end}, end
	case bytes.HasPrefix(object[offset:], []byte("null")):
		return content, offset + len("null")
	case bytes.HasPrefix(object[offset:], []byte("true")):
		return [2]int{offset, offset + len("true")}, offset + len("true")
	case bytes.HasPrefix(object[offset:], []byte("false")):
		return [2]int{offset, offset + len("false")}, offset + len("false")
	}
	return content, -1
}
