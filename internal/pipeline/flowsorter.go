package pipeline

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/radix"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/table"
)

// maxSortedFlows bounds the flows that are sorted together, which take at most 100 MB with their
// features.
const maxSortedFlows = 200_000

// MaxTop is the limit of [Search.Top].
const MaxTop = maxSortedFlows / 2

// flowSorter sorts flows, which the stitcher and the packet meter emit unordered. With a limit it
// emits that many of the first flows. Otherwise it emits all, in sorted runs of maxSortedFlows.
type flowSorter struct {
	emit  func(*flow.Batch) error
	order aggregate.Order
	limit int
	rows  []flowRow
	// keys has an element for each of rows.
	keys []radix.Entry
	// If isFull, limit flows precede any new one whose key is cutoffKey or more.
	isFull    bool
	cutoffKey uint64
}

// SortFlowsByTime returns the functions that pass flows to emit in sorted runs: add takes each batch, and flush follows the last.
func SortFlowsByTime(emit func(*flow.Batch) error) (add func(*flow.Batch) error, flush func() error) {
	sorter := flowSorter{emit: emit, order: aggregate.ByFirstSeen}
	return sorter.add, sorter.flush
}

type flowRow struct {
	flow.Flow
	schema *table.Schema
	row    []float32
	label  flow.LabelID
}

func (s *flowSorter) add(batch *flow.Batch) error {
	for i := range batch.Flows {
		key := s.order.Key(new(aggregate.NewTotals(&batch.Flows[i])))
		if s.isFull && key >= s.cutoffKey {
			continue
		}
		s.keys = append(s.keys, radix.Entry{Key: key, Index: int32(len(s.rows))})
		s.rows = append(s.rows, flowRow{batch.Flows[i], batch.Schema, slices.Clone(batch.Row(i)), batch.Label(i)})
		if s.limit == 0 && len(s.rows) == maxSortedFlows { // within the loop, so that the runs do not depend on the batches
			if err := s.flush(); err != nil {
				return err
			}
		}
	}
	if s.limit > 0 && len(s.rows) >= 2*s.limit {
		s.keepFirst()
	}
	return nil
}

// keepFirst discards all but the first limit flows.
func (s *flowSorter) keepFirst() {
	radix.Sort(s.keys)
	s.keys = s.keys[:s.limit]
	keptRows := make([]flowRow, s.limit, 2*s.limit)
	for i, key := range s.keys {
		keptRows[i] = s.rows[key.Index]
		s.keys[i].Index = int32(i)
	}
	s.rows = keptRows
	s.isFull = true
	s.cutoffKey = s.keys[s.limit-1].Key
}

// flush sorts and emits the buffered flows, in batches of one schema.
func (s *flowSorter) flush() error {
	const maxBatchSize = 4096
	radix.Sort(s.keys)
	keys := s.keys[:min(len(s.keys), cmp.Or(s.limit, len(s.keys)))]
	var batch flow.Batch
	for i, key := range keys {
		row := &s.rows[key.Index]
		batch.Schema = row.schema
		batch.Flows = append(batch.Flows, row.Flow)
		batch.Values = append(batch.Values, row.row...)
		batch.Labels = append(batch.Labels, row.label)
		if i+1 == len(keys) || len(batch.Flows) == maxBatchSize || s.rows[keys[i+1].Index].schema != row.schema {
			if err := s.emit(&batch); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	s.rows = s.rows[:0]
	s.keys = s.keys[:0]
	return nil
}
