package stitch

import (
	"encoding/binary"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// interfaceTable infers properties of each logged interface that AWS's default fields omit.
type interfaceTable struct {
	// entries is indexed by observer ID.
	entries []interfaceEntry
	// sightings is a direct-mapped cache. An eviction can only make an address appear unshared.
	sightings *[1 << sightingIndexBits]addressSighting
}

const sightingIndexBits = 14

type interfaceEntry struct {
	// ownAddrs holds the candidates for the interface's IPv6 and IPv4 address.
	ownAddrs [2]addressCandidates
	// hasPublicPeer is set if the interface's private address exchanged traffic with a public one.
	hasPublicPeer bool
	// mayBeHop is set if the interface's address is in no other interface's records. An
	// intermediate interface logs its own address in place of an endpoint's, so that holds for it.
	mayBeHop bool
}

// addressCandidates finds the address common to all records of an interface.
type addressCandidates struct {
	seen     bool
	addrs    [2]flow.Addr
	excluded [2]bool
}

// ownAddr returns the interface's address, if exactly one candidate remains.
func (c *addressCandidates) ownAddr() (addr *flow.Addr, ok bool) {
	return &c.addrs[boolToInt(c.excluded[0])], c.excluded[0] != c.excluded[1]
}

// addressSighting records whether an address is in the records of several interfaces.
type addressSighting struct {
	addrHash uint32
	observer flow.AssetID
	isShared bool
}

func isIPv4(addr *flow.Addr) bool {
	return binary.BigEndian.Uint64(addr[:8]) == 0 && binary.BigEndian.Uint32(addr[8:]) == 0xffff
}

// diffAddrs returns 0 if and only if two addresses are equal.
func diffAddrs(left, right *flow.Addr) uint64 {
	return (binary.NativeEndian.Uint64(left[:8]) ^ binary.NativeEndian.Uint64(right[:8])) |
		(binary.NativeEndian.Uint64(left[8:]) ^ binary.NativeEndian.Uint64(right[8:]))
}

func (in *interfaceTable) observe(flowRecord *flow.Flow) {
	if missingCount := int(flowRecord.Observer) + 1 - len(in.entries); missingCount > 0 {
		in.entries = append(in.entries, make([]interfaceEntry, missingCount)...)
	}
	entry := &in.entries[flowRecord.Observer]
	isV4 := isIPv4(&flowRecord.Src)
	candidates := &entry.ownAddrs[boolToInt(isV4)]
	if !candidates.seen {
		*candidates = addressCandidates{seen: true, addrs: [2]flow.Addr{flowRecord.Src, flowRecord.Dst}}
	}
	// The direction of a record is unpredictable, and a change of state is rare, so only the change is a branch.
	for i := range candidates.addrs {
		difference := min(diffAddrs(&candidates.addrs[i], &flowRecord.Src), diffAddrs(&candidates.addrs[i], &flowRecord.Dst))
		if difference*uint64(boolToInt(!candidates.excluded[i])) != 0 {
			candidates.excluded[i] = true
		}
	}
	isSrcPublic := flowRecord.Src.IsPublic()
	switch {
	case flowRecord.HasTraits(flow.Forwarded):
	case isSrcPublic != flowRecord.Dst.IsPublic():
		if !entry.hasPublicPeer {
			entry.hasPublicPeer = flowRecord.Side != selectSide(isSrcPublic)
		}
	case (!isV4 || !isSrcPublic) && flowRecord.HasTraits(flow.CoarseTime):
		in.addSighting(&flowRecord.Src, flowRecord.Observer)
		in.addSighting(&flowRecord.Dst, flowRecord.Observer)
	}
}

// findSighting returns the cache slot of an address, and its hash.
func (in *interfaceTable) findSighting(addr *flow.Addr) (slot *addressSighting, value uint32) {
	const goldenRatio = 0x9e3779b1
	if in.sightings == nil {
		in.sightings = new([1 << sightingIndexBits]addressSighting)
	}
	value = binary.BigEndian.Uint32(addr[12:]) ^ binary.BigEndian.Uint32(addr[4:])*goldenRatio
	return &in.sightings[value*goldenRatio>>(32-sightingIndexBits)], value
}

func (in *interfaceTable) addSighting(addr *flow.Addr, observer flow.AssetID) {
	slot, value := in.findSighting(addr)
	if slot.addrHash != value {
		*slot = addressSighting{addrHash: value, observer: observer}
	}
	if uint32(slot.observer^observer)*uint32(boolToInt(!slot.isShared)) != 0 {
		slot.isShared = true
	}
}

// markHops sets mayBeHop once all records are observed. It reports whether any such interface has
// only private peers, like a transit gateway's and unlike a NAT gateway's.
func (in *interfaceTable) markHops() (hasPrivateHop bool) {
	if in.sightings == nil {
		return false
	}
	for i := range in.entries {
		entry := &in.entries[i]
		hasIPv4 := entry.ownAddrs[1].seen
		addr, isKnown := entry.ownAddrs[boolToInt(hasIPv4)].ownAddr()
		slot, value := in.findSighting(addr)
		entry.mayBeHop = isKnown && (slot.addrHash != value || !slot.isShared)
		hasPrivateHop = hasPrivateHop || entry.mayBeHop && !entry.hasPublicPeer
	}
	return hasPrivateHop
}

// selectGateway returns the one of two forwarding interfaces that can translate to a public
// address, or else the first. Either may be 0.
func (in *interfaceTable) selectGateway(current, next flow.AssetID) flow.AssetID {
	if current == 0 || next != 0 && in.entries[next].hasPublicPeer && !in.entries[current].hasPublicPeer {
		return next
	}
	return current
}

// findPublicSide returns the side of the public address, or 0 unless exactly one address is public.
func findPublicSide(flowRecord *flow.Flow) flow.Side {
	isSrcPublic := flowRecord.Src.IsPublic()
	if isSrcPublic == flowRecord.Dst.IsPublic() {
		return 0
	}
	return selectSide(isSrcPublic)
}

// inferSide sets the Side of a record that lacks one, if it can be inferred. publicSide is the
// result of findPublicSide.
func (in *interfaceTable) inferSide(flowRecord *flow.Flow, publicSide flow.Side) {
	if flowRecord.Side != 0 || flowRecord.Observer == 0 || flowRecord.Traits&(flow.CoarseTime|flow.Forwarded) != flow.CoarseTime {
		return // only cloud interval logs belong to an interface; an exporter is at neither endpoint
	}
	if publicSide != 0 {
		flowRecord.Side = publicSide ^ bothSides
		return
	}
	addr, isKnown := in.entries[flowRecord.Observer].ownAddrs[boolToInt(isIPv4(&flowRecord.Src))].ownAddr()
	if isKnown {
		flowRecord.Side = selectSide(flowRecord.Src == *addr)
	}
}

func selectSide(atSrc bool) flow.Side {
	if atSrc {
		return flow.AtSrc
	}
	return flow.AtDst
}
