// Package native defines the dialect of the tables written by `flowsieve flows` and `scan
// --evidence`, so that they can be read as input.
package native

import (
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Dialect matches flowsieve's own flow table, which uses the common field names.
var Dialect = &tabular.Dialect{
	Name: "flowsieve",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("src", "dst", "srcpackets", "bytelayer") == 4
	},
	OptionalKeys: strings.Fields(`start end src sport dst dport proto packets bytes src_packets src_bytes dst_packets dst_bytes duration
		src_flags dst_flags outcome byte_layer account vpc instance interface src_instance src_workload dst_instance dst_workload domain`),
	NewRefiner:      newRefiner,
	AllowsTemplates: true,
}

func newRefiner(mapping *tabular.Mapping) tabular.Refiner {
	header := mapping.Header
	srcFlagsColumn := header.FindColumn("srcflags")
	dstFlagsColumn := header.FindColumn("dstflags")
	outcomeColumn := header.FindColumn("outcome")
	layerColumn := header.FindColumn("bytelayer")
	samplingColumn := header.FindColumn("sampling")
	domainColumn := header.FindColumn("domain")
	observers := mapping.NewAssetReader(func(lookup func(string) string) flow.Asset {
		return flow.Asset{Account: lookup("account"), VPC: lookup("vpc"), Instance: lookup("instance"), Interface: lookup("interface")}
	})
	newEndpointAssets := func(prefix string) *tabular.AssetReader {
		return mapping.NewAssetReader(func(lookup func(string) string) flow.Asset {
			return flow.Asset{Instance: lookup(prefix + "instance"), Workload: lookup(prefix + "workload")}
		})
	}
	srcAssets := newEndpointAssets("src")
	dstAssets := newEndpointAssets("dst")
	return func(record *flow.Flow, row *cell.Row, _ []float32, _ *source.Output) bool {
		if flags := row.Text(srcFlagsColumn); len(flags) > 0 {
			record.SrcFlags, record.DstFlags = cell.ParseTCPFlags(flags), cell.ParseTCPFlags(row.Text(dstFlagsColumn))
			record.Traits |= flow.HasFlags
		}
		record.Outcome = parseEnum(row.Text(outcomeColumn), flow.Answered)
		record.Layer = parseEnum(row.Text(layerColumn), flow.FrameBytes)
		if rate, _ := mapping.Notation.ParseCount(row.Text(samplingColumn)); rate > 1 {
			record.Sampling = uint32(rate)
			record.Traits |= flow.Sampled
		}
		if domain := row.Text(domainColumn); len(domain) > 0 {
			record.Domain = mapping.Names.Domains.Add(source.NormalizeName(domain))
		}
		observerAsset := observers.Read(row)
		record.Observer = observerAsset.ID
		record.SrcAsset = srcAssets.Read(row).ID
		record.DstAsset = dstAssets.Read(row).ID
		if record.HasTraits(flow.HasAddrs) {
			record.SetScope(observerAsset.Scope)
		}
		return true
	}
}

// parseEnum returns the value up to maxValue whose String equals text, or zero.
func parseEnum[T interface {
	~uint8
	String() string
}](text []byte, maxValue T) T {
	for maxValue > 0 && maxValue.String() != string(text) {
		maxValue--
	}
	return maxValue
}
