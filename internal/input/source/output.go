package source

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// maxBatchFlows keeps a batch within a core's cache.
const maxBatchFlows = 4096

// maxExampleValueBytes limits the excerpt of a malformed value.
const maxExampleValueBytes = 60

const reasonOutsidePeriod = "outside --since and --until"

// Output collects the records parsed from one section of an input.
//
// The format appends to Batch and sets each flow's Line. This package then sets File, filters by
// period and computes the totals. Only a capture format updates Records, Packets and Bytes
// itself.
type Output struct {
	flow.Batch
	RecordCounts
	// completedBatches holds the batches that precede the current one.
	completedBatches []flow.Batch
}

var outputPool = sync.Pool{New: func() any { return new(Output) }}

// AddFlow appends a zero flow with the given line number, and returns it for the caller to fill.
func (o *Output) AddFlow(line int64) *flow.Flow {
	o.Flows = append(o.Flows, flow.Flow{Line: line})
	return &o.Flows[len(o.Flows)-1]
}

func (o *Output) isEmpty() bool {
	return len(o.Flows)+len(o.NameRecords)+len(o.completedBatches)+len(o.Skipped)+len(o.Notes) == 0 && o.Records == 0
}

func (o *Output) countBatchEntries() int {
	return len(o.Flows) + len(o.NameRecords) + len(o.SkippedLines)
}

// IsFull reports whether the caller should call [Input.Flush].
func (o *Output) IsFull() bool { return o.countBatchEntries() >= maxBatchFlows }

// SkipMalformed counts a malformed record. reason is a short, constant phrase such as "bad
// address". field and value may be empty.
func (o *Output) SkipMalformed(line int64, reason, field string, value []byte) {
	o.CountIgnored(reason, 1)
	o.MalformedCount++
	o.SkippedLines = append(o.SkippedLines, line)
	if len(o.Examples) < maxExamples {
		excerpt := strings.ToValidUTF8(string(value[:min(len(value), maxExampleValueBytes)]), "\uFFFD")
		o.Examples = append(o.Examples, MalformedRecord{line, reason, field, excerpt})
	}
}

// CountOutsidePeriod counts records that a format did not read because they are outside the period.
func (o *Output) CountOutsidePeriod(count uint64) { o.CountIgnored(reasonOutsidePeriod, count) }

// SplitBatch ends the current batch at the input offset and starts an empty one, for records
// with another Schema or labelling.
func (o *Output) SplitBatch(offset int64) {
	if o.countBatchEntries() > 0 {
		o.Offset = offset
		o.completedBatches = append(o.completedBatches, o.Batch)
		o.Batch = flow.Batch{}
	}
}

// Reset discards all collected records and counts.
func (o *Output) Reset() {
	o.Batch.Reset()
	o.RecordCounts = RecordCounts{}
	o.completedBatches = nil
}

// allBatches yields the non-empty batches in order.
func (o *Output) allBatches(yield func(*flow.Batch) bool) {
	for i := range o.completedBatches {
		if !yield(&o.completedBatches[i]) {
			return
		}
	}
	if o.countBatchEntries() > 0 {
		yield(&o.Batch)
	}
}

// finalize filters the flows by period and computes the totals.
func (o *Output) finalize(options *Options, isCapture bool) {
	for batch := range o.allBatches {
		if !options.Since.IsZero() || !options.Until.IsZero() {
			since, until := options.GetPeriodNanos()
			o.filterByPeriod(batch, since, until)
		}
		o.finalizeNameRecords(batch, options)
		var packets, bytes uint64
		for i := range batch.Flows {
			record := &batch.Flows[i]
			o.Traits |= record.Traits
			packets += record.Packets()
			bytes += record.Bytes()
		}
		if isCapture { // skipped frames are not flows, so the batch does not list them
			batch.SkippedLines = batch.SkippedLines[:0]
			continue
		}
		o.Records += uint64(len(batch.Flows))
		o.Packets += packets
		o.Bytes += bytes
		batch.SkippedLines = slices.Compact(batch.SkippedLines)
	}
}

// GetPeriodNanos returns Since and Until in Unix nanoseconds, with the extreme values for no bound.
func (o *Options) GetPeriodNanos() (since, until int64) {
	return toUnixNanos(o.Since, math.MinInt64), toUnixNanos(o.Until, math.MaxInt64)
}

// toUnixNanos converts bound to Unix nanoseconds, saturating on overflow. It returns
// defaultValue for the zero time.
func toUnixNanos(bound time.Time, defaultValue int64) int64 {
	if bound.IsZero() {
		return defaultValue
	}
	return int64(bound.Sub(time.Unix(0, 0)))
}

func (o *Output) filterByPeriod(batch *flow.Batch, since, until int64) {
	originalCount := len(batch.Flows)
	batch.Filter(func(i int) bool {
		record := &batch.Flows[i]
		if !record.HasTraits(flow.HasTime) {
			o.AddNote("Records without a timestamp were kept regardless of --since and --until.")
			return true
		}
		return record.End >= since && record.Start < until
	})
	o.CountOutsidePeriod(uint64(originalCount - len(batch.Flows)))
}
