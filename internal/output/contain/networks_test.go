package contain

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
)

func TestNetworksCoverEveryAddressInAnyOrder(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		count := 1 + random.IntN(1<<random.IntN(15))
		varyingBits := 8 + random.IntN(25)
		var addresses []netip.Addr
		for len(addresses) < count {
			number := 0xcb007100 ^ random.Uint32()>>(32-varyingBits)
			address := netip.AddrFrom4([4]byte{byte(number >> 24), byte(number >> 16), byte(number >> 8), byte(number)})
			if flow.AddrFrom(address).IsPublic() {
				addresses = append(addresses, address)
			}
		}
		listNetworks := func() []netip.Prefix {
			var set endpointSet
			for _, address := range addresses {
				set.add(flow.AddrFrom(address), flow.HomeNetworks{})
			}
			return set.listNetworks(flow.HomeNetworks{})
		}
		networks := listNetworks()
		slices.SortFunc(addresses, netip.Addr.Compare)
		if !slices.Equal(networks, listNetworks()) {
			t.Errorf("seed %d: the networks depend on the order of the addresses", seed)
		}
		coveredCount := 0
		for _, network := range networks {
			coveredCount += 1 << (32 - network.Bits())
			if slices.ContainsFunc(privateNetworks, network.Overlaps) {
				t.Errorf("seed %d: %s includes internal addresses", seed, network)
			}
		}
		addresses = slices.Compact(addresses)
		if len(addresses) <= maxListedNetworks && coveredCount != len(addresses) || len(networks) > 2*maxListedNetworks {
			t.Errorf("seed %d: %d networks with %d addresses cover %d", seed, len(networks), coveredCount, len(addresses))
		}
		for _, address := range addresses {
			if !slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(address) }) {
				t.Fatalf("seed %d: %s is not covered", seed, address)
			}
		}
	}
}
