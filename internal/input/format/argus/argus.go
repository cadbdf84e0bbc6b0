// Package argus defines the dialects of Argus ra CSV output and of the Bot-IoT data set, which
// was generated with Argus.
package argus

import (
	"bytes"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Dialect matches ra output with a header and any selection of columns.
var Dialect = &tabular.Dialect{
	Name: "argus",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("srcaddr", "dstaddr") == 2 &&
			header.CountColumns("starttime", "sport", "dir", "totpkts", "totbytes", "srcpkts", "state", "flgs") >= 3
	},
	Fields: map[tabular.Field][]string{tabular.Src: {"srcaddr"}, tabular.Dst: {"dstaddr"}},
	// A long connection is reported once per status interval.
	Traits:      flow.Partial,
	Layer:       flow.FrameBytes,
	WritesDates: true,
	NewRefiner:  newRefiner,
	Notes:       buildNotes,
}

func buildNotes(mapping *tabular.Mapping) (notes []string) {
	portColumn := mapping.Column(tabular.DstPort)
	if portColumn >= 0 && slices.ContainsFunc(mapping.Header.Sample, func(row []string) bool { return row[portColumn] >= "a" }) {
		notes = append(notes, "Rows with service names as ports cannot be read. Add `-n` to ra.")
	}
	if !hasDirectionalColumns(mapping, tabular.SrcPackets, tabular.DstPackets) ||
		!hasDirectionalColumns(mapping, tabular.SrcBytes, tabular.DstBytes) {
		notes = append(notes, "Totals without a direction were split evenly between the two sides. For exact counts, add `-s +spkts +sbytes` to ra.")
	}
	return notes
}

// BotIoT matches every layout of the Bot-IoT data set.
var BotIoT = &tabular.Dialect{
	Name: "bot-iot",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("stddev", "srate", "drate") == 3 && header.FindColumn("seq", "pkseqid", "ninconnpsrcip", "stime") >= 0
	},
	Fields:     map[tabular.Field][]string{tabular.Src: {"saddr"}, tabular.Dst: {"daddr"}},
	Layer:      flow.FrameBytes,
	Features:   describeBotIoTFeatures,
	NewRefiner: newRefiner,
}

// describeBotIoTFeatures declares the units, and the per-address counters that would otherwise
// be classified as addresses.
func describeBotIoTFeatures(*tabular.Header) tabular.Features {
	knownFeatures := make(map[string]tabular.Feature)
	for unit, names := range map[table.Unit]string{
		"":              "tnp_psrcip tnp_pdstip",
		table.Bytes:     "bytes sbytes dbytes tnbpsrcip tnbpdstip",
		table.Seconds:   "dur mean stddev sum min max",
		table.PerSecond: "rate srate drate",
	} {
		for name := range strings.FieldsSeq(names) {
			knownFeatures[tabular.NormalizeName(name)] = tabular.Feature{Column: table.Column{Name: name, Unit: unit}}
		}
	}
	return tabular.Features{Definitions: "bot-iot", Known: knownFeatures}
}

func hasDirectionalColumns(mapping *tabular.Mapping, src, dst tabular.Field) bool {
	return mapping.Column(src) >= 0 || mapping.Column(dst) >= 0
}

func newRefiner(mapping *tabular.Mapping) tabular.Refiner {
	protoColumn := mapping.Header.FindColumn("proto")
	directionColumn := mapping.Header.FindColumn("dir")
	stateColumn := mapping.Header.FindColumn("state")
	hasDirectionalPackets := hasDirectionalColumns(mapping, tabular.SrcPackets, tabular.DstPackets)
	hasDirectionalBytes := hasDirectionalColumns(mapping, tabular.SrcBytes, tabular.DstBytes)
	return func(record *flow.Flow, row *cell.Row, _ []float32, output *source.Output) bool {
		switch name := row.Text(protoColumn); string(name) {
		case "rtp", "rtcp", "udt": // Argus reports some UDP application protocols by name
			record.Proto = flow.UDP
			record.Traits |= flow.HasProto
		case "man":
			output.CountIgnored("management record", 1)
			return false
		case "arp", "rarp":
			record.Src = flow.Addr{}
			record.Dst = flow.Addr{}
			record.Traits &^= flow.HasAddrs
		}
		isNonIP := !record.HasTraits(flow.HasAddrs) && !record.HasTraits(flow.HasProto) && len(row.Text(protoColumn)) > 0
		if mapping.Schema == nil && isNonIP {
			// Non-IP traffic counts toward the totals, like ARP frames in a capture.
			output.Records++
			output.Packets += record.Packets()
			output.Bytes += record.Bytes()
			output.CountIgnored("not IP", 1)
			output.SkippedLines = append(output.SkippedLines, record.Line)
			return false
		}
		direction := row.Text(directionColumn)
		status := row.Text(stateColumn)
		if bytes.IndexByte(direction, '?') >= 0 { // Argus did not observe the handshake
			record.Traits |= flow.InferredClient
		}
		if srcFlags, dstFlags, ok := bytes.Cut(status, []byte{'_'}); ok && record.Proto == flow.TCP {
			record.SrcFlags, record.DstFlags = cell.ParseTCPFlags(srcFlags), cell.ParseTCPFlags(dstFlags)
			record.Traits |= flow.HasFlags
		}
		isReplied := record.DstPackets+record.DstBytes > 0
		if !hasDirectionalPackets && !hasDirectionalBytes {
			isReplied = record.DstFlags != 0 || bytes.HasPrefix(direction, []byte("<")) || repliedStates[string(status)] && record.Packets() > 1
		}
		if isReplied && !hasDirectionalPackets {
			record.DstPackets = record.SrcPackets / 2
			record.SrcPackets -= record.DstPackets
		}
		if isReplied && !hasDirectionalBytes {
			record.DstBytes = record.SrcBytes / 2
			record.SrcBytes -= record.DstBytes
		}
		switch {
		case record.DstFlags&^flow.ACK == flow.RST, string(status) == "RST" && record.SrcPackets == 1 && record.DstPackets == 1:
			record.Outcome = flow.Refused
		case isReplied:
			record.Outcome = flow.Answered
		case hasDirectionalPackets || hasDirectionalBytes || len(status) > 0:
			record.Outcome = flow.Unanswered
		}
		record.SetICMPType(uint8(record.SrcPort)) // the source port holds 256*code + type
		return true
	}
}

// repliedStates are the states that require packets in both directions.
var repliedStates = map[string]bool{"CON": true, "ACC": true, "EST": true, "FIN": true, "CLO": true, "RST": true}
