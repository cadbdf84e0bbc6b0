package incident

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// maxExactHosts is the number of sources or targets up to which their count is exact. Above it,
	// the error is about 0.5%.
	maxExactHosts     = 1 << 17
	maxExactHostPairs = 1 << 14
	// maxListLength bounds an incident's lists, and maxTimelinePeriods its timeline.
	maxListLength      = 20
	maxTimelinePeriods = 48
)

// accumulator aggregates the flows of one finding.
type accumulator struct {
	finding.Finding
	trafficCounts
	// suppressedBy is one more than the highest index of a rule that suppressed one of its flows, or
	// 0.
	suppressedBy int
	// queriedDomain is the domain of all its queries, if they have only one. Rules apply it to its
	// DNS flows, which have no domain of their own.
	queriedDomain flow.DomainKey
	// With [Settings.TrackExtents], traffic describes the flows and suppressedPart aggregates the
	// suppressed ones. It replaces an accumulator without flows, and isFullySuppressed then marks it.
	traffic           suppress.TrafficSet
	suppressedPart    *accumulator
	isFullySuppressed bool

	// novelFlowCount sums the counts of [Builder.AddNovel].
	novelFlowCount float64

	traits              flow.Traits
	firstStart, lastEnd int64
	sources, targets    keyCounter[flow.Host]
	ports               keyCounter[uint16]
	domains             keyCounter[flow.DomainKey]
	protocols           keyCounter[flow.Proto]
	classes             keyCounter[string]
	hostPairs           keyCounter[hostPair]
	assets              map[flow.Host]flow.AssetID
	timeline            *Timeline
}

type hostPair struct{ client, server flow.Host }

func (l hostPair) compare(other hostPair) int {
	return cmp.Or(l.client.Compare(other.client), l.server.Compare(other.server))
}

func newAccumulator(f finding.Finding) *accumulator {
	return &accumulator{
		Finding:       f,
		queriedDomain: findCommonDomain(f.Queries),
		firstStart:    math.MaxInt64,
		lastEnd:       math.MinInt64,
		sources:       newKeyCounter(maxExactHosts, summary.HashHost),
		targets:       newKeyCounter(maxExactHosts, summary.HashHost),
		hostPairs: newKeyCounter(maxExactHostPairs, func(l hostPair) uint64 {
			return summary.MixHash(summary.HashHost(l.client), summary.HashHost(l.server))
		}),
		ports:     newKeyCounter[uint16](math.MaxInt, nil),
		domains:   newKeyCounter(maxExactHosts, func(key flow.DomainKey) uint64 { return summary.MixHash(key.Uint64(), 0) }),
		protocols: newKeyCounter[flow.Proto](math.MaxInt, nil),
		classes:   newKeyCounter[string](math.MaxInt, nil),
		assets:    make(map[flow.Host]flow.AssetID),
		timeline:  NewTimeline(maxTimelinePeriods, time.Second),
	}
}

// findCommonDomain returns the domain of flows if they all have the same, and otherwise zero.
func findCommonDomain(flows []flow.Flow) flow.DomainKey {
	if len(flows) == 0 || slices.ContainsFunc(flows, func(f flow.Flow) bool { return f.Domain != flows[0].Domain }) {
		return flow.DomainKey{}
	}
	return flows[0].Domain
}

// isEmpty reports whether neither a flow nor a DNS query was added.
func (acc *accumulator) isEmpty() bool { return acc.flows == 0 && len(acc.sources.counts) == 0 }

func (acc *accumulator) add(f *WeightedFlow, names *flow.Names) {
	counts := trafficCounts{flows: f.FlowCount, bytes: f.ByteCount}
	acc.trafficCounts = acc.plus(counts)
	acc.traits |= f.Traits
	if f.HasTraits(flow.HasTime) {
		acc.firstStart = min(acc.firstStart, f.Start)
		acc.lastEnd = max(acc.lastEnd, f.LastEnd)
		acc.addToTimeline(f)
	}
	if f.HasTraits(flow.HasAddrs) {
		acc.sources.add(f.Client(), counts)
		targetCounts := counts
		if f.Outcome >= flow.Refused {
			targetCounts.reply = f.Outcome
		}
		if f.FlowCount > 0 || f.Dst != (flow.Addr{}) { // a query log may not identify the resolver
			acc.targets.add(f.Server(), targetCounts)
		}
		if f.FlowCount > 0 {
			acc.hostPairs.add(hostPair{f.Client(), f.Server()}, targetCounts)
		}
		acc.recordAsset(f.Client(), f.SrcAsset, names)
		acc.recordAsset(f.Server(), f.DstAsset, names)
	}
	if f.HasTraits(flow.HasDstPort) && (f.Proto.HasPorts() || !f.HasTraits(flow.HasProto)) {
		acc.ports.add(f.DstPort, counts)
	}
	if f.HasTraits(flow.HasProto) {
		acc.protocols.add(f.Proto, counts)
	}
	if f.Domain != (flow.DomainKey{}) {
		acc.domains.add(f.Domain, counts)
	}
	if f.Class != "" {
		acc.classes.add(f.Class, counts)
	}
}

// addToTimeline counts the representative flow at its start. Of the others only
// the time range is known, so they are spread evenly over it.
func (acc *accumulator) addToTimeline(f *WeightedFlow) {
	if f.FlowCount == 0 {
		return
	}
	acc.timeline.Add(f.Start, 1)
	otherCount := f.FlowCount - 1
	span := f.LastStart - f.Start
	const maxPointCount = 20 * maxTimelinePeriods // bounds the rounding error of a period to about 5%
	pointCount := min(otherCount, 1+span/int64(time.Second), maxPointCount)
	for i := range pointCount {
		start := f.Start + span*(i+1)/pointCount
		acc.timeline.Add(start, otherCount*(i+1)/pointCount-otherCount*i/pointCount)
	}
}

// recordAsset stores the asset of host. If records disagree, as when an address is reused, the
// choice depends on the assets' values and not on their order.
func (acc *accumulator) recordAsset(host flow.Host, asset flow.AssetID, names *flow.Names) {
	if asset == 0 {
		return
	}
	existingAssetID, ok := acc.assets[host]
	if existingAssetID == asset || !ok && len(acc.assets) >= maxExactHosts {
		return
	}
	a := names.Assets.Get(asset)
	b := names.Assets.Get(existingAssetID)
	if !ok || cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.Interface, b.Interface)) > 0 {
		acc.assets[host] = asset
	}
}

// ID returns the ID of a finding's incident. IDs are stored, so the computation must never
// change.
func ID(f *finding.Finding) string {
	key := slices.Concat([]byte(f.Kind), []byte{0}, f.PrimaryHost.Addr[:])
	key = binary.BigEndian.AppendUint32(key, uint32(f.PrimaryHost.Scope))
	key = binary.BigEndian.AppendUint64(key, uint64(f.FirstWindow))
	sum := xxh3.Hash128(append(key, f.Variant...)).Bytes()
	return hex.EncodeToString(sum[:])
}

func (acc *accumulator) buildIncident(settings *Settings) Incident {
	in := Incident{
		ID:            ID(&acc.Finding),
		Kind:          acc.Kind,
		Severity:      acc.Severity,
		Technique:     acc.Technique,
		SourceCount:   acc.sources.countDistinct(),
		TargetCount:   acc.targets.countDistinct(),
		Ports:         acc.ports.selectTop(maxListLength, cmp.Compare),
		PortCount:     acc.ports.countDistinct(),
		Flows:         acc.flows,
		Timeline:      acc.timeline.Periods(),
		Score:         acc.Score.Total(),
		Contributions: acc.Score,
	}
	if acc.traits&flow.HasTime != 0 {
		in.FirstSeen, in.LastSeen = time.Unix(0, acc.firstStart).UTC(), time.Unix(0, acc.lastEnd).UTC()
	}
	if acc.traits&flow.HasBytes != 0 {
		in.Bytes = &acc.bytes
	}
	acc.describe(&in)
	acc.listProtocols(&in)
	for _, class := range acc.classes.selectTop(1, cmp.Compare) {
		if 2*acc.classes.counts[class].flows >= acc.flows {
			in.Class = class
		}
	}
	compareDomains := func(a, b flow.DomainKey) int { return cmp.Compare(a.Uint64(), b.Uint64()) }
	for _, key := range acc.domains.selectTop(maxListLength, compareDomains) {
		in.Domains = append(in.Domains, settings.Names.Domains.Get(key).Name)
	}
	in.DomainCount = acc.domains.countDistinct()
	in.Sources = acc.listHosts(&in, &acc.sources, settings)
	in.Targets = acc.listHosts(&in, &acc.targets, settings)
	for _, l := range acc.hostPairs.selectTop(maxListLength, hostPair.compare) {
		count := acc.hostPairs.counts[l]
		in.Links = append(in.Links, Link{l.client.Addr.String(), l.server.Addr.String(), count.flows, count.bytes})
	}
	if settings.Command != nil && acc.PrimaryHost != (flow.Host{}) {
		in.Command = settings.Command(acc.selectSearchHost().Addr.IP())
	}
	return in
}

func (acc *accumulator) listProtocols(in *Incident) {
	var names []string
	for _, proto := range acc.protocols.selectTop(maxListLength, cmp.Compare) {
		names = append(names, proto.String())
	}
	if len(names) > 0 {
		in.Protocol = names[0]
	}
	if len(names) > 1 {
		in.Protocols = names
	}
}

// selectSearchHost returns the host to investigate: an internal source if there is one, even
// where the primary host is the victim.
func (acc *accumulator) selectSearchHost() flow.Host {
	if len(acc.InternalSources) == 0 || slices.Contains(acc.InternalSources, acc.PrimaryHost) {
		return acc.PrimaryHost
	}
	return acc.InternalSources[0]
}

// listHosts returns the addresses of the top hosts, and appends their descriptions
// to in.Hosts.
func (acc *accumulator) listHosts(in *Incident, hosts *keyCounter[flow.Host], settings *Settings) []string {
	var addresses []string
	for _, host := range hosts.selectTop(maxListLength, flow.Host.Compare) {
		entry := settings.Inventory.Describe(host, settings.Names.Assets.Get(acc.assets[host]))
		description := Host{Address: host.Addr.String(), Name: entry.Name, Asset: entry.Asset}
		addresses = append(addresses, description.Address)
		if description != (Host{Address: description.Address}) && !slices.Contains(in.Hosts, description) {
			in.Hosts = append(in.Hosts, description)
		}
	}
	return addresses
}
