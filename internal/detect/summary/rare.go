package summary

import (
	"encoding/binary"
	"maps"
	"slices"
	"sort"

	"github.com/flowsieve/flowsieve/internal/base/columnar"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// In a large network every stratum of the uniform samples overflows, and an edge that is the only
// one of its kind would be dropped as readily as any other. Edges are therefore also grouped by
// source and by destination, and a group with few edges is kept whole.

const (
	// maxRareGroupSize is the most edges of a rare group, such as an implant on a few hosts.
	maxRareGroupSize = 8
	// A level is a group size in fixed point, with this many steps per edge.
	levelsPerEdge = 256
)

// rareSample defines the groups that one side keeps whole. The zero value keeps none.
//
// Adding edges can only lower the level or enlarge a group, so a group that is rare in the end was
// rare in every part, and none of its flows was dropped.
type rareSample struct {
	// level is the highest at which the groups, each truncated to its size limit, fit the capacity.
	level int
	// commonGroups holds the groups that have exceeded a size limit above 0.
	commonGroups map[uint32]bool
}

// hashRareGroup identifies the group of key. On the client side it is a subnet, or the whole
// internet, using a service. On the server side it is a service of a domain, of a public address
// or of a subnet. Internal and external peers form separate groups.
func hashRareGroup(key *Key, side int) uint32 {
	var hostHash uint64
	peer := &key.Client
	switch {
	case side == clientSide:
		peer = &key.Server
		if !key.Client.Addr.IsPublic() {
			hostHash = hashSubnet(&key.Client)
		}
	case key.DomainHash != 0:
		hostHash = uint64(key.DomainHash)
	case key.Server.Addr.IsPublic():
		hostHash = hashHost(&key.Server)
	default:
		hostHash = hashSubnet(&key.Server)
	}
	service := uint64(key.SortKey())
	if peer.Addr.IsPublic() {
		service |= 1 << 32
	}
	return uint32(MixHash(hostHash, service))
}

// hashSubnet returns the hash of the /24 or /64 of host.
func hashSubnet(host *flow.Host) uint64 {
	const ipv4Prefix = 0xffff
	high := binary.BigEndian.Uint64(host.Addr[:8])
	low := binary.BigEndian.Uint64(host.Addr[8:])
	var subnet uint64
	if high == 0 && low>>32 == ipv4Prefix {
		subnet = low &^ 0xff
	}
	return hashAddressWords(high, subnet, host.Scope)
}

// computeSizeLimit rounds level up for some groups and down for the others, so that the sample
// shrinks gradually.
func computeSizeLimit(level int, group uint32) int {
	return (level + int(group%levelsPerEdge)) / levelsPerEdge
}

func (r *rareSample) contains(key *Key, side int) bool {
	if r.level == 0 {
		return false
	}
	group := hashRareGroup(key, side)
	return computeSizeLimit(r.level, group) > 0 && !r.commonGroups[group]
}

// intersect removes the groups that other does not keep.
func (r *rareSample) intersect(other *rareSample) {
	r.level = min(r.level, other.level)
	maps.Copy(r.commonGroups, other.commonGroups)
}

// shrinkToCapacity lowers the level until at most capacity edges are kept.
func (r *rareSample) shrinkToCapacity(edges []Edge, side, capacity int) {
	if r.level == 0 {
		clear(r.commonGroups)
		return
	}
	type groupSize struct {
		group uint32
		size  int
	}
	var sizes []groupSize
	for group := range r.commonGroups {
		sizes = append(sizes, groupSize{group, maxRareGroupSize + 1})
	}
	rareSizes := make(map[uint32]int)
	for i := range edges {
		if group := hashRareGroup(&edges[i].Key, side); !r.commonGroups[group] {
			rareSizes[group]++
		}
	}
	for group, size := range rareSizes {
		sizes = append(sizes, groupSize{group, size})
	}
	// Common groups count too, because the total must not fall when a group becomes common.
	r.level = sort.Search(r.level, func(level int) bool {
		keptCount := 0
		for _, entry := range sizes {
			keptCount += min(entry.size, computeSizeLimit(level+1, entry.group))
		}
		return keptCount > capacity
	})
	clear(r.commonGroups)
	for _, entry := range sizes {
		if limit := computeSizeLimit(r.level, entry.group); limit > 0 && entry.size > limit {
			r.commonGroups[entry.group] = true
		}
	}
}

// StoredRareSample is the serialized form of one side's rare groups.
type StoredRareSample struct {
	Level int `cbor:"Level"`
	// CommonGroupDeltas holds the differences between consecutive common groups.
	CommonGroupDeltas columnar.Table `cbor:"Common"`
}

func (r *rareSample) encode() StoredRareSample {
	groups := slices.Sorted(maps.Keys(r.commonGroups))
	for i := len(groups) - 1; i > 0; i-- {
		groups[i] -= groups[i-1]
	}
	return StoredRareSample{r.level, columnar.Encode(groups)}
}

func (stored *StoredRareSample) decodeInto(sample *rareSample) error {
	if stored.Level < 0 || stored.Level > maxRareGroupSize*levelsPerEdge || stored.CommonGroupDeltas.RowCount > DefaultCapacity {
		return columnar.ErrCorrupt
	}
	deltas, err := columnar.Decode[uint32](stored.CommonGroupDeltas)
	sample.level = stored.Level
	sample.commonGroups = make(map[uint32]bool, len(deltas))
	group := uint32(0)
	for _, delta := range deltas {
		group += delta
		sample.commonGroups[group] = true
	}
	return err
}
