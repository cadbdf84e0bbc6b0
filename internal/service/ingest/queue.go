// Package ingest receives records from live inputs and applies backpressure.
//
// A [Queue] buffers records together with the input checkpoints that they
// advance, so that a consumer can store both in one transaction. serve and
// sensor each use one, with their own buffer and admission policy. [Writer] is
// serve's consumer: it commits the buffered records to the store.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
)

// ErrCanceled is returned for input that was still blocked when its context
// was canceled. None of that input was buffered, so a file is read again from
// its last checkpoint at the next start.
var ErrCanceled = errors.New("canceled while waiting for buffer capacity")

// Buffer accumulates records between flushes.
type Buffer interface {
	AddRecords(*flow.Batch) error
}

// Pending is everything that a Queue has accepted since its last flush.
type Pending[B Buffer] struct {
	Buffer      B
	Checkpoints []stream.CheckpointUpdate
	// RecordCount counts the accepted records, SkippedCount the malformed ones,
	// and DroppedCount those that the admission policy discarded.
	RecordCount, SkippedCount, DroppedCount int64
}

// Admission is the backpressure decision for one input. The zero value accepts it.
type Admission struct {
	// RetryAfter, if positive, blocks the input for that long. The policy is then asked again.
	RetryAfter time.Duration
	// Drop discards the input's records and counts them. Its checkpoints are kept.
	Drop bool
}

// AdmissionPolicy decides whether pending has capacity for input from the named
// feed. It runs with the queue locked, and may flush pending to free capacity.
type AdmissionPolicy[B Buffer] func(ctx context.Context, feed string, pending *Pending[B]) Admission

// Queue buffers input between the feeds and one consumer. It is safe for concurrent use.
type Queue[B Buffer] struct {
	// Backlog has its own lock, so it can be read during a flush.
	Backlog Backlog

	admit    AdmissionPolicy[B]
	onAccept func(recordCount int)

	mu      sync.Mutex
	pending Pending[B]
}

// NewQueue returns a queue that fills buffer. It calls onAccept, with the queue
// locked, for each input that it accepts, with the number of records added.
func NewQueue[B Buffer](buffer B, admit AdmissionPolicy[B], onAccept func(recordCount int)) *Queue[B] {
	return &Queue[B]{admit: admit, onAccept: onAccept, pending: Pending[B]{Buffer: buffer}}
}

// Deliver buffers a feed's delivery and updates Backlog. It blocks for as long
// as the admission policy requires, and returns ErrCanceled if ctx ends first.
func (q *Queue[B]) Deliver(ctx context.Context, delivery *stream.Delivery) error {
	if !delivery.CaughtUp {
		q.Backlog.Add(delivery.Feed)
	}
	recordCount := delivery.Batch.CountRecords()
	if recordCount > 0 || len(delivery.CheckpointUpdates) > 0 || delivery.Counts.MalformedCount > 0 {
		err := q.submit(ctx, delivery.Feed, func(pending *Pending[B], drop bool) (int, error) {
			pending.Checkpoints = append(pending.Checkpoints, delivery.CheckpointUpdates...)
			if drop {
				pending.DroppedCount += int64(recordCount)
				return 0, nil
			}
			pending.RecordCount += int64(recordCount)
			pending.SkippedCount += int64(delivery.Counts.MalformedCount)
			return recordCount, pending.Buffer.AddRecords(delivery.Batch)
		})
		if err != nil {
			return err
		}
	}
	if delivery.CaughtUp {
		q.Backlog.Remove(delivery.Feed)
	}
	return nil
}

// addFunc adds one input to pending, and returns the number of records added.
type addFunc[B Buffer] func(pending *Pending[B], drop bool) (int, error)

// submit calls add exactly once when the input is admitted, or returns ErrCanceled.
func (q *Queue[B]) submit(ctx context.Context, feed string, add addFunc[B]) error {
	for {
		// The policy is asked once more after cancellation, so that it can
		// accept input that cannot be read again.
		canceledErr := ctx.Err()
		retryAfter, err := q.trySubmit(ctx, feed, add)
		if retryAfter == 0 {
			return err
		}
		if canceledErr != nil {
			return fmt.Errorf("%w: %w", ErrCanceled, canceledErr)
		}
		wait.Sleep(ctx, retryAfter)
	}
}

func (q *Queue[B]) trySubmit(ctx context.Context, feed string, add addFunc[B]) (retryAfter time.Duration, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	admission := q.admit(ctx, feed, &q.pending)
	if admission.RetryAfter > 0 {
		return admission.RetryAfter, nil
	}
	recordCount, err := add(&q.pending, admission.Drop)
	q.onAccept(recordCount)
	return 0, err
}

// WithPending calls use with the queue locked, and returns its result. Inputs
// block until use returns.
func (q *Queue[B]) WithPending[T any](use func(*Pending[B]) T) T {
	q.mu.Lock()
	defer q.mu.Unlock()
	return use(&q.pending)
}

// Swap returns the pending input, and continues with the empty buffer.
func (q *Queue[B]) Swap(empty B) Pending[B] {
	q.mu.Lock()
	defer q.mu.Unlock()
	previous := q.pending
	q.pending = Pending[B]{Buffer: empty}
	return previous
}
