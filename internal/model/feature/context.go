package feature

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// The column indices of the context features. The first four describe a flow's edge, and the
// others its client.
const (
	EdgeFlowsColumn = iota
	ServiceShareColumn
	ServerClientsColumn
	ServiceClientsColumn
	DestinationsColumn
	ServicesColumn
	FailureShareColumn
	ClientBytesColumn
	ContextWidth
)

// ContextSchema describes the context features: those that the other flows of the same hour determine.
// A plain batch carries them as its Values. Model files depend on their names and meanings.
var ContextSchema = &table.Schema{Definitions: "hour-context", Columns: []table.Column{
	EdgeFlowsColumn:      {Name: "hourly flows from the client to the server's service"},
	ServiceShareColumn:   {Name: "percentage of the client's flows to the service"},
	ServerClientsColumn:  {Name: "hourly clients of the server's service"},
	ServiceClientsColumn: {Name: "hourly clients of the service on any server"},
	DestinationsColumn:   {Name: "hourly destinations of the client"},
	ServicesColumn:       {Name: "hourly services of the client"},
	FailureShareColumn:   {Name: "percentage of the client's flows that failed"},
	ClientBytesColumn:    {Name: "hourly bytes sent by the client", Unit: table.Bytes},
}}

// ContextTraits are the traits that a flow needs to have context features.
const ContextTraits = flow.HasAddrs | flow.HasTime

// IsContextColumn reports whether the column at index in schema is a context feature.
func IsContextColumn(schema *table.Schema, index int) bool {
	return IsDerived(schema) && slices.Contains(ContextSchema.Columns, schema.Columns[index])
}

// UsesContext reports whether schema has any context feature.
func UsesContext(schema *table.Schema) bool {
	for index := range schema.Columns {
		if IsContextColumn(schema, index) {
			return true
		}
	}
	return false
}

// supportsContext reports whether the input is a plain flow log with addresses and times.
func (in *Input) supportsContext() bool {
	return (in.schema == nil || in.hasContext()) && in.traits&ContextTraits == ContextTraits
}

func (in *Input) hasContext() bool { return ContextSchema.Equal(in.schema) }

// ObserveContext records that context features have been added to the input's flows. It reports
// whether the input can have them.
func (in *Input) ObserveContext() bool {
	if in.supportsContext() {
		in.schema = ContextSchema
	}
	return in.hasContext() || !in.hasFlows
}
