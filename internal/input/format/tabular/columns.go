package tabular

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// The functions in this file assign columns to flow fields.

// EventLog is the dialect of a nested JSON or key=value log from an unknown product. Its fields are
// mapped by their common names, at any depth, or by --columns.
var EventLog = &Dialect{Name: "table", IsEventLog: true}

// HasEndpoints reports whether [EventLog] finds both addresses in the header, and a port, a
// protocol or a byte count. Addresses named by --columns are sufficient.
func (h *Header) HasEndpoints(options *source.Options) bool {
	mapping := &Mapping{Header: h, dialect: EventLog, profiles: make(map[int]*columnProfile)}
	if mapping.selectFieldColumns(options) != nil || !mapping.isSampled(Src) || !mapping.isSampled(Dst) {
		return false
	}
	return len(options.Columns) > 0 || slices.ContainsFunc([]Field{DstPort, Proto, Bytes, SrcBytes}, mapping.isSampled)
}

// FindMissing returns the elements of names that match no column after normalization, without
// duplicates.
func (h *Header) FindMissing(names []string) (missing []string) {
	keys := slices.Clone(h.Keys)
	for _, name := range names {
		if key := NormalizeName(name); !slices.Contains(keys, key) {
			keys = append(keys, key)
			missing = append(missing, name)
		}
	}
	return missing
}

// NewColumnSelector returns a function that reports whether the dialect or options uses the column
// with a name. It returns nil if any column may be used.
func (d *Dialect) NewColumnSelector(options *source.Options) func(name string) bool {
	if !d.IsEventLog || d.isGeneric() {
		return nil
	}
	names := append(d.ListOptionalKeys(), options.LabelColumn, labelKeys[0])
	for field, column := range options.Columns {
		names = append(names, field, column)
	}
	keys := NewHeader(names).Keys
	isUsed := Cache[bool]{Compute: func(name string) bool { return slices.Contains(keys, normalizeColumnName(name)) }}
	return func(name string) bool { return isUsed.Get([]byte(name)) }
}

func (m *Mapping) selectFieldColumns(options *source.Options) error {
	selected, err := parseColumnOverrides(options.Columns)
	if err != nil {
		return err
	}
	header := m.Header
	keyedHeader := header
	if m.dialect == EventLog {
		keyedHeader = header.shortenNestedKeys()
	}
	m.hasPseudonyms = m.detectPseudonyms(keyedHeader, selected)
	checksTypes := m.dialect.Features != nil || m.dialect.isGeneric()
	var mismatchedNames [fieldCount]string
	for field := range fieldCount {
		var columns []int
		mismatchedColumn := -1
		for _, key := range m.dialect.listFieldNames(field) {
			if column := keyedHeader.FindColumn(NormalizeName(key)); column >= 0 && (!checksTypes || m.matchesFieldType(column, field)) {
				columns = append(columns, column)
			} else if column >= 0 {
				mismatchedColumn = column
			}
		}
		// --columns targets generic tables, but the same run may also read other dialects.
		if name, ok := selected[field]; ok && header.findColumnByName(name) >= 0 {
			columns = []int{header.findColumnByName(name)}
		} else if ok && m.dialect.isGeneric() {
			return fmt.Errorf("no column %q for %s in --columns; %s", name, field, header.formatColumnList())
		}
		if len(columns) == 0 && mismatchedColumn >= 0 {
			mismatchedNames[field] = header.Names[mismatchedColumn]
		}
		if len(columns) > 1 && (m.dialect.IsEventLog || field == Src || field == Dst) {
			m.fallbackColumns[field] = columns[1:]
		}
		m.fieldColumns[field] = -1
		if len(columns) > 0 && (field < Action || m.hasAddresses()) {
			m.fieldColumns[field] = columns[0]
		}
	}
	m.noteMismatchedColumns(mismatchedNames)
	m.durationUnit = cmp.Or(m.dialect.DurationUnit, time.Second)
	if column := m.fieldColumns[Duration]; column >= 0 {
		m.durationUnit = cmp.Or(parseDurationUnit(header.Names[column]), m.durationUnit)
	}
	return nil
}

// listFieldNames returns the names of the columns that may supply field, in order of preference.
func (d *Dialect) listFieldNames(field Field) []string {
	names, isDeclared := d.Fields[field]
	if isDeclared || !d.isGeneric() && (d.IsEventLog || field >= Action) {
		return names
	}
	return commonNames[field]
}

// shortenNestedKeys returns a header in which a column such as flow.src.ip has the key of the
// longest suffix of its path that is a common name. A suffix that several columns share is
// ambiguous, so it is not used.
func (h *Header) shortenNestedKeys() *Header {
	allNames := slices.Concat(commonNames[:]...)
	suffixes := make([]string, len(h.Names))
	columnCounts := make(map[string]int)
	for column, path := range h.Names {
		for path != "" && !slices.Contains(allNames, NormalizeName(path)) {
			_, path, _ = strings.Cut(path, ".")
		}
		suffixes[column] = NormalizeName(path)
		columnCounts[suffixes[column]]++
	}
	shortenedHeader := &Header{Keys: slices.Clone(h.Keys)}
	for column, suffix := range suffixes {
		if suffix != "" && columnCounts[suffix] == 1 {
			shortenedHeader.Keys[column] = suffix
		}
	}
	return shortenedHeader
}

// findSampledColumn returns the first column of field that has a value in the sample. If none has,
// it returns the first column, or -1.
func (m *Mapping) findSampledColumn(field Field) int {
	column := m.fieldColumns[field]
	for _, fallback := range m.fallbackColumns[field] {
		if m.Header.findFirstValue(column) == "" && m.Header.findFirstValue(fallback) != "" {
			return fallback
		}
	}
	return column
}

// isSampled reports whether the table supplies field. An event log has a column for every optional
// key, so there the sample must also have a value.
func (m *Mapping) isSampled(field Field) bool {
	column := m.findSampledColumn(field)
	return column >= 0 && (!m.dialect.IsEventLog || m.Header.findFirstValue(column) != "")
}

// minUnixSeconds is the year 1980. In a data set or an event log, an earlier time is a capture
// offset, or an unset or corrupt value.
const minUnixSeconds = 315532800

// matchesFieldType reports whether the sample values in column are valid for field. Data sets
// often scale, re-encode or anonymize columns.
func (m *Mapping) matchesFieldType(column int, field Field) bool {
	profile := m.getProfile(column)
	switch {
	case profile.presentCount() == 0, field == Action:
		return true
	case field == Src || field == Dst:
		return profile.isMajority(profile.addressCount) || m.hasPseudonyms && profile.isMajority(profile.addressCount+profile.textCount)
	case field == Start || field == End:
		return profile.isMajority(profile.dateCount) ||
			profile.isMajority(profile.numberCount) && (profile.maxValue >= minUnixSeconds || m.hasSerialDates(column))
	case field == Proto:
		return profile.isCategorical() || profile.minValue >= 0 && profile.maxValue <= 255 && m.hasIPProtocolNumbers(column)
	case field == Duration: // in a generic table, a value above one week suggests a finer unit
		const secondsPerWeek = 7 * 24 * 3600
		hasPlausibleUnit := !m.dialect.isGeneric() || profile.maxValue < secondsPerWeek || parseDurationUnit(m.Header.Names[column]) != 0
		return profile.isMajority(profile.numberCount+profile.dateCount) && hasPlausibleUnit
	case field == SrcPort || field == DstPort: // some tools write ICMP's type.code as the port
		return profile.isMajority(profile.numberCount-profile.fractionCount) && (profile.fractionCount == 0 || m.fieldColumns[Src] >= 0)
	case field == Flags:
		_, ok := parseFlags([]byte(m.Header.findFirstValue(column)))
		return ok
	}
	return profile.isMajority(profile.numberCount) && profile.fractionCount == 0
}

// hasIPProtocolNumbers distinguishes IP protocol numbers from an ordinal encoding (0, 1, 2 and
// so on).
func (m *Mapping) hasIPProtocolNumbers(column int) bool {
	profile := m.getProfile(column)
	return profile.fractionCount == 0 && (profile.maxValue >= float64(flow.TCP) || profile.minValue == profile.maxValue)
}
