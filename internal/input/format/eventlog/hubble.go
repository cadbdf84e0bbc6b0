package eventlog

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// hubbleFlags lists the keys of the TCP flags from the least significant bit.
var hubbleFlags = strings.Fields("FIN SYN RST PSH ACK URG ECE CWR")

// hubbleProtocols maps a key that only events of one protocol have to that protocol.
var hubbleProtocols = []struct {
	key   string
	proto flow.Proto
}{
	{"l4.TCP.destination_port", flow.TCP}, {"l4.UDP.destination_port", flow.UDP}, {"l4.SCTP.destination_port", flow.SCTP},
	{"l4.ICMPv4", flow.ICMP}, {"l4.ICMPv4.type", flow.ICMP}, {"l4.ICMPv6.type", flow.ICMPv6},
}

// newHubbleDialect returns the dialect of Cilium Hubble's events, whose keys start with prefix. An
// event describes one packet that the datapath chose to report, so it has no counters.
func newHubbleDialect(prefix string) *tabular.Dialect {
	qualify := func(keys string) (names []string) {
		for key := range strings.FieldsSeq(keys) {
			names = append(names, prefix+key)
		}
		return names
	}
	optionalKeys := qualify(`Type is_reply node_name l4.ICMPv4 l4.ICMPv4.type l4.ICMPv6.type source.namespace source.pod_name source.workloads.name
		destination.namespace destination.pod_name destination.workloads.name l4.TCP.flags.` + strings.Join(hubbleFlags, " l4.TCP.flags."))
	keyPrefix := tabular.NormalizeName(prefix)
	return &tabular.Dialect{
		Name: "hubble",
		Matches: func(header *tabular.Header) bool {
			return header.CountColumns(keyPrefix+"verdict", keyPrefix+"ipsource", keyPrefix+"ipdestination") == 3
		},
		IsEventLog: true,
		Fields: map[tabular.Field][]string{
			tabular.Start: qualify("time"), tabular.Action: qualify("verdict"),
			tabular.Src: qualify("IP.source"), tabular.SrcPort: qualify("l4.TCP.source_port l4.UDP.source_port l4.SCTP.source_port"),
			tabular.Dst: qualify("IP.destination"), tabular.DstPort: qualify("l4.TCP.destination_port l4.UDP.destination_port l4.SCTP.destination_port"),
		},
		OptionalKeys: append(optionalKeys, "lost_events.num_events_lost"),
		Traits:       flow.OneWay,
		NewFilter:    func(mapping *tabular.Mapping) tabular.Filter { return newHubbleFilter(mapping, keyPrefix) },
		NewRefiner:   func(mapping *tabular.Mapping) tabular.Refiner { return newHubbleRefiner(mapping, keyPrefix) },
	}
}

// newHubbleFilter rejects socket and L7 events, which repeat the packet events.
func newHubbleFilter(mapping *tabular.Mapping, keyPrefix string) tabular.Filter {
	isPacketEvent := mapping.NewTypeFilter(keyPrefix+"type", "L3_L4")
	lostColumn := mapping.Header.FindColumn("losteventsnumeventslost")
	return func(row *cell.Row, output *source.Output) bool {
		if len(row.Text(lostColumn)) > 0 {
			output.AddNote("Coverage gap: Hubble lost events, so some traffic is missing.")
		}
		return isPacketEvent(row, output)
	}
}

func newHubbleRefiner(mapping *tabular.Mapping, keyPrefix string) tabular.Refiner {
	findColumn := func(name string) int { return mapping.Header.FindColumn(keyPrefix + tabular.NormalizeName(name)) }
	replyColumn := findColumn("is_reply")
	var protocolColumns, flagColumns []int
	for _, protocol := range hubbleProtocols {
		protocolColumns = append(protocolColumns, findColumn(protocol.key))
	}
	for _, flag := range hubbleFlags {
		flagColumns = append(flagColumns, findColumn("l4.TCP.flags."+flag))
	}
	nodes := newDeviceReader(mapping, keyPrefix+"nodename")
	srcPods := mapping.NewAssetReader(newPodDescriber(keyPrefix + "source"))
	dstPods := mapping.NewAssetReader(newPodDescriber(keyPrefix + "destination"))
	return func(record *flow.Flow, row *cell.Row, _ []float32, output *source.Output) bool {
		for i, column := range protocolColumns {
			if len(row.Text(column)) > 0 {
				record.Proto = hubbleProtocols[i].proto
				record.Traits |= flow.HasProto
				icmpType, _ := cell.ParseDigits(row.Text(column))
				record.SetICMPType(uint8(icmpType))
			}
		}
		for bit, column := range flagColumns {
			if cell.EqualFold(row.Text(column), "true") {
				record.SrcFlags |= 1 << bit
				record.Traits |= flow.HasFlags
			}
		}
		record.Observer = nodes.Read(row).ID
		record.SrcAsset = srcPods.Read(row).ID
		record.DstAsset = dstPods.Read(row).ID
		if record.Outcome != flow.Rejected && cell.EqualFold(row.Text(replyColumn), "true") {
			markReply(record)
		}
		return tabular.ValidateEndpoints(record, output)
	}
}

// markReply converts a packet from the server to a part of a bidirectional flow, which tells the
// stitcher which endpoint is the client.
func markReply(record *flow.Flow) {
	record.Reverse()
	record.Traits ^= flow.OneWay | flow.Partial
	record.Outcome = flow.Answered
	if record.DstFlags&^flow.ACK == flow.RST {
		record.Outcome = flow.Refused
	}
}

// newPodDescriber returns an asset describer for the endpoint whose keys start with keyPrefix.
// Hubble omits the workload of a pod on another node, which is then derived from the pod's name.
func newPodDescriber(keyPrefix string) func(lookup func(key string) string) flow.Asset {
	return func(lookup func(string) string) flow.Asset {
		namespace := lookup(keyPrefix + "namespace")
		pod := lookup(keyPrefix + "podname")
		workload := lookup(keyPrefix + "workloadsname")
		if pod == "" {
			return flow.Asset{}
		}
		return flow.Asset{Instance: path.Join(namespace, pod), Workload: path.Join(namespace, cmp.Or(workload, podSuffixPattern.ReplaceAllString(pod, "")))}
	}
}

// podSuffixPattern matches what Kubernetes appends to a workload's name to name a pod: a template
// hash and random characters, both from an alphabet without vowels, or a StatefulSet's ordinal.
var podSuffixPattern = regexp.MustCompile(`(-[b-df-hj-np-tv-xz24-9]{8,10})?-[b-df-hj-np-tv-xz24-9]{5}$|-\d+$`)
