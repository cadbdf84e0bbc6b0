// Package indicator loads threat lists, and matches addresses and domains against them.
//
// A list is plain text, CSV, a STIX 2.1 bundle or MISP JSON, recognized by its content.
package indicator

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"math/bits"
	"net/netip"
	"strings"
	"time"

	"github.com/gaissmai/bart"
	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// MaxLists is the number of bits in a listMask.
	MaxLists = 64
	// MaxFileSize is several times the size of a STIX bundle with a million indicators.
	MaxFileSize = 2 << 30
)

// listMask has bit i set for Set.Lists[i].
type listMask uint64

// List describes one loaded file.
type List struct {
	// Name is the file's base name.
	Name string `json:"name"`
	// Hash changes when the content does.
	Hash         uint64 `json:"-"`
	AddressCount int    `json:"addresses"`
	RangeCount   int    `json:"ranges"`
	DomainCount  int    `json:"domains"`
	// Skipped counts the valid entries that are not used, by reason.
	Skipped map[string]int `json:"skipped,omitempty"`
}

// Set holds the indicators of several lists. Its methods other than Add are safe
// for concurrent use. A nil Set is empty.
type Set struct {
	Lists []*List

	// addresses holds the single IPv4 addresses, and networks the other addresses and the ranges.
	addresses addressTable
	networks  bart.Table[listMask]
	domains   domainTable
}

// Match is an indicator and a list that holds it.
type Match struct {
	List *List
	// Network is valid for an address or range, and Domain is set otherwise.
	Network netip.Prefix
	Domain  string
}

// String returns the indicator.
func (m Match) String() string {
	switch {
	case m.Domain != "":
		return m.Domain
	case m.Network.IsSingleIP():
		return m.Network.Addr().String()
	}
	return m.Network.String()
}

// Add parses one list. After an error, the set must be discarded.
func (s *Set) Add(name string, text []byte, now time.Time) error {
	if len(s.Lists) == MaxLists {
		return fmt.Errorf("there are more than %d lists: join some of them", MaxLists)
	}
	defer s.addresses.buildIndex()
	defer s.domains.buildIndex()
	const minLineSize = len("1.2.3.4\n")
	p := parser{set: s, listIndex: len(s.Lists), now: now, estimatedCount: min(bytes.Count(text, []byte("\n")), len(text)/minLineSize)}
	p.list = &List{Name: name, Hash: xxh3.Hash(text), Skipped: make(map[string]int)}
	s.Lists = append(s.Lists, p.list)
	if start := bytes.TrimSpace(text); bytes.HasPrefix(start, []byte("{")) || jsonArrayPattern.Match(start) {
		return p.parseJSON(text)
	}
	return p.parseText(string(text))
}

func (s *Set) lookUpIPv4(address flow.Addr) listMask {
	if [12]byte(address[:]) != [12]byte{10: 0xff, 11: 0xff} {
		return 0
	}
	return s.addresses.findLists(binary.BigEndian.Uint32(address[12:]))
}

// ContainsAddress reports whether any list covers address. It is much faster than [Set.MatchAddress].
func (s *Set) ContainsAddress(address flow.Addr) bool {
	return s != nil && (s.lookUpIPv4(address) != 0 || s.networks.Size() > 0 && s.networks.Contains(address.IP()))
}

// MatchAddress yields the most specific match of address in each list that covers it.
func (s *Set) MatchAddress(address flow.Addr) iter.Seq[Match] {
	return func(yield func(Match) bool) {
		if !s.ContainsAddress(address) {
			return
		}
		single := netip.PrefixFrom(address.IP(), address.IP().BitLen())
		seenMask := s.lookUpIPv4(address)
		if !s.yieldLists(seenMask, Match{Network: single}, yield) {
			return
		}
		for network, mask := range s.networks.Supernets(single) {
			if !s.yieldLists(mask&^seenMask, Match{Network: network}, yield) {
				return
			}
			seenMask |= mask
		}
	}
}

// MatchDomain yields the most specific match in each list that holds name, which must be in lower case, or a parent of it.
func (s *Set) MatchDomain(name string) iter.Seq[Match] {
	return func(yield func(Match) bool) {
		var seenMask listMask
		for suffix := name; s != nil && suffix != ""; _, suffix, _ = strings.Cut(suffix, ".") {
			mask := s.domains.findLists(suffix)
			if !s.yieldLists(mask&^seenMask, Match{Domain: suffix}, yield) {
				return
			}
			seenMask |= mask
		}
	}
}

func (s *Set) yieldLists(mask listMask, match Match, yield func(Match) bool) bool {
	for ; mask != 0; mask &= mask - 1 {
		match.List = s.Lists[bits.TrailingZeros64(uint64(mask))]
		if !yield(match) {
			return false
		}
	}
	return true
}
