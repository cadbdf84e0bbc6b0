package scorecard

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// networkTruth describes the attacks in one real network.
type networkTruth struct {
	// Home is its public IPv4 range, if it has one.
	Home    netip.Prefix  `json:"home"`
	Attacks []attackTruth `json:"attacks"`
}

// attackTruth selects the flows of one attack. An empty field matches every flow.
type attackTruth struct {
	ID       string   `json:"id"`
	Sources  []subnet `json:"src"`
	Targets  []subnet `json:"dst"`
	Ports    []uint16 `json:"ports"`
	MinPort  uint16   `json:"min_port"`
	Protocol string   `json:"proto"`
	// Start and End are prefixes of RFC 3339 times in UTC.
	Start string `json:"start"`
	End   string `json:"end"`
	// Scored is false for traffic that is neither an attack to find nor benign.
	Scored *bool `json:"scored"`
}

// subnet is a prefix that may be written as one address.
type subnet struct{ prefix netip.Prefix }

// UnmarshalText parses an address or a prefix.
func (s *subnet) UnmarshalText(text []byte) error {
	addr, err := netip.ParseAddr(string(text))
	if err != nil {
		return s.prefix.UnmarshalText(text)
	}
	s.prefix = netip.PrefixFrom(addr, addr.BitLen())
	return nil
}

// readNetworkTruths returns a layer without flows for each network in the file, sorted by name.
func readNetworkTruths(path string) (layers []layer, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var truths map[string]networkTruth
	err = json.Unmarshal(text, &truths)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, name := range slices.Sorted(maps.Keys(truths)) {
		layers = append(layers, layer{networkTruth: truths[name], name: name})
	}
	return layers, nil
}

func (a *attackTruth) isScored() bool { return a.Scored == nil || *a.Scored }

func (a *attackTruth) containsFlow(f *flow.Flow) bool {
	matchesAddr := func(subnets []subnet, addr flow.Addr) bool {
		return len(subnets) == 0 || slices.ContainsFunc(subnets, func(s subnet) bool { return s.prefix.Contains(addr.IP()) })
	}
	matchesService := (len(a.Ports) == 0 || slices.Contains(a.Ports, f.DstPort)) && f.DstPort >= a.MinPort &&
		(a.Protocol == "" || a.Protocol == f.Proto.String())
	if !matchesService || !matchesAddr(a.Sources, f.Src) || !matchesAddr(a.Targets, f.Dst) {
		return false
	}
	start := time.Unix(0, f.Start).UTC().Format(time.RFC3339)
	return start >= a.Start && (a.End == "" || start <= a.End)
}

// listAttacks returns the attacks that f belongs to.
func (n *networkTruth) listAttacks(f *flow.Flow) (attacks []*attackTruth) {
	for i := range n.Attacks {
		if n.Attacks[i].containsFlow(f) {
			attacks = append(attacks, &n.Attacks[i])
		}
	}
	return attacks
}
