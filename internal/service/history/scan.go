package history

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/history/segment"
)

// scan is one pass over the local segments. Each row group is a task that runs concurrently with the next.
type scan struct {
	*Searcher
	query Query
	// A flow must start in [minStart, maxStart] and end at or after minEnd. A consumer may raise minStart during the scan.
	minStart         atomic.Int64
	maxStart, minEnd int64
	isNewestFirst    bool
	// outputFields are the fields of the matching flows that are decoded.
	outputFields segment.Fields
	// outputNames receives their strings. If it is nil, each task has its own.
	outputNames *flow.Names
	// consume is called with the matches of each task, in task order.
	consume func([]flow.Flow, *flow.Names) error
	// advance, if set, is called after consume with a time that no flow of a later task starts before.
	advance func(minLaterStart int64) error
	// groups, if set, receives the matches in place of consume, in any order.
	groups *sharedGrouper
}

func (s *Searcher) newScan(query Query) *scan {
	createdScan := &scan{Searcher: s, query: query, maxStart: math.MaxInt64, minEnd: math.MinInt64, outputFields: segment.AllFields}
	createdScan.minStart.Store(math.MinInt64)
	if !query.Until.IsZero() {
		createdScan.maxStart = max(toUnixNanos(query.Until), math.MinInt64+1) - 1
	}
	if !query.Since.IsZero() && query.IncludesOngoing {
		createdScan.minEnd = toUnixNanos(query.Since)
	} else if !query.Since.IsZero() {
		createdScan.minStart.Store(toUnixNanos(query.Since))
	}
	return createdScan
}

// toUnixNanos is [time.Time.UnixNano], saturating at the int64 limits.
func toUnixNanos(timestamp time.Time) int64 { return int64(timestamp.Sub(time.Unix(0, 0))) }

// selectFields returns the fields that are needed to evaluate columns and the columns called extraNames.
func (s *Searcher) selectFields(columns []*column.Column, extraNames ...string) segment.Fields {
	if s.Inventory != nil {
		extraNames = append(extraNames, "src", "dst", "src_scope", "dst_scope")
	}
	fields := segment.SelectFields(extraNames...)
	for _, neededColumn := range columns {
		fields |= segment.SelectFields(neededColumn.Name)
	}
	return fields
}

// task is the blocks of one row group that may have matches.
type task struct {
	segment      *segment.Segment
	blockIndexes []int
	// minLaterStart is a time that no flow of a later task starts before.
	minLaterStart int64
}

func (s *scan) run(ctx context.Context) error {
	days, err := listDays(s.Directories...)
	if err != nil {
		return err
	}
	if s.isNewestFirst {
		slices.Reverse(days)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallel.WorkerCount())
	previousDone := make(chan struct{})
	close(previousDone)
	for i, day := range days {
		if groupCtx.Err() != nil || !s.mayMatchDay(day) {
			continue
		}
		snapshot, err := day.openSnapshot()
		if err != nil {
			group.Go(func() error { return err })
			break
		}
		if s.isNewestFirst {
			slices.Reverse(snapshot)
		}
		minLaterStart := int64(math.MaxInt64)
		if i+1 < len(days) {
			minLaterStart = toUnixNanos(days[i+1].start)
		}
		for j, tasks := range s.planDay(snapshot, minLaterStart) {
			var readers sync.WaitGroup
			for _, plannedTask := range tasks {
				predecessorDone := previousDone
				done := make(chan struct{})
				previousDone = done
				readers.Add(1)
				group.Go(func() error {
					defer readers.Done()
					return s.runTask(groupCtx, plannedTask, predecessorDone, done)
				})
			}
			go func() {
				readers.Wait()
				snapshot[j].Close()
			}()
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (s *scan) mayMatchDay(day dayDirectory) bool {
	return toUnixNanos(day.start) <= s.maxStart && toUnixNanos(day.start.Add(dayLength)) > s.minStart.Load()
}

// planDay returns the tasks of each segment. No flow of a later day starts before minLaterStart.
func (s *scan) planDay(snapshot []*segment.Segment, minLaterStart int64) [][]task {
	tasksBySegment := make([][]task, len(snapshot))
	for i, openedSegment := range slices.Backward(snapshot) {
		tasks := s.planTasks(openedSegment)
		for j := range slices.Backward(tasks) {
			tasks[j].minLaterStart = minLaterStart
			for _, blockIndex := range tasks[j].blockIndexes {
				minLaterStart = min(minLaterStart, openedSegment.Blocks[blockIndex].FirstStart)
			}
		}
		tasksBySegment[i] = tasks
	}
	return tasksBySegment
}

func (s *scan) planTasks(openedSegment *segment.Segment) []task {
	var tasks []task
	lastRowGroup := -1
	for i := range openedSegment.Blocks {
		block := &openedSegment.Blocks[i]
		if block.FirstStart > s.maxStart || block.LastEnd < s.minEnd || !s.query.Where.MayMatch(block) {
			continue
		}
		if i/segment.BlocksPerRowGroup != lastRowGroup {
			lastRowGroup = i / segment.BlocksPerRowGroup
			tasks = append(tasks, task{segment: openedSegment})
		}
		last := &tasks[len(tasks)-1]
		last.blockIndexes = append(last.blockIndexes, i)
	}
	return tasks
}

// taskBuffers is the reusable memory of a task.
type taskBuffers struct {
	candidates, matches []flow.Flow
	rowIndexes          []int32
}

var bufferPool = sync.Pool{New: func() any { return new(taskBuffers) }}

// runTask consumes the matches of t after predecessorDone is closed. It closes done if it succeeds.
func (s *scan) runTask(ctx context.Context, t task, predecessorDone <-chan struct{}, done chan<- struct{}) error {
	buffers := bufferPool.Get().(*taskBuffers)
	defer bufferPool.Put(buffers)
	names := s.outputNames
	if names == nil {
		names = new(flow.Names)
	}
	if s.groups != nil {
		return s.withDecodeSlot(ctx, func() error { return s.groupMatches(ctx, t, names, buffers) })
	}
	if err := s.withDecodeSlot(ctx, func() error { return s.decodeMatches(ctx, t, names, buffers, nil) }); err != nil {
		return err
	}
	select {
	case <-predecessorDone:
	case <-ctx.Done():
		return ctx.Err()
	}
	if len(buffers.matches) > 0 {
		if err := s.consume(buffers.matches, names); err != nil {
			return err
		}
	}
	if s.advance != nil {
		if err := s.advance(t.minLaterStart); err != nil {
			return err
		}
	}
	close(done)
	return nil
}

// groupMatches adds the matches of t to s.groups.
func (s *scan) groupMatches(ctx context.Context, t task, names *flow.Names, buffers *taskBuffers) error {
	grouper := aggregate.NewGrouper(s.groups.keys, names)
	err := s.decodeMatches(ctx, t, names, buffers, func(flows []flow.Flow) error {
		for i := range flows {
			if err := grouper.Add(column.Record{Flow: &flows[i], Home: &s.Home}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.groups.merge(grouper)
}

func (s *Searcher) withDecodeSlot(ctx context.Context, work func() error) error {
	if s.decodeSlots == nil {
		return work()
	}
	select {
	case s.decodeSlots <- struct{}{}:
		defer func() { <-s.decodeSlots }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *scan) hasFilter() bool {
	return s.query.Where != nil || s.Indicators != nil || len(s.duplicateFiles) > 0
}

func (s *scan) selectFilterFields() segment.Fields {
	fields := s.selectFields(s.query.Where.Columns())
	if s.Indicators != nil {
		fields |= segment.SelectFields("src", "dst", "domain")
	}
	if len(s.duplicateFiles) > 0 {
		fields |= segment.SelectFields("file")
	}
	return fields
}

// bindFilter returns the predicate of every condition but the period.
func (s *scan) bindFilter(names *flow.Names) filter.Predicate {
	search := pipeline.Search{Where: s.query.Where, Indicators: s.Indicators}
	search.Home = s.Home
	matches := search.Bind(names)
	if len(s.duplicateFiles) == 0 {
		return matches
	}
	isDuplicate := column.All[column.FindIndex("file")].Memoize(names, func(name string) bool {
		_, isFound := slices.BinarySearch(s.duplicateFiles, hashFileName(name))
		return isFound
	})
	return func(record column.Record) bool { return matches(record) && !isDuplicate(record) }
}

// decodeMatches fills buffers.matches or, if consumeBlock is set, passes it the matches of each block. It
// decodes the filter's fields for every row of a block, and the output fields only for the rows that match.
func (s *scan) decodeMatches(
	ctx context.Context, t task, names *flow.Names, buffers *taskBuffers, consumeBlock func([]flow.Flow) error,
) (err error) {
	reader := t.segment.OpenRowGroup(t.blockIndexes[0])
	defer reader.Close()
	filterFields := s.selectFilterFields()
	// The strings of rejected rows stay out of names, whose capacity is limited.
	filterNames := new(flow.Names)
	filterDecoder := reader.NewDecoder(filterFields, filterNames)
	timedDecoder := reader.NewDecoder(filterFields|segment.SelectFields("start", "end"), filterNames)
	filterAnnotator := s.Inventory.NewAnnotator(filterNames)
	matches := s.bindFilter(filterNames)
	outputDecoder := reader.NewDecoder(s.outputFields, names)
	outputAnnotator := s.Inventory.NewAnnotator(names)

	buffers.matches = buffers.matches[:0]
	for _, blockIndex := range t.blockIndexes {
		block := &t.segment.Blocks[blockIndex]
		minStart := s.minStart.Load()
		if block.LastStart < minStart || ctx.Err() != nil {
			continue
		}
		isWithinPeriod := block.FirstStart >= max(minStart, s.minEnd) && block.LastStart <= s.maxStart
		rowIndexes := block.ListRowIndexes()
		if s.hasFilter() || !isWithinPeriod {
			decoder := timedDecoder
			if isWithinPeriod {
				decoder = filterDecoder
			}
			buffers.candidates, err = decoder.Decode(buffers.candidates[:0], blockIndex, rowIndexes)
			if err != nil {
				return err
			}
			buffers.rowIndexes = buffers.rowIndexes[:0]
			for i := range buffers.candidates {
				f := &buffers.candidates[i]
				filterAnnotator.Annotate(f)
				isInPeriod := isWithinPeriod || f.Start >= minStart && f.Start <= s.maxStart && f.End >= s.minEnd
				if isInPeriod && matches(column.Record{Flow: f, Home: &s.Home}) {
					buffers.rowIndexes = append(buffers.rowIndexes, int32(i))
				}
			}
			rowIndexes = buffers.rowIndexes
		}
		if len(rowIndexes) == 0 {
			continue
		}
		offset := len(buffers.matches)
		buffers.matches, err = outputDecoder.Decode(buffers.matches, blockIndex, rowIndexes)
		if err != nil {
			return err
		}
		for i := offset; i < len(buffers.matches) && s.Inventory != nil; i++ {
			outputAnnotator.Annotate(&buffers.matches[i])
		}
		if consumeBlock != nil {
			if err := consumeBlock(buffers.matches); err != nil {
				return err
			}
			buffers.matches = buffers.matches[:0]
		}
	}
	return ctx.Err()
}
