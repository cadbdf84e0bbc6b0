// Package sensor reads flows near their source, scores them with the
// coordinator's model, and sends their digests. It keeps the flows in a history, which the
// coordinator can search.
//
// Messages from its own feeds pass through a spool on disk, so they survive a
// lost connection or a crash. Work items from the pool need no spool: an
// unfinished item is delivered to another sensor.
package sensor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/base/reload"
	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// The defaults of Options.
const (
	DefaultInterval        = 30 * time.Second
	DefaultMaxSpoolBytes   = 1 << 30
	DefaultMaxHistoryBytes = 10 << 30
)

const (
	// retryInterval is the delay after a transient failure.
	retryInterval = 500 * time.Millisecond
	// drainTimeout is how long a sensor keeps sending after cancellation.
	drainTimeout = 5 * time.Second
	// onceTimeout is long enough for a coordinator to restart.
	onceTimeout = 2 * time.Minute
	// pollInterval is how often a blocked goroutine checks its condition.
	pollInterval = 50 * time.Millisecond
)

// Options configure a Sensor.
type Options struct {
	// Feeds are the sensor's own inputs, or nil. They intern their strings in Names.
	Feeds *stream.Set
	Names *flow.Names
	// Pools are the directories and buckets that work items may refer to. ReadOptions applies to their
	// files.
	Pools       []string
	ReadOptions source.Options

	// Signatures holds the sensor's own lists and rules, and receives the coordinator's. Rules read
	// Inventory, which may be nil. Watchers reload both.
	Signatures *signature.Library
	Inventory  *inventory.Inventory
	Watchers   []*reload.Watcher

	// Interval is the minimum time between messages, unless the pending data reaches a limit.
	Interval time.Duration
	// MaxSpoolBytes is the total message size at which the spool is full.
	MaxSpoolBytes int64
	// HistoryRetention and MaxHistoryBytes limit the flow history. Zero selects the default.
	HistoryRetention time.Duration
	MaxHistoryBytes  int64
	// Once makes Run fail after a task has been failing for onceTimeout, instead of retrying it forever.
	Once    bool
	Version string
	Log     *slog.Logger
	// Now is the clock. The default is time.Now.
	Now func() time.Time
}

// Sensor is one sensor process.
type Sensor struct {
	Options
	store   *store.Store
	link    *transport.SensorClient
	spool   *spool
	history *history.History

	startTime time.Time
	config    atomic.Pointer[activeConfig]
	// connected is set if the last configuration request succeeded, which shows that the coordinator has a
	// compatible version.
	connected atomic.Bool
	// recordCount counts the records read by this process.
	recordCount atomic.Uint64
	// lag is the age of the last work item's latest record, in nanoseconds.
	lag atomic.Int64

	mu       sync.Mutex
	problems map[string]string // by task
}

// New returns a sensor that keeps its state in the store. It starts nothing.
func New(ctx context.Context, st *store.Store, link *transport.SensorClient, options Options) (*Sensor, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	options.Signatures = cmp.Or(options.Signatures, new(signature.Library))
	options.HistoryRetention = cmp.Or(options.HistoryRetention, history.DefaultRetention)
	options.MaxHistoryBytes = cmp.Or(options.MaxHistoryBytes, DefaultMaxHistoryBytes)
	openedSpool, err := openSpool(ctx, st)
	if err != nil {
		return nil, err
	}
	s := &Sensor{Options: options, store: st, link: link, spool: openedSpool, problems: make(map[string]string)}
	s.history, err = history.Open(ctx, st, history.Options{Log: options.Log, Now: options.Now})
	if err != nil {
		return nil, err
	}
	return s, s.loadStoredConfig(ctx)
}

// Run runs the sensor until ctx is canceled or, if the feeds are read once, until the broker has
// acknowledged all messages.
func (s *Sensor) Run(ctx context.Context) error {
	if !s.Once {
		return s.runTasks(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var group errgroup.Group
	group.Go(func() error {
		defer cancel()
		return s.waitForPersistentFailure(ctx)
	})
	err := s.runTasks(ctx)
	cancel()
	return cmp.Or(group.Wait(), err)
}

// waitForPersistentFailure returns an error once the coordinator or the disk
// has been failing for onceTimeout, or nil when ctx is canceled.
func (s *Sensor) waitForPersistentFailure(ctx context.Context) error {
	lastHealthyTime := s.Now()
	for wait.Sleep(ctx, retryInterval) {
		s.mu.Lock()
		problem := cmp.Or(s.problems["coordinator"], s.problems["sending"], s.problems["disk"])
		s.mu.Unlock()
		if problem == "" {
			lastHealthyTime = s.Now()
		} else if s.Now().Sub(lastHealthyTime) >= onceTimeout {
			return fmt.Errorf("failing for %s; run again to resume: %s", onceTimeout, problem)
		}
	}
	return nil
}

func (s *Sensor) runTasks(ctx context.Context) error {
	s.recordOutcome("coordinator", s.refreshConfig(ctx))
	linkCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var linkGroup sync.WaitGroup
	defer linkGroup.Wait()
	defer stop()
	linkGroup.Go(func() { s.pollConfig(linkCtx) })
	linkGroup.Go(func() { s.reportStatus(linkCtx) })
	linkGroup.Go(func() { s.sendMessages(linkCtx) })
	linkGroup.Go(func() { s.serveSearches(linkCtx) })
	linkGroup.Go(func() { s.enforceRetention(linkCtx) })
	linkGroup.Go(func() { s.history.RunCompaction(linkCtx) })

	// The first configuration is required before reading, since it says whether there is a model.
	for s.config.Load() == nil {
		if !wait.Sleep(ctx, pollInterval) {
			return nil
		}
	}
	s.startTime = s.Now()
	group, workCtx := errgroup.WithContext(ctx)
	if s.Feeds != nil {
		group.Go(func() error { return s.runFeeds(workCtx) })
	}
	if len(s.Pools) > 0 {
		group.Go(func() error {
			s.runPoolWorker(workCtx)
			return nil
		})
	}
	err := group.Wait()

	cancelDrainTimer := context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, stop) })
	defer cancelDrainTimer()
	for s.spool.snapshot().PendingBytes > 0 && wait.Sleep(linkCtx, pollInterval) {
		if ctx.Err() != nil && !s.connected.Load() {
			break
		}
	}
	counters := s.spool.snapshot()
	s.Log.Info("stopping", "records", counters.Records, "dropped", counters.Dropped,
		"bytes_sent", counters.BytesSent, "bytes_spooled", counters.PendingBytes)
	return err
}

// loadState returns the stored value of key. It quarantines a corrupt value, with the given consequence, and returns nil.
func (s *Sensor) loadState(ctx context.Context, key, consequence string) ([]byte, error) {
	value, err := s.store.GetState(ctx, key)
	corrupt, isCorrupt := errors.AsType[*store.CorruptError](err)
	if !isCorrupt {
		return value, err
	}
	return nil, s.store.Update(ctx, func(tx *store.Tx) error {
		tx.Quarantine(corrupt, consequence, false, s.Now())
		return nil
	})
}

// pollConfig refreshes the configuration until ctx is canceled.
func (s *Sensor) pollConfig(ctx context.Context) {
	for {
		delay := protocol.HeartbeatInterval
		if !s.connected.Load() {
			delay = retryInterval
		}
		if !wait.Sleep(ctx, delay) {
			return
		}
		s.recordOutcome("reloading", s.reloadFiles())
		s.recordOutcome("coordinator", s.refreshConfig(ctx))
	}
}

// sendMessages sends the spooled messages in order, until ctx is canceled.
func (s *Sensor) sendMessages(ctx context.Context) {
	for ctx.Err() == nil {
		if !s.connected.Load() {
			wait.Sleep(ctx, pollInterval)
			continue
		}
		message, err := s.spool.peekMessage(ctx, s.Now())
		if err == nil && message == nil {
			select {
			case <-s.spool.added:
			case <-ctx.Done():
			}
			continue
		}
		if err == nil {
			err = s.link.Send(ctx, message)
		}
		if err == nil {
			err = s.spool.removeMessage(ctx, message)
			s.checkSpoolFull()
		}
		s.recordOutcome("sending", err)
		if err != nil {
			wait.Sleep(ctx, retryInterval)
		}
	}
}
