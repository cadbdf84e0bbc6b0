package azure

import (
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Tuple layouts, as indexes into layouts.
const (
	layoutVNet = iota
	layoutNSG1
	layoutNSG2
)

const (
	endpointColumns = "time src dst sport dport proto direction "
	counterColumns  = " src_packets src_bytes dst_packets dst_bytes"
)

var layouts = [...][]string{
	layoutVNet: strings.Fields(endpointColumns + "state encryption" + counterColumns),
	layoutNSG1: strings.Fields(endpointColumns + "decision"),
	layoutNSG2: strings.Fields(endpointColumns + "decision state" + counterColumns),
}

// dialect describes a tuple: one connection event, with the counters accumulated since the
// previous event.
var dialect = &tabular.Dialect{Name: formatName, Traits: flow.Partial, Layer: flow.FrameBytes, NewRefiner: newRefiner}

func newRefiner(mapping *tabular.Mapping) tabular.Refiner {
	header := mapping.Header
	protoColumn := header.FindColumn("proto")
	directionColumn := header.FindColumn("direction")
	decisionColumn := header.FindColumn("decision")
	stateColumn := header.FindColumn("state")
	return func(record *flow.Flow, row *cell.Row, _ []float32, output *source.Output) bool {
		if !record.HasTraits(flow.HasAddrs) {
			output.SkipMalformed(record.Line, "no address", "", nil)
			return false
		}
		switch string(row.Text(protoColumn)) {
		case "T":
			record.Proto = flow.TCP
			record.Traits |= flow.HasProto
		case "U":
			record.Proto = flow.UDP
			record.Traits |= flow.HasProto
		}
		switch string(row.Text(directionColumn)) {
		case "O":
			record.Side = flow.AtSrc
		case "I":
			record.Side = flow.AtDst
		}
		if record.Packets() == 0 { // zero counters mean that the traffic was not counted
			record.Traits &^= flow.HasPackets | flow.HasBytes
			record.Outcome = flow.Unknown
		}
		switch flowState := string(row.Text(stateColumn)); {
		case flowState == "D" || string(row.Text(decisionColumn)) == "D":
			record.Outcome = flow.Rejected
		case flowState == "C" || flowState == "E":
			record.Traits |= flow.Continued | flow.HasDuration
		case flowState == "B":
			record.Traits |= flow.HasDuration
		case stateColumn >= 0:
			output.SkipMalformed(record.Line, "bad flow state", "state", row.Text(stateColumn))
			return false
		}
		return true
	}
}

// describeObserver returns the asset of an interface within one flow log. key holds the MAC
// address, the log's resource ID and the target's resource ID, separated by newlines. The log is
// part of the identity because several logs may each record all traffic of one interface.
func describeObserver(key string, names *flow.Names) tabular.ScopedAsset {
	parts := strings.Split(strings.ToLower(strings.ToValidUTF8(key, "\uFFFD")), "\n")
	mac := parts[0]
	log := parts[1]
	target := parts[2]
	asset := flow.Asset{
		Account:   extractResourceName(target, "subscriptions"),
		Subnet:    extractResourceName(target, "subnets"),
		Interface: strings.ToUpper(mac),
	}
	if network := extractResourceName(target, "virtualnetworks"); network != "" {
		asset.VPC = asset.Account + "/" + extractResourceName(target, "resourcegroups") + "/" + network
	}
	if flowLog := extractResourceName(log, "flowlogs"); flowLog != "" {
		asset.Tags = "flow-log=" + flowLog
	} else if group := extractResourceName(log, "networksecuritygroups"); group != "" {
		asset.Tags = "nsg=" + group
	}
	return tabular.ScopedAsset{ID: names.Assets.Add(asset), Scope: flow.ScopeOf(asset.Account, asset.VPC)}
}

// extractResourceName returns the path segment that follows kind in the resource ID id.
func extractResourceName(id, kind string) string {
	_, rest, _ := strings.Cut(id, "/"+kind+"/")
	name, _, _ := strings.Cut(rest, "/")
	return name
}
