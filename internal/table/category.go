package table

import (
	"sync"

	"github.com/zeebo/xxh3"
)

// codeBits is the bit width of the largest integers that a float32 represents exactly.
const codeBits = 24

// maxCategories limits the number of stored names. Further categories get a code but cannot be
// displayed by name.
const maxCategories = 1 << 16

// CategoryCode returns the cell value of the category name. Model files depend on it, so it must
// not change.
func CategoryCode(name string) float32 { return float32(xxh3.HashString(name) >> (64 - codeBits)) }

// Categories maps category codes to names. The zero value is ready to use, and it is safe for
// concurrent use.
type Categories struct {
	// Fallback, if set before first use, supplies the names that were not added here.
	Fallback *Categories

	mu    sync.RWMutex
	names map[float32]string
}

// Add stores name and returns its code. It takes a lock, so hot loops should cache the result.
func (c *Categories) Add(name string) float32 {
	code := CategoryCode(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.names == nil {
		c.names = make(map[float32]string)
	}
	if len(c.names) < maxCategories {
		c.names[code] = name
	}
	return code
}

// Name returns the name of code, and whether it is known.
func (c *Categories) Name(code float32) (string, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	name, ok := c.names[code]
	if !ok && c.Fallback != nil {
		return c.Fallback.Name(code)
	}
	return name, ok
}
