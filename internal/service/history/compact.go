package history

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/history/segment"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	compactionInterval = time.Minute
	// A day that still receives flows has its segments merged in tiers of similar size, which
	// bounds how often a flow is rewritten. Each tier is tierSize times as large as the previous one.
	tierBits = 3
	tierSize = 1 << tierBits
	// maxMergedFlows is the size above which a segment is not worth rewriting: it is about as compact as a full one.
	maxMergedFlows = segment.RowsPerRowGroup
	// idleDayTimeout is the time without new flows after which a day's segments are merged whatever their size.
	idleDayTimeout = time.Hour
)

// RunCompaction calls Compact periodically until ctx is canceled. ListProblems reports its errors.
func (h *History) RunCompaction(ctx context.Context) {
	for wait.Sleep(ctx, compactionInterval) {
		if err := h.Compact(ctx); err != nil {
			h.compactionError.Store(&err)
		} else {
			h.compactionError.Store(nil)
		}
	}
}

// Compact merges the small final segments of each day. A failure in one day does not stop the others.
func (h *History) Compact(ctx context.Context) error {
	if err := h.unlistMissingSegments(ctx); err != nil {
		return err
	}
	listedSegments, err := h.store.ListSegments(ctx)
	if err != nil {
		return err
	}
	days := groupSegments(listedSegments, func(s store.Segment) int64 { return findDay(s.FirstStart).Unix() })
	var firstErr error
	for _, day := range days {
		for _, inputs := range planMerges(day, h.options.Now()) {
			err := h.mergeSegments(ctx, inputs)
			if hasExpired := errors.Is(err, store.ErrNotFound) || errors.Is(err, fs.ErrNotExist); !hasExpired {
				firstErr = cmp.Or(firstErr, err)
			}
		}
	}
	return firstErr
}

// groupSegments partitions segments by key, in ascending key order, and keeps their order within a group.
func groupSegments(segments []store.Segment, getKey func(store.Segment) int64) [][]store.Segment {
	byKey := make(map[int64][]store.Segment)
	for _, s := range segments {
		byKey[getKey(s)] = append(byKey[getKey(s)], s)
	}
	var groups [][]store.Segment
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		groups = append(groups, byKey[key])
	}
	return groups
}

// planMerges returns the sets of segments to merge, given those of one day in time order.
func planMerges(day []store.Segment, now time.Time) (merges [][]store.Segment) {
	isActive := slices.ContainsFunc(day, func(s store.Segment) bool { return s.IsProvisional || now.Sub(s.StoreTime) < idleDayTimeout })
	candidates := slices.DeleteFunc(day, func(s store.Segment) bool { return s.IsProvisional || s.FlowCount > maxMergedFlows })
	tiers := [][]store.Segment{candidates}
	if isActive {
		tiers = groupSegments(candidates, func(s store.Segment) int64 { return int64(bits.Len64(uint64(s.FlowCount)) / tierBits) })
	}
	for _, tier := range tiers {
		for len(tier) >= tierSize || !isActive && len(tier) >= 2 {
			count := 0
			for flowCount := int64(0); count < len(tier) && flowCount+tier[count].FlowCount <= segment.MaxFlows; count++ {
				flowCount += tier[count].FlowCount
			}
			merges = append(merges, tier[:count])
			tier = tier[count:]
		}
	}
	return merges
}

// mergeSegments replaces inputs with one segment.
func (h *History) mergeSegments(ctx context.Context, inputs []store.Segment) error {
	writer := &Writer{history: h, names: new(flow.Names), replaced: inputs}
	defer writer.Discard()
	var flowCount int64
	for _, input := range inputs {
		flowCount += input.FlowCount
		if input.StoreTime.After(writer.storeTime) {
			writer.storeTime = input.StoreTime
		}
	}
	writer.growBuffer(int(flowCount))
	for _, input := range inputs {
		if err := ctx.Err(); err != nil {
			return err
		}
		openedSegment, err := segment.Open(h.formatPath(input))
		if err != nil {
			return err
		}
		writer.buffer, err = openedSegment.AppendAll(writer.buffer, writer.names)
		openedSegment.Close()
		if err != nil {
			return err
		}
	}
	return writer.Commit(ctx, func(*store.Tx) error { return nil })
}
