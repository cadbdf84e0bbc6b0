// Package hashtable implements a map with 64-bit keys, for lookups that miss the CPU cache.
//
// A lookup usually reads one cache line, where a built-in map reads a directory, a control word
// and a slot.
package hashtable

import (
	"iter"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
)

// Table maps keys to values by open addressing. The zero value is empty. It is not safe for
// concurrent writes.
type Table[K ~uint64, V any] struct {
	// slots has a power of two of elements. The key 0 marks an empty slot, so its entry is kept apart.
	slots     []slot[K, V]
	zeroValue *V
	count     int
	// A key's first slot is given by the top bits of its product with multiplier, which is random so
	// that no input can be built to cluster.
	multiplier uint64
	shift      int
}

type slot[K ~uint64, V any] struct {
	key   K
	value V
}

const minSlotCount = 8

// Len returns the number of entries.
func (t *Table[K, V]) Len() int { return t.count }

// Find returns the address of key's value, or nil. The address is valid until an entry is added or deleted.
func (t *Table[K, V]) Find(key K) *V {
	if key == 0 {
		return t.zeroValue
	}
	if t.slots == nil {
		return nil
	}
	if candidate := t.findSlot(key); candidate.key == key {
		return &candidate.value
	}
	return nil
}

// Get returns the value of key, or the zero value.
func (t *Table[K, V]) Get(key K) (value V) {
	if existingValue := t.Find(key); existingValue != nil {
		value = *existingValue
	}
	return value
}

// Prefetch loads the first slot of each key, so that the cache misses of their next lookups overlap.
func (t *Table[K, V]) Prefetch(keys []K) {
	if t.slots == nil {
		return
	}
	var sum K
	for _, key := range keys {
		sum += t.slots[t.findFirstIndex(key)].key
	}
	runtime.KeepAlive(sum)
}

func (t *Table[K, V]) findFirstIndex(key K) uint64 {
	return uint64(key) * t.multiplier >> (t.shift & 63)
}

// findSlot returns the slot of key, or the empty slot at which it belongs.
func (t *Table[K, V]) findSlot(key K) *slot[K, V] {
	mask := uint64(len(t.slots) - 1)
	for index := t.findFirstIndex(key); ; index++ {
		if candidate := &t.slots[index&mask]; candidate.key == key || candidate.key == 0 {
			return candidate
		}
	}
}

// Set sets the value of key.
func (t *Table[K, V]) Set(key K, value V) {
	if existingValue := t.Find(key); existingValue != nil {
		*existingValue = value
		return
	}
	t.Grow(1)
	t.count++
	if key == 0 {
		t.zeroValue = new(value)
		return
	}
	*t.findSlot(key) = slot[K, V]{key, value}
}

// Grow makes room for count more entries.
func (t *Table[K, V]) Grow(count int) {
	if requiredSlots := (t.count + count) * 4 / 3; requiredSlots >= len(t.slots) {
		t.resize(max(minSlotCount, 1<<bits.Len(uint(requiredSlots))))
	}
}

func (t *Table[K, V]) resize(slotCount int) {
	oldSlots := t.slots
	t.slots = make([]slot[K, V], slotCount)
	t.multiplier = rand.Uint64() | 1
	t.shift = 64 - bits.TrailingZeros(uint(slotCount))
	for _, entry := range oldSlots {
		if entry.key != 0 {
			*t.findSlot(entry.key) = entry
		}
	}
}

// DeleteFunc removes the entries for which shouldDelete returns true.
func (t *Table[K, V]) DeleteFunc(shouldDelete func(K, V) bool) {
	var remaining Table[K, V]
	remaining.resize(max(minSlotCount, len(t.slots)))
	for key, value := range t.All() {
		if !shouldDelete(key, value) {
			remaining.Set(key, value)
		}
	}
	*t = remaining
}

// All yields the entries in an unspecified order.
func (t *Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if t.zeroValue != nil && !yield(0, *t.zeroValue) {
			return
		}
		for _, entry := range t.slots {
			if entry.key != 0 && !yield(entry.key, entry.value) {
				return
			}
		}
	}
}

// SortedKeys returns the keys in ascending order.
func (t *Table[K, V]) SortedKeys() []K {
	keys := make([]K, 0, t.count)
	for key := range t.All() {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}

// Clone returns a copy. It copies the values by assignment.
func (t *Table[K, V]) Clone() Table[K, V] {
	clone := *t
	clone.slots = slices.Clone(t.slots)
	if t.zeroValue != nil {
		clone.zeroValue = new(*t.zeroValue)
	}
	return clone
}
