package eventlog

import (
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// markCumulative marks a record whose counters are the totals of its session so far.
func markCumulative(record *flow.Flow) {
	record.Traits |= flow.Cumulative
	if !record.HasTraits(flow.OneWay) {
		record.Traits |= flow.Partial
	}
}

// fortiGate reads FortiOS traffic logs. A record's time is when it was logged, and a long session is
// logged every two minutes.
var fortiGate = &tabular.Dialect{
	Name: "fortigate",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("logid", "type", "subtype") == 3 || header.CountColumns("srcip", "dstip", "sentbyte", "rcvdbyte") == 4
	},
	IsEventLog: true,
	Fields: fieldNames{
		tabular.End: "eventtime time", tabular.Duration: "duration",
		tabular.Src: "srcip", tabular.SrcPort: "srcport", tabular.Dst: "dstip", tabular.DstPort: "dstport", tabular.Proto: "proto",
		tabular.SrcPackets: "sentpkt", tabular.SrcBytes: "sentbyte", tabular.DstPackets: "rcvdpkt", tabular.DstBytes: "rcvdbyte",
		tabular.Action: "action",
	}.split(),
	OptionalKeys: strings.Fields("type date devname devid"),
	NewFilter:    func(mapping *tabular.Mapping) tabular.Filter { return mapping.NewTypeFilter("type", "traffic") },
	NewRefiner: func(mapping *tabular.Mapping) tabular.Refiner {
		devices := newDeviceReader(mapping, "devname", "devid")
		return func(record *flow.Flow, row *cell.Row, _ []float32, _ *source.Output) bool {
			record.Observer = devices.Read(row).ID
			markCumulative(record)
			return true
		}
	},
}

// paloAlto reads PAN-OS traffic logs: the web interface's CSV export, the syslog format, and records
// with the documented variable names. A session may be logged at both its start and its end.
var paloAlto = &tabular.Dialect{
	Name: "panos",
	Matches: func(header *tabular.Header) bool {
		return header.FindColumn("receivetime", "sessionendreason") >= 0 && header.FindColumn("sourceaddress", "src") >= 0 &&
			header.FindColumn("elapsedtimesec", "elapsedtime", "elapsed", "threatcontenttype") >= 0
	},
	InferColumns: inferPaloAltoColumns,
	IsRagged:     true,
	IsEventLog:   true,
	Fields: fieldNames{
		tabular.Start: "start_time start", tabular.End: "generate_time generated_time time_generated receive_time",
		tabular.Duration: "elapsed_time_sec elapsed_time elapsed",
		tabular.Src:      "source_address src", tabular.SrcPort: "source_port sport",
		tabular.Dst: "destination_address dst", tabular.DstPort: "destination_port dport",
		tabular.Proto:   "ip_protocol protocol proto",
		tabular.Packets: "packets", tabular.SrcPackets: "pkts_sent packets_sent", tabular.DstPackets: "pkts_received packets_received",
		tabular.Bytes: "bytes", tabular.SrcBytes: "bytes_sent", tabular.DstBytes: "bytes_received",
	}.split(),
	OptionalKeys: strings.Fields("type action serial"),
	WritesDates:  true,
	NewFilter:    func(mapping *tabular.Mapping) tabular.Filter { return mapping.NewTypeFilter("type", "TRAFFIC") },
	NewRefiner: func(mapping *tabular.Mapping) tabular.Refiner {
		actionColumn := mapping.Header.FindColumn("action")
		devices := newDeviceReader(mapping, "serial", "serialnumber")
		return func(record *flow.Flow, row *cell.Row, _ []float32, _ *source.Output) bool {
			// Every other action drops or resets the session.
			if action := row.Text(actionColumn); len(action) > 0 && !cell.EqualFold(action, "allow") {
				record.Outcome = flow.Rejected
			}
			record.Observer = devices.Read(row).ID
			markCumulative(record)
			return true
		}
	},
}

// paloAltoSyslogColumns lists the leading fields of a traffic log, which are equal in PAN-OS 8 to 11.
var paloAltoSyslogColumns = strings.Fields(`_ receive_time serial type subtype _ time_generated src dst natsrc natdst rule srcuser dstuser
	app vsys from to inbound_if outbound_if logset _ sessionid repeatcnt sport dport natsport natdport flags proto action
	bytes bytes_sent bytes_received packets start elapsed category _ seqno actionflags srcloc dstloc _ pkts_sent pkts_received`)

var paloAltoLogTypes = strings.Fields("TRAFFIC THREAT SYSTEM CONFIG USERID GLOBALPROTECT DECRYPTION AUTHENTICATION HIPMATCH IPTAG")

func inferPaloAltoColumns(firstRow []string, _ *source.Options) ([]string, error) {
	if len(firstRow) < 4 || !slices.Contains(paloAltoLogTypes, firstRow[3]) || !cell.IsDate([]byte(firstRow[1])) {
		return nil, nil
	}
	return paloAltoSyslogColumns, nil
}
