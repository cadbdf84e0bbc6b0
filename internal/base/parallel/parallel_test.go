package parallel

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
)

func TestChunksCoverEveryItemOnce(t *testing.T) {
	for _, itemCount := range []int{0, 1, 7, 8, 1000} {
		visitCounts := make([]int, itemCount)
		busy := make([]atomic.Bool, WorkerCount())
		err := ForChunks(t.Context(), itemCount, 7, func(worker, start, end int) {
			if busy[worker].Swap(true) {
				t.Errorf("worker %d has overlapping calls", worker)
			}
			for i := start; i < end; i++ {
				visitCounts[i]++
			}
			busy[worker].Store(false)
		})
		if err != nil {
			t.Fatal(err)
		}
		for i, count := range visitCounts {
			if count != 1 {
				t.Fatalf("item %d of %d was visited %d times", i, itemCount, count)
			}
		}
	}
}

func TestForStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var callCount atomic.Int64
	err := For(ctx, 1e6, func(_, _ int) {
		callCount.Add(1)
		cancel()
	})
	if !errors.Is(err, context.Canceled) || int(callCount.Load()) > WorkerCount() {
		t.Errorf("actual %v after %d calls", err, callCount.Load())
	}
}
