package behavior

import (
	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Endpoint is a host and the groups whose baseline applies to it.
type Endpoint struct {
	Host     flow.Host
	Asset    summary.AssetKey
	Internal bool
	// HasWorkload is set if its workload or, for an external host, its provider's service is known.
	HasWorkload bool
	// HasInstance is set if Asset names an instance, and so is equal only for the addresses of one machine.
	HasInstance bool
	// ASN is the autonomous system of a public address, or 0 if it is unknown.
	ASN uint32
	// ID is the hash of Host.
	ID uint64
	// EntityID identifies the workload if there is one, and otherwise the host.
	EntityID uint64
	// PeerGroupID identifies the workload if there is one, and otherwise the subnet.
	PeerGroupID uint64
}

// NewEndpoint returns the endpoint of host, without its asset and groups.
func NewEndpoint(host flow.Host) *Endpoint { return &Endpoint{Host: host, ID: summary.HashHost(host)} }

// SetWorkload derives the group fields from workload, which is "" if unknown.
func (e *Endpoint) SetWorkload(workload string) {
	e.HasWorkload = workload != ""
	if e.HasWorkload {
		e.EntityID = summary.MixHash(xxh3.HashString(workload), uint64(e.Host.Scope))
		e.PeerGroupID = e.EntityID
		return
	}
	e.EntityID = e.ID
	e.PeerGroupID = HashSubnet(e.Host)
}

// HashSubnet returns the hash of the /24 or /64 of host.
func HashSubnet(host flow.Host) uint64 { return hashPrefix(host, 15, 8) }

// HashAddressPool returns the hash of the /16 or /48 of host, which approximates a provider's address pool.
func HashAddressPool(host flow.Host) uint64 { return hashPrefix(host, 14, 6) }

// hashPrefix hashes the leading bytes of the 16-byte form of the host's address.
func hashPrefix(host flow.Host, ipv4ByteCount, ipv6ByteCount int) uint64 {
	byteCount := ipv6ByteCount
	if host.Addr.IP().Is4() {
		byteCount = ipv4ByteCount
	}
	clear(host.Addr[byteCount:])
	return summary.MixHash(summary.HashHost(host), uint64(byteCount))
}
