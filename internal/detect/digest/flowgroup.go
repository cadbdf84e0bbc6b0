package digest

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/flowsieve/flowsieve/internal/base/hashtable"
	"github.com/flowsieve/flowsieve/internal/base/radix"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// FlowGroup aggregates the flows of one edge that have the same flow class and attack label.
// Attribution matches its first flow on behalf of all of them.
type FlowGroup struct {
	// Flow is the flow that started first. If its Line is 0, it is synthetic: the mean of the edge's
	// flows.
	flow.Flow
	Class flow.LabelID `column:"Class"`
	// FlowCount counts the flows, and ByteCount their bytes, scaled up where packets were sampled.
	FlowCount int64  `column:"Flows"`
	ByteCount uint64 `column:"Volume"`
	// LastStart and LastEnd are the latest start and end, in Unix nanoseconds.
	LastStart int64 `column:"Last"`
	LastEnd   int64 `column:"Until"`
}

// NewFlowGroup returns the group that contains only f.
func NewFlowGroup(f *flow.Flow, class flow.LabelID) FlowGroup {
	return FlowGroup{
		Flow:      *f,
		Class:     class,
		FlowCount: 1,
		ByteCount: f.Bytes() * uint64(max(1, f.Sampling)),
		LastStart: f.Start,
		LastEnd:   f.End,
	}
}

// IsObserved reports whether the group's flow came from the input, rather than being synthetic.
func (s *FlowGroup) IsObserved() bool { return s.Line != 0 }

// groupShardCount keeps contention low on a few dozen CPUs.
const groupShardCount = 64

// flowGrouper builds the flow groups for a completed summary. Its add method is safe for concurrent use.
type flowGrouper struct {
	// keptEdges holds the hashes of a sampled summary's edges, or is nil.
	keptEdges *edgeHashSet
	shards    [groupShardCount]groupShard
}

type groupShard struct {
	mu     sync.Mutex
	groups []FlowGroup
	// indexByHash maps a group's hash to its index. A collision occurs in about one full window in a
	// billion.
	indexByHash hashtable.Table[uint64, int32]
	_           cpu.CacheLinePad
}

type edgeHashSet = hashtable.Table[uint64, bool]

// listKeptEdges returns [flowGrouper.keptEdges].
func listKeptEdges(hourly *summary.Summary) *edgeHashSet {
	edges := hourly.Edges()
	if !hourly.IsSampled() {
		return nil
	}
	keptEdges := new(edgeHashSet)
	keptEdges.Grow(len(edges))
	for i := range edges {
		keptEdges.Set(edges[i].Hash(), true)
	}
	return keptEdges
}

// newFlowGrouper returns an empty grouper with capacity for about groupCount groups.
func newFlowGrouper(keptEdges *edgeHashSet, groupCount int) *flowGrouper {
	g := &flowGrouper{keptEdges: keptEdges}
	for i := range g.shards {
		g.shards[i].groups = make([]FlowGroup, 0, groupCount/groupShardCount)
		g.shards[i].indexByHash.Grow(groupCount / groupShardCount)
	}
	return g
}

// estimateGroupCount allows for the edges of hourly that have several classes of flows.
func estimateGroupCount(hourly *summary.Summary) int { return len(hourly.Edges()) * 3 / 2 }

func hasEdge(f *flow.Flow) bool { return f.Traits&(flow.HasAddrs|flow.Tunnel) == flow.HasAddrs }

// add merges other into the group of its edge and classes.
func (g *flowGrouper) add(other *FlowGroup) {
	key := summary.KeyOf(&other.Flow)
	edgeHash := key.Hash()
	if !hasEdge(&other.Flow) || g.keptEdges != nil && !g.keptEdges.Get(edgeHash) {
		return
	}
	hash := summary.MixHash(edgeHash, uint64(other.Class)<<8|uint64(summary.ClassifyFlow(&other.Flow)))
	shard := &g.shards[hash%groupShardCount]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if index := shard.indexByHash.Find(hash); index != nil {
		shard.groups[*index].merge(other)
		return
	}
	shard.indexByHash.Set(hash, int32(len(shard.groups)))
	shard.groups = append(shard.groups, *other)
}

func (s *FlowGroup) merge(other *FlowGroup) {
	if compareFlows(&other.Flow, &s.Flow) < 0 {
		s.Flow = other.Flow
	}
	s.FlowCount += other.FlowCount
	s.ByteCount += other.ByteCount
	s.LastStart = max(s.LastStart, other.LastStart)
	s.LastEnd = max(s.LastEnd, other.LastEnd)
}

// listGroups returns a copy of the groups, in time order.
func (g *flowGrouper) listGroups() []FlowGroup {
	var groups []*FlowGroup
	for i := range g.shards {
		for j := range g.shards[i].groups {
			groups = append(groups, &g.shards[i].groups[j])
		}
	}
	order := make([]radix.Entry, len(groups))
	for i, group := range groups {
		order[i] = radix.Entry{Key: radix.SignedKey(group.Start), Index: int32(i)}
	}
	radix.Sort(order)
	for start, end := 0, 0; start < len(order); start = end {
		for end < len(order) && order[end].Key == order[start].Key {
			end++
		}
		slices.SortFunc(order[start:end], func(left, right radix.Entry) int {
			return compareFlows(&groups[left.Index].Flow, &groups[right.Index].Flow)
		})
	}
	sortedGroups := make([]FlowGroup, len(order))
	for i, entry := range order {
		sortedGroups[i] = *groups[entry.Index]
	}
	return sortedGroups
}

// synthesizeGroup returns the single group that edge e would have if all its flows were equal.
func synthesizeGroup(e *summary.Edge, w flow.Window, assets map[summary.AssetKey]flow.AssetID) FlowGroup {
	var hour int64
	if w != flow.UntimedWindow {
		hour = w.Start()
	}
	toNanos := func(second uint32) int64 { return hour + int64(second)*int64(time.Second) }
	n := uint64(max(1, e.ConnectionCount))
	f := flow.Flow{
		Start:      toNanos(uint32(e.FirstStart)),
		End:        toNanos(uint32(e.FirstStart) + e.MaxFlowSeconds),
		Src:        e.Client.Addr,
		SrcScope:   e.Client.Scope,
		SrcAsset:   assets[e.ClientAsset],
		SrcPackets: e.ClientPackets / n,
		SrcBytes:   e.ClientBytes / n,
		Dst:        e.Server.Addr,
		DstScope:   e.Server.Scope,
		DstAsset:   assets[e.ServerAsset],
		DstPackets: e.ServerPackets / n,
		DstBytes:   e.ServerBytes / n,
		DstPort:    e.Port,
		Proto:      e.Proto,
		Traits:     e.Traits,
		Outcome:    flow.Answered,
		Domain:     e.DomainKey,
	}
	if e.FailedCount > 0 {
		f.Outcome = flow.Rejected
	}
	return FlowGroup{
		Flow:      f,
		FlowCount: int64(n),
		ByteCount: e.ClientBytes + e.ServerBytes,
		LastStart: toNanos(uint32(e.LastStart)),
		LastEnd:   toNanos(e.LastEnd),
	}
}

// selectIrreplaceableGroups returns the groups of the edges that [synthesizeGroup] cannot
// reproduce. Findings match flows by class, but attacks rarely mix short or slow flows with
// others on one edge, so those two classes are ignored on mixed edges.
func (d *Digest) selectIrreplaceableGroups() []FlowGroup {
	groups := make(map[summary.Key][]*FlowGroup, len(d.FlowGroups))
	for i := range d.FlowGroups {
		key := summary.KeyOf(&d.FlowGroups[i].Flow)
		groups[key] = append(groups[key], &d.FlowGroups[i])
	}
	edges := d.Summary.Edges()
	for i := range edges {
		synthetic := synthesizeGroup(&edges[i], d.Window(), nil)
		edgeGroups := groups[edges[i].Key]
		var ignoredClasses summary.FlowClass
		if len(edgeGroups) > 1 {
			ignoredClasses = summary.ShortFlow | summary.SlowFlow
		}
		isUniform := !edges[i].UnmatchedReply
		for _, s := range edgeGroups {
			isUniform = isUniform && s.Class == 0 && (summary.ClassifyFlow(&s.Flow)^summary.ClassifyFlow(&synthetic.Flow))&^ignoredClasses == 0
			synthetic.FlowCount -= s.FlowCount
		}
		if isUniform && synthetic.FlowCount == 0 {
			delete(groups, edges[i].Key)
		}
	}
	return slices.DeleteFunc(slices.Clone(d.FlowGroups), func(s FlowGroup) bool { return groups[summary.KeyOf(&s.Flow)] == nil })
}

// addSyntheticGroups adds a synthetic group for each edge that has no group.
func (d *Digest) addSyntheticGroups(assets map[summary.AssetKey]flow.AssetID) {
	coveredSet := make(map[summary.Key]bool, len(d.FlowGroups))
	for i := range d.FlowGroups {
		coveredSet[summary.KeyOf(&d.FlowGroups[i].Flow)] = true
	}
	edges := d.Summary.Edges()
	for i := range edges {
		if !coveredSet[edges[i].Key] {
			d.FlowGroups = append(d.FlowGroups, synthesizeGroup(&edges[i], d.Window(), assets))
		}
	}
}
