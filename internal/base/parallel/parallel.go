// Package parallel runs loop iterations concurrently on all CPUs.
package parallel

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

var cpuCount = runtime.NumCPU()

// WorkerCount returns the exclusive upper bound of the worker indexes that [For] and [ForChunks]
// pass, so that callers can allocate per-worker buffers. It is constant for the life of the
// process.
func WorkerCount() int { return cpuCount }

// For calls body for each i in [0, itemCount) and waits for the calls to return. Calls with the
// same worker index never overlap. After ctx is done, For starts no further calls and returns
// ctx.Err().
//
// The assignment of items to workers is nondeterministic. For reproducible results, store one
// result per i and combine them afterwards.
func For(ctx context.Context, itemCount int, body func(worker, i int)) error {
	var nextIndex atomic.Int64
	runWorker := func(worker int) {
		for i := int(nextIndex.Add(1)) - 1; i < itemCount && ctx.Err() == nil; i = int(nextIndex.Add(1)) - 1 {
			body(worker, i)
		}
	}
	var group sync.WaitGroup
	for worker := 1; worker < min(itemCount, cpuCount) && worker < runtime.GOMAXPROCS(0); worker++ {
		group.Go(func() { runWorker(worker) })
	}
	runWorker(0)
	group.Wait()
	return ctx.Err()
}

// ForChunks is [For] over consecutive ranges of chunkSize items. The last range may be shorter.
func ForChunks(ctx context.Context, itemCount, chunkSize int, body func(worker, start, end int)) error {
	return For(ctx, (itemCount+chunkSize-1)/chunkSize, func(worker, i int) {
		body(worker, i*chunkSize, min(itemCount, (i+1)*chunkSize))
	})
}

// Map returns the result of transform for each of items. A worker takes chunkSize items at a time.
func Map[T, R any](items []T, chunkSize int, transform func(T) R) []R {
	results := make([]R, len(items))
	_ = ForChunks(context.Background(), len(items), chunkSize, func(_, start, end int) { // fails only on cancellation
		for i := start; i < end; i++ {
			results[i] = transform(items[i])
		}
	})
	return results
}
