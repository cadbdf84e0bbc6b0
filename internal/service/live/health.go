package live

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// Health is the state of the service.
type Health struct {
	// Problems has one sentence for each failure. It is empty if the service is healthy.
	Problems []string  `json:"problems,omitempty"`
	Started  time.Time `json:"started"`
	// Records counts the accepted records and Malformed the unparsable ones, since the
	// store was created. Each feed also counts other skipped rows, such as those without
	// traffic. Flows counts the analyzed flows that the records were stitched into.
	Records   int64 `json:"records"`
	Malformed int64 `json:"damaged"`
	Flows     int64 `json:"flows"`
	// Newest is the latest event time that has been analyzed.
	Newest time.Time `json:"newest,omitzero"`
	// Idle is set if the incidents reflect all available input.
	Idle bool `json:"idle"`
	// Delay is the time from reading the latest records to analyzing them.
	Delay time.Duration `json:"delay_ns"`
	// Learning is set while there is no model, so only the detectors run.
	Learning bool `json:"learning"`
	// Warnings describe traffic that could not be fully analyzed.
	Warnings []string `json:"limits,omitempty"`

	// StoreError is the current store failure. Inputs block until it clears.
	StoreError string `json:"store_error,omitempty"`
	StoreBytes int64  `json:"store_bytes"`
	// History describes the flows that this process keeps. It excludes those that sensors keep.
	History history.Status `json:"history"`

	Feeds         []stream.Health `json:"inputs"`
	Notifications []notify.Health `json:"notifications"`
}

// stage identifies a stage that can fail. Its value describes the failure to the user.
type stage string

const (
	ingestStage   stage = "Records cannot be stored, so the inputs are paused"
	analysisStage stage = "Stored records cannot be analysed"
)

// Health returns the state of the service.
func (s *Service) Health() Health {
	// Idle is read first, so that if it is set the counts are final.
	isIdle := s.scheduler.IsIdle()
	snapshot := s.analyzer.Snapshot()
	totals := s.writer.Totals()
	health := Health{
		Started:       s.startTime,
		Records:       totals.Records,
		Malformed:     totals.Skipped,
		Flows:         snapshot.FlowCount,
		Newest:        snapshot.LatestEventTime,
		Idle:          isIdle,
		Delay:         s.writer.Delay(),
		Learning:      s.analyzer.ActiveModel() == nil,
		Warnings:      snapshot.Warnings,
		StoreBytes:    s.store.Size(),
		Feeds:         s.writer.FeedHealth(),
		Notifications: s.notificationHealth(),
	}
	if snapshot.ClockWarning != "" {
		health.Warnings = append(slices.Clip(health.Warnings), snapshot.ClockWarning)
	}
	health.Warnings = slices.Concat(health.Warnings, s.matching.ListWarnings())
	stageErrors, healthChecks := s.copyHealthSources()
	for _, failedStage := range slices.Sorted(maps.Keys(stageErrors)) {
		health.StoreError = stageErrors[failedStage].Error()
		health.addProblem("%s: %v.", failedStage, stageErrors[failedStage])
	}
	// If these queries fail, so does a stage.
	health.History, _ = s.history.GetStatus(context.Background())
	health.Problems = append(health.Problems, s.history.ListProblems()...)
	quarantined, _ := s.ListQuarantineProblems(context.Background(), s.options.Now())
	health.Problems = append(health.Problems, quarantined...)
	for _, feed := range health.Feeds {
		switch {
		case feed.Error != "":
			health.addProblem("Input %s cannot be read: %s.", feed.Name, feed.Error)
		case feed.FileErrorCount > 0:
			health.addProblem("Input %s has %s that cannot be read.", feed.Name, textfmt.FormatCount(feed.FileErrorCount, "file"))
		case feed.Stale:
			health.addProblem("Input %s is silent.", feed.Name)
		}
		for _, problem := range feed.CoverageProblems {
			health.addProblem("Input %s %s.", feed.Name, problem)
		}
	}
	for _, destination := range health.Notifications {
		if destination.Error != "" {
			health.addProblem("Notifications to %s are failing, with %d pending: %s.", destination.Name, destination.Pending, destination.Error)
		}
	}
	if err := s.trainer.LastError(); err != nil {
		health.addProblem("The last model could not be trained: %v.", err)
	}
	if err := s.trainer.CheckAlertRate(); err != nil {
		health.addProblem("The model does not fit the traffic: %v. Review the anomalies, then retrain it.", err)
	}
	for _, watcher := range s.options.Watchers {
		if err := watcher.Err(); err != nil {
			health.addProblem("A changed file cannot be loaded, so its previous version stays in use: %v.", err)
		}
	}
	for _, listProblems := range healthChecks {
		health.Problems = append(health.Problems, listProblems()...)
	}
	return health
}

func (h *Health) addProblem(format string, args ...any) {
	h.Problems = append(h.Problems, fmt.Sprintf(format, args...))
}

// AddHealthCheck registers a function whose results are added to Health.Problems.
func (s *Service) AddHealthCheck(listProblems func() []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.healthChecks = append(s.healthChecks, listProblems)
}

func (s *Service) copyHealthSources() (map[stage]error, []func() []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.stageErrors), slices.Clone(s.healthChecks)
}

// recordStageResult records the result of a stage's last attempt, and logs a change between success and failure.
func (s *Service) recordStageResult(name stage, err error) {
	if err != nil {
		s.countFailure(err)
	}
	previous := s.swapStageError(name, err)
	switch {
	case previous == nil && err != nil:
		s.options.Log.Error(string(name), "error", err)
	case previous != nil && err == nil:
		s.options.Log.Info("store recovered")
	default:
		return
	}
	s.publishChange()
}

func (s *Service) swapStageError(name stage, err error) (previous error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous = s.stageErrors[name]
	if err == nil {
		delete(s.stageErrors, name)
	} else {
		s.stageErrors[name] = err
	}
	return previous
}

// notificationHealth returns the state of each destination. The result is never nil.
func (s *Service) notificationHealth() []notify.Health {
	destinations := []notify.Health{}
	if s.options.Notifier != nil {
		destinations = append(destinations, s.options.Notifier.Health()...)
	}
	return destinations
}

func (s *Service) listDestinations() []string {
	var names []string
	for _, destination := range s.notificationHealth() {
		names = append(names, destination.Name)
	}
	return names
}
