package filter

import "net/netip"

// ListRequiredNetworks returns networks such that each matching flow has an address in one of them.
// It prefers single addresses, and returns nil if f requires no network with at most maxHostBits.
func (f *Filter) ListRequiredNetworks(maxHostBits int) []netip.Prefix {
	for _, hostBits := range []int{0, maxHostBits} {
		if collector := (&networkCollector{maxHostBits: hostBits}); !f.MayMatch(collector) {
			return collector.networks
		}
	}
	return nil
}

// networkCollector is the [Statistics] of all flows outside the small networks that it is asked about.
type networkCollector struct {
	maxHostBits int
	networks    []netip.Prefix
}

func (c *networkCollector) MayContainAddress(_ string, network netip.Prefix) bool {
	if network.Addr().BitLen()-network.Bits() > c.maxHostBits {
		return true
	}
	if count := len(c.networks); count == 0 || c.networks[count-1] != network {
		c.networks = append(c.networks, network)
	}
	return false
}

func (*networkCollector) MayOverlap(string, int64, int64) bool { return true }
