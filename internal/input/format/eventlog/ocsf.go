package eventlog

import (
	"cmp"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/aws"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// ocsf reads the Network Activity class of the Open Cybersecurity Schema Framework, in which Amazon
// Security Lake stores VPC flow logs.
var ocsf = &tabular.Dialect{
	Name: "ocsf",
	Matches: func(header *tabular.Header) bool {
		return header.CountColumns("srcendpointip", "dstendpointip") == 2 || header.CountColumns("classuid", "categoryuid") == 2
	},
	IsEventLog:               true,
	HasUnidirectionalRecords: true,
	Fields: fieldNames{
		tabular.Start: "start_time_dt start_time time_dt time", tabular.End: "end_time_dt end_time", tabular.Duration: "duration",
		tabular.Src: "src_endpoint.ip", tabular.SrcPort: "src_endpoint.port",
		tabular.Dst: "dst_endpoint.ip", tabular.DstPort: "dst_endpoint.port",
		tabular.Proto:   "connection_info.protocol_num connection_info.protocol_name",
		tabular.Packets: "traffic.packets", tabular.SrcPackets: "traffic.packets_out", tabular.DstPackets: "traffic.packets_in",
		tabular.Bytes: "traffic.bytes", tabular.SrcBytes: "traffic.bytes_out", tabular.DstBytes: "traffic.bytes_in",
		tabular.Action: "action disposition", tabular.Flags: "connection_info.tcp_flags",
	}.split(),
	OptionalKeys: strings.Fields(`class_uid status_code action_id connection_info.direction_id cloud.account.uid cloud.region
		src_endpoint.interface_uid src_endpoint.instance_uid src_endpoint.subnet_uid src_endpoint.vpc_uid src_endpoint.svc_name
		dst_endpoint.interface_uid dst_endpoint.instance_uid dst_endpoint.subnet_uid dst_endpoint.vpc_uid dst_endpoint.svc_name`),
	DurationUnit: time.Millisecond,
	NewFilter:    newOCSFFilter,
	NewRefiner:   newOCSFRefiner,
}

// OCSF's enumerated values.
const (
	ocsfNetworkActivityClass = "4001"
	ocsfDeniedAction         = "2"
	ocsfInboundDirection     = "1"
	ocsfOutboundDirection    = "2"
)

func newOCSFFilter(mapping *tabular.Mapping) tabular.Filter {
	isNetworkActivity := mapping.NewTypeFilter("classuid", ocsfNetworkActivityClass)
	statusColumn := mapping.Header.FindColumn("statuscode")
	return func(row *cell.Row, output *source.Output) bool {
		if cell.EqualFold(row.Text(statusColumn), "SKIPDATA") {
			output.AddNote(aws.NoteSkippedData)
		}
		return isNetworkActivity(row, output)
	}
}

func newOCSFRefiner(mapping *tabular.Mapping) tabular.Refiner {
	header := mapping.Header
	actionColumn := header.FindColumn("actionid")
	directionColumn := header.FindColumn("connectioninfodirectionid")
	srcInterfaceColumn := header.FindColumn("srcendpointinterfaceuid")
	dstInterfaceColumn := header.FindColumn("dstendpointinterfaceuid")
	observers := mapping.NewAssetReader(describeOCSFObserver)
	newServiceReader := func(key string) *tabular.AssetReader {
		return mapping.NewAssetReader(func(lookup func(string) string) flow.Asset { return flow.Asset{Service: lookup(key)} })
	}
	srcServices := newServiceReader("srcendpointsvcname")
	dstServices := newServiceReader("dstendpointsvcname")
	return func(record *flow.Flow, row *cell.Row, _ []float32, _ *source.Output) bool {
		if string(row.Text(actionColumn)) == ocsfDeniedAction {
			record.Outcome = flow.Rejected
		}
		observer := observers.Read(row)
		record.Observer = observer.ID
		record.SetScope(observer.Scope)
		record.SrcAsset = srcServices.Read(row).ID
		record.DstAsset = dstServices.Read(row).ID
		if !record.HasTraits(flow.OneWay) {
			return true
		}
		record.Traits |= flow.CoarseTime // a cloud flow log's times bound its aggregation interval
		hasInterface := len(row.Text(srcInterfaceColumn))+len(row.Text(dstInterfaceColumn)) > 0
		switch direction := string(row.Text(directionColumn)); {
		case hasInterface && direction == ocsfOutboundDirection:
			record.Side = flow.AtSrc
		case hasInterface && direction == ocsfInboundDirection:
			record.Side = flow.AtDst
		}
		return true
	}
}

// describeOCSFObserver returns the interface that logged a record. Security Lake stores it in the
// endpoint that it belongs to.
func describeOCSFObserver(lookup func(key string) string) flow.Asset {
	lookupEndpoint := func(key string) string { return cmp.Or(lookup("srcendpoint"+key), lookup("dstendpoint"+key)) }
	return flow.Asset{
		Account: lookup("cloudaccountuid"), Region: lookup("cloudregion"),
		VPC: lookupEndpoint("vpcuid"), Subnet: lookupEndpoint("subnetuid"),
		Interface: lookupEndpoint("interfaceuid"), Instance: lookupEndpoint("instanceuid"),
	}
}
