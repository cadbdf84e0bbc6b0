package incident

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// keyCounter counts flows by key. Above its capacity, it keeps only the keys whose hash has
// sampleShift leading zeros, so its content does not depend on the order of the flows.
type keyCounter[K comparable] struct {
	capacity int
	hash     func(K) uint64
	// sampleShift is the number of times that the sampling rate has been halved.
	sampleShift int
	counts      map[K]trafficCounts
}

type trafficCounts struct {
	flows int64
	bytes uint64
	// reply is the most successful outcome, if that is flow.Refused or above. It ranks before flows.
	reply flow.Outcome
}

func (c trafficCounts) plus(other trafficCounts) trafficCounts {
	return trafficCounts{c.flows + other.flows, c.bytes + other.bytes, max(c.reply, other.reply)}
}

func newKeyCounter[K comparable](capacity int, hash func(K) uint64) keyCounter[K] {
	return keyCounter[K]{capacity: capacity, hash: hash, counts: make(map[K]trafficCounts)}
}

func (c *keyCounter[K]) isSampledOut(key K) bool {
	return c.sampleShift > 0 && bits.LeadingZeros64(c.hash(key)) < c.sampleShift
}

func (c *keyCounter[K]) add(key K, counts trafficCounts) {
	if c.isSampledOut(key) {
		return
	}
	c.counts[key] = c.counts[key].plus(counts)
	for len(c.counts) > c.capacity {
		c.sampleShift++
		maps.DeleteFunc(c.counts, func(key K, _ trafficCounts) bool { return c.isSampledOut(key) })
	}
}

// countDistinct returns the number of keys: exact up to the capacity, and estimated above it.
func (c *keyCounter[K]) countDistinct() int { return len(c.counts) << c.sampleShift }

// selectTop returns up to limit keys by descending reply and flow count. compare breaks ties.
func (c *keyCounter[K]) selectTop(limit int, compare func(a, b K) int) []K {
	order := func(a, b K) int {
		first, second := c.counts[a], c.counts[b]
		return cmp.Or(cmp.Compare(second.reply, first.reply), cmp.Compare(second.flows, first.flows), compare(a, b))
	}
	var top []K
	for key := range c.counts {
		if len(top) == limit && order(key, top[limit-1]) > 0 {
			continue
		}
		position, _ := slices.BinarySearchFunc(top, key, order)
		top = slices.Insert(top, position, key)
		top = top[:min(limit, len(top))]
	}
	return top
}
