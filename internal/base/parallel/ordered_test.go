package parallel_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
)

func TestForOrderedConsumesInOrderWithinLookahead(t *testing.T) {
	const itemCount, lookahead, failingIndex = 1000, 5, 900
	errFailed := errors.New("failed")
	var consumedCount atomic.Int64
	err := parallel.ForOrdered(t.Context(), itemCount, lookahead, func(_, i int, square *int) error {
		if int64(i) >= consumedCount.Load()+lookahead {
			t.Errorf("item %d started after only %d were consumed", i, consumedCount.Load())
		}
		*square = i * i
		if i == failingIndex {
			return errFailed
		}
		return nil
	}, func(i int, square *int) error {
		if int64(i) != consumedCount.Load() || *square != i*i {
			t.Errorf("call %d consumed item %d with result %d", consumedCount.Load(), i, *square)
		}
		consumedCount.Add(1)
		return nil
	})
	if !errors.Is(err, errFailed) || consumedCount.Load() != failingIndex {
		t.Errorf("ForOrdered returned %v after %d items, expected %v after %d", err, consumedCount.Load(), errFailed, failingIndex)
	}
}
