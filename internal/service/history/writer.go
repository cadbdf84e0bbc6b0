package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/history/segment"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Writer adds flows to a history atomically. It is not safe for concurrent use.
type Writer struct {
	history       *History
	names         *flow.Names
	inventory     *inventory.Inventory
	isProvisional bool
	// storeTime, unless it is zero, replaces the current time as the segments' store time.
	storeTime time.Time

	// buffer holds the flows of the next segment, which start on the day of dayStart.
	buffer           []flow.Flow
	dayStart         int64
	staged, replaced []store.Segment
}

// NewWriter returns a writer of flows whose strings are in names. It annotates
// them from hosts, which may be nil. The caller must call Discard.
func (h *History) NewWriter(names *flow.Names, hosts *inventory.Inventory) *Writer {
	return &Writer{history: h, names: names, inventory: hosts}
}

// NewProvisionalWriter is NewWriter for the flows of a window's provisional digest. They replace
// those of its digests of replacedRecords.
func (h *History) NewProvisionalWriter(
	ctx context.Context, window flow.Window, replacedRecords store.RecordRange, names *flow.Names, hosts *inventory.Inventory,
) (*Writer, error) {
	replacedSegments, err := h.store.ListProvisionalSegments(ctx, window, replacedRecords)
	return &Writer{history: h, names: names, inventory: hosts, isProvisional: true, replaced: replacedSegments}, err
}

// Add copies the flows that have a time.
func (w *Writer) Add(flows []flow.Flow) error {
	for i := range flows {
		f := &flows[i]
		if !f.HasTraits(flow.HasTime) {
			continue
		}
		isSameDay := uint64(f.Start-w.dayStart) < uint64(dayLength)
		if !isSameDay || len(w.buffer) == segment.MaxFlows {
			if err := w.stageBuffer(true); err != nil {
				return err
			}
			w.dayStart = findDay(f.Start).UnixNano()
		}
		if len(w.buffer) == cap(w.buffer) {
			w.growBuffer(max(len(flows), len(w.buffer)))
		}
		w.buffer = append(w.buffer, *f)
	}
	return nil
}

// flowBufferPool holds the buffers of finished writers. A new buffer costs more in page faults than sorting it does.
var flowBufferPool = sync.Pool{New: func() any { return new([]flow.Flow) }}

// growBuffer makes room for extraCount more flows, up to the limit of a segment.
func (w *Writer) growBuffer(extraCount int) {
	if w.buffer == nil {
		w.buffer = *flowBufferPool.Get().(*[]flow.Flow)
	}
	w.buffer = slices.Grow(w.buffer, min(extraCount, segment.MaxFlows-len(w.buffer)))
}

func (w *Writer) releaseBuffer() {
	if w.buffer != nil {
		flowBufferPool.Put(new(w.buffer[:0]))
	}
	w.buffer = nil
}

// Commit stores the added flows in one transaction with apply. After an error it can be
// called again. After success, the writer is empty.
func (w *Writer) Commit(ctx context.Context, apply func(*store.Tx) error) error {
	if err := w.stageBuffer(false); err != nil {
		return err
	}
	if err := w.history.commit(ctx, w.staged, w.replaced, apply); err != nil {
		return err
	}
	w.staged = nil
	w.replaced = nil
	w.releaseBuffer()
	return nil
}

// Discard deletes the files that have not been committed.
func (w *Writer) Discard() {
	for _, stagedSegment := range w.staged {
		_ = os.Remove(formatStagingPath(w.history.formatPath(stagedSegment))) // the next Open retries
	}
	w.staged = nil
	w.releaseBuffer()
}

// stageBuffer writes the buffered flows to a staged segment, and empties the buffer.
func (w *Writer) stageBuffer(hasMoreParts bool) (err error) {
	if len(w.buffer) == 0 {
		return nil
	}
	stagedSegment := store.Segment{
		ID: w.history.lastID.Add(1), IsProvisional: w.isProvisional, FlowCount: int64(len(w.buffer)),
		FirstStart: w.buffer[0].Start, LastStart: w.buffer[0].Start, StoreTime: w.storeTime,
	}
	if stagedSegment.StoreTime.IsZero() {
		stagedSegment.StoreTime = w.history.options.Now()
	}
	annotator := w.inventory.NewAnnotator(w.names)
	for i := range w.buffer {
		annotator.Annotate(&w.buffer[i])
		stagedSegment.FirstStart = min(stagedSegment.FirstStart, w.buffer[i].Start)
		stagedSegment.LastStart = max(stagedSegment.LastStart, w.buffer[i].Start)
	}
	stagedSegment.FirstStart = segment.TruncateTime(stagedSegment.FirstStart)
	replacement := segment.Replacement{HasMoreParts: hasMoreParts}
	for _, replacedSegment := range w.replaced {
		replacement.ReplacedIDs = append(replacement.ReplacedIDs, replacedSegment.ID)
	}
	path := formatStagingPath(w.history.formatPath(stagedSegment))
	stagedSegment.Bytes, err = w.writeFile(path, replacement)
	if err != nil {
		_ = os.Remove(path) // the next Open retries
		return fmt.Errorf("writing the flow history: %w", err)
	}
	w.staged = append(w.staged, stagedSegment)
	w.buffer = w.buffer[:0]
	return nil
}

// writeFile writes the buffered flows to path durably, and returns the file's size.
func (w *Writer) writeFile(path string, replacement segment.Replacement) (int64, error) {
	file, err := w.history.createFile(path)
	if err != nil {
		return 0, err
	}
	writeErr := segment.Write(file, w.buffer, w.names, replacement)
	info, statErr := file.Stat()
	if err := errors.Join(writeErr, statErr, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	syncDirectory(filepath.Dir(path))
	return info.Size(), nil
}

// createFile creates path and its directory. It holds mu, because deleting a day's last segment removes its directory.
func (h *History) createFile(path string) (*os.File, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		syncDirectory(h.directory)
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// syncDirectory makes the entries of a directory durable, on the file systems that support that.
func syncDirectory(path string) {
	if directory, err := os.Open(path); err == nil {
		_ = directory.Sync()
		_ = directory.Close()
	}
}
