package stage

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/enrich/names"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

// JoinNames sets the domains of the flows in a spool from its name records. It holds only a few
// windows in memory, and returns the number of records that exceeded the limit of a window.
func (r *Run) JoinNames(ctx context.Context, flows *spool.Flows) (droppedCount int64, err error) {
	if !flows.HasNameRecords() {
		return 0, nil
	}
	var table names.Table
	pendingWindows := flows.AllWindows()
	for _, window := range flows.Windows() {
		if window == flow.UntimedWindow {
			continue
		}
		table.Expire(window)
		// A connection that starts at the end of a window sends its name in the next.
		for ; len(pendingWindows) > 0 && pendingWindows[0] <= window+1; pendingWindows = pendingWindows[1:] {
			if pendingWindows[0] < window-names.MaxAgeWindows {
				continue
			}
			err = flows.ForEachNameBatch(pendingWindows[0], table.Add)
			if err != nil {
				return 0, err
			}
		}
		err = r.nameParts(ctx, &table, flows.Parts(window))
		if err != nil {
			return 0, err
		}
	}
	return table.DroppedCount, nil
}

// JoinRetainedNames adds the name records of a spool to table, and sets the domains of its flows
// from table. It then trims table, for use with the next spool.
func (r *Run) JoinRetainedNames(ctx context.Context, flows *spool.Flows, table *names.Table) error {
	for _, window := range flows.AllWindows() {
		if err := flows.ForEachNameBatch(window, table.Add); err != nil {
			return err
		}
	}
	if table.Len() == 0 {
		return nil
	}
	defer table.Trim()
	return r.nameParts(ctx, table, ListParts(flows))
}

// nameParts sets the domains of the flows in parts from table.
func (r *Run) nameParts(ctx context.Context, table *names.Table, parts []*spool.Part) error {
	table.BuildIndex()
	return spool.ForEachPart(ctx, parts, parallel.WorkerCount(), func(_, partIndex int, batch *flow.Batch) error {
		table.NameFlows(batch.Flows, &r.Names.Domains)
		return parts[partIndex].ReplaceFlows(batch.Flows)
	})
}
