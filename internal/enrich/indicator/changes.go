package indicator

import (
	"encoding/binary"
	"iter"
	"net/netip"
)

// FindAdded yields, in no order, the entries of the selected lists that the list of the same name
// in previous lacks. previous may be nil. A yielded match has no List, and may repeat.
func (s *Set) FindAdded(previous *Set, isSelected func(*List) bool) iter.Seq[Match] {
	if previous == nil {
		previous = new(Set)
	}
	// previousMasks maps the bit of each selected list to that of its previous version, or to 0.
	previousMasks := make(map[listMask]listMask)
	for i, list := range s.Lists {
		if !isSelected(list) {
			continue
		}
		previousMasks[1<<i] = 0
		for j, old := range previous.Lists {
			if old.Name == list.Name {
				previousMasks[1<<i] = 1 << j
			}
		}
	}
	isAdded := func(mask, previousMask listMask) bool {
		for ; mask != 0; mask &= mask - 1 {
			if previousBit, isFound := previousMasks[mask&-mask]; isFound && previousMask&previousBit == 0 {
				return true
			}
		}
		return false
	}
	return func(yield func(Match) bool) {
		for address, mask := range s.addresses.all() {
			var octets [4]byte
			binary.BigEndian.PutUint32(octets[:], address)
			if isAdded(mask, previous.addresses.findLists(address)) && !yield(Match{Network: netip.PrefixFrom(netip.AddrFrom4(octets), 32)}) {
				return
			}
		}
		for network, mask := range s.networks.All() {
			if previousMask, _ := previous.networks.Get(network); isAdded(mask, previousMask) && !yield(Match{Network: network}) {
				return
			}
		}
		for domain, mask := range s.domains.all() {
			if isAdded(mask, previous.domains.findLists(domain)) && !yield(Match{Domain: domain}) {
				return
			}
		}
	}
}
