// Package live composes the stages of serve into one Service.
//
// Each stage reads what the previous one committed, and commits its result
// together with its progress, so a crash neither loses nor duplicates a record:
//
//  1. Package ingest stores records by window, with the inputs' checkpoints.
//  2. Package analysis builds the digest of each window that has new records,
//     and runs the detectors over the digests of the lookback window.
//  3. Package incidents reconciles the stored incidents with the detected ones,
//     and enqueues notifications.
//
// Package schedule alternates between stages 2 and 3, and package retrain
// trains models beside them.
package live

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/incidents"
	"github.com/flowsieve/flowsieve/internal/service/ingest"
	"github.com/flowsieve/flowsieve/internal/service/matching"
	"github.com/flowsieve/flowsieve/internal/service/retrain"
	"github.com/flowsieve/flowsieve/internal/service/schedule"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Service is the running detection service. Its methods are safe for concurrent
// use, and return [store.ErrNotFound] for an unknown id, version or address.
type Service struct {
	// Reader provides the read-only queries.
	store.Reader
	store     *store.Store
	options   Options
	startTime time.Time

	history *history.History
	// sensors is nil without a coordinator.
	sensors atomic.Pointer[history.Sensors]

	writer    *ingest.Writer
	incidents *incidents.Manager
	analyzer  *analysis.Analyzer
	matching  *matching.Manager
	trainer   *retrain.Trainer
	scheduler *schedule.Scheduler

	// staleFeeds holds the feeds whose staleness has been notified. Only the scheduler's goroutine uses it.
	staleFeeds map[string]bool
	// appliedRuleCount is the number of unexpired file rules when they were last applied, or -1
	// after a reload. Only the scheduler's goroutine uses it.
	appliedRuleCount int

	// failureCount counts the failed store operations under Once, and fatalErrors receives the one that ends the run.
	failureCount atomic.Int64
	fatalErrors  chan error

	mu      sync.Mutex
	changed chan struct{}
	// stageErrors holds the last error of each failing stage.
	stageErrors  map[stage]error
	healthChecks []func() []string
}

// New returns a service that keeps its state in st. It starts no goroutine, but
// trains on an options.Baseline that it has not seen before.
func New(ctx context.Context, st *store.Store, options Options) (*Service, error) {
	options.setDefaults()
	s := &Service{
		Reader:      st.Reader,
		store:       st,
		options:     options,
		startTime:   options.Now(),
		staleFeeds:  make(map[string]bool),
		fatalErrors: make(chan error, 1),
		changed:     make(chan struct{}),
		stageErrors: make(map[stage]error),
	}
	if err := s.buildStages(ctx); err != nil {
		return nil, err
	}
	configureNotifications := s.incidents.ReleaseNotifications
	if options.Once {
		configureNotifications = s.incidents.HoldNotifications
	}
	if err := configureNotifications(ctx); err != nil {
		return nil, err
	}
	s.appliedRuleCount = s.countFileRules()
	if err := s.incidents.ApplyRuleFile(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Service) buildStages(ctx context.Context) (err error) {
	options := &s.options
	s.history, err = history.Open(ctx, s.store, history.Options{Log: options.Log, Now: options.Now})
	if err != nil {
		return err
	}
	wakeup := wait.NewSignal()
	s.writer, err = ingest.NewWriter(ctx, ingest.Options{
		Store:          s.store,
		Feeds:          options.Feeds,
		Names:          options.Names,
		Now:            options.Now,
		MonotonicNow:   time.Now,
		OnProgress:     wakeup.Notify,
		OnCommitResult: func(err error) { s.recordStageResult(ingestStage, err) },
	})
	if err != nil {
		return err
	}
	// Analysis reads only stored envelopes, so its names expire independently of the feeds'.
	names := &flow.Names{Categories: table.Categories{Fallback: &options.Names.Categories}}
	s.incidents = incidents.NewManager(incidents.Options{
		Network:         options.Network,
		Reader:          s.Reader,
		Update:          s.updateAndPublish,
		Names:           names,
		Notifier:        options.Notifier,
		Rules:           options.Rules,
		Signatures:      options.Signatures,
		CloseAfter:      options.CloseAfter,
		Now:             options.Now,
		Once:            options.Once,
		OnVerdictChange: retrain.RecordRequest,
	})
	s.analyzer, err = analysis.New(ctx, analysis.Options{
		Network:    options.Network,
		Store:      s.store,
		History:    s.history,
		Update:     s.updateAndPublish,
		Names:      names,
		Incidents:  s.incidents,
		Log:        options.Log,
		Now:        options.Now,
		OnChange:   s.publishChange,
		Signatures: options.Signatures,
		Limits:     options.Limits,
		Once:       options.Once,
	})
	if err != nil {
		return err
	}
	s.matching, err = s.newMatchingManager(ctx)
	if err != nil {
		return err
	}
	s.trainer, err = retrain.New(ctx, retrain.Options{
		Network:       options.Network,
		Reader:        s.Reader,
		Update:        s.updateAndPublish,
		Names:         names,
		Analyzer:      s.analyzer,
		Interval:      options.RetrainInterval,
		FixedModel:    options.FixedModel,
		InitialModel:  options.Model,
		BaselineInput: options.Baseline,
		ModelOptions:  options.Training,
		Log:           options.Log,
		Now:           options.Now,
		OnChange:      s.publishChange,
		OnInvalidate:  wakeup.Notify,
	})
	if err != nil {
		return err
	}
	s.scheduler = schedule.New(schedule.Options{
		Reader:        s.Reader,
		Writer:        s.writer,
		Analyzer:      s.analyzer,
		Trainer:       s.trainer,
		Maintain:      s.runMaintenance,
		Once:          options.Once,
		Limits:        options.Limits,
		Now:           options.Now,
		MonotonicNow:  time.Now,
		Wakeup:        wakeup,
		OnCycleResult: func(err error) { s.recordStageResult(analysisStage, err) },
		OnIdle:        s.publishChange,
	})
	return nil
}

// Run runs the service until ctx is canceled or, under Once, until all input is
// analyzed. It returns the error of the feeds or of the final commit. Other
// store errors are reported by Health, and retried: under Once, a limited number of times.
func (s *Service) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var stages sync.WaitGroup
	if !s.options.Once {
		stages.Go(func() { s.matching.Run(ctx) })
	} else if err := s.matching.SearchOnce(ctx); err != nil {
		return err
	}
	stages.Go(func() { s.writer.RunCommits(ctx) })
	stages.Go(func() { s.scheduler.Run(ctx) })
	stages.Go(func() { s.history.RunCompaction(ctx) })
	var onceErr, fatalErr error
	stages.Go(func() {
		select {
		case fatalErr = <-s.fatalErrors:
			cancel()
		case <-ctx.Done():
		}
	})
	if s.options.Notifier != nil {
		stages.Go(func() { s.options.Notifier.Run(ctx, s.store) })
	}

	feedErr := s.writer.RunFeeds(ctx)
	if s.options.Once {
		onceErr = s.finishOnce(ctx)
	}
	if s.options.Once || feedErr != nil {
		cancel()
	}
	stages.Wait()
	s.trainer.Wait()
	if fatalErr != nil {
		return errors.Join(feedErr, fatalErr)
	}
	// Datagrams cannot be read again, so accepted input is committed even after cancellation.
	return errors.Join(feedErr, onceErr, s.writer.Sync(context.WithoutCancel(ctx)))
}

// Changed returns a channel that is closed at the next change that is visible to users.
func (s *Service) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

func (s *Service) publishChange() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
}

// updateAndPublish runs a transaction, and then wakes the notifier and the receivers of Changed.
func (s *Service) updateAndPublish(ctx context.Context, modify func(*store.Tx) error) error {
	if err := s.store.Update(ctx, modify); err != nil {
		return err
	}
	if s.options.Notifier != nil {
		s.options.Notifier.Wake()
	}
	s.publishChange()
	return nil
}
