package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/pcap"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// A span is a range of content that parses as a complete file, because it is preceded by a
// prologue copied from the start of the content.
type span struct {
	text io.Reader
	// size is the length of text, if text is also an [io.ReaderAt].
	size int64
	// prologueLines is the prologue's line count, and prologueSkips and prologueMalformed hold the
	// counts that it contributes.
	prologueLines     int64
	prologueSkips     map[string]uint64
	prologueMalformed uint64
	// unordered reports that the records' line numbers are not increasing.
	unordered bool
	// onFirstRecord, if set, receives the line number of the content's first record.
	onFirstRecord func(line int64)
	// onSkippedLines, if set, receives the range of each batch's unusable lines, numbered from the
	// end of the prologue.
	onSkippedLines func(firstLine, lastLine int64)
}

// parseResult is the result of parsing a span.
type parseResult struct {
	// counts holds the skips not yet reported.
	counts source.RecordCounts
	// lastLine is the span's last line that produced a valid or skipped record.
	lastLine int64
	err      error
}

// parseSpan delivers the span's records after LastDelivered. Each batch is delivered with its
// cursor update.
func (c *contentReader) parseSpan(textSpan span) (result parseResult) {
	// isNew converts a record's line from the span's numbering to the content's, advances position,
	// and reports whether it is after lastDelivered.
	isNew := func(line *int64, position *recordPosition, lastDelivered recordPosition) bool {
		result.lastLine = max(result.lastLine, *line)
		if *line <= textSpan.prologueLines && textSpan.prologueLines > 0 {
			return false
		}
		*line += c.LineCount - textSpan.prologueLines
		if textSpan.unordered {
			position.Count++
		} else {
			position.advance(*line)
		}
		return position.isAfter(lastDelivered)
	}
	var position, namePosition recordPosition
	readResult := c.readSpan(textSpan, func(batch *flow.Batch) error {
		if !c.HasRecords && !c.acceptsRecords(batch) {
			return errNoFlowFields
		}
		batch.Filter(func(i int) bool { return isNew(&batch.Flows[i].Line, &position, c.LastDelivered) })
		newNames := batch.NameRecords[:0]
		for _, record := range batch.NameRecords {
			if isNew(&record.Line, &namePosition, c.LastDeliveredName) {
				newNames = append(newNames, record)
			}
		}
		batch.NameRecords = newNames
		if count := len(batch.SkippedLines); count > 0 {
			result.lastLine = max(result.lastLine, batch.SkippedLines[count-1])
			textSpan.reportSkippedLines(batch.SkippedLines)
			batch.SkippedLines = batch.SkippedLines[:0]
		}
		if len(batch.Flows)+len(batch.NameRecords) == 0 {
			return nil
		}
		if !c.HasRecords && textSpan.onFirstRecord != nil {
			textSpan.onFirstRecord(findFirstLine(batch))
		}
		if len(batch.Flows) > 0 {
			c.LastDelivered = position
		}
		if len(batch.NameRecords) > 0 {
			c.LastDeliveredName = namePosition
		}
		return c.commitRecords(batch)
	})
	result.err = readResult.Err
	c.notes = append(c.notes, readResult.Notes...)
	for reason, count := range readResult.Skipped {
		result.counts.CountIgnored(reason, count-min(count, textSpan.prologueSkips[reason]+c.ReportedSkips[reason]))
	}
	for _, example := range readResult.Examples {
		if example.Line > textSpan.prologueLines && result.counts.Skipped[example.Reason] > 0 {
			example.Line += c.LineCount - textSpan.prologueLines
			result.counts.Examples = append(result.counts.Examples, example)
		}
	}
	knownMalformed := min(readResult.MalformedCount, textSpan.prologueMalformed+c.ReportedMalformed)
	result.counts.MalformedCount = min(readResult.MalformedCount-knownMalformed, sumCounts(result.counts.Skipped))
	return result
}

// findFirstLine returns the line of the first flow record or name record in batch.
func findFirstLine(batch *flow.Batch) int64 {
	line := int64(math.MaxInt64)
	if len(batch.Flows) > 0 {
		line = batch.Flows[0].Line
	}
	if len(batch.NameRecords) > 0 {
		line = min(line, batch.NameRecords[0].Line)
	}
	return line
}

func (s *span) reportSkippedLines(lines []int64) {
	start, _ := slices.BinarySearch(lines, s.prologueLines+1)
	if s.onSkippedLines != nil && start < len(lines) {
		s.onSkippedLines(lines[start]-s.prologueLines, lines[len(lines)-1]-s.prologueLines)
	}
}

var errNoFlowFields = errors.New("no column holds an address, a port, a protocol or a counter; " +
	"if the table contains flows, set --input")

// acceptsRecords reports whether batch, the first of the content, holds flows. Any table parses
// as records, and a watched directory may hold unrelated ones.
func (c *contentReader) acceptsRecords(batch *flow.Batch) bool {
	const flowTraits = flow.HasAddrs | flow.HasPorts | flow.HasProto | flow.HasPackets | flow.HasBytes
	return c.settings.AcceptAnyTable || c.options.FormatName != "" || len(batch.Flows) == 0 ||
		slices.ContainsFunc(batch.Flows, func(record flow.Flow) bool { return record.Traits&flowTraits != 0 })
}

// readSpan parses textSpan as a file with package source.
func (c *contentReader) readSpan(textSpan span, consume func(*flow.Batch) error) source.ReadResult {
	object := source.Object{Name: c.name, Size: textSpan.size, Open: func(context.Context) (io.ReadCloser, error) {
		if readerAt, ok := textSpan.text.(io.ReaderAt); ok {
			return randomAccessReader{&errorTrackingReader{Reader: textSpan.text}, readerAt}, nil
		}
		return io.NopCloser(textSpan.text), nil
	}}
	results, err := source.ReadObjects(c.ctx, []source.Object{object}, c.options, consume)
	if errors.Is(err, errNoFlowFields) {
		return source.ReadResult{Err: wrapWithName(c.name, err)}
	}
	c.stopErr = cmp.Or(c.stopErr, err)
	if len(results) == 0 {
		return source.ReadResult{Err: err}
	}
	return results[0]
}

// commitPartialSpan finishes a span that will be parsed again if the content grows.
func (c *contentReader) commitPartialSpan(result parseResult, end int64) {
	c.recordError(result.err)
	// Unrecognized content stores no cursor, so that it is read again under different settings.
	if c.stopErr != nil || result.err != nil && !c.HasRecords {
		return
	}
	reportedCounts := source.RecordCounts{Skipped: maps.Clone(c.ReportedSkips)}
	for reason, count := range result.counts.Skipped {
		reportedCounts.CountIgnored(reason, count)
	}
	c.ReportedSkips = reportedCounts.Skipped
	c.ReportedMalformed += result.counts.MalformedCount
	c.Pending = result.err != nil || end < c.KnownSize
	storedCursor := c.checkpoints.cursors[c.ID]
	if storedCursor == nil || storedCursor.KnownSize != c.KnownSize || storedCursor.Pending != c.Pending || len(result.counts.Skipped) > 0 {
		c.stopErr = c.commit(&Delivery{Counts: result.counts})
	}
}

// commitSpan finishes a span and advances ResumeOffset to end.
func (c *contentReader) commitSpan(result parseResult, end, lineCount int64) {
	c.recordError(result.err)
	if c.stopErr == nil {
		c.ResumeOffset = end
		c.LineCount += lineCount
		c.ReportedSkips = nil
		c.ReportedMalformed = 0
		c.Pending = end < c.KnownSize
		c.stopErr = c.commit(&Delivery{Counts: result.counts})
	}
}

func (c *contentReader) recordError(err error) {
	// A span of a Suricata log may hold only non-flow events.
	if !c.HasRecords || !errors.Is(err, source.ErrNoFlows) {
		c.err = cmp.Or(c.err, err)
	}
}

// commitRecords delivers the records of batch that no other content has supplied.
func (c *contentReader) commitRecords(batch *flow.Batch) error {
	// Metering part of a capture yields other flows than metering all of it.
	c.IsIndexed = (c.IsIndexed || !c.HasRecords) && c.index != nil && pcap.DetectFormat(c.head) == 0 &&
		!slices.ContainsFunc(batch.Flows, func(record flow.Flow) bool { return !hasFingerprint(&record) })
	c.HasRecords = true
	recordCount := len(batch.Flows)
	c.RecordCount += uint64(batch.CountRecords())
	delivery := &Delivery{Batch: batch}
	if c.index == nil {
		return c.commit(delivery)
	}
	c.ContentID = cmp.Or(c.ContentID, 1+rand.Uint32N(math.MaxUint32))
	c.index.Lock()
	defer c.index.Unlock()
	updates, err := c.index.removeDuplicates(batch, c.ContentID)
	c.status.setIndexError(err)
	delivery.CheckpointUpdates = updates
	delivery.Counts.CountIgnored(skipReasonDuplicate, uint64(recordCount-len(batch.Flows)))
	return c.commit(delivery)
}

// commit sends delivery together with the cursor.
func (c *contentReader) commit(delivery *Delivery) error {
	c.Damage.addCounts(&delivery.Counts)
	c.checkpoints.saveCursor(&c.cursor)
	delivery.Source = c.name
	delivery.CheckpointUpdates = append(delivery.CheckpointUpdates, c.checkpoints.takeUpdates()...)
	return cmp.Or(c.status.deliver(delivery), context.Cause(c.ctx))
}

func sumCounts(countsByReason map[string]uint64) (sum uint64) {
	for _, count := range countsByReason {
		sum += count
	}
	return sum
}

// wrapWithName prefixes err with name, removing the duplicate path of an [fs.PathError].
func wrapWithName(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
