package indicator

import (
	"cmp"
	"iter"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/base/radix"
)

// Sorted slices hold the single IPv4 addresses and the domains, which are most of any large
// list. They are built several times as fast as maps, and loading is most of a list's cost.

// findEntries returns the entries of sorted that have key.
func findEntries(sorted []radix.Entry, key uint64) []radix.Entry {
	start, _ := slices.BinarySearchFunc(sorted, key, func(entry radix.Entry, key uint64) int { return cmp.Compare(entry.Key, key) })
	end := start
	for end < len(sorted) && sorted[end].Key == key {
		end++
	}
	return sorted[start:end]
}

// prefilterBits sizes the prefilter, which passes 6% of other addresses with a million listed, in 2 MB.
const prefilterBits = 24

// addressTable holds IPv4 addresses. It must be indexed after additions.
type addressTable struct {
	// entries has an address as each key, and its list as the index.
	entries []radix.Entry
	// prefilter has a bit set for each address.
	prefilter []uint64
}

func getPrefilterIndex(address uint32) (word uint32, bit uint64) {
	const goldenRatio = 0x9e3779b1
	index := address * goldenRatio >> (32 - prefilterBits)
	return index / 64, 1 << (index % 64)
}

func (t *addressTable) add(address uint32, listIndex int) {
	t.entries = append(t.entries, radix.Entry{Key: uint64(address), Index: int32(listIndex)})
}

func (t *addressTable) buildIndex() {
	radix.Sort(t.entries)
	t.entries = slices.Compact(t.entries)
	t.prefilter = make([]uint64, 1<<prefilterBits/64)
	for _, entry := range t.entries {
		word, bit := getPrefilterIndex(uint32(entry.Key))
		t.prefilter[word] |= bit
	}
}

func (t *addressTable) findLists(address uint32) (mask listMask) {
	if word, bit := getPrefilterIndex(address); len(t.entries) == 0 || t.prefilter[word]&bit == 0 {
		return 0
	}
	for _, entry := range findEntries(t.entries, uint64(address)) {
		mask |= 1 << entry.Index
	}
	return mask
}

// all yields each address once for each list that has it.
func (t *addressTable) all() iter.Seq2[uint32, listMask] {
	return func(yield func(uint32, listMask) bool) {
		for _, entry := range t.entries {
			if !yield(uint32(entry.Key), 1<<entry.Index) {
				return
			}
		}
	}
}

// domainTable holds domains. It must be indexed after additions.
type domainTable struct {
	// entries has the hash of a domain as each key, and its position in domains as the index.
	entries []radix.Entry
	domains []listedDomain
}

type listedDomain struct {
	name string
	mask listMask
}

// hashDomain returns as many bits as three passes of a radix sort cover.
func hashDomain(name string) uint64 { return xxh3.HashString(name) >> 31 }

func (t *domainTable) add(name string, listIndex int) {
	t.entries = append(t.entries, radix.Entry{Key: hashDomain(name), Index: int32(len(t.domains))})
	t.domains = append(t.domains, listedDomain{name, 1 << listIndex})
}

func (t *domainTable) buildIndex() {
	radix.Sort(t.entries)
	t.entries = slices.CompactFunc(t.entries, func(a, b radix.Entry) bool {
		return a.Key == b.Key && t.domains[a.Index] == t.domains[b.Index]
	})
}

func (t *domainTable) findLists(name string) (mask listMask) {
	for _, entry := range findEntries(t.entries, hashDomain(name)) {
		if domain := t.domains[entry.Index]; domain.name == name {
			mask |= domain.mask
		}
	}
	return mask
}

// all yields each domain at least once for each list that has it.
func (t *domainTable) all() iter.Seq2[string, listMask] {
	return func(yield func(string, listMask) bool) {
		for _, entry := range t.entries {
			if domain := t.domains[entry.Index]; !yield(domain.name, domain.mask) {
				return
			}
		}
	}
}

// reserve makes room in a full slice for count more elements, so that a large list is not copied as it grows.
func reserve[T any](elements []T, count int) []T {
	if len(elements) < cap(elements) {
		return elements
	}
	return slices.Grow(elements, count)
}
