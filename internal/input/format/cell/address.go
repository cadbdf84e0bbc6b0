package cell

import (
	"encoding/binary"
	"net/netip"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// ParseAddr parses an IPv4 or IPv6 address into dst. On failure, dst is unchanged.
func ParseAddr(dst *flow.Addr, text []byte) bool {
	if octets, ok := parseDottedQuad(text); ok {
		binary.LittleEndian.PutUint64(dst[:], 0)
		binary.LittleEndian.PutUint64(dst[8:], uint64(octets)<<32|0xffff0000)
		return true
	}
	addr, err := netip.ParseAddr(UnsafeString(Trim(text)))
	if err == nil {
		*dst = flow.AddrFrom(addr)
	}
	return err == nil
}

// IsMAC reports whether text is a MAC address.
func IsMAC(text []byte) bool {
	return len(text) == 17 && (text[2] == ':' || text[2] == '-') &&
		text[5] == text[2] && text[8] == text[2] && text[11] == text[2] && text[14] == text[2]
}
