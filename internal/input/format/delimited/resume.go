package delimited

import "bytes"

// FindLastHeader returns the last header line in text, or nil. text holds complete lines from
// the middle of the table that starts with head. A reader that resumes after text needs that
// line to determine the layout.
func FindLastHeader(head, text []byte) []byte {
	var firstTable *preamble
	var lastHeader []byte
	for line := range bytes.Lines(text) {
		if !hasNoNumericCell(line) {
			continue
		}
		if firstTable == nil {
			firstTable = findPreamble(head)
			if firstTable == nil {
				return nil
			}
		}
		if tableStart := parseHeaderLine(line); tableStart != nil && (tableStart.isDeclared || sharesColumnName(tableStart.names, firstTable.names)) {
			lastHeader = line
		}
	}
	return lastHeader
}

// hasNoNumericCell reports whether no cell starts with a digit. It rejects most data rows within
// a few bytes.
func hasNoNumericCell(line []byte) bool {
	previous := byte(',')
	for _, char := range line {
		if char-'0' <= 9 && bytes.IndexByte([]byte(",;|\t \""), previous) >= 0 {
			return false
		}
		previous = char
	}
	return true
}
