package simulate

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// ipv4 is an IPv4 address as an integer.
type ipv4 uint32

func (i ipv4) toAddr() netip.Addr {
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], uint32(i))
	return netip.AddrFrom4(octets)
}

// The object store uses 52.216.0.0/15, one of Amazon S3's ranges.
const (
	s3Base ipv4 = 52<<24 | 216<<16
	s3Size      = 1 << 17
)

func (i ipv4) isS3() bool { return i-s3Base < s3Size }

// unusedOctets are the first octets of /8 blocks that are wholly or partly reserved, or rarely
// routed.
var unusedOctets = []int{6, 7, 10, 11, 21, 22, 25, 26, 28, 29, 30, 33, 55, 100, 127, 169, 172, 192, 198, 203, 214, 215}

// internet models all external hosts. Customers, services, scanners and attackers share the same
// networks, so an address does not reveal a label.
type internet struct {
	networks []ipv4 // each a /16
	salt     uint64
	// External services shared by several actors. Each has a few addresses.
	apis, nameServers [][]endpoint
	registry, mirror  []endpoint
	// storage holds the object store's regional endpoints.
	storage []endpoint
}

func newInternet(random randomSource) *internet {
	external := &internet{salt: random.Uint64()}
	for len(external.networks) < 4096 {
		octet := random.sampleUniform(1, 223)
		network := ipv4(octet<<24 | random.IntN(256)<<16)
		if !slices.Contains(unusedOctets, octet) && !network.isS3() {
			external.networks = append(external.networks, network)
		}
	}
	for range 25 {
		external.apis = append(external.apis, external.sampleServiceHosts(random, random.sampleUniform(1, 6)))
	}
	for range 400 {
		external.nameServers = append(external.nameServers, external.sampleServiceHosts(random, random.sampleUniform(1, 3)))
	}
	external.registry = external.sampleServiceHosts(random, 6)
	external.mirror = external.sampleServiceHosts(random, 4)
	for range 48 {
		external.storage = append(external.storage, endpoint{addr: s3Base + ipv4(random.IntN(s3Size>>8)<<8|random.sampleUniform(1, 254))})
	}
	return external
}

// hostByNumber deterministically maps number to an external host.
func (i *internet) hostByNumber(number uint64) endpoint {
	hash := hash64(i.salt + number)
	return endpoint{addr: i.networks[hash%uint64(len(i.networks))] | ipv4(hash>>16&0xff00|(1+hash>>32%254))}
}

// sampleHost returns a random external host, which is almost always a new one.
func (i *internet) sampleHost(random randomSource) endpoint { return i.hostByNumber(random.Uint64()) }

// sampleHosts returns count random external hosts, in unrelated networks.
func (i *internet) sampleHosts(random randomSource, count int) []endpoint {
	hosts := make([]endpoint, count)
	for index := range hosts {
		hosts[index] = i.sampleHost(random)
	}
	return hosts
}

// sampleServiceHosts returns count addresses in one /24, possibly with duplicates.
func (i *internet) sampleServiceHosts(random randomSource, count int) []endpoint {
	subnet := i.sampleHost(random).addr &^ 0xff
	addresses := make([]endpoint, count)
	for i := range addresses {
		addresses[i].addr = subnet | ipv4(random.sampleUniform(1, 254))
	}
	return addresses
}
