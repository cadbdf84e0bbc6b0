// Package anomaly builds findings from the flows that a model flagged and that match no behavior
// finding.
//
// A flagged flow is only evidence. Flows are grouped by a common host or, failing that, by port
// or by cluster in latent space. A group is serious only if several independent signals agree.
package anomaly

import (
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// minHostFlows is the number of flagged flows from which a host gets its own group. The
	// false-positive rate alone gives any busy host a few.
	minHostFlows = 10
	// maxGroups bounds the number of groups. Flows that would need another go to the scattered
	// group.
	maxGroups = 4096
	// hostCounterCount is the size of the sketch that counts flagged flows by host.
	hostCounterCount = 1 << 18
)

// FlaggedFlow is a flow that raised an alert.
type FlaggedFlow struct {
	*flow.Flow
	model.Prediction
	// Weight is the number of flows that it represents: 1 unless it is from a sample.
	Weight int
	// Row holds the model's features for the flow.
	Row []float32
	// Cluster is the flow's 1-based cluster in latent space, or 0 for noise.
	Cluster int32
}

// Settings configures a [Grouper].
type Settings struct {
	Model *model.Model
	// FlowCount is the number of flows in the input, flagged or not.
	FlowCount int64
	// TrustedBaseline is set if the model was trained on a baseline that the user supplied.
	TrustedBaseline bool
	// BehaviorFindings are the findings of the behavior detectors.
	BehaviorFindings []finding.Finding
	Home             flow.HomeNetworks
	Names            *flow.Names
	Inventory        *inventory.Inventory
}

// Grouper groups flagged flows in two passes, each in window order: first Count, then Add. It is
// not safe for concurrent use.
type Grouper struct {
	Settings
	clientCounts, serverCounts []int
	groupIndexes               map[groupKey]int
	groups                     []*group
}

// groupKey holds what the flows of a group have in common. The zero value is the key of the
// scattered group.
type groupKey struct {
	// network is an internal host, or the subnet of an external host.
	network flow.Host
	role    hostRole
	port    uint16
	proto   flow.Proto
	class   int32
	cluster int32
}

type hostRole uint8

const (
	roleNone hostRole = iota
	roleClient
	roleServer
)

// NewGrouper returns an empty grouper.
func NewGrouper(settings Settings) *Grouper {
	return &Grouper{
		Settings:     settings,
		clientCounts: make([]int, hostCounterCount),
		serverCounts: make([]int, hostCounterCount),
		groupIndexes: map[groupKey]int{{}: 0},
		groups:       []*group{{}},
	}
}

// aggregateHost masks an external host to its /24 or /64, because an external service often has
// several addresses in one subnet.
func (g *Grouper) aggregateHost(host flow.Host) flow.Host {
	switch {
	case g.Home.Contains(host.Addr):
	case host.Addr.IP().Is4():
		clear(host.Addr[15:])
	default:
		clear(host.Addr[8:])
	}
	return host
}

// findCounters returns the counters of f's client and server. If f has no addresses, its
// protocol and port identify the server.
func (g *Grouper) findCounters(f *flow.Flow) (sent, received *int) {
	from := summary.HashHost(g.aggregateHost(f.Client()))
	to := summary.HashHost(g.aggregateHost(f.Server()))
	if !f.HasTraits(flow.HasAddrs) {
		to = summary.MixHash(uint64(f.Proto), uint64(f.DstPort))
	}
	return &g.clientCounts[from%hostCounterCount], &g.serverCounts[to%hostCounterCount]
}

// Count adds f to the counters of its hosts.
func (g *Grouper) Count(f *FlaggedFlow) {
	sent, received := g.findCounters(f.Flow)
	*sent += f.Weight
	*received += f.Weight
}

// Add adds f to a group, and returns the group's index.
func (g *Grouper) Add(f *FlaggedFlow) int {
	key := g.computeKey(f)
	groupIndex, isFound := g.groupIndexes[key]
	if !isFound && len(g.groups) < maxGroups {
		groupIndex = len(g.groups)
		g.groupIndexes[key] = groupIndex
		g.groups = append(g.groups, &group{groupKey: key})
	}
	g.groups[groupIndex].add(f, g.Home)
	return groupIndex
}

// shouldGroupByClient compares the flagged flow counts of f's client and server. It prefers the
// internal endpoint, or else the client, unless the other endpoint has twice the count.
func (g *Grouper) shouldGroupByClient(f *flow.Flow, sent, received int) bool {
	if g.Home.Contains(f.Dst) && !g.Home.Contains(f.Src) {
		return sent/2 >= received
	}
	return sent > received/2
}

func (g *Grouper) computeKey(f *FlaggedFlow) groupKey {
	key := groupKey{class: max(table.Benign, f.Class)}
	sent, received := g.findCounters(f.Flow)
	switch hasFrequentHost := f.HasTraits(flow.HasAddrs) && max(*sent, *received) >= minHostFlows; {
	case hasFrequentHost && g.shouldGroupByClient(f.Flow, *sent, *received):
		key.network = g.aggregateHost(f.Client())
		key.role = roleClient
	case hasFrequentHost:
		key.network = g.aggregateHost(f.Server())
		key.role = roleServer
	case key.class != table.Benign:
	case f.HasTraits(flow.HasProto) && f.DstPort != 0 && *received >= minHostFlows:
		key.port = f.DstPort
		key.proto = f.Proto
	default:
		key.cluster = f.Cluster
	}
	return key
}
