package simulate

import (
	"cmp"
	"encoding/binary"
	"net/netip"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Topology selects how a scenario's connections are routed and addressed. It does not change which
// connections there are. The zero value is one IPv4 VPC.
type Topology struct {
	// TransitGateway puts the tiers in three VPCs that a transit gateway connects.
	TransitGateway bool
	// CentralEgress puts the NAT gateways in a VPC of their own, behind a transit gateway.
	CentralEgress bool
	// DualStack makes every second tier use IPv6, which bypasses the NAT gateways.
	DualStack bool
}

// vpcIndex identifies one of the network's VPCs.
type vpcIndex uint8

const (
	frontVPC vpcIndex = iota
	appVPC
	dataVPC
	egressVPC
	vpcCount
)

// attachmentBase is the first address of the transit gateway's interfaces, outside every tier.
const attachmentBase ipv4 = 10<<24 | 255<<16 | 4

// locateVPC returns the VPC of an internal endpoint.
func (s *Scenario) locateVPC(internal endpoint) vpcIndex {
	switch {
	case s.topology.CentralEgress && internal.host != nil && internal.host.workload == s.gateways:
		return egressVPC
	case !s.topology.TransitGateway:
		return frontVPC
	}
	switch s.locateTier(internal.addr) {
	case publicTier, webTier:
		return frontVPC
	case dataTier, toolsTier:
		return dataVPC
	}
	return appVPC
}

func (s *Scenario) locateTier(addr ipv4) tier {
	return tier(min(int(addr-s.baseAddress)/s.subnetSize, int(podTier)))
}

// newAttachments returns the transit gateway's interface in each VPC. Their indexes follow those of
// the hosts.
func (s *Scenario) newAttachments() (attachments [vpcCount]*host) {
	service := &workload{name: "transit-gateway", managedInterfaceType: "transit_gateway"}
	for vpc := range attachments {
		attachments[vpc] = &host{
			addr: attachmentBase + ipv4(vpc), index: len(s.hosts) + vpc,
			id: hash64(s.id + uint64(vpc)), workload: service,
		}
	}
	return attachments
}

// findCrossing returns the VPCs between which a connection crosses the transit gateway. They are
// equal if it does not.
func (s *Scenario) findCrossing(connection *conn) (from, to vpcIndex) {
	next := connection.server
	if gateway := s.gatewayFor(connection); gateway != nil {
		next = gateway.endpoint()
	}
	if connection.client.isExternal() || next.isExternal() {
		return frontVPC, frontVPC
	}
	return s.locateVPC(connection.client), s.locateVPC(next)
}

// assignFamily selects the IP version by the tier of the internal client or, if the client is
// external, of the server. A cloud enables IPv6 per subnet, and the object store's default
// endpoints have only IPv4.
func (s *Scenario) assignFamily(connection *conn) {
	instance := cmp.Or(connection.client.host, connection.server.host)
	connection.isIPv6 = s.topology.DualStack && instance != nil && !connection.server.addr.isS3() &&
		(s.id+uint64(instance.workload.tier))%2 == 1
}

// toFamilyAddr returns the address, or its counterpart in an IPv6 documentation range. A /16
// corresponds to a /48, and a /24 to a /64.
func (i ipv4) toFamilyAddr(isIPv6 bool) netip.Addr {
	if !isIPv6 {
		return i.toAddr()
	}
	octets := [16]byte{0x3f, 0xff, 7: byte(i >> 8), 15: byte(i)}
	if !(endpoint{addr: i}).isExternal() {
		copy(octets[:], []byte{0x20, 0x01, 0x0d, 0xb8})
	}
	binary.BigEndian.PutUint16(octets[4:], uint16(i>>16))
	return netip.AddrFrom16(octets)
}

// wireProto returns the protocol number in the connection's packets.
func (c *conn) wireProto() flow.Proto {
	if c.isIPv6 && c.proto == flow.ICMP {
		return flow.ICMPv6
	}
	return c.proto
}
