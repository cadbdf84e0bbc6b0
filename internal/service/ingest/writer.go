package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// A commit is forced at maxCommitRecords buffered records or maxCommitBytes
	// of sensor envelopes. Otherwise commits are at least commitInterval apart.
	maxCommitRecords = 1 << 17
	maxCommitBytes   = 16 << 20
	commitInterval   = 500 * time.Millisecond
	// maxUnanalyzedRecords is how far ingestion may lead analysis before inputs block.
	maxUnanalyzedRecords = 8 << 20
	// overloadPollInterval is how often a blocked input checks whether analysis has caught up.
	overloadPollInterval = 100 * time.Millisecond
	// retryInterval is the delay after a failed commit.
	retryInterval = time.Second
)

// Options configure a Writer. Only Feeds may be nil.
type Options struct {
	Store *store.Store
	// Feeds are the local inputs. They intern their strings in Names.
	Feeds *stream.Set
	Names *flow.Names
	// Now is the calendar clock, and MonotonicNow the clock that measures durations.
	Now, MonotonicNow func() time.Time
	// OnProgress is called after a commit, and when a feed catches up.
	OnProgress func()
	// OnCommitResult is called with the result of each commit attempt.
	OnCommitResult func(error)
}

// Totals counts the records committed since the store was created.
type Totals struct {
	Records int64 `json:"Records"`
	Skipped int64 `json:"Skipped"`
}

// totalsKey is the state key of Totals.
const totalsKey = "totals"

// lastRecordTimesKey is the state key of the time of each feed's last record, by feed name.
const lastRecordTimesKey = "last_record_times"

// Writer commits records and sensor digests to the store by window, in one
// transaction with the inputs' checkpoints. It is safe for concurrent use.
type Writer struct {
	options      Options
	queue        *Queue[*windowBuffer]
	inputArrived wait.Signal
	// nameExpiry is guarded by the queue's lock.
	nameExpiry NameExpiry

	// commitMu is held during a commit, while the inputs fill the next buffer. It is acquired with
	// the queue locked, so buffers are committed in order.
	commitMu sync.Mutex
	// uncommitted is the buffer that is being committed or whose commit has failed. commitMu guards it.
	uncommitted      *flushedInput
	lastCommitFailed atomic.Bool

	// inputCount counts the accepted inputs, and committedInputCount those that are stored.
	inputCount, committedInputCount atomic.Int64
	// acceptedCount is recordCount plus the records that are buffered.
	acceptedCount atomic.Int64
	commitCount   atomic.Int64
	// storedRecordTimes holds the time of each feed's last record before this run. It is read-only.
	storedRecordTimes map[string]time.Time

	// recordCount and skippedCount mirror the stored Totals. analyzedCount is
	// the value of recordCount that analysis has caught up with.
	recordCount, skippedCount, analyzedCount atomic.Int64
	// oldestReadTime is when the oldest unanalyzed record was read, in Unix nanoseconds, or 0.
	oldestReadTime atomic.Int64
	// delay is the latest measured time.Duration from reading to analysis.
	delay atomic.Int64
}

// flushedInput is a buffer that has left the queue.
type flushedInput struct {
	Pending[*windowBuffer]
	// inputCount is the writer's inputCount after its last input.
	inputCount int64
}

// NewWriter loads the stored totals and returns a Writer. It starts nothing.
func NewWriter(ctx context.Context, options Options) (*Writer, error) {
	var totals Totals
	if err := options.Store.LoadJSON(ctx, totalsKey, &totals); err != nil {
		return nil, err
	}
	w := &Writer{options: options, inputArrived: wait.NewSignal()}
	w.queue = NewQueue(newWindowBuffer(), w.admitInput, w.markPending)
	if err := options.Store.LoadJSON(ctx, lastRecordTimesKey, &w.storedRecordTimes); err != nil {
		return nil, err
	}
	w.recordCount.Store(totals.Records)
	w.acceptedCount.Store(totals.Records)
	w.analyzedCount.Store(totals.Records)
	w.skippedCount.Store(totals.Skipped)
	for _, feed := range w.FeedHealth() {
		if feed.Kind == stream.KindFiles || feed.Kind == stream.KindBucket {
			w.queue.Backlog.Add(feed.Name)
		}
	}
	return w, nil
}

// RunFeeds reads the feeds from their stored checkpoints until they end or ctx is canceled.
func (w *Writer) RunFeeds(ctx context.Context) error {
	if w.options.Feeds == nil {
		return nil
	}
	checkpoints, err := w.options.Store.ListPositions(ctx)
	if err == nil {
		err = w.options.Feeds.Run(ctx, checkpoints, w.acceptDelivery)
	}
	if ctx.Err() != nil {
		return nil
	}
	w.queue.Backlog.Clear()
	_ = w.Sync(ctx) // OnCommitResult has reported the error, and RunCommits retries
	w.options.OnProgress()
	return err
}

func (w *Writer) acceptDelivery(ctx context.Context, delivery *stream.Delivery) error {
	hadBacklog := w.queue.Backlog.Contains(delivery.Feed)
	if err := w.queue.Deliver(ctx, delivery); err != nil {
		return err
	}
	if hadBacklog && delivery.CaughtUp {
		w.options.OnProgress()
	}
	return nil
}

// AcceptEnvelope buffers an encoded [digest.Envelope], which may be nil, with
// checkpoint updates. Both are committed in one transaction, at the latest by
// the next Sync. An envelope that cannot be decoded returns [store.ErrInvalid].
func (w *Writer) AcceptEnvelope(ctx context.Context, data []byte, checkpoints []stream.CheckpointUpdate) error {
	envelope := new(digest.Envelope)
	if data != nil {
		decodedEnvelope, err := digest.Decode(data, w.options.Names)
		if err != nil {
			return fmt.Errorf("%w: %w", store.ErrInvalid, err)
		}
		envelope = decodedEnvelope
	}
	var digests []encodedDigest
	for _, d := range envelope.Digests {
		single := digest.Envelope{Digests: []*digest.Digest{d}}
		encodedBytes, err := single.Encode(w.options.Names)
		if err != nil {
			return err
		}
		digests = append(digests, encodedDigest{d.Window(), encodedBytes})
	}
	return w.queue.submit(ctx, "", func(pending *Pending[*windowBuffer], _ bool) (int, error) {
		for _, batch := range envelope.Records {
			if err := pending.Buffer.AddRecords(batch); err != nil {
				return 0, err
			}
		}
		pending.Buffer.digests = append(pending.Buffer.digests, digests...)
		pending.Buffer.envelopeBytes += len(data)
		pending.Checkpoints = append(pending.Checkpoints, checkpoints...)
		pending.RecordCount += envelope.ReadCount
		pending.SkippedCount += envelope.SkippedCount
		return int(envelope.ReadCount), nil
	})
}

// admitInput is serve's admission policy. It never drops: inputs block while
// analysis is too far behind, or while commits fail.
func (w *Writer) admitInput(ctx context.Context, _ string, pending *Pending[*windowBuffer]) Admission {
	if w.IsOverloaded() {
		return Admission{RetryAfter: overloadPollInterval}
	}
	if w.lastCommitFailed.Load() {
		w.nameExpiry.Postpone(w.options.Now())
		if err := w.flushPending(ctx, pending)(); err != nil {
			return Admission{RetryAfter: retryInterval}
		}
	}
	if pending.Buffer.isFull() {
		commit := w.flushPending(ctx, pending)
		go func() { _ = commit() }() // OnCommitResult reports the error, and Sync waits for it
		if pending.Buffer.isFull() {
			return Admission{RetryAfter: retryInterval}
		}
	}
	return Admission{}
}

func (w *Writer) markPending(recordCount int) {
	w.inputCount.Add(1)
	w.acceptedCount.Add(int64(recordCount))
	w.oldestReadTime.CompareAndSwap(0, w.options.MonotonicNow().UnixNano())
	w.inputArrived.Notify()
}

// hasPending reports whether some accepted input is not stored yet.
func (w *Writer) hasPending() bool { return w.committedInputCount.Load() != w.inputCount.Load() }

// Sync commits all accepted input. After an error the input stays buffered.
func (w *Writer) Sync(ctx context.Context) error {
	commit := w.queue.WithPending(func(pending *Pending[*windowBuffer]) func() error { return w.flushPending(ctx, pending) })
	if err := commit(); err != nil {
		return err
	}
	return w.queue.WithPending(func(pending *Pending[*windowBuffer]) error { return w.expireNames(ctx, pending) })
}

// RunCommits commits buffered input periodically until ctx is canceled.
func (w *Writer) RunCommits(ctx context.Context) {
	for w.inputArrived.Wait(ctx, retryInterval) {
		hadPending := w.hasPending()
		_ = w.Sync(ctx) // OnCommitResult has reported the error
		if hadPending {
			wait.Sleep(ctx, commitInterval)
		}
	}
}

// flushPending waits for the previous commit, and repeats it if it has failed. If that succeeds, it
// empties pending. The caller holds the queue's lock, and must call commit once.
func (w *Writer) flushPending(ctx context.Context, pending *Pending[*windowBuffer]) (commit func() error) {
	w.commitMu.Lock()
	err := w.commitFlushed(ctx)
	if err != nil || !w.hasPending() {
		w.commitMu.Unlock()
		return func() error { return err }
	}
	w.uncommitted = &flushedInput{*pending, w.inputCount.Load()}
	*pending = Pending[*windowBuffer]{Buffer: newWindowBuffer()}
	return func() error {
		defer w.commitMu.Unlock()
		return w.commitFlushed(ctx)
	}
}

// commitFlushed stores w.uncommitted, if it is set. The caller holds commitMu.
func (w *Writer) commitFlushed(ctx context.Context) error {
	input := w.uncommitted
	if input == nil {
		return nil
	}
	totals := w.Totals()
	totals.Records += input.RecordCount
	totals.Skipped += input.SkippedCount
	// The outcome of a canceled commit would be unknown, so it is not cancelable.
	err := w.writePending(context.WithoutCancel(ctx), &input.Pending, totals)
	w.lastCommitFailed.Store(err != nil)
	w.options.OnCommitResult(err)
	if err != nil {
		return err
	}
	w.uncommitted = nil
	input.Buffer.release()
	w.recordCount.Store(totals.Records)
	w.skippedCount.Store(totals.Skipped)
	w.commitCount.Add(1)
	w.committedInputCount.Store(input.inputCount)
	w.options.OnProgress()
	return nil
}

// expireNames commits the buffered input and expires the interned names, if that is due. The
// caller holds the queue's lock, so no record is buffered in between.
func (w *Writer) expireNames(ctx context.Context, pending *Pending[*windowBuffer]) error {
	names := w.options.Names
	isReading := slices.ContainsFunc(w.FeedHealth(), func(feed stream.Health) bool {
		return feed.BacklogBytes > 0 || w.queue.Backlog.Contains(feed.Name)
	})
	now := w.options.Now()
	if w.nameExpiry.IsDue(names, now, !isReading) || names.Domains.IsFull() {
		if err := w.flushPending(ctx, pending)(); err != nil {
			return err
		}
	}
	names.Domains.Expire(now)
	w.nameExpiry.ExpireIfDue(names, now, !isReading && !w.hasPending())
	return nil
}

func (w *Writer) writePending(ctx context.Context, pending *Pending[*windowBuffer], totals Totals) error {
	chunks := pending.Buffer.listChunks()
	encoded := make([][]byte, len(chunks))
	encodeErrors := make([]error, len(chunks))
	err := parallel.For(ctx, len(chunks), func(_, i int) {
		envelope := digest.Envelope{Records: []*flow.Batch{&chunks[i].Batch}}
		encoded[i], encodeErrors[i] = envelope.Encode(w.options.Names)
	})
	if err := errors.Join(append(encodeErrors, err)...); err != nil {
		return err
	}
	now := w.options.Now()
	return w.options.Store.Update(ctx, func(tx *store.Tx) error {
		for i, c := range chunks {
			tx.AddRecords(c.describe(encoded[i]), now)
		}
		for _, d := range pending.Buffer.digests {
			tx.AddDigest(d.window, d.data, now)
		}
		for _, checkpoint := range pending.Checkpoints {
			tx.SetPosition(checkpoint.Key, checkpoint.Value)
		}
		if err := tx.SaveJSON(lastRecordTimesKey, w.listLastRecordTimes()); err != nil {
			return err
		}
		return tx.SaveJSON(totalsKey, totals)
	})
}
