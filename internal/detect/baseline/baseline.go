// Package baseline stores bounded statistics of a network's normal traffic.
//
// Entries are keyed by hashes, so a baseline holds no address or name. Each
// detector declares its own [Statistic] values and defines what they count.
package baseline

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/hashtable"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Table capacities. A full table evicts the half that was seen in the fewest hours.
const (
	maxCounterCount   = 400_000
	maxHistogramCount = 100_000
)

// Baseline holds counters and load histograms. The zero value is empty. It is
// not safe for concurrent writes.
type Baseline struct {
	hourCount  int
	counters   hashtable.Table[Key, Counter]
	histograms hashtable.Table[Key, *loadHistogram]
}

// Statistic identifies what an entry counts. Stored keys depend on its value,
// so a released value never changes and is never reused.
type Statistic uint64

// Key is the hash of a statistic and of the entities that it describes.
type Key uint64

// Key returns the key of the statistic for a subject and an object, which may be 0.
func (s Statistic) Key(subject, object uint64) Key {
	return Key(summary.MixHash(summary.MixHash(uint64(s), subject), object))
}

// Counter records the windows in which an event occurred, and its largest amount.
type Counter struct {
	Peak                    uint64
	HourCount               uint32
	FirstWindow, LastWindow int32
}

// HourCount returns the number of windows that the baseline covers.
func (b *Baseline) HourCount() int { return b.hourCount }

// AddHour counts one more window.
func (b *Baseline) AddHour() { b.hourCount++ }

// Lookup returns the counter of key, or the zero Counter.
func (b *Baseline) Lookup(key Key) Counter { return b.counters.Get(key) }

// Record counts an event in the latest window and returns the updated counter.
// It ignores the window of flows without timestamps.
func (b *Baseline) Record(key Key, window flow.Window, amount uint64) Counter {
	if window == flow.UntimedWindow {
		return Counter{}
	}
	counter := b.counters.Find(key)
	if counter == nil {
		reserveEntry(&b.counters, maxCounterCount, Counter.retentionPriority)
		newCounter := Counter{Peak: amount, HourCount: 1, FirstWindow: int32(window), LastWindow: int32(window)}
		b.counters.Set(key, newCounter)
		return newCounter
	}
	if counter.LastWindow != int32(window) {
		counter.HourCount++
	}
	counter.LastWindow = int32(window)
	counter.Peak = max(counter.Peak, amount)
	return *counter
}

// RecordAll calls Record without an amount for each of keys. It is faster than separate calls.
func (b *Baseline) RecordAll(keys []Key, window flow.Window) {
	const prefetchCount = 32
	for chunk := range slices.Chunk(keys, prefetchCount) {
		b.Prefetch(chunk...)
		for _, key := range chunk {
			b.Record(key, window, 0)
		}
	}
}

// Prefetch speeds up the next lookups of keys.
func (b *Baseline) Prefetch(keys ...Key) { b.counters.Prefetch(keys) }

// Clone returns a deep copy.
func (b *Baseline) Clone() *Baseline {
	clone := &Baseline{hourCount: b.hourCount, counters: b.counters.Clone()}
	clone.histograms.Grow(b.histograms.Len())
	for key, histogram := range b.histograms.All() {
		clone.histograms.Set(key, new(*histogram))
	}
	return clone
}

// retentionPriority orders counters by hour count, then by recency.
func (c Counter) retentionPriority() uint64 {
	return uint64(c.HourCount)<<32 | uint64(uint32(c.LastWindow))
}

// reserveEntry evicts the half of entries with the lower priority, if it is at capacity.
func reserveEntry[V any](entries *hashtable.Table[Key, V], capacity int, priority func(V) uint64) {
	if entries.Len() < capacity {
		return
	}
	// The key's top byte breaks ties independently of the iteration order.
	computeRank := func(key Key, value V) uint64 { return priority(value)<<8 | uint64(key)>>56 }
	ranks := make([]uint64, 0, entries.Len())
	for key, value := range entries.All() {
		ranks = append(ranks, computeRank(key, value))
	}
	slices.Sort(ranks)
	medianRank := ranks[len(ranks)/2]
	entries.DeleteFunc(func(key Key, value V) bool { return computeRank(key, value) <= medianRank })
}
