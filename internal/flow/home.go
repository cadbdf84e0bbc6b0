package flow

import (
	"net/netip"
	"slices"

	"github.com/gaissmai/bart"
)

// HomeNetworks is the set of internal networks: the private ranges plus any configured networks.
// The zero value contains only the private ranges.
type HomeNetworks struct{ extraNetworks *bart.Lite }

// NewHomeNetworks returns the union of the private ranges and networks.
func NewHomeNetworks(networks []netip.Prefix) HomeNetworks {
	if len(networks) == 0 {
		return HomeNetworks{}
	}
	extraNetworks := new(bart.Lite)
	for _, network := range networks {
		extraNetworks.Insert(network)
	}
	return HomeNetworks{extraNetworks}
}

// Contains reports whether addr is internal. Multicast, broadcast and link-local addresses are
// internal, because their traffic never leaves the network.
func (h HomeNetworks) Contains(addr Addr) bool {
	return !addr.IsPublic() || h.extraNetworks != nil && h.extraNetworks.Contains(addr.IP())
}

// HasPublicNetworks reports whether any network was added to the private ranges.
func (h HomeNetworks) HasPublicNetworks() bool { return h.extraNetworks != nil }

// Networks returns the configured networks in sorted order.
func (h HomeNetworks) Networks() []netip.Prefix {
	if h.extraNetworks == nil {
		return nil
	}
	return slices.Collect(h.extraNetworks.AllSorted())
}
