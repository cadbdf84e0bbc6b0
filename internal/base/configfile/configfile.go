// Package configfile reads configuration files and parses the networks, times and enumerated
// values in them.
package configfile

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadFile returns the content of path as UTF-8, decoded according to any byte-order mark. It
// fails if the content exceeds maxBytes.
func ReadFile(path string, maxBytes int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxBytes+1))
	if err != nil {
		return nil, err
	}
	if int64(len(text)) > maxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %s", path, humanize.IBytes(uint64(maxBytes)))
	}
	return text, nil
}

// ParseNetwork parses a CIDR range, or an address as a single-host prefix.
func ParseNetwork(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = addr.Unmap()
		return addr.Prefix(addr.BitLen())
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%.60q is not an address or a CIDR range such as 10.0.1.0/24", text)
	}
	const mappedPrefixBits = 96
	if network.Addr().Is4In6() && network.Bits() >= mappedPrefixBits {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mappedPrefixBits)
	}
	return network.Masked(), nil
}

// IsLoopback reports whether host is "localhost" or a loopback address.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || strings.EqualFold(host, "localhost")
}
