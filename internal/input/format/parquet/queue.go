package parquet

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// vectorQueue passes the vectors of one column to the conversion. It limits their text as well as
// their number, because a small dictionary can expand to maxTextBytes in every vector.
type vectorQueue struct {
	vectors      chan *vector
	textBudget   *semaphore.Weighted
	maxTextBytes int64
}

func newVectorQueue(maxVectorCount, maxTextBytes int64) *vectorQueue {
	return &vectorQueue{make(chan *vector, maxVectorCount), semaphore.NewWeighted(maxTextBytes), maxTextBytes}
}

// computeWeight returns the part of the text budget that values takes. One vector always fits.
func (q *vectorQueue) computeWeight(values *vector) int64 {
	return min(q.maxTextBytes, int64(len(values.ownValues.Text)))
}

// send blocks while the queue is full. It fails only if ctx is done.
func (q *vectorQueue) send(ctx context.Context, values *vector) error {
	if err := q.textBudget.Acquire(ctx, q.computeWeight(values)); err != nil {
		return err
	}
	select {
	case q.vectors <- values:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *vectorQueue) receive() *vector {
	values := <-q.vectors
	q.textBudget.Release(q.computeWeight(values))
	return values
}
