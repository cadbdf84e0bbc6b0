package suppress

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Traffic holds the attributes that a rule can match, for one flow or for a set of flows. A rule
// matches a set only if it matches every flow that the set could contain.
//
// It is stored as an array, so the fields of Traffic and Endpoint must not change.
type Traffic struct {
	_              struct{} `cbor:",toarray"`
	Client, Server Endpoint
	// FirstPort and LastPort bound the server port, if HasPort is set.
	HasPort             bool
	FirstPort, LastPort uint16
	// Domain is the name of the server, or empty if it is unknown.
	Domain string
}

// Endpoint is the client or server side of Traffic. A field is zero if it is unknown.
type Endpoint struct {
	_        struct{} `cbor:",toarray"`
	Network  netip.Prefix
	Workload string
	// VPC and Account are those of the other endpoint if this one has none, as an internet host does.
	VPC, Account flow.Scope
}

// DescribeFlow returns the attributes of f. hosts may be nil.
func DescribeFlow(f *flow.Flow, names *flow.Names, hosts *inventory.Inventory) Traffic {
	describe := func(host flow.Host, asset flow.AssetID) Endpoint {
		entry := hosts.Describe(host, names.Assets.Get(asset))
		endpoint := Endpoint{Workload: entry.Workload, VPC: flow.ScopeOf("", entry.VPC), Account: flow.ScopeOf(entry.Account, "")}
		if host.Scope.IsVPC() {
			endpoint.VPC = cmp.Or(endpoint.VPC, host.Scope)
		} else {
			endpoint.Account = cmp.Or(endpoint.Account, host.Scope)
		}
		if f.HasTraits(flow.HasAddrs) {
			address := host.Addr.IP()
			endpoint.Network = netip.PrefixFrom(address, address.BitLen())
		}
		return endpoint
	}
	client := describe(f.Client(), f.SrcAsset)
	server := describe(f.Server(), f.DstAsset)
	client.inheritScopes(&server)
	server.inheritScopes(&client)
	return Traffic{
		Client: client, Server: server, HasPort: f.HasTraits(flow.HasDstPort), FirstPort: f.DstPort, LastPort: f.DstPort,
		Domain: names.Domains.Get(f.Domain).Name,
	}
}

func (e *Endpoint) inheritScopes(other *Endpoint) {
	e.VPC = cmp.Or(e.VPC, other.VPC)
	e.Account = cmp.Or(e.Account, other.Account)
}

// widen makes t contain other.
func (t *Traffic) widen(other *Traffic) {
	t.Client.widen(&other.Client)
	t.Server.widen(&other.Server)
	t.HasPort = t.HasPort && other.HasPort
	t.FirstPort = min(t.FirstPort, other.FirstPort)
	t.LastPort = max(t.LastPort, other.LastPort)
	for t.Domain != "" && !flow.MatchDomain(t.Domain, other.Domain) {
		_, t.Domain, _ = strings.Cut(t.Domain, ".")
	}
}

func (e *Endpoint) widen(other *Endpoint) {
	for e.Network.IsValid() && (e.Network.Bits() > other.Network.Bits() || !e.Network.Contains(other.Network.Addr())) {
		e.Network, _ = e.Network.Addr().Prefix(e.Network.Bits() - 1) // below /0, the result is the zero prefix
	}
	e.Workload = keepIfEqual(e.Workload, other.Workload)
	e.VPC = keepIfEqual(e.VPC, other.VPC)
	e.Account = keepIfEqual(e.Account, other.Account)
}

// keepIfEqual returns a if it equals b, and otherwise the zero value.
func keepIfEqual[T comparable](a, b T) (common T) {
	if a == b {
		return a
	}
	return common
}

const (
	// maxExactEntries bounds the entries of a TrafficSet that describe one combination each.
	maxExactEntries = 4096
	// maxGroupsPerSide bounds its per-client groups, and its per-server groups.
	maxGroupsPerSide = 64
)

// TrafficSet describes any number of flows in bounded space. Beyond maxExactEntries, flows are
// merged into one range per client, then per server, and then into a single range. A rule that
// matches all entries therefore matches all flows. The zero value is empty.
type TrafficSet struct {
	// Entries is in insertion order.
	Entries []Traffic
	exact   map[Traffic]bool
	// groupIndexes holds positions in Entries: by client, by server, and under the zero prefix.
	groupIndexes [3]map[netip.Prefix]int
}

// Add adds traffic to the set.
func (s *TrafficSet) Add(traffic *Traffic) {
	if s.exact == nil {
		s.exact = make(map[Traffic]bool)
		s.groupIndexes = [3]map[netip.Prefix]int{{}, {}, {}}
	}
	if s.exact[*traffic] {
		return
	}
	if len(s.exact) < maxExactEntries {
		s.exact[*traffic] = true
		s.Entries = append(s.Entries, *traffic)
		return
	}
	for side, key := range [...]netip.Prefix{traffic.Client.Network, traffic.Server.Network, {}} {
		indexes := s.groupIndexes[side]
		if index, isFound := indexes[key]; isFound {
			s.Entries[index].widen(traffic)
			return
		}
		if len(indexes) < maxGroupsPerSide {
			indexes[key] = len(s.Entries)
			s.Entries = append(s.Entries, *traffic)
			return
		}
	}
}
