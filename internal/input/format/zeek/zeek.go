// Package zeek defines the dialect of Zeek's conn, dns, ssl and http logs.
package zeek

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Dialect matches those logs with Zeek's directives or a plain header.
var Dialect = &tabular.Dialect{
	Name: "zeek",
	Matches: func(header *tabular.Header) bool {
		return header.LogName != "" || isConnLog(header) || findNameLog(header) != 0
	},
	Validate: func(header *tabular.Header) error {
		if header.LogName != "" && !isConnLog(header) && findNameLog(header) == 0 {
			return fmt.Errorf("a Zeek %s log %w; use the conn, dns, ssl and http logs", header.LogName, source.ErrUnknownFields)
		}
		return nil
	},
	InferColumns: inferColumns,
	Fields: map[tabular.Field][]string{
		tabular.Src: {"idorigh", "sourceip"}, tabular.SrcPort: {"idorigp", "sourceport"},
		tabular.Dst: {"idresph", "destinationip"}, tabular.DstPort: {"idrespp", "destinationport"},
		tabular.Start: {"ts", "timestamp", "time"}, tabular.Proto: {"proto"},
		tabular.SrcPackets: {"origpkts"}, tabular.DstPackets: {"resppkts"},
		// The payload byte counts derive from sequence numbers and can be very inaccurate.
		tabular.SrcBytes: {"origipbytes", "origbytes"}, tabular.DstBytes: {"respipbytes", "respbytes"},
	},
	OptionalKeys: strings.Fields("duration service history"),
	// Some copies of IoT-23 have the detailed label in the same cell.
	NormalizeLabel: func(label string) string {
		shortLabel, _, _ := strings.Cut(label, "   ")
		return shortLabel
	},
	NewRefiner: newRefiner,
}

func isConnLog(header *tabular.Header) bool {
	return header.CountColumns("idorigh", "idresph") == 2 &&
		(header.LogName == "conn" || header.FindColumn("connstate", "origpkts", "origipbytes", "origbytes") >= 0)
}

var defaultFields = strings.Fields(`ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes
	conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes tunnel_parents ip_proto`)

var connStates = strings.Fields("S0 S1 S2 S3 SF REJ RSTO RSTR RSTOS0 RSTRH SH SHR OTH")

// inferColumns recognizes the default columns, with or without ip_proto, in a log whose header
// was removed by grep, tail or zeek-cut.
func inferColumns(firstRow []string, _ *source.Options) ([]string, error) {
	columnCount := len(firstRow)
	hasDefaultWidth := columnCount == len(defaultFields) || columnCount == len(defaultFields)-1
	if !hasDefaultWidth || !strings.HasPrefix(firstRow[1], "C") || !slices.Contains(connStates, firstRow[11]) {
		return nil, nil
	}
	return defaultFields[:columnCount], nil
}

// newRefiner returns a refiner that passes each row to the reader of its log.
func newRefiner(mapping *tabular.Mapping) tabular.Refiner {
	header := mapping.Header
	nameLog := findNameLog(header)
	if nameLog == 0 || isConnLog(header) && header.LogName != tabular.JSONLogName {
		return newConnRefiner(mapping)
	}
	if header.LogName == tabular.JSONLogName {
		nameLog = 0
	}
	names := newNameReader(header, nameLog)
	refineConn := newConnRefiner(mapping)
	connColumns := []int{header.FindColumn("connstate"), header.FindColumn("origpkts"), header.FindColumn("origbytes")}
	return func(record *flow.Flow, row *cell.Row, values []float32, output *source.Output) bool {
		if slices.ContainsFunc(connColumns, func(column int) bool { return len(row.Text(column)) > 0 }) {
			return refineConn(record, row, values, output)
		}
		names.readRow(record, row, output)
		return false
	}
}

func newConnRefiner(mapping *tabular.Mapping) tabular.Refiner {
	header := mapping.Header
	stateColumn := header.FindColumn("connstate")
	historyColumn := header.FindColumn("history")
	serviceColumn := header.FindColumn("service")
	protoColumn := header.FindColumn("ipproto")
	layer := flow.IPBytes
	if header.FindColumn("origipbytes") < 0 {
		layer = flow.PayloadBytes
	}
	localSrcColumn := header.FindColumn("localorig")
	localDstColumn := header.FindColumn("localresp")
	pathColumn := header.FindColumn("path")
	var traits flow.Traits
	if mapping.Column(tabular.Duration) >= 0 { // the duration is unset for a single packet
		traits = flow.HasDuration
	}
	if isInterimLog(header.LogName) {
		traits |= flow.Partial | flow.Cumulative
	}
	return func(record *flow.Flow, row *cell.Row, _ []float32, _ *source.Output) bool {
		record.Layer = layer
		record.Traits |= traits
		if pathColumn >= 0 && isInterimLog(cell.UnsafeString(row.Text(pathColumn))) {
			record.Traits |= flow.Partial | flow.Cumulative
		}
		if record.Src.IsPublic() && isTrue(row.Text(localSrcColumn)) {
			record.Traits |= flow.SrcInternal
		}
		if record.Dst.IsPublic() && isTrue(row.Text(localDstColumn)) {
			record.Traits |= flow.DstInternal
		}
		switch {
		case record.Proto == flow.TCP && historyColumn >= 0:
			readHistory(record, row.Cell(historyColumn))
		case record.Proto == flow.UDP && isTunnel(row.Text(serviceColumn)):
			record.Traits |= flow.Tunnel
		case record.Proto == flow.ICMP && record.HasTraits(flow.HasAddrs) && record.Src.IP().Is6():
			record.Proto = flow.ICMPv6
		case !record.HasTraits(flow.HasProto):
			if proto, ok := mapping.Notation.ParseCount(row.Text(protoColumn)); ok && proto < 256 {
				record.Proto = flow.Proto(proto)
				record.Traits |= flow.HasProto
			}
		}
		record.SetICMPType(uint8(record.SrcPort))
		record.Outcome = cmp.Or(ParseOutcome(row.Text(stateColumn)), record.Outcome)
		return true
	}
}

// isInterimLog reports whether path names a log of snapshots of open connections, as written by
// the zeek-open-connections and zeek-long-connections packages.
func isInterimLog(path string) bool { return path == "open_conn" || path == "conn_long" }

func isTrue(text []byte) bool { return len(text) > 0 && (text[0] == 'T' || text[0] == 't') }

// ParseOutcome returns the outcome that a conn_state value implies, or [flow.Unknown].
func ParseOutcome(state []byte) flow.Outcome {
	switch string(state) {
	case "S0", "SH", "RSTOS0":
		return flow.Unanswered
	case "REJ":
		return flow.Refused
	case "SF", "S1", "S2", "S3", "RSTO", "RSTR":
		return flow.Answered
	}
	return flow.Unknown
}

// historyFlags maps each history letter to the originator's flags in the low byte and the
// responder's in the high byte. A packet with payload implies ACK.
var historyFlags = func() (flags [256]uint16) {
	for letter, letterFlags := range map[byte]flow.TCPFlags{
		'S': flow.SYN, 'H': flow.SYN | flow.ACK, 'A': flow.ACK, 'D': flow.PSH | flow.ACK, 'F': flow.FIN, 'R': flow.RST,
	} {
		flags[letter], flags[letter|0x20] = uint16(letterFlags), uint16(letterFlags)<<8
	}
	return flags
}()

func readHistory(record *flow.Flow, history []byte) {
	var flags uint16
	for _, letter := range history {
		flags |= historyFlags[letter]
	}
	if flags == 0 {
		return
	}
	record.SrcFlags = flow.TCPFlags(flags)
	record.DstFlags = flow.TCPFlags(flags >> 8)
	record.Traits |= flow.HasFlags
	// The connection was established before Zeek started observing it.
	if (record.SrcFlags|record.DstFlags)&flow.SYN == 0 && record.SrcFlags&record.DstFlags&flow.ACK != 0 {
		record.Traits |= flow.Continued
	}
}

// isTunnel reports whether Zeek decapsulated the connection, and therefore also logs the inner
// traffic.
func isTunnel(services []byte) bool {
	if len(services) < len("vxlan") {
		return false
	}
	for service := range bytes.SplitSeq(services, []byte{','}) {
		switch string(service) {
		case "vxlan", "geneve", "gtpv1", "teredo", "ayiya":
			return true
		}
	}
	return false
}
