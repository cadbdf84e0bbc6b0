// Package history keeps every stitched flow in Parquet segments, and searches them.
//
// The store lists the segments. A [Writer] stages its files under hidden names, lists
// them in the transaction that stores their digest, and then publishes them by
// renaming. [Open] completes or discards whatever a crash interrupted, so the
// history has a flow exactly if a digest has it.
//
// A [Searcher] reads only the directory, and takes no lock that writing needs.
// It therefore also works from another process, or on a copy.
package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// DefaultRetention is how long flows are kept by default.
const DefaultRetention = 30 * 24 * time.Hour

// Options configure a History. All fields are required.
type Options struct {
	Log *slog.Logger
	Now func() time.Time
}

// History is the flow history of one store. It is safe for concurrent use.
type History struct {
	options   Options
	store     *store.Store
	directory string
	lastID    atomic.Int64
	// decodeSlots limits all searches together to half of the CPUs.
	decodeSlots chan struct{}
	// compactionError is the error of the last compaction pass, or nil.
	compactionError atomic.Pointer[error]

	// mu serializes changes to the segment list and to the directory.
	mu sync.Mutex
	// pendingChanges holds, in order, the committed changes that the directory does not reflect yet.
	pendingChanges []func() error
}

// Open opens the history in the directory of database, and recovers it after a crash. It starts nothing.
func Open(ctx context.Context, database *store.Store, options Options) (*History, error) {
	h := &History{
		options:     options,
		store:       database,
		directory:   filepath.Join(database.Directory(), DirectoryName),
		decodeSlots: make(chan struct{}, max(1, parallel.WorkerCount()/2)),
	}
	if err := h.recoverDirectory(ctx); err != nil {
		return nil, fmt.Errorf("opening the flow history: %w", err)
	}
	return h, nil
}

// NewSearcher returns a searcher of h that shares its CPU limit with the others.
func (h *History) NewSearcher(home flow.HomeNetworks) *Searcher {
	return &Searcher{Directories: []string{h.directory}, Home: home, decodeSlots: h.decodeSlots}
}

// Status describes the content of a history.
type Status struct {
	// Oldest and Newest bound the start times of the flows. They are zero if there are none.
	Oldest time.Time `json:"oldest,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
	Flows  int64     `json:"flows"`
	Bytes  int64     `json:"bytes"`
}

// GetStatus returns the current status.
func (h *History) GetStatus(ctx context.Context) (Status, error) {
	total, err := h.store.SumSegments(ctx)
	if err != nil || total.FlowCount == 0 {
		return Status{}, err
	}
	return Status{time.Unix(0, total.FirstStart).UTC(), time.Unix(0, total.LastStart).UTC(), total.FlowCount, total.Bytes}, nil
}

// ListProblems returns one sentence for each current failure.
func (h *History) ListProblems() []string {
	if err := h.compactionError.Load(); err != nil {
		return []string{fmt.Sprintf("The flow history cannot be maintained: %v.", *err)}
	}
	return nil
}

// EnforceRetention deletes the segments that were stored more than maxAge ago, and
// then the earliest ones until the rest fit in maxBytes. It returns the size of the rest.
func (h *History) EnforceRetention(ctx context.Context, maxAge time.Duration, maxBytes int64) (totalBytes int64, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	segments, err := h.store.ListSegments(ctx)
	if err != nil {
		return 0, err
	}
	expiry := h.options.Now().Add(-maxAge)
	var expiredSegments []store.Segment
	isFull := false
	for _, candidate := range slices.Backward(segments) {
		isTooOld := candidate.StoreTime.Before(expiry)
		isFull = isFull || !isTooOld && totalBytes+candidate.Bytes > maxBytes
		if isTooOld || isFull {
			expiredSegments = append(expiredSegments, candidate)
		} else {
			totalBytes += candidate.Bytes
		}
	}
	// The files go first, since on a full disk the transaction needs their space.
	h.queueRemovals(expiredSegments)
	if err := h.applyPendingChanges(); err != nil {
		return totalBytes, err
	}
	return totalBytes, h.unlistSegments(ctx, expiredSegments)
}

// unlistSegments removes segments from the store. The caller holds mu.
func (h *History) unlistSegments(ctx context.Context, segments []store.Segment) error {
	if len(segments) == 0 {
		return nil
	}
	return h.store.Update(ctx, func(tx *store.Tx) error { return deleteSegments(tx, segments) })
}

func deleteSegments(tx *store.Tx, segments []store.Segment) error {
	for _, deletedSegment := range segments {
		if err := tx.DeleteSegment(deletedSegment.ID); err != nil {
			return err
		}
	}
	return nil
}

// commit replaces segments in one transaction with apply, and then publishes the change.
// It returns [store.ErrNotFound] if one of replaced is no longer listed.
func (h *History) commit(ctx context.Context, addedSegments, replacedSegments []store.Segment, apply func(*store.Tx) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	// The outcome of a canceled commit would be unknown, so it is not cancelable.
	err := h.store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		for _, segment := range addedSegments {
			tx.AddSegment(segment)
		}
		if err := deleteSegments(tx, replacedSegments); err != nil {
			return err
		}
		return apply(tx)
	})
	if err != nil {
		return err
	}
	for _, segment := range addedSegments {
		path := h.formatPath(segment)
		h.pendingChanges = append(h.pendingChanges, func() error { return os.Rename(formatStagingPath(path), path) })
	}
	h.queueRemovals(replacedSegments)
	_ = h.applyPendingChanges() // EnforceRetention retries a failure, and reports it
	return nil
}

func (h *History) queueRemovals(segments []store.Segment) {
	for _, segment := range segments {
		path := h.formatPath(segment)
		h.pendingChanges = append(h.pendingChanges, func() error {
			defer os.Remove(filepath.Dir(path)) // succeeds only if the directory is empty
			return os.Remove(path)
		})
	}
}

// applyPendingChanges applies the pending changes up to the first failure. The caller holds mu.
func (h *History) applyPendingChanges() error {
	for len(h.pendingChanges) > 0 {
		if err := h.pendingChanges[0](); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		h.pendingChanges = h.pendingChanges[1:]
	}
	return nil
}
