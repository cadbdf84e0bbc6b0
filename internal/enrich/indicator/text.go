package indicator

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxHeaderLine is the last line on which a CSV header is looked for.
const maxHeaderLine = 40

// zeekHeaderPrefix precedes the column names in a file of Zeek's intelligence framework.
const zeekHeaderPrefix = "#fields\t"

var (
	commentPattern = regexp.MustCompile(`^[#;!]|^//|\s[#;]|\s//`)
	// valueHeaderPattern matches the headers of indicator columns, in lower case and without punctuation.
	valueHeaderPattern = regexp.MustCompile(
		`^((indicator|ioc|observable)s?(value)?|value|(dst|src|destination|source)?(ip(v[46])?(address)?|address)|cidr|domain(name)?|fqdn|host(name)?|url)$`)
	typeHeaderPattern  = regexp.MustCompile(`^(indicator|ioc|observable)?type$`)
	networkTypePattern = regexp.MustCompile(`(?i)^$|^(ip|cidr|net|addr|domain|fqdn|host|url|uri)`)
	fileTypePattern    = regexp.MustCompile(`(?i)file|path|process|mutex|email`)
	nonAlphanumeric    = regexp.MustCompile(`[^a-z0-9]`)
	// bullets precede each entry of a list that was copied from a report.
	bullets = []string{"-", "*", "•"}
	// sinkholeAddresses precede each domain in a list in the format of a hosts file.
	sinkholeAddresses = []string{"0.0.0.0", "127.0.0.1", "::", "::1"}
)

// parseText parses a CSV table if text has a header, and otherwise a plain list.
func (p *parser) parseText(text string) error {
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	if header := findHeader(text); header != nil {
		return p.parseTable(text, header)
	}
	lineNumber := 0
	for line := range strings.Lines(text) {
		lineNumber++
		if err := p.parseLine(strings.TrimSpace(line)); err != nil {
			return fmt.Errorf("line %d: %w", lineNumber, err)
		}
	}
	return nil
}

// parseLine adds every field of a line if all are values of one type. Otherwise it adds the first, and the others are descriptions or counts.
func (p *parser) parseLine(line string) error {
	if p.addPlainValue(line) {
		return nil
	}
	if comment := commentPattern.FindStringIndex(line); comment != nil {
		line = line[:comment[0]]
	}
	fields := strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' })
	if len(fields) > 1 && slices.Contains(bullets, fields[0]) {
		fields = fields[1:]
	}
	switch {
	case len(fields) == 0:
		return nil
	case len(fields) > 1 && slices.Contains(sinkholeAddresses, fields[0]):
		fields = slices.DeleteFunc(fields[1:], func(name string) bool {
			return strings.HasPrefix(name, "localhost") || !strings.Contains(name, ".") || slices.Contains(sinkholeAddresses, name)
		})
	case len(fields) > 2 && fields[1] == "-" && p.addValue(fields[0]+"-"+fields[2]) == nil:
		return nil
	case slices.ContainsFunc(fields[1:], func(field string) bool { return !isSameType(fields[0], field) }):
		fields = fields[:1]
	}
	for _, field := range fields {
		if err := p.addValue(field); err != nil {
			return err
		}
	}
	return nil
}

// isSameType reports whether two fields are both addresses or ranges, or both domains.
// A domain beside an address is more likely its name or its reporter than another entry.
func isSameType(first, other string) bool {
	otherNetworks, otherDomain, _ := parseValue(other)
	if otherNetworks == nil && otherDomain == "" {
		return false
	}
	networks, domain, _ := parseValue(first)
	return networks != nil && otherNetworks != nil || domain != "" && otherDomain != "" && !strings.Contains(other, "/")
}

// header is the header row of a CSV list.
type header struct {
	// lineNumber is that of the header, and offset that of the text after it.
	lineNumber, offset int
	separator          rune
	valueColumns       []int
	// typeColumn and detectionColumn, which is MISP's to_ids, are -1 if there is none.
	typeColumn, detectionColumn int
}

func newCSVReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.Comment = '#'
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

// findHeader returns the header row, which may be a comment, or nil if a value precedes any header.
func findHeader(text string) *header {
	var foundHeader header
	for line := range strings.Lines(text) {
		foundHeader.lineNumber++
		foundHeader.offset += len(line)
		isComment := strings.HasPrefix(line, "#")
		var cells []string
		for _, separator := range ",;\t|" {
			if row, _ := newCSVReader(strings.TrimLeft(strings.TrimPrefix(line, zeekHeaderPrefix), "# "), separator).Read(); len(row) > len(cells) {
				cells = row
				foundHeader.separator = separator
			}
		}
		if foundHeader.matchColumns(cells) && (!isComment || len(cells) > 1) {
			return &foundHeader
		}
		if foundHeader.lineNumber == maxHeaderLine || !isComment && len(cells) > 0 && isValue(cells[0]) {
			break
		}
	}
	return nil
}

func isValue(text string) bool {
	fields := strings.Fields(text)
	if len(fields) == 0 {
		return false
	}
	_, _, err := parseValue(fields[0])
	return err == nil
}

func (h *header) matchColumns(cells []string) bool {
	h.valueColumns = nil
	h.typeColumn = -1
	h.detectionColumn = -1
	for i, cell := range cells {
		switch name := nonAlphanumeric.ReplaceAllString(strings.ToLower(cell), ""); {
		case valueHeaderPattern.MatchString(name):
			h.valueColumns = append(h.valueColumns, i)
		case typeHeaderPattern.MatchString(name) && h.typeColumn < 0:
			h.typeColumn = i
		case name == "toids":
			h.detectionColumn = i
		}
	}
	return h.valueColumns != nil
}

func (p *parser) parseTable(text string, h *header) error {
	reader := newCSVReader(text[h.offset:], h.separator)
	reader.ReuseRecord = true
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("after the header on line %d: %w", h.lineNumber, err)
		}
		if err := p.parseRow(row, h); err != nil {
			lineNumber, _ := reader.FieldPos(0)
			return fmt.Errorf("line %d: %w", h.lineNumber+lineNumber, err)
		}
	}
}

func getCell(row []string, index int) string {
	if index < 0 || index >= len(row) {
		return ""
	}
	return strings.TrimSpace(row[index])
}

func (p *parser) parseRow(row []string, h *header) error {
	if flag := getCell(row, h.detectionColumn); flag == "0" || strings.EqualFold(flag, "false") {
		p.list.Skipped[skippedInactive]++
		return nil
	}
	entryType := getCell(row, h.typeColumn)
	// A type column may hold the threat's type instead, so an unknown type does not exclude a valid value.
	isOtherType := !networkTypePattern.MatchString(entryType)
	for _, index := range h.valueColumns {
		values := []string{getCell(row, index)}
		if strings.Contains(entryType, "|") {
			values = selectHostParts(entryType, values[0])
		}
		for _, value := range values {
			if value == "" || value == "-" {
				continue
			}
			if isOtherType && (fileTypePattern.MatchString(entryType) || !isValue(value)) {
				p.list.Skipped[skippedType]++
			} else if err := p.addValue(value); err != nil {
				return err
			}
		}
	}
	return nil
}
