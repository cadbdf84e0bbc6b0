package tabular

import "bytes"

// maxCacheEntries limits the size of a Cache. A full Cache is cleared.
const maxCacheEntries = 1 << 14

// Cache memoizes a value for each distinct text, so that parsing a row needs no allocation or
// lock. It is not safe for concurrent use.
type Cache[V any] struct {
	// Compute is called on a cache miss.
	Compute func(text string) V
	// Generation, if set, clears the cache whenever its result changes.
	Generation func() uint64

	generation uint64
	values     map[string]V
	lastText   []byte
	lastValue  V
}

// Get returns the value for text, computing it if necessary.
func (c *Cache[V]) Get(text []byte) V {
	if c.Generation != nil {
		if generation := c.Generation(); generation != c.generation {
			c.generation = generation
			c.values = nil
		}
	}
	if c.values != nil && bytes.Equal(c.lastText, text) {
		return c.lastValue
	}
	value, ok := c.values[string(text)]
	if !ok {
		if c.values == nil || len(c.values) >= maxCacheEntries {
			c.values = make(map[string]V)
		}
		key := string(text)
		value = c.Compute(key)
		c.values[key] = value
	}
	c.lastText = append(c.lastText[:0], text...)
	c.lastValue = value
	return value
}
