package delimited

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
)

var connPathDirective = []byte("\n#path\tconn\n")

// parseDirectives parses the directives that declare the columns of Zeek logs and ARFF files. It
// returns nil if head starts with neither.
func parseDirectives(head []byte) *preamble {
	var path string
	var otherRowCount uint64
	var attributes, nullValues []string
	for text, lineNumber := head, int64(1); len(text) > 0; lineNumber++ {
		line, rest, _ := bytes.Cut(text, newline)
		text = rest
		line = cell.Trim(line)
		keyword, argument := splitDirective(line)
		switch tableStart := parseZeekFields(line); {
		case tableStart != nil && !slices.Contains([]string{"", "conn", "dns", "ssl", "http"}, path) && bytes.Contains(rest, connPathDirective): // concatenated logs: skip to the conn log
			skippedText := rest[:bytes.Index(rest, connPathDirective)+1]
			text = rest[len(skippedText):]
			lineNumber += int64(bytes.Count(skippedText, newline))
			otherRowCount += countRows(skippedText)
		case tableStart != nil:
			tableStart.logName = path
			tableStart.nullValues = nullValues
			tableStart.body = rest
			tableStart.line = lineNumber + 1
			tableStart.titleLineCount = otherRowCount
			return tableStart
		case keyword == "#path":
			path = argument
		case keyword == "#unset_field", keyword == "#empty_field":
			nullValues = append(nullValues, argument)
		case keyword == "@attribute":
			attributes = append(attributes, parseAttributeName(argument))
		case keyword == "@data" && len(attributes) > 0:
			arff := syntax{separator: ',', quote: '\'', comment: '%'}
			if row, _, _ := bytes.Cut(cell.Trim(rest), newline); bytes.IndexByte(row, '"') >= 0 {
				arff.quote = '"'
			}
			return &preamble{syntax: arff, names: attributes, isDeclared: true, body: rest, line: lineNumber + 1}
		case !isBlank(line) && !bytes.ContainsAny(line[:1], "#%@`"):
			return nil
		}
	}
	return nil
}

func countRows(text []byte) (rowCount uint64) {
	for line := range bytes.Lines(text) {
		if line[0] != '#' {
			rowCount++
		}
	}
	return rowCount
}

// splitDirective splits line into its lower-cased first word and the remainder.
func splitDirective(line []byte) (keyword, argument string) {
	const delimiters = " \t,;|\""
	line = bytes.TrimLeft(line, `"`)
	end := bytes.IndexAny(line, delimiters)
	if end < 0 {
		end = len(line)
	}
	return strings.ToLower(string(line[:end])), string(bytes.Trim(line[end:], delimiters))
}

func parseAttributeName(argument string) string {
	if quotedText, ok := strings.CutPrefix(argument, "'"); ok {
		name, _, _ := strings.Cut(quotedText, "'")
		return name
	}
	if name, _, ok := strings.Cut(argument, `"`); ok && !strings.Contains(name, "{") { // splitDirective removed the opening quote
		return name
	}
	return argument[:strings.IndexAny(argument+" ", " \t{")]
}

// parseZeekFields parses a #fields line. The separator is the byte after the keyword.
func parseZeekFields(line []byte) *preamble {
	names, ok := bytes.CutPrefix(line, []byte("#fields"))
	if !ok || len(names) < 2 {
		return nil
	}
	tableStart := &preamble{syntax: newSyntax(names[0]), isDeclared: true}
	tableStart.comment = '#'
	var row cell.Row
	tableStart.splitLenient(&row, names[1:], math.MaxInt)
	tableStart.names = row.Strings()
	tableStart.splitSpaceSeparatedNames()
	return tableStart
}
