// Package column defines the named columns of a flow, which outputs, filters and groupings share.
package column

import (
	"slices"
	"strconv"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Record is the source data of one row.
type Record struct {
	*flow.Flow
	Label flow.LabelID
	// Home decides the direction column.
	Home *flow.HomeNetworks
}

// Kind is the data type of a column.
type Kind uint8

// The kinds of column.
const (
	Integer   Kind = iota
	Timestamp      // Unix nanoseconds
	Duration       // nanoseconds
	String         // an ID, which FormatID converts to a string
	SrcAddr        // Flow.Src; Value is nil
	DstAddr        // Flow.Dst; Value is nil
)

// Column defines one column.
type Column struct {
	Name string
	Kind Kind
	// The column is empty unless the flow has all RequiredTraits and no ExcludedTraits.
	RequiredTraits, ExcludedTraits flow.Traits
	Value                          func(Record) uint64
	// FormatID converts the value of a String column to text. An empty string means no value.
	FormatID func(*flow.Names, uint64) string
}

// HasValue reports whether f supplies the column.
func (c *Column) HasValue(f *flow.Flow) bool {
	return f.Traits&(c.RequiredTraits|c.ExcludedTraits) == c.RequiredTraits
}

// Address returns the value of a SrcAddr or DstAddr column.
func (c *Column) Address(f *flow.Flow) *flow.Addr {
	if c.Kind == SrcAddr {
		return &f.Src
	}
	return &f.Dst
}

// Traffic holds the columns that describe a flow itself.
var Traffic = []Column{
	{
		Name: "start", Kind: Timestamp, RequiredTraits: flow.HasTime,
		Value: func(r Record) uint64 { return uint64(r.Start) },
	},
	{
		Name: "end", Kind: Timestamp, RequiredTraits: flow.HasTime,
		Value: func(r Record) uint64 { return uint64(r.End) },
	},
	{Name: "src", Kind: SrcAddr, RequiredTraits: flow.HasAddrs},
	{
		Name: "sport", RequiredTraits: flow.HasSrcPort,
		Value: func(r Record) uint64 { return uint64(r.SrcPort) },
	},
	{Name: "dst", Kind: DstAddr, RequiredTraits: flow.HasAddrs},
	{
		Name: "dport", RequiredTraits: flow.HasDstPort,
		Value: func(r Record) uint64 { return uint64(r.DstPort) },
	},
	{
		Name: "proto", Kind: String, RequiredTraits: flow.HasProto,
		Value:    func(r Record) uint64 { return uint64(r.Proto) },
		FormatID: func(_ *flow.Names, id uint64) string { return flow.Proto(id).String() },
	},
	{Name: "packets", RequiredTraits: flow.HasPackets, Value: func(r Record) uint64 { return r.Packets() }},
	{Name: "bytes", RequiredTraits: flow.HasBytes, Value: func(r Record) uint64 { return r.Bytes() }},
	{
		Name: "src_packets", RequiredTraits: flow.HasPackets,
		Value: func(r Record) uint64 { return r.SrcPackets },
	},
	{Name: "src_bytes", RequiredTraits: flow.HasBytes, Value: func(r Record) uint64 { return r.SrcBytes }},
	{
		Name: "dst_packets", RequiredTraits: flow.HasPackets, ExcludedTraits: flow.OneWay,
		Value: func(r Record) uint64 { return r.DstPackets },
	},
	{
		Name: "dst_bytes", RequiredTraits: flow.HasBytes, ExcludedTraits: flow.OneWay,
		Value: func(r Record) uint64 { return r.DstBytes },
	},
	{
		Name: "duration", Kind: Duration, RequiredTraits: flow.HasDuration,
		Value: func(r Record) uint64 { return uint64(r.Duration()) },
	},
	{
		Name: "src_flags", RequiredTraits: flow.HasFlags,
		Value: func(r Record) uint64 { return uint64(r.SrcFlags) },
	},
	{
		Name: "dst_flags", RequiredTraits: flow.HasFlags, ExcludedTraits: flow.OneWay,
		Value: func(r Record) uint64 { return uint64(r.DstFlags) },
	},
	{
		Name: "outcome", Kind: String,
		Value: func(r Record) uint64 { return uint64(r.Outcome) }, FormatID: formatOutcome,
	},
	{
		Name: "byte_layer", Kind: String, RequiredTraits: flow.HasBytes,
		Value:    func(r Record) uint64 { return uint64(r.Layer) },
		FormatID: func(_ *flow.Names, id uint64) string { return flow.Layer(id).String() },
	},
	{Name: "sampling", Value: func(r Record) uint64 { return uint64(max(1, r.Sampling)) }},
	newAssetColumn("account", getObserverID, func(asset flow.Asset) string { return asset.Account }),
	newAssetColumn("vpc", getObserverID, func(asset flow.Asset) string { return asset.VPC }),
	newAssetColumn("instance", getObserverID, getInstance),
	newAssetColumn("interface", getObserverID, func(asset flow.Asset) string { return asset.Interface }),
	newAssetColumn("src_instance", getSrcAssetID, getInstance),
	newAssetColumn("src_workload", getSrcAssetID, getWorkload),
	newAssetColumn("dst_instance", getDstAssetID, getInstance),
	newAssetColumn("dst_workload", getDstAssetID, getWorkload),
}

var (
	// Location holds the position of a flow's first record.
	Location = []Column{
		{Name: "file", Kind: String, Value: func(r Record) uint64 { return uint64(r.File) },
			FormatID: func(names *flow.Names, id uint64) string { return names.Files.Get(flow.FileID(id)) }},
		{Name: "line", Value: func(r Record) uint64 { return uint64(r.Line) }},
	}
	labelColumn = Column{
		Name: "label", Kind: String,
		Value:    func(r Record) uint64 { return uint64(r.Label) },
		FormatID: func(names *flow.Names, id uint64) string { return names.Labels.Get(flow.LabelID(id)) },
	}

	// Destination holds the columns that identify a flow's server beyond its address.
	Destination = []Column{
		{Name: "domain", Kind: String, Value: func(r Record) uint64 { return r.Domain.Uint64() },
			FormatID: func(names *flow.Names, id uint64) string { return names.Domains.Get(flow.DomainKeyFrom(id)).Name }},
		newAssetColumn("asn", getDstAssetID, formatASN),
		newAssetColumn("country", getDstAssetID, func(asset flow.Asset) string { return asset.Country }),
	}

	// All holds the columns of the flows command, in output order.
	All = slices.Concat(Traffic, Location, []Column{labelColumn}, Destination)
)

// FindIndex returns the index in [All] of the column called name, or -1.
func FindIndex(name string) int {
	return slices.IndexFunc(All, func(candidate Column) bool { return candidate.Name == name })
}

// Select returns the named columns of [All], which must exist.
func Select(names ...string) []Column {
	columns := make([]Column, len(names))
	for i, name := range names {
		columns[i] = All[FindIndex(name)]
	}
	return columns
}

func formatOutcome(_ *flow.Names, id uint64) string {
	if flow.Outcome(id) == flow.Unknown {
		return ""
	}
	return flow.Outcome(id).String()
}

func formatASN(asset flow.Asset) string {
	if asset.ASN == 0 {
		return ""
	}
	return strconv.FormatUint(uint64(asset.ASN), 10)
}

func newAssetColumn(name string, id func(Record) uint64, getField func(flow.Asset) string) Column {
	formatID := func(names *flow.Names, id uint64) string { return getField(names.Assets.Get(flow.AssetID(id))) }
	return Column{Name: name, Kind: String, Value: id, FormatID: formatID}
}

func getObserverID(r Record) uint64       { return uint64(r.Observer) }
func getSrcAssetID(r Record) uint64       { return uint64(r.SrcAsset) }
func getDstAssetID(r Record) uint64       { return uint64(r.DstAsset) }
func getInstance(asset flow.Asset) string { return asset.Instance }
func getWorkload(asset flow.Asset) string { return asset.Workload }
