package stream

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/azure"
	"github.com/flowsieve/flowsieve/internal/input/format/delimited"
	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/pcap"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// chunkSize is the number of log bytes parsed at a time. It far exceeds the head, which is
// parsed again before each chunk, and holds the longest line that package source accepts.
const chunkSize = 8 << 20

// skipReasonAfterError is the skip reason for the rest of a chunk after a fatal parse error.
const skipReasonAfterError = "after an error in the file"

const waitReasonPartialLine = "its last line is incomplete"

var newline = []byte{'\n'}

// isLineOrientedLog reports whether parsing of the content that starts with head can resume at
// any line.
func isLineOrientedLog(head []byte) bool {
	switch {
	case pcap.DetectFormat(head) != 0, isParquet(head), !bytes.Contains(head, newline):
		return false
	case !jsonlog.IsJSON(head):
		return true
	case bytes.TrimSpace(head)[0] == '[',
		azure.Format{}.CanRead(head, nil): // Azure's records are numbered by position, not by line
		return false
	}
	// The first line may be the remainder of a line split by rotation.
	lines := bytes.SplitN(head, newline, 3)
	return isJSONObject(lines[0]) || isJSONObject(lines[1])
}

func isJSONObject(line []byte) bool { return bytes.HasPrefix(line, []byte{'{'}) && json.Valid(line) }

// readLog delivers the lines after the cursor. An unterminated last line is deferred until the
// file is final.
func (c *contentReader) readLog(remainingReader io.Reader) error {
	if c.chunk == nil {
		c.chunk = make([]byte, c.chunkSize)
	}
	for bufferedLength := 0; c.stopErr == nil; {
		count, err := fillBuffer(remainingReader, c.chunk[bufferedLength:])
		text := c.chunk[:bufferedLength+count]
		completeLength := bytes.LastIndexByte(text, '\n') + 1
		switch done := errors.Is(err, io.EOF); {
		case done && c.isComplete():
			c.readLines(text, true)
			return nil
		case done:
			if completeLength < len(text) {
				c.waitReason = waitReasonPartialLine
			}
			c.readLines(text[:completeLength], true)
			return nil
		case err != nil:
			c.readLines(text[:completeLength], true)
			return err
		case completeLength == 0:
			return fmt.Errorf("line %d is longer than the limit of %d bytes; is this a text file?", c.LineCount+1, len(text))
		}
		previousOffset := c.ResumeOffset
		c.readLines(text[:completeLength], false)
		if c.ResumeOffset == previousOffset {
			return nil
		}
		bufferedLength = copy(c.chunk, text[completeLength:])
	}
	return nil
}

// fillBuffer is like [io.ReadFull], but returns the reader's own error, which distinguishes
// io.EOF from truncation.
func fillBuffer(r io.Reader, buffer []byte) (byteCount int, err error) {
	for byteCount < len(buffer) && err == nil {
		var readCount int
		readCount, err = r.Read(buffer[byteCount:])
		byteCount += readCount
	}
	return byteCount, err
}

// readLines delivers the records in text, which starts at the cursor's ResumeOffset.
func (c *contentReader) readLines(text []byte, isLast bool) {
	end := c.ResumeOffset + int64(len(text))
	if len(text) == 0 || isLast && end <= c.KnownSize && !c.Pending {
		return
	}
	c.extendKnownRange(c.head, text, end)
	textSpan := c.prependHead(text)
	textSpan.onFirstRecord = func(line int64) { c.hashLogPrefixes(c.head, truncateAfterLine(c.head, line)) }
	textSpan.onSkippedLines = func(firstLine, lastLine int64) {
		start := 0
		if firstLine > 1 {
			start = len(truncateAfterLine(text, firstLine-1))
		}
		c.Damage.addRange(c.ResumeOffset+int64(start), truncateAfterLine(text, lastLine)[start:])
	}
	result := c.parseSpan(textSpan)

	// A log shorter than source.HeadSize is parsed from the start each time, so every prologue is
	// identical.
	hasNoFlows := errors.Is(result.err, source.ErrNoFlows)
	if isLast && (end <= source.HeadSize || !bytes.HasSuffix(text, newline)) ||
		result.err != nil && !c.HasRecords && !hasNoFlows {
		c.commitPartialSpan(result, end)
		return
	}
	lineCount := int64(bytes.Count(text, newline))
	if result.err != nil && !hasNoFlows {
		result.counts.CountIgnored(skipReasonAfterError, uint64(max(0, lineCount-max(0, result.lastLine-textSpan.prologueLines))))
	}
	if !jsonlog.IsJSON(c.head) {
		afterHead := text[min(len(text), max(0, len(c.headLines())-int(c.ResumeOffset))):]
		if header := delimited.FindLastHeader(c.head, afterHead); header != nil {
			c.Header = bytes.Clone(header)
		}
	}
	c.commitSpan(result, end, lineCount)
}

func (c *contentReader) headLines() []byte { return c.head[:bytes.LastIndexByte(c.head, '\n')+1] }

// prependHead returns a span of the head followed by text, so that its format, columns and dates
// are detected as they are for the complete file.
func (c *contentReader) prependHead(text []byte) span {
	if c.ResumeOffset == 0 {
		return span{text: bytes.NewBuffer(text)}
	}
	prologue := append(bytes.Clone(c.headLines()), c.Header...)
	prologueResult := c.readSpan(span{text: bytes.NewBuffer(prologue)}, func(*flow.Batch) error { return nil })
	return span{
		text:          io.MultiReader(bytes.NewReader(prologue), bytes.NewReader(text)),
		prologueLines: int64(bytes.Count(prologue, newline)), prologueSkips: prologueResult.Skipped,
		prologueMalformed: prologueResult.MalformedCount,
	}
}

// truncateAfterLine returns the first number lines of text, or all of text if it has fewer.
func truncateAfterLine(text []byte, number int64) []byte {
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		number--
		if number <= 0 {
			break
		}
	}
	return text[:end]
}
