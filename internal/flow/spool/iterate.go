package spool

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/flow"
)

var batchPool = sync.Pool{New: func() any { return new(flow.Batch) }}

// ForEachBatch loads each of parts and calls visit with it, on up to workers goroutines. The
// assignment of parts to workers is nondeterministic, so per-worker results must be mergeable in
// any order.
func ForEachBatch(ctx context.Context, parts []*Part, workers int, visit func(worker int, batch *flow.Batch) error) error {
	return ForEachPart(ctx, parts, workers, func(worker, _ int, batch *flow.Batch) error { return visit(worker, batch) })
}

// ForEachPart is [ForEachBatch] that also passes each part's index to visit.
func ForEachPart(ctx context.Context, parts []*Part, workers int, visit func(worker, partIndex int, batch *flow.Batch) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var nextIndex atomic.Int64
	for worker := range min(workers, len(parts)) {
		group.Go(func() error {
			batch := batchPool.Get().(*flow.Batch)
			defer batchPool.Put(batch)
			for i := nextIndex.Add(1) - 1; i < int64(len(parts)) && ctx.Err() == nil; i = nextIndex.Add(1) - 1 {
				if err := parts[i].Load(batch); err != nil {
					return err
				}
				if err := visit(worker, int(i), batch); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}
