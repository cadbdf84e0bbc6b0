package jsonlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

var newline = []byte{'\n'}

// span is a document's byte range and starting line number.
type span struct {
	start, end int
	line       int64
}

// framer finds document boundaries without parsing. It descends into top-level arrays and record
// lists, so each element is a separate document regardless of the array's length.
type framer struct {
	// byLine treats each line as a document, so a syntax error affects only one line.
	byLine   bool
	listKeys []string
	// line is the current line number.
	line int64
	// openBrackets is the stack of brackets that the framer has entered.
	openBrackets []byte
}

// appendSpans appends the complete documents in text to spans, and returns the number of bytes
// consumed. Unless isFinal is set, the caller must prepend the remainder to the next text.
func (f *framer) appendSpans(spans []span, text []byte, isFinal bool) (_ []span, consumed int) {
	for {
		consumed = f.skipPunctuation(text, consumed)
		if consumed == len(text) {
			return spans, consumed
		}
		length, listDepth := f.measureValue(text[consumed:], isFinal)
		if length < 0 {
			return spans, consumed
		}
		document := text[consumed : consumed+length]
		switch inWrapper := len(f.openBrackets) > 0 && f.openBrackets[len(f.openBrackets)-1] == '{'; {
		case listDepth > 0:
			f.openBrackets = append(append(f.openBrackets, "{{"[:listDepth]...), '[')
		case !inWrapper:
			spans = append(spans, span{consumed, consumed + length, f.line})
		}
		consumed += length
		if !f.byLine {
			f.line += int64(bytes.Count(document, newline))
		}
	}
}

// skipPunctuation returns the offset after the whitespace and punctuation between documents.
func (f *framer) skipPunctuation(text []byte, offset int) int {
	for ; offset < len(text); offset++ {
		switch char := text[offset]; {
		case char == '\n':
			f.line++
		case char <= ' ':
		case f.byLine:
			return offset
		case char == '[' && len(f.openBrackets) == 0:
			f.openBrackets = append(f.openBrackets, char)
		case (char == ']' || char == '}') && len(f.openBrackets) > 0:
			f.openBrackets = f.openBrackets[:len(f.openBrackets)-1]
		case char != ',' && char != ':':
			return offset
		}
	}
	return offset
}

// measureValue returns the length of the first value in text, or -1 if it is incomplete. If
// listDepth is positive, length extends only to the first element of a record list, which is
// within that many objects.
func (f *framer) measureValue(text []byte, isFinal bool) (length, listDepth int) {
	switch {
	case f.byLine:
		length = bytes.IndexByte(text, '\n')
	case text[0] == '{' || text[0] == '[' || text[0] == '"':
		return f.measureNested(text)
	case len(f.openBrackets) == 0: // not JSON, so the rest of the line is one malformed record
		length = bytes.IndexAny(text, "\n{")
	default:
		length = bytes.IndexAny(text, ",]}\n")
	}
	if length < 0 && isFinal && (!f.byLine || endsDocument(text)) {
		length = len(text)
	}
	return length, 0
}

func (f *framer) measureNested(text []byte) (length, listDepth int) {
	var key, parentKey []byte // Elasticsearch lists its documents under hits.hits
	for offset, depth := 0, 0; offset < len(text); offset++ {
		switch text[offset] {
		case '"':
			start := offset + 1
			offset = findClosingQuote(text, start)
			if offset < 0 {
				return -1, 0
			}
			key = text[start:offset]
		case '[':
			isTopLevel := depth == 1 || depth == 2 && bytes.Equal(key, parentKey)
			if isTopLevel && len(f.openBrackets) <= 1 && text[0] == '{' && slices.Contains(f.listKeys, cell.UnsafeString(key)) {
				return offset + 1, depth
			}
			depth++
		case '{':
			if depth == 1 {
				parentKey = key
			}
			depth++
		case '}', ']':
			depth--
		}
		if depth == 0 {
			return offset + 1, 0
		}
	}
	return -1, 0
}

// findClosingQuote returns the index of the quote that ends the string starting at offset, or
// -1.
func findClosingQuote(text []byte, offset int) int {
	for {
		length := bytes.IndexByte(text[offset:], '"')
		if length < 0 {
			return -1
		}
		backslashCount := 0
		for backslashCount < length && text[offset+length-backslashCount-1] == '\\' {
			backslashCount++
		}
		offset += length + 1
		if backslashCount%2 == 0 {
			return offset - 1
		}
	}
}

func endsDocument(line []byte) bool { return bytes.HasSuffix(cell.Trim(line), []byte{'}'}) }

// newFramer returns a framer for the layout detected in head.
func newFramer(head []byte, listKeys []string) *framer {
	hasListKey := slices.ContainsFunc(listKeys, func(key string) bool { return bytes.Contains(head, []byte(`"`+key+`"`)) })
	return &framer{byLine: !hasListKey && hasObjectLines(head), listKeys: listKeys, line: 1}
}

// hasObjectLines reports whether most of the first lines are complete objects.
func hasObjectLines(head []byte) bool {
	const maxProbeLines = 20
	var lineCount, objectCount int
	for line := range bytes.Lines(head) {
		if lineCount == maxProbeLines || !bytes.HasSuffix(line, newline) {
			break
		}
		line = cell.Trim(line)
		if len(line) > 0 {
			lineCount++
			if line[0] == '{' && endsDocument(line) {
				objectCount++
			}
		}
	}
	return 2*objectCount > lineCount && !bytes.HasPrefix(cell.Trim(head), []byte{'['})
}

// IsJSON reports whether head is JSON and contains each of keys as a quoted string.
func IsJSON(head []byte, keys ...string) bool {
	first := cell.Trim(head)
	startsWithObject := bytes.HasPrefix(first, []byte{'{'}) ||
		bytes.HasPrefix(first, []byte{'['}) && bytes.HasPrefix(cell.Trim(first[1:]), []byte{'{'})
	return (startsWithObject || hasObjectLines(head)) &&
		!slices.ContainsFunc(keys, func(key string) bool { return !bytes.Contains(head, []byte(`"`+key+`"`)) })
}

// ReadDocuments calls visit with each document of input and its line number, in order. head is the
// start of input. It descends into the lists under listKeys, and stops if visit returns false.
func ReadDocuments(input io.Reader, head []byte, listKeys []string, visit func(text []byte, line int64) bool) error {
	documentFramer := newFramer(head, listKeys)
	var textBlock block
	var rest []byte
	for {
		err := textBlock.fillBuffer(input, rest, min(max(len(head)+1, 2*len(rest)), MaxDocumentBytes+1))
		atEOF := errors.Is(err, io.EOF)
		var consumed int
		textBlock.spans, consumed = documentFramer.appendSpans(textBlock.spans[:0], textBlock.text, atEOF)
		for _, document := range textBlock.spans {
			if !visit(textBlock.text[document.start:document.end], document.line) {
				return nil
			}
		}
		rest = append(rest[:0], textBlock.text[consumed:]...)
		if stopErr := documentFramer.checkRemainder(rest, atEOF); stopErr != nil || atEOF {
			return stopErr
		}
		if err != nil {
			return err
		}
	}
}

// checkRemainder returns an error if rest, the text after the last complete document, is too long
// or is the end of a truncated input.
func (f *framer) checkRemainder(rest []byte, atEOF bool) error {
	switch {
	case len(rest) > MaxDocumentBytes:
		return fmt.Errorf("the JSON document at line %d is malformed or exceeds the limit of %d MiB", f.line, MaxDocumentBytes>>20)
	case atEOF && len(rest)+len(f.openBrackets) > 0:
		return fmt.Errorf("%w in the JSON at line %d", source.ErrTruncated, f.line)
	}
	return nil
}
