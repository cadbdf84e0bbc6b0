package flow

import (
	"net/netip"
	"testing"
)

func TestIsPublicAgreesWithNetip(t *testing.T) {
	sharedRange := netip.MustParsePrefix("100.64.0.0/10")
	assertIsPublic := func(ip netip.Addr) {
		if expected := ip.IsGlobalUnicast() && !ip.IsPrivate() && !sharedRange.Contains(ip); AddrFrom(ip).IsPublic() != expected {
			t.Fatalf("%s: expected %v", ip, expected)
		}
	}
	for network := range 1 << 16 {
		for _, host := range []byte{0, 1, 255} {
			assertIsPublic(netip.AddrFrom4([4]byte{byte(network >> 8), byte(network), host, host}))
			assertIsPublic(netip.AddrFrom16([16]byte{byte(network >> 8), byte(network), 15: host}))
		}
	}
}
