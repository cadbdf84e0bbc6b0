package ingest

import (
	"cmp"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
)

// ActivityTimeout is how long after its last record an input or a window still counts as active.
const ActivityTimeout = 2 * time.Second

// Watermark is the progress of a Writer at one instant. Everything that it
// counts is already in the store.
type Watermark struct {
	// CaughtUp is set if the feeds had no backlog and nothing was buffered.
	CaughtUp bool
	// IsBlocked is set if the inputs were waiting for analysis, and nothing was buffered.
	IsBlocked   bool
	CommitCount int64

	recordCount    int64
	oldestReadTime int64
}

// Watermark returns the current progress. Call it before reading the store.
func (w *Writer) Watermark() Watermark {
	// Input moves from the feeds to the buffer to the store. Reading in the
	// same order observes input that moves concurrently in at least one of them.
	return Watermark{
		CaughtUp:       !slices.ContainsFunc(w.FeedHealth(), w.hasMoreInput) && !w.hasPending(),
		IsBlocked:      w.IsOverloaded() && !w.hasPending(),
		CommitCount:    w.commitCount.Load(),
		recordCount:    w.recordCount.Load(),
		oldestReadTime: w.oldestReadTime.Load(),
	}
}

// Acknowledge records that analysis has reached watermark, which releases backpressure.
func (w *Writer) Acknowledge(watermark Watermark) { w.analyzedCount.Store(watermark.recordCount) }

// MeasureDelay updates Delay, given that incidents now reflect all input up to watermark.
func (w *Writer) MeasureDelay(watermark Watermark) {
	if watermark.oldestReadTime == 0 {
		return
	}
	now := w.options.MonotonicNow().UnixNano()
	var oldestReadTime int64
	if w.hasPending() || w.commitCount.Load() != watermark.CommitCount {
		oldestReadTime = now
	}
	w.oldestReadTime.Store(oldestReadTime)
	w.delay.Store(now - watermark.oldestReadTime)
}

// Delay returns the latest measured time from reading a record to analyzing it.
func (w *Writer) Delay() time.Duration { return time.Duration(w.delay.Load()) }

// Totals returns the committed record counts.
func (w *Writer) Totals() Totals {
	return Totals{Records: w.recordCount.Load(), Skipped: w.skippedCount.Load()}
}

// IsOverloaded reports whether inputs are blocked until analysis catches up.
func (w *Writer) IsOverloaded() bool {
	return w.acceptedCount.Load()-w.analyzedCount.Load() > maxUnanalyzedRecords
}

// IsBackfilling reports whether a feed is reading old records. A pipe always
// has more input, so it counts only while it actively delivers old records.
func (w *Writer) IsBackfilling() bool {
	return slices.ContainsFunc(w.FeedHealth(), func(feed stream.Health) bool {
		isActive := w.options.Now().Sub(feed.LastRecordTime) < ActivityTimeout
		isDeliveringOldRecords := isActive && feed.Lag > flow.WindowLength
		return w.hasMoreInput(feed) && (feed.BacklogBytes > 0 || isDeliveringOldRecords)
	})
}

func (w *Writer) hasMoreInput(feed stream.Health) bool {
	return w.queue.Backlog.Contains(feed.Name) && feed.Error == ""
}

// FeedHealth returns the state of each feed. The result is never nil.
func (w *Writer) FeedHealth() []stream.Health {
	feeds := []stream.Health{}
	if w.options.Feeds != nil {
		feeds = append(feeds, w.options.Feeds.Health()...)
	}
	for i, feed := range feeds {
		feeds[i].LastRecordTime = cmp.Or(feed.LastRecordTime, w.storedRecordTimes[feed.Name])
	}
	return feeds
}

func (w *Writer) listLastRecordTimes() map[string]time.Time {
	times := make(map[string]time.Time)
	for _, feed := range w.FeedHealth() {
		times[feed.Name] = feed.LastRecordTime
	}
	return times
}
