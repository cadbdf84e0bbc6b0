// Package dataset defines the generic table dialect, and the dialects of research data sets that
// need little more than column names.
package dataset

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Table matches any table with a header and numeric columns. Flow fields are mapped by their
// common names or by --columns.
var Table = &tabular.Dialect{
	Name:     "table",
	Matches:  func(header *tabular.Header) bool { return len(header.Names) > cell.MaxCells || header.HasNumbers() },
	Features: newFeatureDescriber(""),
	Advice: func(mapping *tabular.Mapping) []string {
		if mapping.Column(tabular.Src) >= 0 && mapping.Column(tabular.Dst) >= 0 && mapping.Column(tabular.Start) >= 0 {
			return nil
		}
		return []string{"If the table has addresses or times under other names, map them with --columns src=NAME,dst=NAME,start=NAME."}
	},
}

// NetFlow matches the NF- versions of several data sets, which were generated with nProbe.
var NetFlow = &tabular.Dialect{
	Name: "nf-table",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("inbytes", "inpkts", "outbytes", "outpkts", "l4dstport", "l7proto") >= 5
	},
	Fields: map[tabular.Field][]string{
		tabular.SrcPackets: {"inpkts"}, tabular.DstPackets: {"outpkts"},
		tabular.SrcBytes: {"inbytes"}, tabular.DstBytes: {"outbytes"},
	},
	Features:   newFeatureDescriber("nprobe"),
	NewRefiner: newNetFlowRefiner,
}

// LUFlow matches Lancaster University's data set, whose addresses are AS numbers.
var LUFlow = &tabular.Dialect{
	Name: "luflow",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("avgipt", "totalentropy", "numpktsin", "numpktsout") == 4
	},
	Fields: map[tabular.Field][]string{
		tabular.SrcPackets: {"numpktsout"}, tabular.DstPackets: {"numpktsin"},
		tabular.SrcBytes: {"bytesout"}, tabular.DstBytes: {"bytesin"},
	},
	Layer:    flow.PayloadBytes,
	Features: newFeatureDescriber("luflow"),
}

func newFeatureDescriber(tool string) func(*tabular.Header) tabular.Features {
	return func(*tabular.Header) tabular.Features { return tabular.Features{Definitions: tool} }
}

func newNetFlowRefiner(mapping *tabular.Mapping) tabular.Refiner {
	if mapping.Schema == nil {
		return nil
	}
	clientFlagsIndex := mapping.Schema.Index("client_tcp_flags")
	serverFlagsIndex := mapping.Schema.Index("server_tcp_flags")
	durationInIndex := mapping.Schema.Index("duration_in")
	durationOutIndex := mapping.Schema.Index("duration_out")
	return func(record *flow.Flow, _ *cell.Row, values []float32, _ *source.Output) bool {
		if record.Proto == flow.TCP && clientFlagsIndex >= 0 && serverFlagsIndex >= 0 &&
			isByte(values[clientFlagsIndex]) && isByte(values[serverFlagsIndex]) {
			record.SrcFlags = flow.TCPFlags(values[clientFlagsIndex])
			record.DstFlags = flow.TCPFlags(values[serverFlagsIndex])
			record.Traits |= flow.HasFlags
			if record.DstFlags&^flow.ACK == flow.RST {
				record.Outcome = flow.Refused
			}
		}
		// In version 2 the flow duration overflows, but the per-direction durations are valid.
		if durationInIndex >= 0 && durationOutIndex >= 0 && record.Duration() > time.Hour {
			maxDurationMillis := max(values[durationInIndex], values[durationOutIndex])
			if maxDurationMillis >= 0 && maxDurationMillis < float32(record.Duration().Milliseconds()) {
				record.End = record.Start + int64(maxDurationMillis)*int64(time.Millisecond)
			}
		}
		return true
	}
}

func isByte(value float32) bool { return value >= 0 && value < 256 }
