package tabular

import (
	"slices"
	"strings"
	"unicode"
)

// JSONLogName is the LogName of a Zeek log in JSON, whose records may belong to several logs.
const JSONLogName = "JSON"

// Header holds a table's column names, and sample rows for type inference.
type Header struct {
	// Names are the original column names. Keys are their [NormalizeName] forms.
	Names, Keys []string
	// Sample holds rows with one cell per column. It may be empty.
	Sample [][]string
	// CommaSeparated reports that the cell separator is a comma.
	CommaSeparated bool
	// LogName is the #path of a Zeek log.
	LogName string
	// NullValues lists the file's missing-value markers, in addition to the standard ones.
	NullValues []string
	// IsText, if set, marks the columns that the file declares as text.
	IsText []bool

	// onColumnFound, if set, receives each column that FindColumn finds.
	onColumnFound func(column int)
}

// NewHeader returns a Header with the given column names.
func NewHeader(names []string) *Header {
	header := &Header{Names: names, Keys: make([]string, len(names))}
	for i, name := range names {
		header.Keys[i] = normalizeColumnName(name)
	}
	return header
}

// normalizeColumnName is [NormalizeName] without the prefix that an Elasticsearch or Splunk export
// adds to every column.
func normalizeColumnName(name string) string {
	return NormalizeName(strings.TrimPrefix(strings.TrimPrefix(name, "_source."), "All_Traffic."))
}

// NormalizeName reduces a column name to its lower-cased letters and digits, so that "Dst Port",
// "dst_port" and " DstPort" are equal.
func NormalizeName(name string) string {
	return strings.Map(func(char rune) rune {
		if unicode.IsLetter(char) || unicode.IsDigit(char) {
			return unicode.ToLower(char)
		}
		return -1
	}, name)
}

// FindColumn returns the column index of the first of keys that is present, or -1.
func (h *Header) FindColumn(keys ...string) int {
	for _, key := range keys {
		if column := slices.Index(h.Keys, key); column >= 0 {
			if h.onColumnFound != nil {
				h.onColumnFound(column)
			}
			return column
		}
	}
	return -1
}

// CountColumns returns how many of keys are present.
func (h *Header) CountColumns(keys ...string) (count int) {
	for _, key := range keys {
		if slices.Contains(h.Keys, key) {
			count++
		}
	}
	return count
}

// splitWords splits name into lower-case words at punctuation and camel-case boundaries.
func splitWords(name string) []string {
	var builder strings.Builder
	var previous rune
	for _, char := range name {
		if unicode.IsUpper(char) && unicode.IsLower(previous) {
			builder.WriteByte(' ')
		}
		builder.WriteRune(unicode.ToLower(char))
		previous = char
	}
	return strings.FieldsFunc(builder.String(), func(char rune) bool { return !unicode.IsLetter(char) && !unicode.IsDigit(char) })
}
