package summary

import (
	"iter"
	"math/bits"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// WindowSeconds is the length of a window, and TickSeconds is the resolution of [Ticks].
const (
	WindowSeconds = int(flow.WindowLength / time.Second)
	TickSeconds   = 10
)

// Ticks is a bit set with one bit per interval of TickSeconds in a window.
type Ticks [(WindowSeconds/TickSeconds + 63) / 64]uint64

func (t *Ticks) set(tick int) { t[tick/64] |= 1 << (tick % 64) }

// Len returns the number of set ticks.
func (t *Ticks) Len() int {
	count := 0
	for _, word := range t {
		count += bits.OnesCount64(word)
	}
	return count
}

// All yields the start of each set tick, in seconds from the start of the window.
func (t *Ticks) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range t {
			for ; word != 0; word &= word - 1 {
				if !yield((i*64 + bits.TrailingZeros64(word)) * TickSeconds) {
					return
				}
			}
		}
	}
}
