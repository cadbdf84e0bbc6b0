package eventlog

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/format/zeek"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// ecs reads the Elastic Common Schema.
var ecs = &tabular.Dialect{
	Name: "ecs",
	Matches: func(header *tabular.Header) bool {
		hasAddresses := header.CountColumns("sourceip", "destinationip") == 2 || header.CountColumns("sourceaddress", "destinationaddress") == 2
		return hasAddresses && header.FindColumn("eventduration", "eventstart", "eventdataset", "networktransport", "networkiananumber", "ecsversion") >= 0
	},
	IsEventLog:               true,
	HasUnidirectionalRecords: true,
	Fields: fieldNames{
		tabular.Start: "event.start @timestamp", tabular.End: "event.end", tabular.Duration: "event.duration",
		tabular.Src: "source.ip source.address", tabular.SrcPort: "source.port",
		tabular.Dst: "destination.ip destination.address", tabular.DstPort: "destination.port",
		tabular.Proto:   "network.iana_number network.transport",
		tabular.Packets: "network.packets", tabular.SrcPackets: "source.packets", tabular.DstPackets: "destination.packets",
		tabular.Bytes: "network.bytes", tabular.SrcBytes: "source.bytes", tabular.DstBytes: "destination.bytes",
		tabular.Action:   "event.action event.type aws.vpcflow.action",
		tabular.Flags:    "netflow.tcp_control_bits aws.vpcflow.tcp_flags",
		tabular.Sampling: "netflow.sampling_interval",
	}.split(),
	OptionalKeys: strings.Fields(`event.kind event.dataset suricata.eve.event_type zeek.connection.state flow.final
		observer.name observer.ip aws.vpcflow.account_id aws.vpcflow.vpc_id aws.vpcflow.interface_id`),
	DurationUnit: time.Nanosecond,
	NewFilter:    newECSFilter,
	NewRefiner:   newECSRefiner,
}

// ecsFlowDatasets maps each integration that also logs transactions to its data set of flows.
var ecsFlowDatasets = map[string]string{"zeek": "connection", "network_traffic": "flow"}

// packetbeatTransactions lists Packetbeat's data sets other than "flow".
var packetbeatTransactions = strings.Fields("amqp cassandra dhcpv4 dns http icmp memcache mongodb mysql nfs pgsql redis sip thrift tls")

// isTransactionDataset reports whether the events of dataset describe traffic that another data set
// logs as flows.
func isTransactionDataset(dataset string) bool {
	integration, name, _ := strings.Cut(dataset, ".")
	flowName, hasTransactions := ecsFlowDatasets[integration]
	return hasTransactions && name != flowName || slices.Contains(packetbeatTransactions, dataset)
}

func newECSFilter(mapping *tabular.Mapping) tabular.Filter {
	kindColumn := mapping.Header.FindColumn("eventkind")
	datasetColumn := mapping.Header.FindColumn("eventdataset")
	transactions := tabular.Cache[bool]{Compute: isTransactionDataset}
	isSuricataFlow := mapping.NewTypeFilter("suricataeveeventtype", "flow")
	return func(row *cell.Row, output *source.Output) bool {
		if cell.EqualFold(row.Text(kindColumn), "alert") || transactions.Get(row.Text(datasetColumn)) {
			output.CountIgnored(tabular.ReasonOtherEvent, 1)
			return false
		}
		return isSuricataFlow(row, output)
	}
}

func newECSRefiner(mapping *tabular.Mapping) tabular.Refiner {
	datasetColumn := mapping.Header.FindColumn("eventdataset")
	stateColumn := mapping.Header.FindColumn("zeekconnectionstate")
	finalColumn := mapping.Header.FindColumn("flowfinal")
	observers := mapping.NewAssetReader(func(lookup func(string) string) flow.Asset {
		return flow.Asset{
			Account: lookup("awsvpcflowaccountid"), VPC: lookup("awsvpcflowvpcid"),
			Interface: cmp.Or(lookup("awsvpcflowinterfaceid"), lookup("observername"), lookup("observerip")),
		}
	})
	return func(record *flow.Flow, row *cell.Row, _ []float32, _ *source.Output) bool {
		observer := observers.Read(row)
		record.Observer = observer.ID
		record.SetScope(observer.Scope)
		if record.Outcome != flow.Rejected {
			record.Outcome = cmp.Or(zeek.ParseOutcome(row.Text(stateColumn)), record.Outcome)
		}
		switch string(row.Text(datasetColumn)) {
		case "aws.vpcflow":
			record.Traits |= flow.CoarseTime
		case "gcp.vpcflow":
			record.Traits |= flow.Sampled
			record.Layer = flow.PayloadBytes
		case "fortinet.firewall", "fortinet_fortigate.log", "panw.panos":
			markCumulative(record)
		}
		if len(row.Text(finalColumn)) > 0 { // Packetbeat reports the totals of an open flow periodically
			markCumulative(record)
		}
		return true
	}
}
