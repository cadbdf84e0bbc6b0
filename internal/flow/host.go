package flow

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"

	"github.com/zeebo/xxh3"
)

// Addr is a pointer-free IP address. IPv4 addresses use the IPv4-mapped IPv6 form.
type Addr [16]byte

// AddrFrom converts an address, dropping any zone.
func AddrFrom(addr netip.Addr) Addr { return addr.As16() }

// AddrFrom4 converts the four bytes of an IPv4 address.
func AddrFrom4(octets [4]byte) Addr {
	return Addr{10: 0xff, 11: 0xff, 12: octets[0], 13: octets[1], 14: octets[2], 15: octets[3]}
}

// IP returns the address as a [netip.Addr].
func (a Addr) IP() netip.Addr { return netip.AddrFrom16(a).Unmap() }

func (a Addr) String() string { return a.IP().String() }

// Compare orders addresses numerically.
func (a Addr) Compare(other Addr) int { return bytes.Compare(a[:], other[:]) }

// IsPublic reports whether the address is a globally unique unicast address.
func (a Addr) IsPublic() bool {
	const mappedPrefix = 0xffff
	high := binary.BigEndian.Uint64(a[:8])
	low := binary.BigEndian.Uint64(a[8:])
	if high != 0 || low>>32 != mappedPrefix {
		return a.IP().IsGlobalUnicast() && !a.IP().IsPrivate()
	}
	// This runs several times per record, so IPv4 bypasses netip.
	switch secondOctet := a[13]; a[12] {
	case 10, 127:
		return false
	case 100:
		return secondOctet&0xc0 != 64 // RFC 6598 shared address space, which carriers and pod networks use as private
	case 169:
		return secondOctet != 254
	case 172:
		return secondOctet&0xf0 != 16
	case 192:
		return secondOctet != 168
	}
	return a[12]&0xf0 != 224 && uint32(low) != 0 && uint32(low) != math.MaxUint32
}

// Scope distinguishes networks whose private ranges overlap. It is a hash, so it is equal across
// runs and machines. Zero means unscoped.
type Scope uint32

// ScopeOf returns the scope of vpc or, if vpc is empty, of account.
func ScopeOf(account, vpc string) Scope {
	switch {
	case vpc != "":
		return Scope(xxh3.HashString(vpc)) | vpcBit
	case account != "":
		return max(2, Scope(xxh3.HashString(account))&^vpcBit)
	}
	return 0
}

const vpcBit Scope = 1

// IsVPC reports whether the scope was derived from a VPC ID.
func (s Scope) IsVPC() bool { return s&vpcBit != 0 }

// Host is an address within a network scope.
type Host struct {
	Addr  Addr  `json:"Addr" column:"Addr"`
	Scope Scope `json:"Scope" column:"Scope"`
}

// Compare orders hosts by address, then scope.
func (h Host) Compare(other Host) int {
	return cmp.Or(h.Addr.Compare(other.Addr), cmp.Compare(h.Scope, other.Scope))
}
