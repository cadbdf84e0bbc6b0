package pipeline

import (
	"context"
	"runtime"
	"sync"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Archive provides the stored data of a window. Each call returns a value that the caller may
// modify. It must be safe for concurrent use.
type Archive interface {
	Summary(context.Context, flow.Window) (*summary.Summary, error)
	// Digest may omit the edges and lookups of the digest's summary.
	Digest(context.Context, flow.Window) (*digest.Digest, error)
}

// maxPrefetchedWindows bounds the memory of [ForEachWindow].
const maxPrefetchedWindows = 8

// ForEachWindow calls load concurrently for the next few windows, and visit with each result in order.
func ForEachWindow[T any](
	ctx context.Context, windows []flow.Window, load func(context.Context, flow.Window) (T, error), visit func(T) error,
) error {
	lookahead := min(max(2, runtime.GOMAXPROCS(0)), maxPrefetchedWindows)
	return parallel.ForOrdered(ctx, len(windows), lookahead, func(_, i int, result *T) (err error) {
		*result, err = load(ctx, windows[i])
		return err
	}, func(_ int, result *T) error {
		var zero T
		defer func() { *result = zero }()
		return visit(*result)
	})
}

// prefetchingArchive loads some digests while the detectors, which use one CPU, observe the summaries.
type prefetchingArchive struct {
	Archive
	loaders map[flow.Window]func() (*digest.Digest, error)
	group   sync.WaitGroup
}

// prefetchDigests starts loading the digests of windows, each of which may be requested once. The
// caller must wait for the group.
func prefetchDigests(ctx context.Context, archive Archive, windows []flow.Window) *prefetchingArchive {
	a := &prefetchingArchive{Archive: archive, loaders: make(map[flow.Window]func() (*digest.Digest, error))}
	for _, window := range windows {
		a.loaders[window] = sync.OnceValues(func() (*digest.Digest, error) { return archive.Digest(ctx, window) })
	}
	a.group.Go(func() {
		for _, window := range windows {
			_, _ = a.loaders[window]() // Digest returns the result
		}
	})
	return a
}

// Digest implements [Archive].
func (a *prefetchingArchive) Digest(ctx context.Context, window flow.Window) (*digest.Digest, error) {
	if load := a.loaders[window]; load != nil {
		return load()
	}
	return a.Archive.Digest(ctx, window)
}
