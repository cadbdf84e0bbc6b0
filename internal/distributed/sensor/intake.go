package sensor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/enrich/names"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/ingest"
)

const (
	// maxBatchRecords bounds the memory of a micro-batch and of the pending digests.
	maxBatchRecords = 1 << 20
	// maxPendingCheckpoints bounds the checkpoint updates that are not yet stored.
	maxPendingCheckpoints = 1 << 16
	// maxDeferredRecords bounds the carryover. Above it, incomplete flows go to the coordinator.
	maxDeferredRecords = 1 << 21
	// minRecordsToDefer is the batch size below which deferring an exporter's records saves little.
	minRecordsToDefer = 10_000
	// maxDigestsPerMessage keeps a message of full windows below transport.MaxMessageSize.
	maxDigestsPerMessage = 12
	// maxDeliveryDelay is how long, by the clock, a flow is deferred after its
	// last record. Cloud providers deliver within about ten minutes.
	maxDeliveryDelay = 20 * time.Minute
)

var errSpoolFull = errors.New("the spool is full: file inputs are paused, and records from the network are dropped")

// intake converts the feeds' deliveries into messages in the spool. The feeds
// fill one micro-batch while the previous one is digested.
type intake struct {
	*Sensor
	queue *ingest.Queue[*microBatch]
	// isLossy has an entry for each feed, which is set if the feed cannot be paused.
	isLossy map[string]bool

	// The remaining fields belong to the goroutine that flushes.
	carryover     carryover
	digests       pendingDigests
	entry         spoolEntry
	nameExpiry    ingest.NameExpiry
	retainedNames names.Table
}

func (s *Sensor) openIntake(ctx context.Context) (*intake, error) {
	storedBytes, err := s.loadState(ctx, carryoverKey, "the records that awaited stitching are lost")
	if err != nil {
		return nil, err
	}
	in := &intake{Sensor: s, isLossy: make(map[string]bool)}
	in.entry.flows = s.history.NewWriter(s.Names, s.Inventory)
	in.carryover, err = decodeCarryover(storedBytes, s.Names)
	if err != nil {
		return nil, err
	}
	countAccepted := func(recordCount int) { s.recordCount.Add(uint64(recordCount)) }
	in.queue = ingest.NewQueue(newMicroBatch(s.Names, s.Now), in.admitInput, countAccepted)
	return in, nil
}

// runFeeds runs the feeds until they end, and spools everything that they delivered.
func (s *Sensor) runFeeds(ctx context.Context) error {
	uncancelable := context.WithoutCancel(ctx)
	in, err := s.openIntake(uncancelable)
	if err != nil {
		return err
	}
	defer in.entry.flows.Discard()
	defer func() { in.queue.Swap(nil).Buffer.close() }()
	for _, feed := range s.Feeds.Health() {
		in.isLossy[feed.Name] = feed.Kind == stream.KindNetflow || feed.Kind == stream.KindInterface
	}
	checkpoints, err := s.store.ListPositions(uncancelable)
	if err != nil {
		return err
	}

	feedCtx, stopFeeds := context.WithCancel(ctx)
	defer stopFeeds()
	deliver := func(_ context.Context, delivery *stream.Delivery) error { return in.queue.Deliver(feedCtx, delivery) }
	feedResult := make(chan error, 1)
	go func() { feedResult <- s.Feeds.Run(feedCtx, checkpoints, deliver) }()

	var lastSpoolTime time.Time
	for {
		select {
		case feedErr := <-feedResult:
			if errors.Is(feedErr, ingest.ErrCanceled) {
				feedErr = nil // the rejected delivery is read again at the next start
			}
			// Without cancellation the input has ended, so no flow can still be completed.
			final := flushStep{digest: true, spool: true, deferIncomplete: ctx.Err() != nil}
			return errors.Join(feedErr, in.runStep(ctx, final))
		case <-time.After(pollInterval):
		}
		step := in.queue.WithPending(func(pending *ingest.Pending[*microBatch]) flushStep {
			return in.planStep(pending, lastSpoolTime)
		})
		if err := in.runStep(ctx, step); err != nil {
			stopFeeds()
			return cmp.Or(err, <-feedResult)
		}
		if step.spool {
			lastSpoolTime = s.Now()
		}
	}
}

// admitInput is the sensor's admission policy. While the spool is full, it drops
// the input of lossy feeds and blocks the others. While the micro-batch is full,
// it blocks all feeds, except during shutdown.
func (in *intake) admitInput(ctx context.Context, feed string, pending *ingest.Pending[*microBatch]) ingest.Admission {
	isSpoolFull := in.checkSpoolFull()
	isBatchFull := pending.RecordCount >= maxBatchRecords
	if isSpoolFull && !in.isLossy[feed] || isBatchFull && ctx.Err() == nil {
		return ingest.Admission{RetryAfter: pollInterval}
	}
	return ingest.Admission{Drop: isSpoolFull}
}

// checkSpoolFull reports whether the spool is full, and records the result in the status.
func (s *Sensor) checkSpoolFull() bool {
	if s.spool.snapshot().PendingBytes >= s.MaxSpoolBytes {
		s.recordOutcome("spool", errSpoolFull)
		return true
	}
	s.recordOutcome("spool", nil)
	return false
}

// hasBacklog reports whether a feed that can be paused has more input ready.
func (in *intake) hasBacklog() bool {
	for feed, isLossy := range in.isLossy {
		if !isLossy && in.queue.Backlog.Contains(feed) {
			return true
		}
	}
	return false
}

// flushStep is the work of one iteration of the intake loop.
type flushStep struct {
	// digest digests the micro-batch, and spool stores all pending digests.
	digest, spool bool
	// deferIncomplete carries over the flows that later records may extend.
	deferIncomplete bool
}

func (in *intake) planStep(pending *ingest.Pending[*microBatch], lastSpoolTime time.Time) flushStep {
	now := in.Now()
	batch := pending.Buffer
	hasBacklog := in.hasBacklog()
	isBatchFull := pending.RecordCount >= maxBatchRecords

	frontMinute := max(batch.frontMinute, in.carryover.frontMinute)
	isRecent := frontMinute > minuteAt(now.Add(-maxDeliveryDelay).UnixNano())
	isWorthDeferring := batch.hasCloudRecords || in.carryover.hasCloudRecords() || pending.RecordCount >= minRecordsToDefer
	deferIncomplete := isBatchFull || hasBacklog || isRecent && isWorthDeferring

	// The first message is sent immediately, except during a backlog.
	isSpoolIntervalOver := now.Sub(lastSpoolTime) >= in.Interval
	isFirstIntervalOver := now.Sub(in.startTime) >= in.Interval
	hasNewData := pending.RecordCount+pending.SkippedCount+pending.DroppedCount > 0 || !in.digests.isEmpty()
	isDataDue := hasNewData && isSpoolIntervalOver && (isFirstIntervalOver || !hasBacklog)
	isCarryoverDue := isSpoolIntervalOver && isFirstIntervalOver && !deferIncomplete && !in.carryover.isEmpty()
	checkpointCount := len(pending.Checkpoints) + len(in.entry.checkpoints)
	isOverLimit := in.digests.estimateRowCount() >= maxBatchRecords || checkpointCount >= maxPendingCheckpoints

	shouldSpool := isDataDue || isCarryoverDue || isOverLimit
	return flushStep{digest: isBatchFull || shouldSpool, spool: shouldSpool, deferIncomplete: deferIncomplete}
}

// runStep runs step. Cancellation stops only the retries of a failed write,
// since records from the network cannot be read again.
func (in *intake) runStep(ctx context.Context, step flushStep) error {
	uncancelable := context.WithoutCancel(ctx)
	if in.checkSpoolFull() {
		in.nameExpiry.Postpone(in.Now())
	}
	if step.digest {
		if err := in.digestBatch(uncancelable, step.deferIncomplete); err != nil {
			return err
		}
	}
	if !step.spool {
		return nil
	}
	if err := in.encodeEntry(); err != nil {
		return err
	}
	for {
		err := in.spool.appendEntry(uncancelable, &in.entry)
		in.recordOutcome("disk", err)
		if err == nil {
			break
		}
		if !wait.Sleep(ctx, retryInterval) {
			return err
		}
		in.nameExpiry.Postpone(in.Now())
	}
	in.entry = spoolEntry{flows: in.entry.flows}
	in.digests = pendingDigests{}
	in.nameExpiry.ExpireIfDue(in.Names, in.Now(), false)
	in.Names.Domains.Expire(in.Now())
	in.checkSpoolFull()
	return nil
}

// digestBatch digests the current micro-batch and the carryover into in.digests.
func (in *intake) digestBatch(ctx context.Context, deferIncomplete bool) error {
	pending := in.queue.Swap(newMicroBatch(in.Names, in.Now))
	batch := pending.Buffer
	defer batch.close()
	in.entry.checkpoints = append(in.entry.checkpoints, pending.Checkpoints...)
	in.entry.droppedCount += uint64(pending.DroppedCount)
	if pending.RecordCount+pending.SkippedCount == 0 && (deferIncomplete || in.carryover.isEmpty()) {
		return nil
	}
	in.digests.recordCount += pending.RecordCount
	in.digests.skippedCount += pending.SkippedCount

	batch.overloaded = countRecords(in.carryover.records) >= maxDeferredRecords
	deferIncomplete = deferIncomplete && !batch.overloaded
	if deferIncomplete {
		batch.digester.ShouldDefer = batch.shouldDefer
	}
	batch.digester.RetainedNames = &in.retainedNames
	if err := in.carryover.addTo(batch); err != nil {
		return err
	}
	if err := batch.digestInto(ctx, in.getDigestOptions(), &in.digests, in.entry.flows); err != nil {
		return err
	}
	in.carryover = carryover{}
	if !deferIncomplete || batch.frontMinute == 0 {
		return nil
	}
	deferredBatches, err := batch.digester.CollectDeferred(ctx)
	in.carryover = carryover{records: deferredBatches, firstMinute: batch.findRangeStart(), frontMinute: batch.frontMinute}
	return err
}

// encodeEntry encodes the pending digests and the carryover into in.entry.
func (in *intake) encodeEntry() (err error) {
	in.entry.recordCount = uint64(in.digests.recordCount)
	if !in.digests.isEmpty() {
		envelopes, err := in.digests.encode(in.Names, maxDigestsPerMessage)
		if err != nil {
			return err
		}
		for _, envelope := range envelopes {
			in.entry.bodies = append(in.entry.bodies, protocol.Encode(&protocol.Payload{Digests: envelope}))
		}
	}
	in.entry.carryover, err = in.carryover.encode(in.Names)
	return err
}
