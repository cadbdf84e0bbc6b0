// Package gcp reads Google Cloud's VPC flow logs.
package gcp

import (
	"bytes"
	"context"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Format reads Cloud Logging entries, as written by a sink or by `gcloud logging read`.
type Format struct{}

// Name implements [source.Format].
func (Format) Name() string { return Dialect.Name }

// CanRead implements [source.Format].
func (Format) CanRead(head []byte, _ *source.Options) bool {
	return jsonlog.IsJSON(head, "jsonPayload") || jsonlog.IsJSON(head, "logName", "insertId")
}

// Read implements [source.Format].
func (Format) Read(ctx context.Context, input *source.Input) error {
	table, err := jsonlog.NewTable(input, columns, Dialect)
	if err != nil {
		return err
	}
	log := jsonlog.Log{RecordDescription: "VPC flow log entries", ListKeys: []string{"entries"}, NewDecoder: func() jsonlog.Decoder {
		decode := table.NewDecoder()
		return func(entry *fastjson.Value, output *jsonlog.Output) error {
			if entry.Exists("jsonPayload", "reporter") || bytes.HasSuffix(entry.GetStringBytes("logName"), []byte("vpc_flows")) {
				return decode(entry, output)
			}
			output.CountIgnored("entry of another log", 1)
			return nil
		}
	}}
	return log.Read(ctx, input)
}

var columns = func() *jsonlog.Columns {
	paths := []string{"logName", "resource.labels.project_id", "resource.labels.name"}
	for field := range strings.FieldsSeq(`connection.src_ip connection.src_port connection.dest_ip connection.dest_port
		connection.protocol start_time end_time packets_sent bytes_sent reporter disposition packets_dropped bytes_dropped`) {
		paths = append(paths, "jsonPayload."+field)
	}
	for _, field := range endpointFields {
		paths = append(paths, "jsonPayload.src_"+field, "jsonPayload.dest_"+field)
	}
	return jsonlog.NewColumns(paths...)
}()

// Dialect maps the entries as a table. It also matches Logs Explorer CSV and BigQuery Parquet
// exports.
var Dialect = &tabular.Dialect{
	Name: "gcp",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("jsonpayloadreporter", "jsonpayloadconnectionsrcip") == 2
	},
	Fields: map[tabular.Field][]string{
		tabular.Src: {"jsonpayloadconnectionsrcip"}, tabular.SrcPort: {"jsonpayloadconnectionsrcport"},
		tabular.Dst: {"jsonpayloadconnectiondestip"}, tabular.DstPort: {"jsonpayloadconnectiondestport"},
		tabular.Proto: {"jsonpayloadconnectionprotocol"},
		tabular.Start: {"jsonpayloadstarttime"}, tabular.End: {"jsonpayloadendtime"},
		tabular.SrcPackets: {"jsonpayloadpacketssent"}, tabular.SrcBytes: {"jsonpayloadbytessent"},
	},
	// Google has already scaled the counters by the sampling rate.
	Traits:     flow.OneWay | flow.Sampled,
	Layer:      flow.PayloadBytes,
	NewRefiner: newRefiner,
	Advice: func(*tabular.Mapping) []string {
		return []string{
			"Google samples these logs, so short connections are missed. Keep the sampling rate at 1.0, and enable metadata to identify instances.",
		}
	},
}

func newRefiner(mapping *tabular.Mapping) tabular.Refiner {
	header := mapping.Header
	reporterColumn := header.FindColumn("jsonpayloadreporter")
	dispositionColumn := header.FindColumn("jsonpayloaddisposition")
	droppedPacketsColumn := header.FindColumn("jsonpayloadpacketsdropped")
	droppedBytesColumn := header.FindColumn("jsonpayloadbytesdropped")
	resolver := newAssetResolver(mapping)
	return func(record *flow.Flow, row *cell.Row, _ []float32, output *source.Output) bool {
		if !tabular.ValidateEndpoints(record, output) {
			return false
		}
		if string(row.Text(dispositionColumn)) == "DROPPED" {
			record.Outcome = flow.Rejected
			if packets, ok := mapping.Notation.ParseCount(row.Text(droppedPacketsColumn)); ok && record.SrcPackets == 0 {
				record.SrcPackets = packets
				record.SrcBytes, _ = mapping.Notation.ParseCount(row.Text(droppedBytesColumn))
				record.Traits |= flow.HasPackets | flow.HasBytes
			}
		}
		resolver.resolveAssets(record, row, row.Text(reporterColumn))
		return true
	}
}
