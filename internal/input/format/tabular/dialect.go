// Package tabular converts rows with named columns to flows, features and labels, independently
// of the file format.
//
// A [Dialect] describes the columns of a tabular format. [Dialect.NewMapping] applies it to one
// [Header], and the resulting [Mapping] provides a [Parser] for each goroutine.
package tabular

import (
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Dialect describes one family of tables. Its column names are normalized with [NormalizeName].
type Dialect struct {
	// Name is the format name, as accepted by --input.
	Name string
	// Matches reports whether a header belongs to this dialect.
	Matches func(*Header) bool
	// Validate, if set, returns an error for a matching table that cannot be read.
	Validate func(*Header) error
	// InferColumns, if set, returns the column names of a file without a header, given its first
	// row. It returns nil for a row of another dialect, and an error for a row of this dialect whose
	// columns cannot be determined.
	InferColumns func(firstRow []string, options *source.Options) ([]string, error)
	// IsRagged is set if the records of a file without a header may have more cells than
	// InferColumns names, and records of other types may have fewer.
	IsRagged bool
	// Trailer, if set, is the line that follows the last record.
	Trailer string

	// Fields lists column names for flow fields, in order of preference. An entry replaces the
	// field's common names.
	Fields map[Field][]string
	// OptionalKeys lists, unnormalized, the JSON keys that are omitted when unset and may therefore
	// be absent from the first records.
	OptionalKeys []string
	// IsEventLog marks a log whose records omit unset fields, and may be mixed with events that are
	// not flows. Each field is read from the first of its columns that has a value, and a record
	// without addresses is ignored. Fields is then complete, and its names are optional keys too, so
	// they are not normalized.
	IsEventLog bool
	// HasUnidirectionalRecords is set if a record without the destination's counters describes only
	// one direction.
	HasUnidirectionalRecords bool
	// Traits and Layer are applied to every flow.
	Traits flow.Traits
	Layer  flow.Layer
	// DurationUnit is the unit of the duration column; zero means seconds.
	DurationUnit time.Duration
	// WritesDates is set if the tool normally writes dates, so that a small number is a spreadsheet
	// serial date.
	WritesDates bool
	// DateOrder is the default, overridden by --date-order or by unambiguous dates in the sample.
	DateOrder cell.DateOrder
	// NormalizeLabel, if set, rewrites each distinct label.
	NormalizeLabel func(string) string

	// Features is nil for a plain flow log, which has no Schema.
	Features func(*Header) Features
	// NewFilter, if set for an event log, returns a Filter for use by one goroutine.
	NewFilter func(*Mapping) Filter
	// NewRefiner, if set, returns a Refiner for use by one goroutine.
	NewRefiner func(*Mapping) Refiner
	// AllowsTemplates declares that the dialect is a plain flow log whose Refiner keeps the record's
	// addresses, ports, counters and times, and ignores their values. It may only test an address's
	// family, whether it is public, and whether it equals its fallback column or shares a multiple of
	// four leading bits with it.
	AllowsTemplates bool
	// Notes, if set, returns warnings about the table for the user.
	Notes func(*Mapping) []string
	// Advice, if set, returns the value of [source.Description.Advice].
	Advice func(*Mapping) []string
}

// A dialect receives MatchSampleRows sample rows for detection, and at most MaxSampleRows for
// mapping.
const (
	MatchSampleRows = 8
	MaxSampleRows   = 1000
)

// SampleRowCount returns the number of sample rows needed to map a table with header. It is
// highest when column types must be inferred.
func (d *Dialect) SampleRowCount(header *Header) int {
	const flowLogSampleRows, knownSchemaSampleRows = 32, 128
	switch {
	case d.Features == nil:
		return flowLogSampleRows
	case d.Features(header).KnownOnly:
		return knownSchemaSampleRows
	}
	return MaxSampleRows
}

// isGeneric reports whether the meaning of the dialect's columns is inferred from their names and
// values.
func (d *Dialect) isGeneric() bool { return d.Fields == nil && (d.Features != nil || d.IsEventLog) }

// ListOptionalKeys returns the unnormalized keys that a record may have although the first records
// do not.
func (d *Dialect) ListOptionalKeys() []string {
	keys := slices.Clone(d.OptionalKeys)
	for field := Field(0); d.IsEventLog && field < fieldCount; field++ {
		keys = append(keys, d.Fields[field]...)
	}
	return keys
}

// Features specifies which columns are features. Identifiers and labels never are.
type Features struct {
	Definitions string
	// Known maps column keys to their feature names and positions.
	Known map[string]Feature
	// KnownOnly excludes the columns that are not in Known. Otherwise they follow the known ones,
	// sorted by name, with types inferred from the sample.
	KnownOnly bool
}

// Feature is a column that a dialect declares.
type Feature struct {
	table.Column
	Position int
}

// A Filter reports whether row is a flow record. It runs before the row is parsed, and counts a row
// that it rejects in output.
type Filter func(row *cell.Row, output *source.Output) bool

// ReasonOtherEvent is the skip reason for a valid record that is not a flow.
const ReasonOtherEvent = "event of another type"

// NewTypeFilter returns a Filter that rejects the rows whose column key has a value other than
// expected.
func (m *Mapping) NewTypeFilter(key, expected string) Filter {
	column := m.Header.FindColumn(key)
	return func(row *cell.Row, output *source.Output) bool {
		eventType := row.Text(column)
		if len(eventType) == 0 || cell.EqualFold(eventType, expected) {
			return true
		}
		output.CountIgnored(ReasonOtherEvent, 1)
		return false
	}
}

// A Refiner applies dialect-specific logic to record. values holds the row's features, if any.
// It reads only the columns that NewRefiner looked up with [Header.FindColumn] or [Mapping.Column].
// To drop the row, it counts the row in output and returns false.
type Refiner func(record *flow.Flow, row *cell.Row, values []float32, output *source.Output) bool

// ValidateEndpoints is a Refiner helper for logs that omit unset fields. It skips a record
// without addresses and returns false. It sets HasPorts for a protocol that has no ports.
func ValidateEndpoints(record *flow.Flow, output *source.Output) bool {
	if !record.HasTraits(flow.HasAddrs) {
		output.SkipMalformed(record.Line, "no address", "", nil)
		return false
	}
	if record.HasTraits(flow.HasProto) && !record.Proto.HasPorts() {
		record.Traits |= flow.HasPorts
	}
	return true
}
