package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/finding"
)

const (
	// The retry delay starts at initialBackoff and doubles up to maxBackoff.
	initialBackoff = time.Second
	maxBackoff     = 5 * time.Minute
	// maxRetryAfter caps the delay that a Retry-After header can request.
	maxRetryAfter = time.Hour
	// pollInterval is how often the outbox is read without a call to Wake.
	pollInterval = time.Minute
	// warningInterval is how often a persistent failure is logged again.
	warningInterval = 15 * time.Minute
	// After maxConsecutiveRejections of one event (about ten minutes), the first maxLookahead events
	// are tried individually.
	maxConsecutiveRejections = 10
	maxLookahead             = 16
)

// errEncoding marks an event that a destination's format cannot represent.
var errEncoding = errors.New("encoding the event")

// A sender delivers up to batchSize messages atomically.
type sender interface {
	batchSize() int
	send(context.Context, []message) error
}

type message struct {
	event *Event
	body  []byte
}

// A deliveryWorker delivers the events of one destination.
type deliveryWorker struct {
	sender
	name, format   string
	minSeverity    finding.Severity
	encode         encoder
	options        Options
	log            *slog.Logger
	wakeup         chan struct{}
	initialBackoff time.Duration

	// unacknowledged is the last delivered entry, until it is removed from the outbox.
	unacknowledged  *queuedEvent
	lastWarningTime time.Time
	// rejectionCount counts consecutive attempts for which isEventRejection was true.
	rejectionCount int

	mu     sync.Mutex
	health Health
}

func (w *deliveryWorker) run(ctx context.Context, outbox Outbox) {
	for backoff := w.initialBackoff; ctx.Err() == nil; {
		hasMore, err := w.deliverNextBatch(ctx, outbox)
		if ctx.Err() != nil {
			return
		}
		w.recordResult(err)
		switch {
		case err != nil:
			delay := backoff/2 + rand.N(backoff/2)
			if rejection, ok := errors.AsType[*responseError](err); ok {
				delay = max(delay, min(rejection.retryAfter, maxRetryAfter))
			}
			w.waitForRetry(ctx, outbox, delay)
			backoff = min(2*backoff, maxBackoff)
		case hasMore:
			backoff = w.initialBackoff
		default:
			backoff = w.initialBackoff
			select {
			case <-ctx.Done():
			case <-w.wakeup:
			case <-time.After(pollInterval):
			}
		}
	}
}

// deliverNextBatch delivers the oldest entries, and reports whether there were any.
func (w *deliveryWorker) deliverNextBatch(ctx context.Context, outbox Outbox) (hasMore bool, err error) {
	if err := w.acknowledgeDelivered(ctx, outbox); err != nil {
		return false, err
	}
	if w.rejectionCount >= maxConsecutiveRejections {
		return true, w.skipRejected(ctx, outbox)
	}
	entries, err := w.loadPending(ctx, outbox)
	if len(entries) == 0 || err != nil {
		return false, err
	}
	err = w.deliverEntries(ctx, entries)
	if isEventRejection(err) {
		w.rejectionCount++
		return false, err
	}
	w.rejectionCount = 0
	if err != nil {
		return false, err
	}
	w.unacknowledged = &entries[len(entries)-1]
	return true, w.acknowledgeDelivered(ctx, outbox)
}

// skipRejected tries the oldest entries in order until one is accepted, which proves that the
// receiver works. The entries before it are retried once, then dropped.
func (w *deliveryWorker) skipRejected(ctx context.Context, outbox Outbox) error {
	entries, _, err := readOutbox(ctx, outbox, w.name, maxLookahead)
	acceptedIndex := 0
	for ; acceptedIndex < len(entries); acceptedIndex++ {
		err = w.deliverEntries(ctx, entries[acceptedIndex:acceptedIndex+1])
		if !isEventRejection(err) {
			break
		}
	}
	if err != nil || len(entries) == 0 {
		return err
	}
	for i, entry := range entries[:acceptedIndex] {
		if err := w.deliverEntries(ctx, entries[i:i+1]); isEventRejection(err) {
			w.log.Error("dropping a rejected notification because the destination accepts later ones",
				"event", entry.Event.ID, "summary", entry.Event.Summary, "error", err)
			w.updateHealth(func(health *Health) { health.Refused++ })
		} else if err != nil {
			return err
		}
	}
	w.rejectionCount = 0
	w.unacknowledged = &entries[acceptedIndex]
	return w.acknowledgeDelivered(ctx, outbox)
}

func (w *deliveryWorker) deliverEntries(ctx context.Context, entries []queuedEvent) (err error) {
	messages := make([]message, len(entries))
	for i := range entries {
		event := entries[i].Event.withDeliveryFields(w.options)
		messages[i].event = &event
		messages[i].body, err = w.encode(&event, w.options)
		if err != nil {
			return fmt.Errorf("%w: %w", errEncoding, err)
		}
	}
	if err := w.send(ctx, messages); err != nil {
		return err
	}
	w.updateHealth(func(health *Health) {
		health.Delivered += uint64(len(entries))
		health.Pending -= len(entries)
		health.LastDelivery = time.Now()
	})
	return nil
}

// acknowledgeDelivered removes delivered entries from the outbox, even if ctx is canceled.
func (w *deliveryWorker) acknowledgeDelivered(ctx context.Context, outbox Outbox) error {
	if w.unacknowledged == nil {
		return nil
	}
	if err := outbox.Delivered(context.WithoutCancel(ctx), w.name, w.unacknowledged.Sequence); err != nil {
		return fmt.Errorf("recording a delivery: %w", err)
	}
	w.unacknowledged = nil
	return nil
}

func (w *deliveryWorker) loadPending(ctx context.Context, outbox Outbox) ([]queuedEvent, error) {
	entries, pendingCount, err := readOutbox(ctx, outbox, w.name, w.batchSize())
	if err != nil {
		return nil, fmt.Errorf("reading the outbox: %w", err)
	}
	w.updateHealth(func(health *Health) { health.Pending = pendingCount })
	return entries, nil
}

// readOutbox is [Outbox.Pending] with the events decoded.
func readOutbox(ctx context.Context, outbox Outbox, destination string, limit int) ([]queuedEvent, int, error) {
	storedEntries, pendingCount, err := outbox.Pending(ctx, destination, limit)
	if err != nil {
		return nil, 0, err
	}
	entries := make([]queuedEvent, len(storedEntries))
	for i, entry := range storedEntries {
		entries[i].Sequence = entry.Sequence
		if err := schema.DecodeJSON(entry.Event, &entries[i].Event); err != nil {
			return nil, 0, fmt.Errorf("corrupt outbox entry %d: %w", entry.Sequence, err)
		}
	}
	return entries, pendingCount, nil
}

// waitForRetry waits for delay, keeping the pending count up to date meanwhile.
func (w *deliveryWorker) waitForRetry(ctx context.Context, outbox Outbox, delay time.Duration) {
	for timeout := time.After(delay); ; {
		select {
		case <-ctx.Done():
			return
		case <-timeout:
			return
		case <-w.wakeup:
			_, _ = w.loadPending(ctx, outbox) // the next attempt reports any error
		}
	}
}

// recordResult updates the health with err. It logs state changes, and a persistent failure
// every warningInterval.
func (w *deliveryWorker) recordResult(err error) {
	var wasFailing bool
	now := time.Now()
	w.updateHealth(func(health *Health) {
		wasFailing = health.Error != ""
		if err == nil {
			health.Error = ""
			health.FailingSince = time.Time{}
			return
		}
		health.Error = err.Error()
		health.Failures++
		if !wasFailing {
			health.FailingSince = now
		}
	})
	switch {
	case err != nil && (!wasFailing || now.Sub(w.lastWarningTime) >= warningInterval):
		w.lastWarningTime = now
		w.log.Warn("notification delivery failed; events stay queued and will be retried", "error", err)
	case err == nil && wasFailing:
		w.log.Info("notification delivery resumed")
	}
}

func (w *deliveryWorker) updateHealth(mutate func(*Health)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	mutate(&w.health)
}
