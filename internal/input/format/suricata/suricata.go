// Package suricata reads the flow, netflow, dns, tls, quic and http events of Suricata's EVE log, including events
// wrapped by AWS Network Firewall.
package suricata

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

const formatName = "suricata"

// Format reads an EVE log.
type Format struct{}

// Name implements [source.Format].
func (Format) Name() string { return formatName }

// CanRead implements [source.Format].
func (Format) CanRead(head []byte, _ *source.Options) bool {
	return jsonlog.IsJSON(head, "event_type", "timestamp") && (jsonlog.IsJSON(head, "dest_ip") || jsonlog.IsJSON(head, "stats"))
}

// An eventSchema describes one of Suricata's two flow event types.
type eventSchema struct {
	eventType string
	columns   *jsonlog.Columns
	dialect   *tabular.Dialect
}

func newEventSchema(eventType, paths string, traits flow.Traits, fields map[tabular.Field][]string) *eventSchema {
	fields[tabular.Start], fields[tabular.End] = []string{eventType + "start"}, []string{eventType + "end"}
	return &eventSchema{
		eventType: eventType,
		columns:   jsonlog.NewColumns(strings.Fields("src_ip src_port dest_ip dest_port proto icmp_type " + paths + " host")...),
		dialect:   &tabular.Dialect{Name: formatName, Fields: fields, Traits: traits, Layer: flow.FrameBytes, NewRefiner: newRefiner},
	}
}

var (
	flowSchema = newEventSchema("flow", `flow.pkts_toserver flow.pkts_toclient flow.bytes_toserver flow.bytes_toclient flow.start flow.end
		flow.action tcp.tcp_flags_ts tcp.tcp_flags_tc`, 0, map[tabular.Field][]string{
		tabular.SrcPackets: {"flowpktstoserver"}, tabular.SrcBytes: {"flowbytestoserver"},
		tabular.DstPackets: {"flowpktstoclient"}, tabular.DstBytes: {"flowbytestoclient"},
	})
	netflowSchema = newEventSchema("netflow", "netflow.pkts netflow.bytes netflow.start netflow.end tcp.tcp_flags", flow.OneWay,
		map[tabular.Field][]string{tabular.SrcPackets: {"netflowpkts"}, tabular.SrcBytes: {"netflowbytes"}})

	flowEventPattern    = regexp.MustCompile(`"event_type"\s*:\s*"flow"`)
	netflowEventPattern = regexp.MustCompile(`"event_type"\s*:\s*"netflow"`)
)

// Read implements [source.Format]. With both event types enabled, Suricata logs every flow twice
// consecutively, so the first block that contains either type determines which is used.
func (Format) Read(ctx context.Context, input *source.Input) (err error) {
	tables := make(map[*eventSchema]jsonlog.Table)
	for _, schema := range []*eventSchema{flowSchema, netflowSchema} {
		tables[schema], err = jsonlog.NewTable(input, schema.columns, schema.dialect)
		if err != nil {
			return err
		}
	}
	var selectedSchema atomic.Pointer[eventSchema]
	log := jsonlog.Log{RecordDescription: "flow or netflow events; add `flow` to the types of Suricata's eve-log"}
	log.OnBlock = func(text []byte) {
		switch {
		case selectedSchema.Load() != nil:
		case flowEventPattern.Match(text):
			selectedSchema.Store(flowSchema)
		case netflowEventPattern.Match(text):
			selectedSchema.Store(netflowSchema)
		}
	}
	log.NewDecoder = func() jsonlog.Decoder {
		return newDecoder(&selectedSchema, tables[flowSchema].NewDecoder(), tables[netflowSchema].NewDecoder(), input.Options.Names)
	}
	err = log.Read(ctx, input)
	if selectedSchema.Load() == netflowSchema {
		input.Advice = []string{"Netflow events do not identify the client. If you manage this Suricata instance, add `flow` to the types of the eve-log."}
	}
	return err
}

func newDecoder(selectedSchema *atomic.Pointer[eventSchema], decodeFlow, decodeNetflow jsonlog.Decoder, names *flow.Names) jsonlog.Decoder {
	firewalls := tabular.Cache[flow.AssetID]{Compute: func(firewall string) flow.AssetID {
		return names.Assets.Pin(flow.Asset{Interface: strings.ToValidUTF8(firewall, "\uFFFD"), Role: "network_firewall"})
	}}
	var nameEvents nameDecoder
	return func(event *fastjson.Value, output *jsonlog.Output) (err error) {
		firewall := event.GetStringBytes("firewall_name")
		flowIndex := len(output.Flows)
		if firewall != nil {
			event = event.Get("event")
		}
		switch eventType, schema := cell.UnsafeString(event.GetStringBytes("event_type")), selectedSchema.Load(); {
		case schema == flowSchema && eventType == schema.eventType:
			err = decodeFlow(event, output)
		case schema == netflowSchema && eventType == schema.eventType:
			err = decodeNetflow(event, output)
		case eventType == flowSchema.eventType || eventType == netflowSchema.eventType:
			output.CountIgnored("flow that the other output also logs", 1)
		case isNameEvent(eventType):
			nameEvents.decodeEvent(eventType, event, output)
		default:
			output.CountIgnored("event of another type", 1)
		}
		if firewall != nil && len(output.Flows) > flowIndex {
			output.Flows[flowIndex].Observer = firewalls.Get(firewall)
		}
		return err
	}
}

func newRefiner(mapping *tabular.Mapping) tabular.Refiner {
	srcFlagsColumn := mapping.Header.FindColumn("tcptcpflagsts", "tcptcpflags")
	dstFlagsColumn := mapping.Header.FindColumn("tcptcpflagstc")
	actionColumn := mapping.Header.FindColumn("flowaction")
	sensors := mapping.NewAssetReader(func(lookup func(string) string) flow.Asset { return flow.Asset{Interface: lookup("host")} })
	return func(record *flow.Flow, row *cell.Row, _ []float32, output *source.Output) bool {
		if !tabular.ValidateEndpoints(record, output) {
			return false
		}
		record.Observer = sensors.Read(row).ID
		if record.Outcome == flow.Unanswered && string(row.Text(actionColumn)) == "drop" {
			record.Outcome = flow.Rejected
		}
		// Without a TCP session, for example for a single ACK, the flags are absent or zero.
		record.SrcFlags, record.DstFlags = parseHexFlags(row.Text(srcFlagsColumn)), parseHexFlags(row.Text(dstFlagsColumn))
		if record.SrcFlags|record.DstFlags == 0 {
			return true
		}
		record.Traits |= flow.HasFlags
		switch {
		case record.HasTraits(flow.OneWay):
		case record.DstFlags&^flow.ACK == flow.RST:
			record.Outcome = flow.Refused
		case (record.SrcFlags|record.DstFlags)&flow.SYN == 0 && record.SrcFlags&record.DstFlags&flow.ACK != 0:
			record.Traits |= flow.Continued
		}
		return true
	}
}

func parseHexFlags(text []byte) flow.TCPFlags {
	if len(text) == 0 {
		return 0
	}
	flags, _ := strconv.ParseUint(cell.UnsafeString(text), 16, 8)
	return flow.TCPFlags(flags)
}
