// Package names joins the names in DNS, TLS and HTTP records to flows.
//
// A flow gets the first of these that exists: the host that its client asked a proxy for, the
// server name or host that its client sent, the name that its client last resolved to the server's
// address, and the name that any client last resolved to that address, if it is public. The result
// does not depend on the order of the records.
package names

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// MaxAgeWindows is the number of windows for which a record names later flows. Most TTLs are under
// an hour, but clients cache addresses for longer.
const MaxAgeWindows = 3

const (
	maxAge = MaxAgeWindows * int64(flow.WindowLength)
	// preciseSkew is the tolerated clock difference between two logs. coarseSkew replaces it for
	// flows whose times are those of a reporting interval.
	preciseSkew = int64(2 * time.Second)
	coarseSkew  = int64(2 * time.Minute)
	// MaxBindingsPerWindow bounds the table at 40 MB per window, plus the names.
	MaxBindingsPerWindow = 1 << 20
	// answerInterval is the interval within which a repeated answer is redundant.
	answerInterval = int64(10 * time.Minute)
)

// binding associates a name with a connection, with a client and an address, or with an address.
type binding struct {
	key   uint64
	time  int64
	name  string
	scope flow.Scope
	kind  flow.NameKind
}

func compareBindings(a, b binding) int {
	if a.key != b.key {
		return cmp.Compare(a.key, b.key)
	}
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name), cmp.Compare(a.scope, b.scope))
}

// windowIndex holds the bindings of one window.
type windowIndex struct {
	bindings []binding
	// offsets maps each key to its first binding. It is nil until bindings is sorted.
	offsets map[uint64]int32
	isFull  bool
}

// Table holds the name records of a few windows. The zero value is empty.
type Table struct {
	windows map[flow.Window]*windowIndex
	// DroppedCount counts the records that exceeded MaxBindingsPerWindow.
	DroppedCount int64
}

func hashKey(client, server flow.Addr, clientPort, serverPort uint16) uint64 {
	var key [36]byte
	copy(key[:], client[:])
	copy(key[16:], server[:])
	binary.LittleEndian.PutUint16(key[32:], clientPort)
	binary.LittleEndian.PutUint16(key[34:], serverPort)
	return xxh3.Hash(key[:])
}

// Add adds the records that can name a flow.
func (t *Table) Add(records []flow.NameRecord) {
	for i := range records {
		record := &records[i]
		switch {
		case record.Kind == flow.ServerName, record.Kind == flow.ProxyTarget:
			t.addBinding(record, hashKey(record.Client, record.Server, record.ClientPort, record.ServerPort))
		case record.Kind == flow.DNSAnswer && !strings.Contains(record.Name, `\`):
			t.addBinding(record, hashKey(record.Client, record.Server, 0, 0))
			if record.Server.IsPublic() {
				t.addBinding(record, hashKey(flow.Addr{}, record.Server, 0, 0))
			}
		}
	}
}

func (t *Table) addBinding(record *flow.NameRecord, key uint64) {
	index := t.windows[record.Window()]
	if index == nil {
		if t.windows == nil {
			t.windows = make(map[flow.Window]*windowIndex)
		}
		index = new(windowIndex)
		t.windows[record.Window()] = index
	}
	if len(index.bindings) >= MaxBindingsPerWindow && !index.isFull {
		index.sortAndCompact()
		index.isFull = len(index.bindings) > MaxBindingsPerWindow/4*3 // further compactions would gain too little
	}
	if len(index.bindings) >= MaxBindingsPerWindow {
		t.DroppedCount++
		return
	}
	index.bindings = append(index.bindings, binding{key, record.Time, record.Name, record.Scope, record.Kind})
	index.offsets = nil
}

// sortAndCompact sorts the bindings, and removes each answer that repeats the previous one within
// an answerInterval.
func (w *windowIndex) sortAndCompact() {
	slices.SortFunc(w.bindings, compareBindings)
	w.bindings = slices.CompactFunc(w.bindings, func(a, b binding) bool {
		a.time /= answerInterval
		b.time /= answerInterval
		return a.kind == flow.DNSAnswer && a == b
	})
	w.offsets = nil
}

// BuildIndex must be called between Add and NameFlows.
func (t *Table) BuildIndex() {
	for _, index := range t.windows {
		if index.offsets != nil {
			continue
		}
		index.sortAndCompact()
		index.offsets = make(map[uint64]int32)
		for i := range index.bindings {
			if i == 0 || index.bindings[i].key != index.bindings[i-1].key {
				index.offsets[index.bindings[i].key] = int32(i)
			}
		}
	}
}

// Expire removes the records that cannot name a flow of window or a later one.
func (t *Table) Expire(window flow.Window) {
	maps.DeleteFunc(t.windows, func(candidate flow.Window, _ *windowIndex) bool { return candidate < window-MaxAgeWindows })
}

// Len returns the number of bindings, of which each record has one or two.
func (t *Table) Len() (bindingCount int) {
	for _, index := range t.windows {
		bindingCount += len(index.bindings)
	}
	return bindingCount
}

// Trim bounds a table whose flows arrive in no particular order. It removes the earliest windows
// above maxRetainedBindings or maxRetainedWindows.
func (t *Table) Trim() {
	const maxRetainedBindings, maxRetainedWindows = 2 * MaxBindingsPerWindow, 31 * 24
	for _, window := range slices.Sorted(maps.Keys(t.windows)) {
		if len(t.windows) <= maxRetainedWindows && t.Len() <= maxRetainedBindings {
			return
		}
		delete(t.windows, window)
	}
}

// NameFlows sets the Domain of each flow that has a name, and adds that name to domains. It may be
// called concurrently.
func (t *Table) NameFlows(flows []flow.Flow, domains *flow.Domains) {
	for i := range flows {
		record := &flows[i]
		if !record.HasTraits(flow.HasTime|flow.HasAddrs) || record.DstPort == flow.DNSPort {
			continue
		}
		foundBinding := t.findBinding(record)
		if foundBinding == nil {
			continue
		}
		record.Domain = domains.Add(foundBinding.name)
		if foundBinding.kind == flow.ProxyTarget {
			record.Traits |= flow.Proxied
		}
	}
}

func (t *Table) findBinding(record *flow.Flow) *binding {
	skew := preciseSkew
	if record.HasTraits(flow.CoarseTime) {
		skew = coarseSkew
	}
	if record.SrcPort != 0 {
		key := hashKey(record.Src, record.Dst, record.SrcPort, record.DstPort)
		foundBinding := t.findInConnection(key, record, skew)
		if foundBinding == nil && record.HasTraits(flow.Continued) {
			foundBinding = t.findLatest(key, record, record.Start)
		}
		if foundBinding != nil {
			return foundBinding
		}
	}
	for _, client := range [...]flow.Addr{record.Src, {}} {
		key := hashKey(client, record.Dst, 0, 0)
		// An answer before the flow is preferred to one that only the skew permits.
		foundBinding := t.findLatest(key, record, record.Start)
		if foundBinding == nil {
			foundBinding = t.findFirst(key, record, record.Start, record.Start+skew)
		}
		if foundBinding != nil {
			return foundBinding
		}
	}
	return nil
}

// findInConnection returns the first binding during a flow, preferring a proxy's target. Requests
// after the first minute are ignored, which bounds the search.
func (t *Table) findInConnection(key uint64, record *flow.Flow, skew int64) *binding {
	from := record.Start - skew
	to := min(record.End, record.Start+int64(time.Minute)) + skew
	first := t.findFirst(key, record, from, to)
	if first == nil || first.kind == flow.ProxyTarget {
		return first
	}
	// If timestamps are rounded, the handshake can be simultaneous with the CONNECT request.
	if last := t.findLatest(key, record, first.time); last != nil && last.kind == flow.ProxyTarget {
		return last
	}
	return first
}

// listBindings returns the bindings of key in window, in time order.
func (t *Table) listBindings(window flow.Window, key uint64) []binding {
	index := t.windows[window]
	if index == nil {
		return nil
	}
	offset, isFound := index.offsets[key]
	if !isFound {
		return nil
	}
	bindings := index.bindings[offset:]
	limit := 1
	for limit < len(bindings) && bindings[limit].key == key {
		limit *= 2
	}
	return bindings[:sort.Search(min(limit, len(bindings)), func(i int) bool { return bindings[i].key != key })]
}

// findFirst returns the earliest binding of key with a time in [from, to], or nil.
func (t *Table) findFirst(key uint64, record *flow.Flow, from, to int64) *binding {
	for window := flow.WindowAt(from); window <= flow.WindowAt(to); window++ {
		bindings := t.listBindings(window, key)
		i := sort.Search(len(bindings), func(i int) bool { return bindings[i].time >= from })
		for ; i < len(bindings) && bindings[i].time <= to; i++ {
			if bindings[i].appliesTo(record) {
				return &bindings[i]
			}
		}
	}
	return nil
}

// findLatest returns the latest binding of key with a time of at most to, or nil. It ignores
// bindings older than maxAge at the start of record.
func (t *Table) findLatest(key uint64, record *flow.Flow, to int64) *binding {
	from := record.Start - maxAge
	for window := flow.WindowAt(to); window >= flow.WindowAt(from); window-- {
		bindings := t.listBindings(window, key)
		i := sort.Search(len(bindings), func(i int) bool { return bindings[i].time > to }) - 1
		for ; i >= 0 && bindings[i].time >= from; i-- {
			if bindings[i].appliesTo(record) {
				return &bindings[i]
			}
		}
	}
	return nil
}

// appliesTo reports false if the private server address of record is in another VPC than the binding.
func (b *binding) appliesTo(record *flow.Flow) bool {
	return record.DstScope == 0 || !b.scope.IsVPC() || !record.SrcScope.IsVPC() || b.scope == record.SrcScope
}
