package column

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Memoize returns a function that applies convert to the text of a String column, once for each
// ID. The function is not safe for concurrent use.
func (c *Column) Memoize[T any](names *flow.Names, convert func(string) T) func(Record) T {
	cache := NewCache(func(id uint64) T { return convert(c.FormatID(names, id)) })
	unknownValue := convert("")
	return func(r Record) T {
		if !c.HasValue(r.Flow) {
			return unknownValue
		}
		return cache.Get(c.Value(r))
	}
}

// maxDenseID separates the IDs of registries, which are consecutive, from domain keys, which are hashes.
const maxDenseID = 1 << 24

// Cache holds a value for each ID of a String column. It is not safe for concurrent use.
type Cache[T any] struct {
	compute func(id uint64) T
	dense   []cacheEntry[T]
	sparse  map[uint64]T
}

type cacheEntry[T any] struct {
	value   T
	isKnown bool
}

// NewCache returns a cache that calls compute once for each ID.
func NewCache[T any](compute func(id uint64) T) *Cache[T] {
	return &Cache[T]{compute: compute, sparse: make(map[uint64]T)}
}

// Get returns the value for id.
func (c *Cache[T]) Get(id uint64) T {
	if id < uint64(len(c.dense)) && c.dense[id].isKnown {
		return c.dense[id].value
	}
	return c.load(id)
}

func (c *Cache[T]) load(id uint64) T {
	if id >= maxDenseID {
		value, isKnown := c.sparse[id]
		if !isKnown {
			value = c.compute(id)
			c.sparse[id] = value
		}
		return value
	}
	if missingCount := int(id) + 1 - len(c.dense); missingCount > 0 {
		c.dense = slices.Grow(c.dense, missingCount)[:id+1]
	}
	c.dense[id] = cacheEntry[T]{c.compute(id), true}
	return c.dense[id].value
}
