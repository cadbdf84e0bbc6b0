package history

import (
	"context"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/radix"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/history/segment"
)

// maxPendingFlows bounds the flows that wait to be sorted, at about 500 MB.
const maxPendingFlows = 4 * segment.MaxFlows

// VisitLocalFlowsInOrder is [Searcher.VisitFlows] without the sensors, by ascending start time. Where segments
// that overlap in time have over four million matches, the flows come in sorted runs of that length.
func (s *Searcher) VisitLocalFlowsInOrder(ctx context.Context, query Query, names *flow.Names, visit func(*flow.Batch) error) error {
	sorter := &timeSorter{visit: visit, minStart: math.MaxInt64}
	local := s.newScan(query)
	local.outputNames = names
	local.consume = sorter.add
	local.advance = sorter.visitBefore
	if err := local.run(ctx); err != nil {
		return err
	}
	return sorter.visitBefore(math.MaxInt64)
}

// timeSorter holds flows until no earlier one can follow.
type timeSorter struct {
	visit   func(*flow.Batch) error
	pending []flow.Flow
	// minStart is the earliest start among pending.
	minStart int64
	keys     []radix.Entry
	batch    flow.Batch
}

func (s *timeSorter) add(flows []flow.Flow, _ *flow.Names) error {
	if len(s.pending)+len(flows) > maxPendingFlows {
		if err := s.visitBefore(math.MaxInt64); err != nil {
			return err
		}
	}
	for i := range flows {
		s.minStart = min(s.minStart, flows[i].Start)
	}
	s.pending = append(s.pending, flows...)
	return nil
}

// visitBefore visits and removes the flows that start before limit.
func (s *timeSorter) visitBefore(limit int64) error {
	if limit <= s.minStart {
		return nil
	}
	s.keys = s.keys[:0]
	for i := range s.pending {
		if start := s.pending[i].Start; start < limit {
			s.keys = append(s.keys, radix.Entry{Key: uint64(start - s.minStart), Index: int32(i)})
		}
	}
	radix.Sort(s.keys)
	const batchSize = 512
	for keys := range slices.Chunk(s.keys, batchSize) {
		s.batch.Reset()
		for _, key := range keys {
			s.batch.Flows = append(s.batch.Flows, s.pending[key.Index])
		}
		if err := s.visit(&s.batch); err != nil {
			return err
		}
	}
	remaining := s.pending[:0]
	s.minStart = math.MaxInt64
	for i := range s.pending {
		if start := s.pending[i].Start; start >= limit {
			remaining = append(remaining, s.pending[i])
			s.minStart = min(s.minStart, start)
		}
	}
	s.pending = remaining
	return nil
}
