package rows

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/cicflow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/table"
)

// cicWriter writes the features of flows in the CICFlowMeter CSV layout. The header depends on
// the feature schema, so it is written with the first non-empty batch.
type cicWriter struct {
	lineBuffer
	names  *flow.Names
	schema *table.Schema
	// leadingFeatureCount is the number of features before the timestamp column: the destination
	// port and the protocol.
	leadingFeatureCount int

	endpoints    []field
	start, label field
}

func newCICWriter(w io.Writer, names *flow.Names) Writer {
	fields := newFields(column.Select("start", "label", "src", "sport", "dst"), names, encodeCSVCell)
	return &cicWriter{lineBuffer: lineBuffer{w: w}, names: names, start: fields[0], label: fields[1], endpoints: fields[2:]}
}

func (w *cicWriter) Write(batch *flow.Batch) error {
	if len(batch.Flows) == 0 {
		return nil
	}
	if err := w.checkSchema(batch.Schema); err != nil {
		return fmt.Errorf("%s: %w", w.names.Files.Get(batch.Flows[0].File), err)
	}
	for i := range batch.Flows {
		flowRecord := column.Record{Flow: &batch.Flows[i], Label: batch.Label(i)}
		features := batch.Row(i)
		row := append(appendCells(appendFlowID(w.buf, flowRecord.Flow), w.endpoints, flowRecord), ',')
		row = appendFeatures(row, features[:w.leadingFeatureCount])
		row = append(w.start.appendValue(row, flowRecord), ',')
		row = appendFeatures(row, features[w.leadingFeatureCount:])
		if w.schema.Definitions == cicflow.NativeMeter {
			row = append(row, "flowsieve,"...)
		}
		if err := w.endRow(w.label.appendValue(row, flowRecord)); err != nil {
			return err
		}
	}
	return nil
}

func (w *cicWriter) Close() error {
	if w.schema == nil {
		w.writeHeader(cicflow.NewSchema(cicflow.NativeMeter))
	}
	return w.lineBuffer.Close()
}

// checkSchema returns an error if schema is not a CICFlowMeter schema or differs from that of
// earlier batches. The first valid schema determines the header.
func (w *cicWriter) checkSchema(schema *table.Schema) error {
	supportedBuilds := []string{cicflow.NativeMeter, cicflow.Build2018, cicflow.BuildUpstream, cicflow.BuildCorrected}
	switch {
	case schema == nil || !slices.Contains(supportedBuilds, schema.Definitions):
		return errors.New("the cicflowmeter format requires per-packet statistics, which this input lacks: " +
			"use a packet capture or a CICFlowMeter file, or --format csv")
	case w.schema == nil:
		w.writeHeader(schema)
	case !w.schema.Equal(schema):
		return fmt.Errorf("schema mismatch: %d %s features, but the preceding input has %d %s features; convert this file separately",
			schema.Width(), schema.Definitions, w.schema.Width(), w.schema.Definitions)
	}
	return nil
}

// writeHeader buffers the header line for schema.
func (w *cicWriter) writeHeader(schema *table.Schema) {
	w.schema = schema
	standardHeader := cicflow.HeaderNames(schema.Definitions)
	aliases := cicflow.ListColumnAliases()
	var features []string
	for i, feature := range schema.Columns {
		name := feature.Name
		aliasIndex := slices.IndexFunc(aliases, func(alias cicflow.ColumnAlias) bool { return alias.Column.Name == name })
		if aliasIndex >= 0 {
			position := aliases[aliasIndex].Index
			name = aliases[aliasIndex].Text
			if position < cicflow.ColumnCount {
				name = standardHeader[position]
			}
			if position <= cicflow.Protocol && i == w.leadingFeatureCount {
				w.leadingFeatureCount++
			}
		}
		features = append(features, string(encodeCSVCell(name)))
	}
	header := append([]string{"Flow ID", "Src IP", "Src Port", "Dst IP"},
		slices.Insert(features, w.leadingFeatureCount, "Timestamp")...)
	if schema.Definitions == cicflow.NativeMeter {
		header = append(header, cicflow.MeterColumn)
	}
	w.buf = append(w.buf, strings.Join(header, ",")+",Label\n"...)
}

// appendFlowID appends the Flow ID cell, which contains the five-tuple, and a comma.
func appendFlowID(dst []byte, flowRecord *flow.Flow) []byte {
	if flowRecord.HasTraits(flow.HasAddrs) {
		dst = appendAddress(append(appendAddress(dst, &flowRecord.Src), '-'), &flowRecord.Dst)
		for _, number := range [...]uint16{flowRecord.SrcPort, flowRecord.DstPort, uint16(flowRecord.Proto)} {
			dst = appendUint(append(dst, '-'), uint64(number))
		}
	}
	return append(dst, ',')
}

// appendFeatures appends each value and a comma.
func appendFeatures(dst []byte, values []float32) []byte {
	for _, value := range values {
		if value > math.MaxFloat32 {
			dst = append(dst, "Infinity,"...)
		} else {
			dst = append(appendFloat(dst, value), ',')
		}
	}
	return dst
}
