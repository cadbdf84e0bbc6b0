package analysis

import (
	"context"
	"math"
	"runtime"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// stitchMargin is how far stitching reads into the adjacent windows, in
// nanoseconds. It exceeds every idle timeout, reporting skew and NAT delay.
const stitchMargin = int64(20 * time.Minute)

// recordLoader adds stored records to a digester.
type recordLoader struct {
	archive
	digester *pipeline.Digester
	hours    []store.Hour
	// activeAtEnd holds the connections that are active near the end of a window. They need all of their later records.
	activeAtEnd map[uint64]bool
}

// readBatches decodes the batches with the given IDs on all CPUs, and calls visit with each in order.
func (a archive) readBatches(ctx context.Context, ids []int64, omitFlows bool, visit func(*flow.Batch) error) error {
	type unpackedBatch struct {
		digest.RecordDecoder
		blob store.Blob
	}
	return parallel.ForOrdered(ctx, len(ids), 2*runtime.GOMAXPROCS(0), func(_, i int, result *unpackedBatch) (err error) {
		result.blob, err = a.reader.GetRecords(ctx, ids[i])
		if err != nil {
			return err
		}
		result.OmitFlows = omitFlows
		if err := result.Unpack(result.blob.Data); err != nil {
			return newCorruptBlobError(result.blob, err)
		}
		return nil
	}, func(_ int, result *unpackedBatch) error {
		batch, err := result.Resolve(a.names)
		if err != nil {
			return newCorruptBlobError(result.blob, err)
		}
		return visit(batch)
	})
}

// loadWindows adds the records in ids of the hours at indexes, with those of other hours that may
// stitch with, duplicate or name them.
func (l *recordLoader) loadWindows(ctx context.Context, indexes []int, ids store.RecordRange) error {
	isLoaded := make(map[flow.Window]bool)
	for _, index := range indexes {
		isLoaded[l.hours[index].Window] = true
	}
	var batchIDs []int64
	precedesMargin := make(map[flow.Window]bool)
	isMargin := make(map[flow.Window]bool)
	hasNames := make(map[flow.Window]bool)
	for _, index := range indexes {
		window := l.hours[index].Window
		windowIDs, err := l.reader.ListRecordIDs(ctx, window, ids)
		if err != nil {
			return err
		}
		batchIDs = append(batchIDs, windowIDs...)
		for _, adjacent := range FindAdjacentHours(l.hours, index) {
			isMargin[adjacent.Window] = !isLoaded[adjacent.Window]
		}
		precedesMargin[window] = isMargin[window+1]
		for _, nearby := range findNamingHours(l.hours, index) {
			hasNames[nearby.Window] = !isLoaded[nearby.Window]
		}
	}
	err := l.readBatches(ctx, batchIDs, false, func(batch *flow.Batch) error {
		if len(batch.Flows) > 0 && precedesMargin[batch.Flows[0].Window()] {
			l.markActiveAtEnd(batch.Flows)
		}
		return l.digester.Add(batch)
	})
	for i := 0; i < len(l.hours) && err == nil; i++ {
		window := l.hours[i].Window
		if hasNames[window] {
			err = l.loadNames(ctx, window, ids, l.digester.Add)
		}
		if isMargin[window] && err == nil {
			err = l.loadMargin(ctx, window, ids, isLoaded[window-1], isLoaded[window+1])
		}
	}
	return err
}

func (l *recordLoader) markActiveAtEnd(records []flow.Flow) {
	if l.activeAtEnd == nil {
		l.activeAtEnd = make(map[uint64]bool)
	}
	minEnd := (records[0].Window() + 1).Start() - stitchMargin/4
	for i := range records {
		if records[i].End >= minEnd {
			l.activeAtEnd[hashConnection(&records[i])] = true
		}
	}
}

func (l *recordLoader) loadNames(ctx context.Context, window flow.Window, ids store.RecordRange, add func(*flow.Batch) error) error {
	batchIDs, err := l.reader.ListNameRecordIDs(ctx, window, ids)
	if err != nil {
		return err
	}
	return l.readBatches(ctx, batchIDs, true, add)
}

// loadMargin adds the records of window that are near its start, if needsHead is set, and near its end, if needsTail is.
func (l *recordLoader) loadMargin(ctx context.Context, window flow.Window, ids store.RecordRange, needsHead, needsTail bool) error {
	batchIDs, err := l.reader.ListRecordIDs(ctx, window, ids)
	if err != nil {
		return err
	}
	headEnd := window.Start() + stitchMargin
	tailStart := (window + 1).Start() - stitchMargin
	return l.readBatches(ctx, batchIDs, false, func(batch *flow.Batch) error {
		batch.NameRecords = nil
		batch.Filter(func(i int) bool {
			record := &batch.Flows[i]
			return needsTail && record.End >= tailStart || needsHead && (record.Start < headEnd || l.activeAtEnd[hashConnection(record)])
		})
		return l.digester.Add(batch)
	})
}

// loadContext adds the records before ids that may stitch with or name those in ids of hours[index].
func (l *recordLoader) loadContext(ctx context.Context, index int, ids store.RecordRange) error {
	hour := &l.hours[index]
	earlierIDs := store.RecordRange{Last: ids.After}
	for _, nearby := range append(findNamingHours(l.hours, index), hour) {
		if err := l.loadNames(ctx, nearby.Window, earlierIDs, l.digester.AddContext); err != nil {
			return err
		}
	}
	firstStart, lastEnd, err := l.findTimeRange(ctx, hour.Window, ids)
	if err != nil || firstStart > lastEnd {
		return err
	}
	minEnd := firstStart - int64(stitch.MaxRecordGap)
	maxStart := lastEnd + int64(stitch.MaxRecordGap)
	for _, nearby := range append(FindAdjacentHours(l.hours, index), hour) {
		if nearby.Window.Start() > maxStart {
			continue
		}
		batchIDs, err := l.reader.ListStitchedRecordIDs(ctx, nearby.Window, earlierIDs, minEnd)
		if err != nil {
			return err
		}
		err = l.readBatches(ctx, batchIDs, false, func(batch *flow.Batch) error {
			batch.NameRecords = nil
			batch.Filter(func(i int) bool { return batch.Flows[i].End >= minEnd && batch.Flows[i].Start <= maxStart })
			return l.digester.AddContext(batch)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// findTimeRange returns the bounds of the records of window in ids that need stitching. If there
// are none, firstStart exceeds lastEnd.
func (l *recordLoader) findTimeRange(ctx context.Context, window flow.Window, ids store.RecordRange) (firstStart, lastEnd int64, err error) {
	firstStart = math.MaxInt64
	lastEnd = math.MinInt64
	batchIDs, err := l.reader.ListStitchedRecordIDs(ctx, window, ids, math.MinInt64)
	if err != nil {
		return 0, 0, err
	}
	err = l.readBatches(ctx, batchIDs, false, func(batch *flow.Batch) error {
		for i := range batch.Flows {
			firstStart = min(firstStart, batch.Flows[i].Start)
			lastEnd = max(lastEnd, batch.Flows[i].End)
		}
		return nil
	})
	return firstStart, lastEnd, err
}

// hashConnection returns the same hash for both directions of a connection.
func hashConnection(record *flow.Flow) uint64 {
	return hashEndpoint(record.Src, record.SrcPort) + hashEndpoint(record.Dst, record.DstPort)
}

func hashEndpoint(addr flow.Addr, port uint16) uint64 {
	return summary.MixHash(summary.HashHost(flow.Host{Addr: addr}), uint64(port))
}
