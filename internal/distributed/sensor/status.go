package sensor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
)

// rateSampleCount is the number of heartbeats over which the record rate is
// averaged. It covers 30 seconds, since files arrive in bursts.
const rateSampleCount = int(30 * time.Second / protocol.HeartbeatInterval)

type rateSample struct {
	time        time.Time
	recordCount uint64
}

// reportStatus publishes the status at each heartbeat, and once more when ctx is canceled.
func (s *Sensor) reportStatus(ctx context.Context) {
	samples := []rateSample{{time: s.Now()}}
	for isRunning := true; ; isRunning = wait.Sleep(ctx, protocol.HeartbeatInterval) {
		oldestSample := samples[0]
		latestSample := rateSample{s.Now(), s.recordCount.Load()}
		elapsedDuration := max(latestSample.time.Sub(oldestSample.time), time.Second)
		samples = append(samples[max(0, len(samples)-rateSampleCount):], latestSample)

		status := s.buildStatus()
		status.Rate = float64(latestSample.recordCount-oldestSample.recordCount) / elapsedDuration.Seconds()
		_ = s.link.PublishStatus(protocol.Encode(status)) // pollConfig reports a lost connection
		if !isRunning {
			return
		}
	}
}

func (s *Sensor) buildStatus() *protocol.Status {
	counters := s.spool.snapshot()
	status := &protocol.Status{
		Version:    s.Version,
		InstanceID: s.spool.instanceID,
		Records:    counters.Records,
		Dropped:    counters.Dropped,
		BytesSent:  counters.BytesSent,
		SpoolBytes: counters.PendingBytes,
		Lag:        time.Duration(s.lag.Load()),
		Problems:   s.listProblems(),
	}
	// If this query fails, so does the spool.
	quarantined, _ := s.store.ListQuarantineProblems(context.Background(), s.Now())
	status.Problems = append(status.Problems, quarantined...)
	if config := s.config.Load(); config != nil {
		status.ModelHash = config.ModelHash
	}
	if s.Feeds != nil {
		status.Feeds = s.Feeds.Health()
	}
	return status
}

func (s *Sensor) listProblems() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(maps.Values(s.problems)))
}

// recordOutcome stores the latest result of a task, and logs it if it has changed.
func (s *Sensor) recordOutcome(task string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous, wasFailing := s.problems[task]
	switch {
	case errors.Is(err, context.Canceled):
	case err == nil && wasFailing:
		delete(s.problems, task)
		s.Log.Info("recovered", "job", task)
	case err != nil && err.Error() != previous:
		s.problems[task] = err.Error()
		s.Log.Warn("failed, will retry", "job", task, "error", err)
	}
}
