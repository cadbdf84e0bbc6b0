package eventlog

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
)

// splunkCIM reads the Network Traffic data model of Splunk's Common Information Model, in which
// "out" counts what the source sent.
var splunkCIM = &tabular.Dialect{
	Name: "splunk-cim",
	Matches: func(header *tabular.Header) bool {
		hasAddresses := header.FindColumn("srcip", "src") >= 0 && header.FindColumn("destip", "dest") >= 0
		return hasAddresses && (slices.Contains(header.Names, "_time") || header.CountColumns("transport", "bytesin", "bytesout") == 3)
	},
	IsEventLog: true,
	Fields: fieldNames{
		tabular.Start: "start_time _time", tabular.End: "end_time", tabular.Duration: "duration",
		tabular.Src: "src_ip src", tabular.SrcPort: "src_port", tabular.Dst: "dest_ip dest", tabular.DstPort: "dest_port",
		tabular.Proto:   "transport protocol",
		tabular.Packets: "packets", tabular.SrcPackets: "packets_out", tabular.DstPackets: "packets_in",
		tabular.Bytes: "bytes", tabular.SrcBytes: "bytes_out", tabular.DstBytes: "bytes_in",
		tabular.Action: "action", tabular.Flags: "tcp_flag",
	}.split(),
}
