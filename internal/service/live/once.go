package live

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/base/wait"
)

const (
	// pollInterval is how often a run under Once checks whether it is complete.
	pollInterval = 100 * time.Millisecond
	// drainTimeout is how long a run under Once waits for the next notification to be delivered.
	drainTimeout = 10 * time.Second
	// maxOnceFailures is the number of failed store operations at which a run under Once ends.
	maxOnceFailures = 5
)

// countFailure records a stage's failure. Under Once, it ends the run at maxOnceFailures.
func (s *Service) countFailure(err error) {
	if s.options.Once && s.failureCount.Add(1) == maxOnceFailures {
		s.fatalErrors <- fmt.Errorf("the store failed %d times; run again to resume: %w", maxOnceFailures, err)
	}
}

// finishOnce waits until all input is analyzed, and sends the notifications of
// the result. It returns an error if the run lost flows to a corrupt block.
func (s *Service) finishOnce(ctx context.Context) error {
	if !s.waitUntilIdle(ctx) {
		return nil
	}
	err := s.incidents.ReleaseNotifications(ctx)
	if err != nil {
		return err
	}
	s.drainNotifications(ctx)
	incomplete, err := s.ListIncompleteWindows(context.WithoutCancel(ctx), s.startTime)
	if len(incomplete) > 0 {
		return fmt.Errorf("flows of %s were lost to corrupt blocks in the store, which the log names",
			textfmt.FormatCount(len(incomplete), "hour"))
	}
	return err
}

// waitUntilIdle returns false if ctx is canceled before the service is idle.
func (s *Service) waitUntilIdle(ctx context.Context) bool {
	for changed := s.Changed(); !s.scheduler.IsIdle(); changed = s.Changed() {
		select {
		case <-changed:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// drainNotifications waits until the outbox is empty, or has not shrunk for drainTimeout.
func (s *Service) drainNotifications(ctx context.Context) {
	lowestCount := math.MaxInt
	var deadline time.Time
	for {
		pendingCount := s.countPendingNotifications(ctx)
		if pendingCount == 0 {
			return
		}
		if pendingCount < lowestCount {
			lowestCount = pendingCount
			deadline = time.Now().Add(drainTimeout)
		}
		if time.Now().After(deadline) || !wait.Sleep(ctx, pollInterval) {
			s.options.Log.Warn("some notifications were not delivered and stay queued for the next start", "waiting", pendingCount)
			return
		}
	}
}

func (s *Service) countPendingNotifications(ctx context.Context) int {
	total := 0
	for _, destination := range s.listDestinations() {
		_, count, _ := s.store.Pending(ctx, destination, 0) // after an error, events stay queued
		total += count
	}
	return total
}
