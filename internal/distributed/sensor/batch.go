package sensor

import (
	"context"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/history"
)

// maxClockSkew is how far a record's time may lead the clock before it is treated as wrong.
const maxClockSkew = time.Hour

// microBatch holds records that are digested together, with one model.
type microBatch struct {
	coverage
	digester *pipeline.Digester
	now      func() time.Time
}

func newMicroBatch(names *flow.Names, now func() time.Time) *microBatch {
	b := &microBatch{digester: pipeline.NewDigester(names), now: now}
	b.digester.IsIncomplete = b.isIncomplete
	return b
}

func (b *microBatch) close() { b.digester.Close() }

// AddRecords implements [ingest.Buffer].
func (b *microBatch) AddRecords(records *flow.Batch) error {
	b.observeBatch(records, b.now().Add(maxClockSkew))
	return b.digester.Add(records)
}

// digestInto adds the digests of the complete flows, and the records of the incomplete ones, to pending.
// It adds the complete flows to flows.
func (b *microBatch) digestInto(ctx context.Context, options pipeline.DigestOptions, pendingDigests *pendingDigests, flows *history.Writer) error {
	b.digester.OnFlows = flows.Add
	options.Compact = true
	options.MaxEndTime = b.now().Add(maxClockSkew)
	unstitchedBatches, err := b.digester.Finish(ctx, options, func(d *digest.Digest) error {
		pendingDigests.addDigest(d)
		return nil
	})
	pendingDigests.unstitched = append(pendingDigests.unstitched, unstitchedBatches...)
	return err
}
