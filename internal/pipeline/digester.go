package pipeline

import (
	"cmp"
	"context"
	"runtime"
	"sync"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/enrich/names"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/input/orient"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// flowsPerWorker, times the number of CPUs, bounds the flows of the windows that are digested at a time.
const flowsPerWorker = 1 << 19

// Digester collects records, then stitches and digests them. The result does not depend on the
// order of the records. After Assemble, different windows may be processed concurrently.
type Digester struct {
	run   *stage.Run
	flows *spool.Flows
	// Records pass through stitcher, if they need it, then orienter and merger into flows.
	stitcher *stitch.Stitcher
	orienter *orient.Orienter
	merger   *stitch.SourceMerger

	// IsIncomplete, if set before the first Add, selects the stitched flows that may
	// have more records elsewhere. Finish returns their records instead of digesting them.
	IsIncomplete func(*flow.Flow) bool
	// ShouldDefer, if also set, selects the incomplete flows whose records
	// CollectDeferred returns instead of Finish.
	ShouldDefer func(*flow.Flow) bool

	// RetainedNames, if set, names the flows in addition to the added name records, which Finish
	// adds to it. It carries names from one digester to the next.
	RetainedNames *names.Table

	// records holds the unstitched records, and recordStates their states by
	// record index. Both are filled only if IsIncomplete is set.
	records      *spool.Flows
	recordStates []recordState
	// isContext is set, by record index, for the records of AddContext and the flows that include one.
	isContext []bool

	// OnFlows, if set, receives the digested flows from Finish, in window order.
	OnFlows func([]flow.Flow) error
	// findings maps each digested window to its *detect.Result.
	findings sync.Map
}

// noParent is the parent index of a record that was not joined to another.
const noParent = -1

// recordState is the outcome of stitching one record. Only the record at the
// root of a chain of parents has its flags set.
type recordState struct {
	parentIndex                     int64
	incomplete, deferred, continued bool
}

// NewDigester returns a digester for records whose strings are in names. The caller must close it.
func NewDigester(names *flow.Names) *Digester {
	run := stage.NewRun()
	run.Names = names
	d := &Digester{
		run:      run,
		flows:    spool.NewFlows(run.Store),
		stitcher: stitch.New(run.Store),
		records:  spool.NewFlows(run.Store),
	}
	d.merger = stitch.NewSourceMerger(d.flows)
	d.orienter = orient.New(run.Store, func(batch *flow.Batch) error {
		switch {
		case len(batch.RecordIndexes) == 0:
		case d.IsIncomplete != nil:
			d.removeIncomplete(batch)
		default:
			batch.Filter(func(i int) bool { return !d.isContext[batch.RecordIndexes[i]] })
			batch.RecordIndexes = batch.RecordIndexes[:0]
		}
		return d.merger.Add(batch)
	})
	return d
}

// Close removes the temporary file, if one was created.
func (d *Digester) Close() { d.run.Close() }

// IsUnidirectional reports whether f was not rejected and has no reply packets.
// A sensor treats at least these flows as incomplete.
func IsUnidirectional(f *flow.Flow) bool { return f.Outcome != flow.Rejected && f.DstPackets == 0 }

// Add copies a batch of records. It modifies batch.
func (d *Digester) Add(batch *flow.Batch) error {
	batch.Labels = batch.Labels[:0]
	if err := d.flows.AddNameRecords(batch.NameRecords); err != nil || len(batch.Flows) == 0 {
		return err
	}
	if !stitch.NeedsStitching(batch) {
		return d.orienter.Add(batch)
	}
	if d.isContext != nil {
		return d.addIndexed(batch, false)
	}
	if d.IsIncomplete == nil {
		return d.stitcher.Add(batch)
	}
	indexedBatch := *batch
	indexedBatch.RecordIndexes = make([]int64, len(batch.Flows))
	for i := range batch.Flows {
		indexedBatch.RecordIndexes[i] = int64(len(d.recordStates))
		d.recordStates = append(d.recordStates, recordState{parentIndex: noParent})
	}
	err := d.records.Add(&indexedBatch)
	if err != nil {
		return err
	}
	return d.stitcher.Add(&indexedBatch)
}

// AddContext copies a batch that an earlier digest covers. Its name records name the other flows,
// and a flow that includes one of its records is omitted, so that none is counted twice. It must
// precede Add, and excludes IsIncomplete.
func (d *Digester) AddContext(batch *flow.Batch) error {
	if len(batch.NameRecords) > 0 {
		d.RetainedNames = cmp.Or(d.RetainedNames, new(names.Table))
		d.RetainedNames.Add(batch.NameRecords)
	}
	if !stitch.NeedsStitching(batch) {
		return nil
	}
	return d.addIndexed(batch, true)
}

// addIndexed passes batch to the stitcher, with indexes into d.isContext.
func (d *Digester) addIndexed(batch *flow.Batch, isContext bool) error {
	indexedBatch := flow.Batch{Flows: batch.Flows, RecordIndexes: make([]int64, len(batch.Flows))}
	for i := range batch.Flows {
		indexedBatch.RecordIndexes[i] = int64(len(d.isContext))
		d.isContext = append(d.isContext, isContext)
	}
	return d.stitcher.Add(&indexedBatch)
}

// Finish calls Assemble, and then emit with the digest of each window, in order. It returns the
// records of the incomplete flows.
func (d *Digester) Finish(ctx context.Context, options DigestOptions, emit func(*digest.Digest) error) ([]*flow.Batch, error) {
	err := d.Assemble(ctx)
	if err != nil {
		return nil, err
	}
	windows := d.flows.AllWindows()
	err = parallel.ForOrdered(ctx, len(windows), d.ComputeConcurrency(), func(_, i int, result **digest.Digest) (err error) {
		*result, err = d.BuildDigest(ctx, windows[i], options)
		d.findings.Delete(windows[i])
		return err
	}, func(i int, result **digest.Digest) error {
		if d.OnFlows != nil {
			if err := d.ForEachFlowBatch(ctx, windows[i], d.OnFlows); err != nil {
				return err
			}
		}
		return emit(*result)
	})
	if err != nil {
		return nil, err
	}
	return d.collectIncomplete(ctx, false)
}

// AddContextFeatures adds the context features to the flows, after Assemble. They are correct only if
// the digester has all the records of each window.
func (d *Digester) AddContextFeatures(ctx context.Context) error {
	return stage.AddContextFeatures(ctx, d.flows)
}

// ComputeConcurrency returns how many windows to digest at a time, after Assemble.
func (d *Digester) ComputeConcurrency() int {
	maxFlowCount := int64(1)
	for _, window := range d.flows.Windows() {
		maxFlowCount = max(maxFlowCount, d.flows.Select(window).Len())
	}
	workerCount := int64(runtime.GOMAXPROCS(0))
	return int(max(1, min(workerCount+1, workerCount*flowsPerWorker/maxFlowCount)))
}

// BuildDigest returns the digest of window, after Assemble.
func (d *Digester) BuildDigest(ctx context.Context, window flow.Window, options DigestOptions) (*digest.Digest, error) {
	builder := digestBuilder{Run: d.run, DigestOptions: options, Digest: digest.New(window), flows: d.flows}
	err := builder.build(ctx)
	d.findings.Store(window, builder.behaviors)
	return builder.Digest, err
}

// BuildScores returns the counts, samples and histogram that BuildDigest would return, for a window
// that it has already digested with the same Network.
func (d *Digester) BuildScores(ctx context.Context, window flow.Window, options DigestOptions) (*digest.Digest, error) {
	behaviors, _ := d.findings.Load(window)
	builder := digestBuilder{Run: d.run, DigestOptions: options, Digest: digest.New(window), flows: d.flows}
	builder.behaviors = behaviors.(*detect.Result)
	return builder.Digest, builder.scoreFlows(ctx)
}

// ForEachFlowBatch calls visit with the flows of window in a fixed order, after Assemble.
func (d *Digester) ForEachFlowBatch(ctx context.Context, window flow.Window, visit func([]flow.Flow) error) error {
	return spool.ForEachBatch(ctx, d.flows.Parts(window), 1, func(_ int, batch *flow.Batch) error { return visit(batch.Flows) })
}

// Assemble turns the added records into flows. It must be called once, after the last Add.
func (d *Digester) Assemble(ctx context.Context) error {
	switch {
	case d.IsIncomplete != nil:
		d.stitcher.OnJoin = func(child, parent int64) { d.recordStates[child].parentIndex = parent }
	case d.isContext != nil:
		d.stitcher.OnJoin = func(child, parent int64) { d.isContext[parent] = d.isContext[parent] || d.isContext[child] }
	}
	if err := d.stitcher.Finish(ctx, d.orienter.Add); err != nil {
		return err
	}
	if err := d.orienter.Finish(ctx); err != nil {
		return err
	}
	if err := d.merger.Finish(ctx); err != nil {
		return err
	}
	if d.RetainedNames != nil {
		return d.run.JoinRetainedNames(ctx, d.flows, d.RetainedNames)
	}
	_, err := d.run.JoinNames(ctx, d.flows)
	return err
}

// CollectDeferred returns the records of the flows that ShouldDefer selected. Call it after Finish.
func (d *Digester) CollectDeferred(ctx context.Context) ([]*flow.Batch, error) {
	return d.collectIncomplete(ctx, true)
}

// removeIncomplete records the state of each stitched flow in batch, and removes the incomplete ones.
func (d *Digester) removeIncomplete(batch *flow.Batch) {
	for i := range batch.Flows {
		f := &batch.Flows[i]
		state := &d.recordStates[batch.RecordIndexes[i]]
		state.incomplete = d.IsIncomplete(f)
		state.deferred = state.incomplete && d.ShouldDefer != nil && d.ShouldDefer(f)
		// The earlier records will be missing when these are stitched again. For a
		// unidirectional flow, the Continued trait is only a guess and is not kept.
		state.continued = f.HasTraits(flow.Continued) && f.SrcPackets > 0 && f.DstPackets > 0
	}
	batch.Filter(func(i int) bool { return !d.recordStates[batch.RecordIndexes[i]].incomplete })
	batch.RecordIndexes = batch.RecordIndexes[:0]
}

// collectIncomplete returns the records of the incomplete flows whose deferred flag equals deferred.
func (d *Digester) collectIncomplete(ctx context.Context, isDeferred bool) ([]*flow.Batch, error) {
	const batchSize = 1 << 16
	var batches []*flow.Batch
	err := spool.ForEachBatch(ctx, stage.ListParts(d.records), 1, func(_ int, batch *flow.Batch) error {
		for i, record := range batch.Flows {
			state := d.recordStates[batch.RecordIndexes[i]]
			for state.parentIndex != noParent {
				state = d.recordStates[state.parentIndex]
			}
			if !state.incomplete || state.deferred != isDeferred {
				continue
			}
			if state.continued {
				record.Traits |= flow.Continued
			}
			if len(batches) == 0 || len(batches[len(batches)-1].Flows) == batchSize {
				batches = append(batches, new(flow.Batch))
			}
			last := batches[len(batches)-1]
			last.Flows = append(last.Flows, record)
		}
		return nil
	})
	return batches, err
}

// DigestInput calls emit with the digest of each window of an input, whose strings it adds to names.
func DigestInput(ctx context.Context, in Input, names *flow.Names, options DigestOptions, emit func(*digest.Digest) error) error {
	d := NewDigester(names)
	defer d.Close()
	input, err := d.run.LoadComplete(ctx, in)
	if err != nil {
		return err
	}
	d.flows = input.Flows
	_, err = d.Finish(ctx, options, emit)
	return err
}
