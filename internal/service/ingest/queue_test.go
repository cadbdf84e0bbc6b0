package ingest

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
)

type countingBuffer struct{ recordCount int }

func (b *countingBuffer) AddRecords(batch *flow.Batch) error {
	b.recordCount += len(batch.Flows)
	return nil
}

// newBoundedQueue returns a queue that is full at 10 records. It then drops
// input from the feed "udp", and blocks the other feeds.
func newBoundedQueue() *Queue[*countingBuffer] {
	admit := func(_ context.Context, feed string, pending *Pending[*countingBuffer]) Admission {
		switch {
		case pending.RecordCount < 10:
			return Admission{}
		case feed == "udp":
			return Admission{Drop: true}
		}
		return Admission{RetryAfter: time.Second}
	}
	return NewQueue(new(countingBuffer), admit, func(int) {})
}

func newDelivery(feed string, recordCount int) *stream.Delivery {
	return &stream.Delivery{
		Feed:              feed,
		Batch:             &flow.Batch{Flows: make([]flow.Flow, recordCount)},
		CheckpointUpdates: []stream.CheckpointUpdate{{Key: feed}},
		CaughtUp:          true,
	}
}

func requireDelivered(t *testing.T, queue *Queue[*countingBuffer], delivery *stream.Delivery) {
	t.Helper()
	if err := queue.Deliver(t.Context(), delivery); err != nil {
		t.Errorf("Deliver(%q): %v", delivery.Feed, err)
	}
}

func TestFullQueueBlocksUntilSwap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := newBoundedQueue()
		queue.Backlog.Add("second")
		requireDelivered(t, queue, newDelivery("first", 10))
		var group sync.WaitGroup
		group.Go(func() { requireDelivered(t, queue, newDelivery("second", 3)) })
		synctest.Wait()
		if !queue.Backlog.Contains("second") {
			t.Error("a blocked feed was removed from the backlog")
		}
		first := queue.Swap(new(countingBuffer))
		group.Wait()
		second := queue.Swap(new(countingBuffer))
		if first.Buffer.recordCount != 10 || second.Buffer.recordCount != 3 {
			t.Errorf("buffered %d and %d records, expected 10 and 3", first.Buffer.recordCount, second.Buffer.recordCount)
		}
		if queue.Backlog.Contains("second") {
			t.Error("a feed that caught up is still in the backlog")
		}
	})
}

func TestFullQueueCountsDropsAndRejectsCanceledInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := newBoundedQueue()
		requireDelivered(t, queue, newDelivery("file", 10))
		requireDelivered(t, queue, newDelivery("udp", 7))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := queue.Deliver(ctx, newDelivery("file", 5)); !errors.Is(err, ErrCanceled) {
			t.Errorf("Deliver returned %v, expected ErrCanceled", err)
		}
		pending := queue.Swap(new(countingBuffer))
		if pending.Buffer.recordCount != 10 || pending.DroppedCount != 7 || len(pending.Checkpoints) != 2 {
			t.Errorf("pending is %+v, expected 10 buffered, 7 dropped and 2 checkpoints", pending)
		}
	})
}
