// Package table holds numeric rows with a schema and labels, which are the input for training
// and scoring.
//
// Every cell is a float32 in its column's unit. A missing cell is NaN, and a category is the
// [CategoryCode] of its name, so rows from different files, threads and machines are compatible
// without a shared dictionary.
package table

import "slices"

// Kind is the data type of a column.
type Kind uint8

// The kinds of column. Model files store these values.
const (
	Numeric Kind = iota
	Categorical
)

// Unit is the unit of a numeric column, used for display.
type Unit string

// The units. A count or a ratio has none.
const (
	Bytes          Unit = "bytes"
	BytesPerSecond Unit = "bytes/s"
	PerSecond      Unit = "/s"
	Seconds        Unit = "s"
	Microseconds   Unit = "µs"
)

// Column describes one feature. Readers map every spelling of a header to one Name.
type Column struct {
	Name string `cbor:"Name"`
	Kind Kind   `cbor:"Kind"`
	Unit Unit   `cbor:"Unit"`
}

// Schema lists a table's feature columns, which exclude identifiers and labels. A Schema is
// immutable once in use.
type Schema struct {
	// Definitions names the tool that defines the columns, such as "cicflowmeter-2018". Columns with
	// equal names and different definitions are different features.
	Definitions string   `cbor:"Definitions"`
	Columns     []Column `cbor:"Columns"`
}

// Width returns the number of cells in a row, or 0 for a nil Schema.
func (s *Schema) Width() int {
	if s == nil {
		return 0
	}
	return len(s.Columns)
}

// Index returns the index of the column called name, or -1.
func (s *Schema) Index(name string) int {
	return slices.IndexFunc(s.Columns, func(candidate Column) bool { return candidate.Name == name })
}

// Equal reports whether rows of the two schemas are interchangeable.
func (s *Schema) Equal(other *Schema) bool {
	if s == nil || other == nil || s == other {
		return s == other
	}
	return s.Definitions == other.Definitions && slices.Equal(s.Columns, other.Columns)
}
