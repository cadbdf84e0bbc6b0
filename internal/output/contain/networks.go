package contain

import (
	"math"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// maxListedNetworks keeps a draft reviewable. Nearby addresses are merged to stay within it.
	maxListedNetworks = 128
	// Merged networks that fill this share of their covering network, as in a sweep, are replaced by it.
	minCoverShare = 0.25
	// maxPendingNetworks bounds the memory of a networkSet.
	maxPendingNetworks = 4096
)

// privateNetworks are internal everywhere.
var privateNetworks = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("fc00::/7"), netip.MustParsePrefix("fe80::/10"),
}

// networkSet covers addresses of one family with a bounded number of networks. The result is
// independent of the order of the addresses.
type networkSet struct {
	networks []netip.Prefix
	// Addresses that differ only in their last mergedBits bits share a network.
	mergedBits int
}

func (s *networkSet) add(address netip.Addr) {
	if len(s.networks) > 0 && s.networks[len(s.networks)-1].Contains(address) {
		return
	}
	s.networks = append(s.networks, netip.PrefixFrom(address, address.BitLen()))
	if len(s.networks) == maxPendingNetworks {
		s.merge(maxListedNetworks)
	}
}

// merge sorts the networks, and joins the nearest until at most limit remain.
func (s *networkSet) merge(limit int) {
	slices.SortFunc(s.networks, netip.Prefix.Compare)
	for {
		merged := s.networks[:1]
		for _, network := range s.networks[1:] {
			last := &merged[len(merged)-1]
			cover := findCover(*last, network)
			if cover == *last || cover.Addr().BitLen()-cover.Bits() <= s.mergedBits {
				*last = cover
			} else {
				merged = append(merged, network)
			}
		}
		s.networks = merged
		if len(merged) <= limit {
			return
		}
		s.mergedBits++
	}
}

// findCover returns the smallest network that contains a and b.
func findCover(a, b netip.Prefix) netip.Prefix {
	for a.Bits() > b.Bits() || !a.Contains(b.Addr()) {
		a = netip.PrefixFrom(a.Addr(), a.Bits()-1).Masked()
	}
	return a
}

// listNetworks returns networks that contain every address. s must not be empty.
func (s *networkSet) listNetworks() []netip.Prefix {
	s.merge(maxListedNetworks)
	cover := findCover(s.networks[0], s.networks[len(s.networks)-1])
	coveredShare := 0.0
	for _, network := range s.networks {
		coveredShare += math.Ldexp(1, cover.Bits()-network.Bits())
	}
	if s.mergedBits > 0 && coveredShare >= minCoverShare {
		return []netip.Prefix{cover}
	}
	return s.networks
}

// endpointSet holds the clients or the servers of a block.
type endpointSet struct{ internal, external networkSet }

func (s *endpointSet) add(address flow.Addr, home flow.HomeNetworks) {
	if home.Contains(address) {
		s.internal.add(address.IP())
	} else {
		s.external.add(address.IP())
	}
}

// listNetworks returns sorted networks that contain every address. However widely the external
// addresses are merged, they add no internal network.
func (s *endpointSet) listNetworks(home flow.HomeNetworks) []netip.Prefix {
	var builder netipx.IPSetBuilder
	addNetworks := func(set *networkSet) {
		if len(set.networks) > 0 {
			for _, network := range set.listNetworks() {
				builder.AddPrefix(network)
			}
		}
	}
	addNetworks(&s.external)
	for _, network := range slices.Concat(privateNetworks, home.Networks()) {
		builder.RemovePrefix(network)
	}
	addNetworks(&s.internal)
	set, _ := builder.IPSet() // fails only for an invalid network
	return set.Prefixes()
}
