package eventlog

import (
	"bytes"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// goFlow2 reads the JSON and text output of GoFlow2. Version 1 spells the same names in camel case,
// and has times in seconds and milliseconds.
var goFlow2 = &tabular.Dialect{
	Name: "goflow2",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("srcaddr", "dstaddr") == 2 &&
			header.FindColumn("sampleraddress", "timeflowstartns", "timeflowstartms", "timeflowstart", "timereceivedns") >= 0
	},
	IsEventLog: true,
	Fields: fieldNames{
		tabular.Start: "time_flow_start_ns time_flow_start_ms time_flow_start",
		tabular.End:   "time_flow_end_ns time_flow_end_ms time_flow_end time_received_ns time_received",
		tabular.Src:   "src_addr", tabular.SrcPort: "src_port", tabular.Dst: "dst_addr", tabular.DstPort: "dst_port", tabular.Proto: "proto",
		tabular.SrcPackets: "packets", tabular.SrcBytes: "bytes", tabular.Flags: "tcp_flags", tabular.Sampling: "sampling_rate",
	}.split(),
	OptionalKeys: strings.Fields("type sampler_address icmp_type"),
	Traits:       flow.OneWay,
	NewRefiner: func(mapping *tabular.Mapping) tabular.Refiner {
		typeColumn := mapping.Header.FindColumn("type")
		exporters := newDeviceReader(mapping, "sampleraddress")
		return func(record *flow.Flow, row *cell.Row, _ []float32, _ *source.Output) bool {
			record.Observer = exporters.Read(row).ID
			if bytes.HasPrefix(row.Text(typeColumn), []byte("SFLOW")) {
				record.Layer = flow.FrameBytes
			}
			return true
		}
	},
}

// pmacct reads the CSV and JSON output of pmacct's print, Kafka and AMQP plugins, which name the
// same primitives differently.
var pmacct = &tabular.Dialect{
	Name: "pmacct",
	Matches: func(header *tabular.Header) bool {
		hasAddresses := header.CountColumns("srcip", "dstip") == 2 || header.CountColumns("ipsrc", "ipdst") == 2
		hasOwnColumn := header.FindColumn("timestampstart", "timestamparrival", "timestampmin", "stampinserted", "peersrcip", "portsrc") >= 0
		return hasAddresses && hasOwnColumn && header.CountColumns("packets", "bytes") == 2
	},
	IsEventLog: true,
	Fields: fieldNames{
		tabular.Start: "timestamp_start timestamp_min stamp_inserted timestamp_arrival", tabular.End: "timestamp_end timestamp_max",
		tabular.Src: "ip_src src_ip", tabular.SrcPort: "port_src src_port", tabular.Dst: "ip_dst dst_ip", tabular.DstPort: "port_dst dst_port",
		tabular.Proto:      "ip_proto protocol",
		tabular.SrcPackets: "packets", tabular.SrcBytes: "bytes", tabular.Flags: "tcp_flags", tabular.Sampling: "sampling_rate",
	}.split(),
	OptionalKeys: strings.Fields("peer_ip_src"),
	Traits:       flow.OneWay,
	WritesDates:  true,
	// pmacct's "label" column holds a tag from its configuration.
	NormalizeLabel: func(string) string { return "" },
	NewRefiner: func(mapping *tabular.Mapping) tabular.Refiner {
		startColumn := mapping.Header.FindColumn("timestampstart")
		minColumn := mapping.Header.FindColumn("timestampmin")
		exporters := newDeviceReader(mapping, "peeripsrc", "peersrcip")
		return func(record *flow.Flow, row *cell.Row, _ []float32, _ *source.Output) bool {
			record.Observer = exporters.Read(row).ID
			if len(row.Text(startColumn))+len(row.Text(minColumn)) == 0 {
				record.Traits |= flow.CoarseTime
			}
			return true
		}
	},
}
