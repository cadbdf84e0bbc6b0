package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// drainTimeout is how long the sink may take for the remaining deliveries after the run's
// context is done.
const drainTimeout = 20 * time.Second

// Set holds the feeds of one process.
type Set struct {
	settings Settings
	options  source.Options
	feeds    []*feed
}

// feed is one input. It has either a path or a listener.
type feed struct {
	*status
	path     string
	listener listener
}

// A listener is a feed whose input has no backpressure.
type listener interface {
	run(ctx context.Context, feedStatus *status) error
	Close() error
}

// Open validates settings and binds the sockets, so that an invalid address or a missing
// privilege fails immediately. It starts no goroutine. options must have Names, Buckets for a
// URL, and Stdin for the path "-". Open sets options.Formats.
func Open(settings Settings, options source.Options) (*Set, error) {
	options.Formats = registry.All()
	options.OnProgress = nil
	set := &Set{settings: settings.WithDefaults(), options: options}
	set.settings.Logger = cmp.Or(settings.Logger, slog.New(slog.DiscardHandler))
	if err := cmp.Or(settings.Validate(), options.Validate()); err != nil {
		return nil, err
	}
	for _, open := range []func() error{set.openPaths, set.openCollectors, set.openInterfaces} {
		if err := open(); err != nil {
			set.Close()
			return nil, err
		}
	}
	return set, nil
}

func (s *Set) addFeed(name string, kind Kind) *feed {
	input := &feed{status: newStatus(name, kind, s.settings)}
	s.feeds = append(s.feeds, input)
	return input
}

func (s *Set) openPaths() error {
	nameCounts := make(map[string]int)
	for _, path := range s.settings.Watch {
		name := source.RedactURLs(path)
		kind := KindFiles
		switch {
		case isURL(path) && s.options.ListBucket == nil:
			return fmt.Errorf("--watch %s: URLs cannot be read here", name)
		case isURL(path):
			kind = KindBucket
		case path != "-":
			// A log may not exist until its first line is written, but its directory must.
			if _, err := os.Stat(filepath.Dir(filepath.Clean(path))); err != nil {
				return fmt.Errorf("--watch %w", wrapWithName(path, err))
			}
		}
		if slices.ContainsFunc(s.feeds, func(input *feed) bool { return input.path == path }) {
			continue
		}
		// Two bucket URLs may differ only in their query parameters, which name omits.
		nameCounts[name]++
		if nameCounts[name] > 1 {
			name = fmt.Sprintf("%s (%d)", name, nameCounts[name])
		}
		s.addFeed(name, kind).path = path
	}
	return nil
}

func isURL(path string) bool { return strings.Contains(path, "://") }

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// Run delivers from checkpoints until ctx is done or sink fails, and returns the sink's error.
// When ctx is done, Run first delivers the queued and metered records under a context that is
// still active. With Settings.Once, it returns after all input is read, with an error that names
// each unreadable file.
func (s *Set) Run(ctx context.Context, checkpoints Checkpoints, sink Sink) error {
	watchers, err := s.createWatchers(checkpoints)
	if err != nil {
		return err
	}
	sinkCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, cancel) })()
	var sinkMutex sync.Mutex
	var sinkErr error
	deliver := func(delivery *Delivery) error {
		sinkMutex.Lock()
		defer sinkMutex.Unlock()
		if sinkErr == nil {
			sinkErr = sink(sinkCtx, delivery)
		}
		return sinkErr
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, input := range s.feeds {
		input.sink = deliver
		input.err = nil
		switch feedWatcher := watchers[input]; {
		case feedWatcher != nil:
			group.Go(func() error { return feedWatcher.run(groupCtx) })
		case input.listener != nil:
			group.Go(func() error { return input.listener.run(groupCtx, input.status) })
		default:
			group.Go(func() error { return readPipe(groupCtx, input.path, s.options, input.status) })
		}
	}
	return s.waitForFeeds(groupCtx, group)
}

// DispatchFunc receives the final files of a feed and the checkpoint updates
// that record their dispatch.
type DispatchFunc func(ctx context.Context, feed string, objects []source.Object, updates []CheckpointUpdate) error

// Discover is Run for a coordinator whose sensors do the reading. It calls dispatch once per
// watched file, when the file is final, with the corresponding checkpoint updates. Some calls
// have only updates. Pipes and listeners are ignored.
func (s *Set) Discover(ctx context.Context, checkpoints Checkpoints, dispatch DispatchFunc) error {
	watchers, err := s.createWatchers(checkpoints)
	if err != nil {
		return err
	}
	var sinkMutex sync.Mutex
	group, groupCtx := errgroup.WithContext(ctx)
	for input, feedWatcher := range watchers {
		feedWatcher.dispatch = func(ctx context.Context, objects []source.Object, updates []CheckpointUpdate) error {
			sinkMutex.Lock()
			defer sinkMutex.Unlock()
			input.countDispatched(objects)
			return dispatch(ctx, input.name, objects, updates)
		}
		group.Go(func() error { return feedWatcher.run(groupCtx) })
	}
	return s.waitForFeeds(groupCtx, group)
}

func (s *Set) waitForFeeds(groupCtx context.Context, group *errgroup.Group) error {
	if !s.settings.Once {
		<-groupCtx.Done() // a pipe may reach EOF, but the run continues
		return group.Wait()
	}
	errs := []error{group.Wait()}
	for _, health := range s.Health() {
		if health.Error != "" {
			errs = append(errs, errors.New(health.Error))
		}
		for _, fileError := range health.FileErrors {
			errs = append(errs, errors.New(fileError))
		}
		if unlistedCount := health.FileErrorCount - len(health.FileErrors); unlistedCount > 0 {
			errs = append(errs, fmt.Errorf("and %d more files could not be read", unlistedCount))
		}
	}
	return cmp.Or(errs[0], errors.Join(errs...))
}

func (s *Set) createWatchers(checkpoints Checkpoints) (map[*feed]*watcher, error) {
	localCheckpoints, err := loadCheckpointSet("", checkpoints)
	if err != nil {
		return nil, err
	}
	index, err := openFingerprintIndex(s.settings.FingerprintDirectory, s.options.Names, checkpoints)
	if err != nil {
		return nil, err
	}
	watchers := make(map[*feed]*watcher)
	for _, input := range s.feeds {
		if err := input.coverage.load(input.name, checkpoints); err != nil {
			return nil, err
		}
		if input.listener != nil || isPipe(input.path) {
			continue
		}
		feedWatcher := &watcher{
			settings: s.settings, options: s.options, status: input.status, now: time.Now,
			chunkSize: chunkSize, pendingFiles: make(map[string]*fileProgress),
			checkpoints: localCheckpoints, pollInterval: s.settings.PollInterval,
			index: index, remarks: make(map[string]fileRemarks),
		}
		feedWatcher.lister = &directoryLister{
			path:        input.path,
			options:     &feedWatcher.options,
			idleTimeout: s.settings.FileIdleTimeout,
		}
		if isURL(input.path) {
			feedWatcher.pollInterval = s.settings.BucketPollInterval
			feedWatcher.lister = &bucketLister{url: input.path, options: &feedWatcher.options}
			feedWatcher.checkpoints, err = loadCheckpointSet(input.name, checkpoints)
			if err != nil {
				return nil, err
			}
		}
		feedWatcher.restoreStartTime()
		watchers[input] = feedWatcher
	}
	return watchers, nil
}

// Health returns the state of every feed. It is safe for concurrent use at any time.
func (s *Set) Health() []Health {
	now := time.Now()
	reports := make([]Health, len(s.feeds))
	for i, input := range s.feeds {
		health := input.health()
		if health.BacklogBytes == 0 { // unread files may still fill a gap
			health.Gaps = slices.DeleteFunc(input.coverage.listGaps(now), s.isGapFilled)
		}
		health.CoverageProblems = input.listCoverageProblems(health.Gaps, now)
		reports[i] = health
	}
	return reports
}

func (s *Set) isGapFilled(gap Gap) bool {
	return slices.ContainsFunc(s.feeds, func(input *feed) bool { return input.coverage.fillsGap(gap) })
}

// Close releases the sockets.
func (s *Set) Close() error {
	var errs []error
	for _, input := range s.feeds {
		if input.listener != nil {
			errs = append(errs, input.listener.Close())
		}
	}
	return errors.Join(errs...)
}
