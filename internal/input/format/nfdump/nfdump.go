// Package nfdump defines the dialect of `nfdump -o csv` and `nfdump -o json` output.
package nfdump

import (
	"cmp"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Dialect matches the short column names of releases up to 1.7.4, the long names of later
// releases, and the JSON keys.
var Dialect = &tabular.Dialect{
	Name: "nfdump",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("sa", "da", "ipkt", "ibyt") == 4 || header.CountColumns("firstseen", "srcaddr", "dstaddr") == 3 ||
			header.CountColumns("inpackets", "inbytes") == 2 && header.FindColumn("src4addr", "src6addr") >= 0
	},
	Trailer: "Summary",
	Fields: map[tabular.Field][]string{
		tabular.Start:    {"ts", "firstseen", "first", "tfirst"},
		tabular.End:      {"te", "lastseen", "last", "tlast"},
		tabular.Duration: {"td", "duration"},
		tabular.Src:      {"sa", "srcaddr", "src4addr", "src6addr"}, tabular.SrcPort: {"sp", "srcport"},
		tabular.Dst: {"da", "dstaddr", "dst4addr", "dst6addr"}, tabular.DstPort: {"dp", "dstport"},
		tabular.Proto:      {"pr", "proto"},
		tabular.SrcPackets: {"ipkt", "inpackets", "packets"}, tabular.DstPackets: {"opkt", "outpackets"},
		tabular.SrcBytes: {"ibyt", "inbytes", "bytes"}, tabular.DstBytes: {"obyt", "outbytes"},
	},
	OptionalKeys: strings.Fields("src4_addr dst4_addr src6_addr dst6_addr src_port dst_port tcp_flags"),
	// nfdump's "label" column holds the name of the matching filter.
	NormalizeLabel: func(label string) string { return strings.TrimPrefix(label, "<none>") },
	Traits:         flow.OneWay,
	WritesDates:    true,
	NewRefiner:     newRefiner,
}

func newRefiner(mapping *tabular.Mapping) tabular.Refiner {
	flagsColumn := mapping.Header.FindColumn("flg", "flags", "tcpflags")
	exporters := mapping.NewAssetReader(func(lookup func(string) string) flow.Asset {
		if router := cmp.Or(lookup("ra"), lookup("routerip"), lookup("ip4router")); router != "0.0.0.0" {
			return flow.Asset{Interface: router}
		}
		return flow.Asset{}
	})
	return func(record *flow.Flow, row *cell.Row, _ []float32, _ *source.Output) bool {
		record.Observer = exporters.Read(row).ID
		switch {
		case record.DstPackets > 0: // nfdump -b merged both directions, including their flags
			record.Traits ^= flow.OneWay | flow.Partial
			record.Traits |= flow.InferredClient // either direction may come first
			record.Outcome = flow.Answered
		case record.Proto == flow.TCP:
			// Exporters that do not track flags report zero.
			record.SrcFlags = cell.ParseTCPFlags(row.Text(flagsColumn))
			if record.SrcFlags != 0 {
				record.Traits |= flow.HasFlags
			}
		}
		return true
	}
}
