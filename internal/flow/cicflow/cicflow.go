// Package cicflow defines CICFlowMeter's features for the reader, the flow meter and the
// simulator.
//
// Builds of CICFlowMeter name the columns differently and compute several of them differently.
// Each column has one canonical name here, and a schema's Definitions identifies the build that
// computed it.
package cicflow

import "github.com/flowsieve/flowsieve/internal/table"

// The values of [table.Schema.Definitions].
const (
	// Build2018 produced CIC-IDS2017, CSE-CIC-IDS2018 and CIC-DDoS2019. It counts the flags of a
	// flow's first packet only, and writes them under the wrong names.
	Build2018 = "cicflowmeter-2018"
	// BuildUpstream is CICFlowMeter as maintained since 2019.
	BuildUpstream = "cicflowmeter-upstream"
	// BuildCorrected is DistriNet's fork.
	BuildCorrected = "cicflowmeter-corrected"
	// NativeMeter is flowsieve's meter, which computes the features as specified, without
	// CICFlowMeter's bugs.
	NativeMeter = "flowsieve-meter"
)

// MeterColumn is the header of a marker column that identifies a table's features as
// [NativeMeter]. Readers ignore its cells, and writers fill them with "flowsieve".
const MeterColumn = "Flow Meter"

// NewSchema returns a schema of the [ColumnCount] columns, in index order.
func NewSchema(definitions string) *table.Schema {
	schema := &table.Schema{Definitions: definitions}
	for _, definition := range &columns {
		schema.Columns = append(schema.Columns, table.Column{Name: definition.name, Unit: definition.unit})
	}
	return schema
}

// HeaderNames returns the [ColumnCount] column names for definitions: those of Build2018 for
// that build, and otherwise those of BuildUpstream.
func HeaderNames(definitions string) []string {
	header := make([]string, ColumnCount)
	for i, definition := range &columns {
		header[i] = definition.upstreamName
		if definitions == Build2018 {
			header[i] = definition.name2018
		}
	}
	return header
}

// ColumnAlias is one header text that identifies a column.
type ColumnAlias struct {
	Text   string
	Column table.Column
	// Index is the column's index. Indexes from ColumnCount on are the additional columns of
	// BuildCorrected.
	Index int
	// Build is the build that this alias implies, or empty.
	Build string
}

// ListColumnAliases returns every known alias of every column.
func ListColumnAliases() []ColumnAlias {
	var aliases []ColumnAlias
	for index, definition := range append(columns[:ColumnCount:ColumnCount], correctedBuildColumns...) {
		addAlias := func(text, build string) {
			aliases = append(aliases, ColumnAlias{text, table.Column{Name: definition.name, Unit: definition.unit}, index, build})
		}
		switch {
		case index >= ColumnCount:
			addAlias(definition.upstreamName, BuildCorrected)
		case definition.name2018 == definition.upstreamName:
			addAlias(definition.upstreamName, "")
		case len(definition.aliases) == 0 && index != CWR: // the 2017 files use the upstream name for CWR
			addAlias(definition.name2018, Build2018)
			addAlias(definition.upstreamName, "")
		default:
			addAlias(definition.name2018, Build2018)
			addAlias(definition.upstreamName, BuildUpstream)
		}
		for _, text := range definition.aliases {
			if index < ColumnCount && definition.name2018 != definition.upstreamName {
				addAlias(text, Build2018)
			} else {
				addAlias(text, "")
			}
		}
	}
	return aliases
}
