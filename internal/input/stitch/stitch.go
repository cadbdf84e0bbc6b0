// Package stitch joins unidirectional and partial records into bidirectional flows, so that each
// connection counts once regardless of how many intervals, interfaces, hops and NAT legs reported it.
//
// Records are partitioned by their unordered endpoints and sorted by time, so the result is
// independent of read order. A connection that outlasts its window is split at the boundary, and
// its later parts are marked [flow.Continued].
package stitch

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

// shardCount is the number of hash partitions per window. A worker loads one at a time.
const shardCount = 64

// Stitcher collects records and then joins them. It is not safe for concurrent use.
type Stitcher struct {
	// OnJoin, if set, receives the record index (see [flow.Batch.RecordIndexes]) of
	// each record or flow that was joined to another, and the other's index. It is
	// called concurrently, once per joined record. If it is set, the emitted batches
	// have record indexes too.
	OnJoin func(duplicate, primary int64)
	// selection is nil unless [Stitcher.Select] was called.
	selection *Selection

	store           *spool.Store
	windows         map[flow.Window]*[shardCount]shard
	pending         [shardCount]pendingRecords
	shardIndexes    []uint8
	interfaces      interfaceTable
	maxInMemoryLegs int
}

// pendingRecords holds the records of one shard, until the end of their batch or their window.
type pendingRecords struct {
	packed []packedRecord
	others []record
	window flow.Window
}

// New returns a stitcher that keeps its records in store.
func New(store *spool.Store) *Stitcher {
	return &Stitcher{store: store, windows: make(map[flow.Window]*[shardCount]shard), maxInMemoryLegs: defaultMaxInMemoryLegs}
}

// NeedsStitching reports whether any record in batch must be stitched.
func NeedsStitching(batch *flow.Batch) bool {
	for i := range batch.Flows {
		if batch.Flows[i].Traits&(flow.OneWay|flow.Partial) != 0 {
			return batch.Schema == nil && batch.Flows[i].HasTraits(flow.HasAddrs)
		}
	}
	return false
}

// Add copies the records of batch into the stitcher.
func (p *Stitcher) Add(batch *flow.Batch) error {
	// Short loops let the processor overlap the cache misses and the multiplications of several records.
	p.shardIndexes = resizeSlice(p.shardIndexes, len(batch.Flows))
	for i := range batch.Flows {
		p.shardIndexes[i] = uint8(hashEndpoints(&batch.Flows[i]) % shardCount)
	}
	for i := range batch.Flows {
		p.interfaces.observe(&batch.Flows[i])
	}
	for i, shardIndex := range p.shardIndexes {
		flowRecord := &batch.Flows[i]
		window := flowRecord.Window()
		pending := &p.pending[shardIndex]
		if window != pending.window {
			if err := p.flushShard(int(shardIndex)); err != nil {
				return err
			}
			pending.window = window
		}
		packedCount := len(pending.packed)
		pending.packed = resizeSlice(pending.packed, packedCount+1)
		if !pending.packed[packedCount].pack(flowRecord, window.Start(), batch.Label(i), batch.RecordIndex(i)) {
			pending.packed = pending.packed[:packedCount]
			pending.others = append(pending.others, record{Flow: *flowRecord, recordIndex: batch.RecordIndex(i), label: batch.Label(i)})
		}
	}
	for shardIndex := range shardCount {
		if err := p.flushShard(shardIndex); err != nil {
			return err
		}
	}
	return nil
}

func (p *Stitcher) flushShard(shardIndex int) error {
	pending := &p.pending[shardIndex]
	if len(pending.packed)+len(pending.others) == 0 {
		return nil
	}
	shards := p.windows[pending.window]
	if shards == nil {
		shards = new([shardCount]shard)
		p.windows[pending.window] = shards
	}
	partition := &shards[shardIndex]
	if partition.packed == nil {
		*partition = shard{spool.NewList[packedRecord](p.store), spool.NewList[record](p.store)}
	}
	err := errors.Join(partition.packed.Add(pending.packed), partition.others.Add(pending.others))
	pending.packed = pending.packed[:0]
	pending.others = pending.others[:0]
	return err
}

// Finish joins all added records and passes the flows to consume in window order.
func (p *Stitcher) Finish(ctx context.Context, consume func(*flow.Batch) error) error {
	p.restoreOmittedState()
	onJoin := p.OnJoin
	if onJoin == nil {
		onJoin = func(_, _ int64) {}
	}
	joiners := make([]*joiner, parallel.WorkerCount())
	for i := range joiners {
		joiners[i] = &joiner{interfaces: &p.interfaces, onJoin: onJoin}
	}
	nat := legJoiner{
		onJoin:         onJoin,
		interfaces:     &p.interfaces,
		selection:      p.selection,
		hasPrivateHops: p.interfaces.markHops(),
		hops:           make(map[flow.AssetID]bool),
		gateways:       make(map[flow.AssetID]bool),
		buffer:         spillBuffer{limit: p.maxInMemoryLegs},
	}
	defer nat.buffer.replace(new(spillBuffer))
	writer := batchWriter{consume: consume, hasRecordIndexes: p.OnJoin != nil}
	windows := slices.Sorted(maps.Keys(p.windows))
	findBoundary := func(taskIndex int) windowBoundary {
		window := windows[taskIndex/shardCount]
		return windowBoundary{window: window, hasNextWindow: p.windows[window+1] != nil}
	}

	var carryovers [shardCount][]record
	joinShard := func(worker, taskIndex int, legs *[]leg) error {
		shardIndex := taskIndex % shardCount
		shardJoiner := joiners[worker]
		shardJoiner.boundary = findBoundary(taskIndex)
		*legs = (*legs)[:0]
		return shardJoiner.joinShard(legs, &p.windows[shardJoiner.boundary.window][shardIndex], &carryovers[shardIndex])
	}
	emitLegs := func(taskIndex int, legs *[]leg) error {
		for i := range *legs {
			if leg := &(*legs)[i]; !nat.bufferLeg(leg) {
				writer.add(leg)
			}
		}
		if taskIndex%shardCount < shardCount-1 {
			return writer.err
		}
		if err := nat.flush(findBoundary(taskIndex), writer.add); err != nil {
			return err
		}
		writer.flush()
		return writer.err
	}
	return parallel.ForOrdered(ctx, len(windows)*shardCount, p.selectLookahead(), joinShard, emitLegs)
}

// selectLookahead returns the number of shards that may be in memory at a time. It is at most
// shardCount, because a shard needs the carryover of its previous window.
func (p *Stitcher) selectLookahead() int {
	const maxBufferedRecords = 1 << 17
	maxShardSize := 1
	for _, shards := range p.windows {
		for _, partition := range shards {
			if partition.packed != nil {
				maxShardSize = max(maxShardSize, partition.packed.Len()+partition.others.Len())
			}
		}
	}
	return min(shardCount, max(2*parallel.WorkerCount(), maxBufferedRecords/maxShardSize))
}

// windowBoundary is the end of the window being stitched.
type windowBoundary struct {
	window flow.Window
	// hasNextWindow is set if the adjacent window has records, which may complete connections that
	// started just before the boundary.
	hasNextWindow bool
}

func (c windowBoundary) endTime() int64 { return (c.window + 1).Start() }

// batchWriter collects flows into batches.
type batchWriter struct {
	consume          func(*flow.Batch) error
	batch            flow.Batch
	hasLabels        bool
	hasRecordIndexes bool
	err              error
}

func (o *batchWriter) add(candidate *leg) {
	const batchSize = 4096
	o.batch.Flows = append(o.batch.Flows, candidate.Flow)
	o.batch.Labels = append(o.batch.Labels, candidate.label)
	if o.hasRecordIndexes {
		o.batch.RecordIndexes = append(o.batch.RecordIndexes, candidate.recordIndex)
	}
	o.hasLabels = o.hasLabels || candidate.label != 0
	if len(o.batch.Flows) == batchSize {
		o.flush()
	}
}

func (o *batchWriter) flush() {
	if !o.hasLabels {
		o.batch.Labels = o.batch.Labels[:0]
	}
	if o.err == nil && len(o.batch.Flows) > 0 {
		o.err = o.consume(&o.batch)
	}
	o.batch.Reset()
}
