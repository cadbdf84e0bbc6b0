// Package orient determines the client and the outcome of the flows of every format, after
// stitching.
//
// A handshake takes precedence, then the log's own direction, then the ports. If the ports are
// ambiguous too, the flow is deferred to the end of the input, and the hosts' other connections in
// its window decide.
package orient

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

// minOneSidedFlows is the number of flows that identifies a capture of one direction, if they are
// also most of its established TCP connections.
const minOneSidedFlows = 3

// Orienter orients batches of flows and passes them on. It is not safe for concurrent use.
type Orienter struct {
	emit     func(*flow.Batch) error
	deferred *spool.Flows
	pending  flow.Batch
	evidence evidence
	// directionCounts has one entry per file, and stitched flows share the entry of file 0.
	directionCounts map[flow.FileID]directionCounts
	// recordSample and recordCount describe the records of [Orienter.ObserveRecords].
	recordSample directionSample
	recordCount  int
}

// directionCounts counts established TCP connections by the directions that were recorded.
type directionCounts struct{ oneSided, bidirectional int }

// New returns an orienter that passes flows to emit, and keeps deferred flows in store.
func New(store *spool.Store, emit func(*flow.Batch) error) *Orienter {
	return &Orienter{
		emit:            emit,
		deferred:        spool.NewFlows(store),
		evidence:        evidence{roles: make(map[endpointKey]endpointRoles), probes: make(map[probeKey]bool)},
		directionCounts: make(map[flow.FileID]directionCounts),
	}
}

// Add modifies batch and emits the flows that it does not defer. A batch with supplied features is
// emitted unchanged, because its features depend on its direction.
func (o *Orienter) Add(batch *flow.Batch) error {
	if batch.Schema != nil || len(batch.Flows) == 0 {
		return o.emit(batch)
	}
	var file flow.FileID
	if !batch.Flows[0].HasTraits(flow.Stitched) {
		file = batch.Flows[0].File
	}
	counts := o.directionCounts[file]
	hasAmbiguous := false
	for i := range batch.Flows {
		f := &batch.Flows[i]
		if !f.HasTraits(flow.HasAddrs) {
			continue
		}
		orientFlow(f)
		counts.add(f)
		o.evidence.add(f)
		hasAmbiguous = hasAmbiguous || isAmbiguous(f)
	}
	o.directionCounts[file] = counts
	if counts.oneSided >= minOneSidedFlows && counts.oneSided > counts.bidirectional && (file != 0 || !o.recordSample.isBidirectional()) {
		clearUnanswered(batch)
	}
	if hasAmbiguous {
		if err := o.deferAmbiguous(batch); err != nil {
			return err
		}
	}
	return o.emit(batch)
}

func (c *directionCounts) add(f *flow.Flow) {
	switch {
	case f.Proto != flow.TCP:
	case f.SrcPackets > 0 && f.DstPackets > 0:
		c.bidirectional++
	case f.LacksOneDirection():
		c.oneSided++
	}
}

// clearUnanswered resets the outcomes that only a missing reply supports. A TCP attempt still
// fails, because its client would have acknowledged a reply.
func clearUnanswered(batch *flow.Batch) {
	for i := range batch.Flows {
		if f := &batch.Flows[i]; f.Outcome == flow.Unanswered && f.Proto != flow.TCP {
			f.Outcome = flow.Unknown
		}
	}
}

// deferAmbiguous moves the ambiguous flows from batch to o.deferred.
func (o *Orienter) deferAmbiguous(batch *flow.Batch) error {
	o.pending.Reset()
	batch.Filter(func(i int) bool {
		if !isAmbiguous(&batch.Flows[i]) {
			return true
		}
		o.pending.AppendFrom(batch, i)
		return false
	})
	return o.deferred.Add(&o.pending)
}

// Finish resolves and emits the deferred flows.
func (o *Orienter) Finish(ctx context.Context) error {
	return spool.ForEachBatch(ctx, o.deferred.Parts(o.deferred.Windows()...), 1, func(_ int, batch *flow.Batch) error {
		for i := range batch.Flows {
			o.evidence.resolve(&batch.Flows[i])
		}
		return o.emit(batch)
	})
}
