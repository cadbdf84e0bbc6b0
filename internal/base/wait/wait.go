// Package wait blocks a goroutine until a signal, a timeout or cancellation.
package wait

import (
	"context"
	"time"
)

// Signal wakes one goroutine. Notifications that arrive before the goroutine
// waits are coalesced into one.
type Signal chan struct{}

// NewSignal returns a Signal with no pending notification.
func NewSignal() Signal { return make(Signal, 1) }

// Notify wakes the waiting goroutine. It never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait blocks until a notification or the timeout. It returns false if ctx is canceled.
func (s Signal) Wait(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-s:
	case <-time.After(timeout):
	}
	return ctx.Err() == nil
}

// Sleep blocks for the duration. It returns false if ctx is canceled.
func Sleep(ctx context.Context, duration time.Duration) bool {
	return Signal(nil).Wait(ctx, duration)
}
