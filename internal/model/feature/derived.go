// Package feature converts flows to the rows that models read, and scales those rows.
//
// [ChooseSchema] selects a run's schema, a [View] projects any batch onto that schema, and an
// [Encoder] scales the rows. Addresses, client ports and timestamps are never features.
package feature

import (
	"math"
	"strconv"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// derivedDefinitions is the prefix of the Definitions of every schema derived from plain flows.
// The byte layer follows it if the schema has byte counts.
const derivedDefinitions = "flow"

func formatLayerDefinitions(layer flow.Layer) string {
	return derivedDefinitions + "/" + layer.String() + "-bytes"
}

// IsDerived reports whether schema's features are derived from flow fields, as opposed to read
// from a table.
func IsDerived(schema *table.Schema) bool {
	family, _, _ := strings.Cut(schema.Definitions, "/")
	return family == derivedDefinitions
}

// The column indices of the derived features.
const (
	durationColumn = iota
	packetsSentColumn
	packetsReceivedColumn
	bytesSentColumn
	bytesReceivedColumn
	packetSizeSentColumn
	packetSizeReceivedColumn
	protocolColumn
	outcomeColumn
	serverPortColumn
	derivedWidth
)

// derivedFeatures lists the features of a plain flow, with directions relative to the client.
// Model files depend on their names and meanings. The categorical features use their numeric
// values as codes.
var derivedFeatures = [derivedWidth]struct {
	table.Column
	requiredTraits flow.Traits
}{
	durationColumn:           {table.Column{Name: "duration", Unit: table.Seconds}, flow.HasDuration},
	packetsSentColumn:        {table.Column{Name: "packets sent"}, flow.HasPackets},
	packetsReceivedColumn:    {table.Column{Name: "packets received"}, flow.HasPackets},
	bytesSentColumn:          {table.Column{Name: "bytes sent", Unit: table.Bytes}, flow.HasBytes},
	bytesReceivedColumn:      {table.Column{Name: "bytes received", Unit: table.Bytes}, flow.HasBytes},
	packetSizeSentColumn:     {table.Column{Name: "bytes per packet sent", Unit: table.Bytes}, flow.HasPackets | flow.HasBytes},
	packetSizeReceivedColumn: {table.Column{Name: "bytes per packet received", Unit: table.Bytes}, flow.HasPackets | flow.HasBytes},
	protocolColumn:           {table.Column{Name: "protocol", Kind: table.Categorical}, flow.HasProto},
	outcomeColumn:            {table.Column{Name: "outcome", Kind: table.Categorical}, 0},
	serverPortColumn:         {table.Column{Name: "server port", Kind: table.Categorical}, flow.HasDstPort},
}

// newDerivedSchema returns the features that flows with the given traits supply.
func newDerivedSchema(traits flow.Traits, layer flow.Layer) *table.Schema {
	schema := &table.Schema{Definitions: derivedDefinitions}
	if traits&flow.HasBytes != 0 {
		schema.Definitions = formatLayerDefinitions(layer)
	}
	for _, feature := range &derivedFeatures {
		if traits&feature.requiredTraits == feature.requiredTraits {
			schema.Columns = append(schema.Columns, feature.Column)
		}
	}
	return schema
}

// getUsableTraits returns the traits of record, without HasDuration if its timestamps are
// coarse.
func getUsableTraits(record *flow.Flow) flow.Traits {
	if record.HasTraits(flow.CoarseTime) {
		return record.Traits &^ flow.HasDuration
	}
	return record.Traits
}

// deriveFeatures fills row with the features of record. Unavailable features are NaN.
func deriveFeatures(row *[derivedWidth]float32, record *flow.Flow) {
	scale := float32(max(1, record.Sampling))
	packetsOut := float32(record.SrcPackets)
	packetsIn := float32(record.DstPackets)
	bytesOut := float32(record.SrcBytes)
	bytesIn := float32(record.DstBytes)
	row[durationColumn] = float32(record.End-record.Start) * 1e-9
	row[packetsSentColumn], row[packetsReceivedColumn] = packetsOut*scale, packetsIn*scale
	row[bytesSentColumn], row[bytesReceivedColumn] = bytesOut*scale, bytesIn*scale
	row[packetSizeSentColumn] = bytesOut / float32(max(1, record.SrcPackets))
	row[packetSizeReceivedColumn] = bytesIn / float32(max(1, record.DstPackets))
	row[protocolColumn] = float32(record.Proto)
	row[outcomeColumn] = float32(record.Outcome)
	row[serverPortColumn] = float32(record.DstPort)

	const fullSchema = flow.HasDuration | flow.HasPackets | flow.HasBytes | flow.HasProto | flow.HasDstPort
	if missingTraits := fullSchema &^ getUsableTraits(record); missingTraits != 0 {
		for i := range &derivedFeatures {
			if derivedFeatures[i].requiredTraits&missingTraits != 0 {
				row[i] = float32(math.NaN())
			}
		}
	}
}

// CategoryName returns the name of code in a categorical column. categories may be nil for a
// derived schema.
func CategoryName(schema *table.Schema, column int, code float32, categories *table.Categories) (string, bool) {
	if IsDerived(schema) {
		switch number := int(code); schema.Columns[column].Name {
		case derivedFeatures[protocolColumn].Name:
			return flow.Proto(number).String(), true
		case derivedFeatures[outcomeColumn].Name:
			return min(flow.Outcome(number), flow.Answered).String(), true
		default:
			return strconv.Itoa(number), true
		}
	}
	if categories == nil {
		return "", false
	}
	return categories.Name(code)
}
