package stage

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/input/orient"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
)

// flowJoiner stitches and orients the records of one input.
type flowJoiner struct {
	stitcher *stitch.Stitcher
	orienter *orient.Orienter
	store    *spool.Store
	// emit receives the oriented flows.
	emit func(*flow.Batch) error
	// selection is nil if all records are stitched.
	selection *stitch.Selection
}

func (r *Reader) newFlowJoiner(emit func(*flow.Batch) error) *flowJoiner {
	joiner := &flowJoiner{stitcher: stitch.New(r.Store), store: r.Store, emit: emit}
	joiner.stitcher.OnJoin = r.OnJoin
	joiner.orienter = orient.New(r.Store, func(batch *flow.Batch) error { return joiner.emit(batch) })
	if r.Networks != nil {
		joiner.selection = joiner.stitcher.Select(r.Networks)
	}
	return joiner
}

func (j *flowJoiner) add(batch *flow.Batch) error {
	if stitch.NeedsStitching(batch) {
		j.orienter.ObserveRecords(batch)
		if j.selection != nil {
			if err := j.selection.Filter(batch); err != nil {
				return err
			}
		}
		return j.stitcher.Add(batch)
	}
	if j.selection != nil && len(batch.Flows) > 0 { // these flows are merged with all stitched flows
		if j.selection.HasOmitted() {
			return stitch.ErrNeedsAllRecords
		}
		j.stitcher.SelectAll()
		j.selection = nil
	}
	return j.orienter.Add(batch)
}

// finish emits the remaining flows. It first calls onVerified, unless it returns
// [stitch.ErrNeedsAllRecords].
func (j *flowJoiner) finish(ctx context.Context, onVerified func()) error {
	if j.selection != nil && j.selection.HasOmitted() {
		return j.finishSelection(ctx, onVerified)
	}
	onVerified()
	return j.joinRecords(ctx)
}

func (j *flowJoiner) joinRecords(ctx context.Context) error {
	if err := j.stitcher.Finish(ctx, j.orienter.Add); err != nil {
		return err
	}
	return j.orienter.Finish(ctx)
}

// finishSelection withholds the flows until all of them are verified.
func (j *flowJoiner) finishSelection(ctx context.Context, onVerified func()) error {
	type labelledFlow struct {
		flow.Flow
		label flow.LabelID
	}
	withheld := spool.NewList[labelledFlow](j.store)
	var buffer []labelledFlow
	emit := j.emit
	j.emit = func(batch *flow.Batch) error {
		buffer = buffer[:0]
		for i := range batch.Flows {
			if j.orienter.DependsOnOtherHosts(&batch.Flows[i], j.selection.MayShowRole) {
				return stitch.ErrNeedsAllRecords
			}
			buffer = append(buffer, labelledFlow{batch.Flows[i], batch.Label(i)})
		}
		return withheld.Add(buffer)
	}
	if err := j.joinRecords(ctx); err != nil {
		return err
	}
	if !j.selection.IsExact() {
		return stitch.ErrNeedsAllRecords
	}
	onVerified()
	var batch flow.Batch
	return withheld.ForEach(func(flows []labelledFlow) error {
		batch.Reset()
		for i := range flows {
			batch.Flows = append(batch.Flows, flows[i].Flow)
			batch.Labels = append(batch.Labels, flows[i].label)
		}
		return emit(&batch)
	})
}
