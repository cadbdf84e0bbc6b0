package pipeline

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// openWindowCount is the number of latest windows whose changes every detection pass evaluates.
	openWindowCount = 2
	// maxCacheBytes bounds the total size of a checkpoint's cached digests. That of a sampled window
	// takes up to about a megabyte.
	maxCacheBytes = 96 << 20
	// MinVisitedFlows is the minimum size to which a baseline sample is trimmed before
	// [DetectOptions.Visit] receives it.
	MinVisitedFlows = 256
)

// DetectorCheckpoint caches the detectors' state for all but the latest windows, so that the
// next detection pass costs little more than those. All passes that share it must have the same
// first window, Period and History. It does not detect changes to cached windows. A nil checkpoint
// caches nothing.
type DetectorCheckpoint struct {
	// engine has observed the windows up to and including lastWindow.
	engine     *detect.Engine
	lastWindow flow.Window
	// recentEngine has also observed the window of recentKey, which changes less often than the last.
	recentEngine *detect.Engine
	recentKey    recentWindowKey
	// mu guards cachedDigests and cacheBytes while a pass loads digests.
	mu            sync.Mutex
	cachedDigests map[flow.Window]cachedDigest
	cacheBytes    int
	seed          maphash.Seed
}

// recentWindowKey identifies the content of the first open window.
type recentWindowKey struct {
	previousWindow, window flow.Window
	revision               int64
}

// cachedDigest is an encoded digest reduced to the matched flow groups. It is valid while the hash of
// the match rules equals signature.
type cachedDigest struct {
	signature uint64
	data      []byte
}

// NewDetectorCheckpoint returns an empty checkpoint.
func NewDetectorCheckpoint() *DetectorCheckpoint {
	return &DetectorCheckpoint{
		lastWindow:    flow.UntimedWindow,
		cachedDigests: make(map[flow.Window]cachedDigest),
		seed:          maphash.MakeSeed(),
	}
}

// LastWindow returns the last cached window, or [flow.UntimedWindow] if there is none.
func (c *DetectorCheckpoint) LastWindow() flow.Window {
	if c == nil {
		return flow.UntimedWindow
	}
	return c.lastWindow
}

// DiscardDigest makes the next pass read the digest of w again. Its summary must be unchanged.
func (c *DetectorCheckpoint) DiscardDigest(w flow.Window) {
	c.cacheBytes -= len(c.cachedDigests[w].data)
	delete(c.cachedDigests, w)
}

// ReplaceEngine takes the detectors' state from other, and keeps the cached digests.
func (c *DetectorCheckpoint) ReplaceEngine(other *DetectorCheckpoint) {
	c.engine = other.engine
	c.recentEngine = nil
	c.lastWindow = other.lastWindow
}

// Prepare does the work that a pass over windows would cache, so that it can be done in the background.
func (c *DetectorCheckpoint) Prepare(ctx context.Context, archive Archive, windows []flow.Window, options DetectOptions) error {
	inside, _ := cmp.Or(options.Period, &detect.UnboundedPeriod).Split(windows)
	_, err := c.advance(ctx, archive, inside, options.buildEngineOptions())
	return err
}

// advance observes all but the last openWindowCount of windows, and returns those.
func (c *DetectorCheckpoint) advance(
	ctx context.Context, archive Archive, windows []flow.Window, options detect.Options,
) (openWindows []flow.Window, err error) {
	if c.lastWindow == flow.UntimedWindow {
		c.engine = detect.NewEngine(options)
	}
	next, _ := slices.BinarySearch(windows, c.lastWindow+1)
	closedWindows := windows[next:max(next, len(windows)-openWindowCount)]
	if len(closedWindows) > 0 {
		c.lastWindow = closedWindows[len(closedWindows)-1]
	}
	return windows[next+len(closedWindows):], observeWindows(ctx, archive, c.engine, closedWindows, nil)
}

// replay returns an engine that has observed windows, and advances the checkpoint.
func (c *DetectorCheckpoint) replay(ctx context.Context, archive Archive, windows []flow.Window, options *DetectOptions) (*detect.Engine, error) {
	if c == nil {
		engine := detect.NewEngine(options.buildEngineOptions())
		return engine, observeWindows(ctx, archive, engine, windows, nil)
	}
	openWindows, err := c.advance(ctx, archive, windows, options.buildEngineOptions())
	if err != nil {
		return nil, err
	}
	if len(openWindows) < openWindowCount {
		engine := c.engine.Clone()
		return engine, observeWindows(ctx, archive, engine, openWindows, nil)
	}
	key := recentWindowKey{c.lastWindow, openWindows[0], options.GetRevision(openWindows[0])}
	if c.recentEngine != nil && c.recentKey == key {
		engine := c.recentEngine.Clone()
		return engine, observeWindows(ctx, archive, engine, openWindows[1:], nil)
	}
	c.recentEngine = nil
	c.recentKey = key
	engine := c.engine.Clone()
	return engine, observeWindows(ctx, archive, engine, openWindows, sync.OnceFunc(func() { c.recentEngine = engine.Clone() }))
}

// observeWindows passes the stored summary of each of windows to engine, and then calls onObserved if it is set.
func observeWindows(ctx context.Context, archive Archive, engine *detect.Engine, windows []flow.Window, onObserved func()) error {
	preparer := engine.NewPreparer()
	return ForEachWindow(ctx, windows, func(ctx context.Context, window flow.Window) (*detect.PreparedWindow, error) {
		hourly, err := archive.Summary(ctx, window)
		if err != nil {
			return nil, err
		}
		return preparer.Prepare(hourly), nil
	}, func(preparedWindow *detect.PreparedWindow) error {
		engine.ObservePrepared(preparedWindow)
		if onObserved != nil {
			onObserved()
		}
		return nil
	})
}

// loadDigest returns the digest of window w. For a cached window, it contains only the flow
// groups that behaviors matches.
func (c *DetectorCheckpoint) loadDigest(
	ctx context.Context, archive Archive, w flow.Window, behaviors *detect.Result, names *flow.Names,
) (*digest.Digest, error) {
	if c == nil || w > c.lastWindow {
		return readDigest(ctx, archive, w, behaviors)
	}
	signature := behaviors.HashMatchRules(w, c.seed)
	c.mu.Lock()
	cached, isCached := c.cachedDigests[w]
	c.mu.Unlock()
	if isCached && cached.signature == signature {
		envelope, err := digest.Decode(cached.data, names)
		if err != nil {
			return nil, err
		}
		return envelope.Digests[0], nil
	}
	d, err := readDigest(ctx, archive, w, behaviors)
	if err != nil {
		return nil, err
	}
	d.FlowGroups = slices.DeleteFunc(d.FlowGroups, func(group digest.FlowGroup) bool { return !isMatched(behaviors, &group.Flow) })
	matchedSet := make(map[summary.Key]bool)
	for i := range d.FlowGroups {
		matchedSet[summary.KeyOf(&d.FlowGroups[i].Flow)] = true
	}
	d.Summary.DeleteEdges(func(key *summary.Key) bool { return !matchedSet[*key] })
	d.Summary.DeleteLookups()
	maps.DeleteFunc(d.Histograms, func(_ string, histogram *digest.MergedHistogram) bool {
		return histogram.PartCount < 2
	})
	if len(d.Histograms) == 0 {
		d.BaselineSample.Trim(MinVisitedFlows)
	}
	data, err := (&digest.Envelope{Digests: []*digest.Digest{d}}).Encode(names)
	c.mu.Lock()
	defer c.mu.Unlock()
	if size := c.cacheBytes + len(data) - len(c.cachedDigests[w].data); size <= maxCacheBytes {
		c.cachedDigests[w] = cachedDigest{signature, data}
		c.cacheBytes = size
	}
	return d, err
}

// readDigest returns the stored digest of window w, prepared for matching against behaviors.
func readDigest(ctx context.Context, archive Archive, w flow.Window, behaviors *detect.Result) (*digest.Digest, error) {
	d, err := archive.Digest(ctx, w)
	if err != nil {
		return nil, err
	}
	d.ApplySplitGroups()
	splitMixedEdges(d, behaviors)
	// A finding that needs other windows may have no examples of its own.
	var matchedFlows []digest.SampledFlow
	for i := range d.BaselineSample.Flows {
		if isMatched(behaviors, &d.BaselineSample.Flows[i].Flow) {
			matchedFlows = append(matchedFlows, d.BaselineSample.Flows[i])
		}
	}
	matchedFlows, _ = digest.SelectLowestHashes(matchedFlows, maxIncidentSamples)
	d.Examples = append(d.Examples, matchedFlows...)
	return d, nil
}
