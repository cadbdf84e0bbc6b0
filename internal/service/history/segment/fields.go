package segment

import (
	"net/netip"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// Fields is a set of the fields of a flow.
type Fields uint64

// AllFields contains every field.
const AllFields = ^Fields(0)

// sourceColumns maps each computed column to the stored columns that it is computed from.
var sourceColumns = map[string][]string{
	"packets": {"src_packets", "dst_packets"}, "bytes": {"src_bytes", "dst_bytes"},
	"duration": {"start", "end"}, "direction": {"src", "dst"},
	"minute": {"start"}, "hour": {"start"}, "day": {"start"},
}

// SelectFields returns the fields that are needed to evaluate the named columns.
func SelectFields(columnNames ...string) Fields {
	fields := findField("traits") // they decide which columns have values
	for _, name := range columnNames {
		sources := sourceColumns[name]
		if sources == nil {
			sources = []string{name}
		}
		for _, source := range sources {
			fields |= findField(source)
		}
	}
	return fields
}

// findField returns the field that is restored from a column, or all fields if there is no single one.
func findField(columnName string) Fields {
	index := slices.IndexFunc(storedFields, func(spec field) bool { return slices.Contains(spec.columnNames, columnName) })
	if index < 0 {
		return AllFields
	}
	return 1 << index
}

// field restores one field of a flow from its columns.
type field struct {
	columnNames []string
	bind        func(columns []*columnReader, names *flow.Names) setter
}

// setter sets a field of flows[i] from the i-th loaded value of its columns.
type setter func(flows []flow.Flow)

var storedFields = []field{
	newIntegerField("traits", 1, func(f *flow.Flow) *flow.Traits { return &f.Traits }),
	newIntegerField("start", int64(time.Microsecond), func(f *flow.Flow) *int64 { return &f.Start }),
	newIntegerField("end", int64(time.Microsecond), func(f *flow.Flow) *int64 { return &f.End }),
	newIntegerField("sport", 1, func(f *flow.Flow) *uint16 { return &f.SrcPort }),
	newIntegerField("dport", 1, func(f *flow.Flow) *uint16 { return &f.DstPort }),
	newIntegerField("src_packets", 1, func(f *flow.Flow) *uint64 { return &f.SrcPackets }),
	newIntegerField("src_bytes", 1, func(f *flow.Flow) *uint64 { return &f.SrcBytes }),
	newIntegerField("dst_packets", 1, func(f *flow.Flow) *uint64 { return &f.DstPackets }),
	newIntegerField("dst_bytes", 1, func(f *flow.Flow) *uint64 { return &f.DstBytes }),
	newIntegerField("src_flags", 1, func(f *flow.Flow) *flow.TCPFlags { return &f.SrcFlags }),
	newIntegerField("dst_flags", 1, func(f *flow.Flow) *flow.TCPFlags { return &f.DstFlags }),
	newIntegerField("line", 1, func(f *flow.Flow) *int64 { return &f.Line }),
	newIntegerField("side", 1, func(f *flow.Flow) *flow.Side { return &f.Side }),
	newIntegerField("src_scope", 1, func(f *flow.Flow) *flow.Scope { return &f.SrcScope }),
	newIntegerField("dst_scope", 1, func(f *flow.Flow) *flow.Scope { return &f.DstScope }),
	{[]string{"sampling"}, bindSampling},
	newTextField("src", parseAddress, func(f *flow.Flow) *flow.Addr { return &f.Src }),
	newTextField("dst", parseAddress, func(f *flow.Flow) *flow.Addr { return &f.Dst }),
	newTextField("proto", parseProto, func(f *flow.Flow) *flow.Proto { return &f.Proto }),
	newTextField("outcome", newEnumParser(flow.Answered), func(f *flow.Flow) *flow.Outcome { return &f.Outcome }),
	newTextField("byte_layer", newEnumParser(flow.FrameBytes), func(f *flow.Flow) *flow.Layer { return &f.Layer }),
	newTextField("file", internFile, func(f *flow.Flow) *flow.FileID { return &f.File }),
	newTextField("domain", internDomain, func(f *flow.Flow) *flow.DomainKey { return &f.Domain }),
	newAssetField([]string{"instance", "account", "vpc", "interface"}, buildObserver, func(f *flow.Flow) *flow.AssetID { return &f.Observer }),
	newAssetField([]string{"src_instance", "src_workload"}, buildEndpoint, func(f *flow.Flow) *flow.AssetID { return &f.SrcAsset }),
	newAssetField([]string{"dst_instance", "dst_workload", "asn", "country"}, buildEndpoint, func(f *flow.Flow) *flow.AssetID { return &f.DstAsset }),
}

// fieldOffset is the position of a field in a flow. Unlike a function that sets the field, it costs no call for each row.
type fieldOffset[T any] uintptr

func findOffset[T any](locate func(*flow.Flow) *T) fieldOffset[T] {
	f := new(flow.Flow)
	return fieldOffset[T](uintptr(unsafe.Pointer(locate(f))) - uintptr(unsafe.Pointer(f)))
}

func (o fieldOffset[T]) set(f *flow.Flow, value T) { *(*T)(unsafe.Add(unsafe.Pointer(f), o)) = value }

// newIntegerField returns a field whose value is that of its column times unit.
func newIntegerField[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int64](name string, unit int64, locate func(*flow.Flow) *T) field {
	offset := findOffset(locate)
	return field{[]string{name}, func(columns []*columnReader, _ *flow.Names) setter {
		return func(flows []flow.Flow) {
			for i, value := range columns[0].values[:len(flows)] {
				offset.set(&flows[i], T(value*unit))
			}
		}
	}}
}

func bindSampling(columns []*columnReader, _ *flow.Names) setter {
	return func(flows []flow.Flow) {
		for i, value := range columns[0].values[:len(flows)] {
			if value > 1 {
				flows[i].Sampling = uint32(value)
			}
		}
	}
}

func newTextField[T any](name string, convert func(*flow.Names, string) T, locate func(*flow.Flow) *T) field {
	offset := findOffset(locate)
	return field{[]string{name}, func(columns []*columnReader, names *flow.Names) setter {
		cache := column.NewCache(func(id uint64) T { return convert(names, columns[0].getText(int64(id))) })
		return func(flows []flow.Flow) {
			var value T
			previousID := int64(-1)
			for i, id := range columns[0].values[:len(flows)] {
				if id != previousID {
					value = cache.Get(uint64(id))
					previousID = id
				}
				offset.set(&flows[i], value)
			}
		}
	}}
}

// maxAssetColumns is the largest number of columns that describe one asset.
const maxAssetColumns = 4

func newAssetField(columnNames []string, build func([maxAssetColumns]string) flow.Asset, locate func(*flow.Flow) *flow.AssetID) field {
	return field{columnNames, func(columns []*columnReader, names *flow.Names) setter {
		assetIDs := make(map[[maxAssetColumns]int64]flow.AssetID)
		internAsset := func(textIDs [maxAssetColumns]int64) flow.AssetID {
			assetID, isKnown := assetIDs[textIDs]
			if !isKnown {
				var texts [maxAssetColumns]string
				for j, reader := range columns {
					texts[j] = reader.getText(textIDs[j])
				}
				assetID = names.Assets.Add(build(texts))
				assetIDs[textIDs] = assetID
			}
			return assetID
		}
		return func(flows []flow.Flow) {
			var textIDs, previousIDs [maxAssetColumns]int64
			var assetID flow.AssetID
			for i := range flows {
				for j, reader := range columns {
					textIDs[j] = reader.values[i]
				}
				if textIDs != previousIDs {
					assetID = internAsset(textIDs)
					previousIDs = textIDs
				}
				*locate(&flows[i]) = assetID
			}
		}
	}}
}

func buildObserver(texts [maxAssetColumns]string) flow.Asset {
	return flow.Asset{Instance: texts[0], Account: texts[1], VPC: texts[2], Interface: texts[3]}
}

func buildEndpoint(texts [maxAssetColumns]string) flow.Asset {
	asn, _ := strconv.ParseUint(texts[2], 10, 32) // 0 for null
	return flow.Asset{Instance: texts[0], Workload: texts[1], ASN: uint32(asn), Country: texts[3]}
}

func parseAddress(_ *flow.Names, text string) flow.Addr {
	address, _ := netip.ParseAddr(text) // zero for null
	return flow.AddrFrom(address)
}

func parseProto(_ *flow.Names, text string) flow.Proto {
	proto, _ := flow.ParseProto(text) // zero for null
	return proto
}

// newEnumParser returns a parser of the values from 0 to last. It returns 0 for null.
func newEnumParser[T interface {
	~uint8
	String() string
}](last T) func(*flow.Names, string) T {
	return func(_ *flow.Names, text string) T {
		value := last
		for value > 0 && value.String() != text {
			value--
		}
		return value
	}
}

func internFile(names *flow.Names, text string) flow.FileID      { return names.Files.Add(text) }
func internDomain(names *flow.Names, text string) flow.DomainKey { return names.Domains.Add(text) }
