package stream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/pcap"
)

// trailingDelimiters lists the bytes that can terminate a record without being part of its data.
const trailingDelimiters = "]} \t\r\n"

// readDocument parses content that cannot be read incrementally, such as Parquet or Azure's
// JSON, and delivers the records added since the last read.
func (c *contentReader) readDocument() error {
	isJSON := jsonlog.IsJSON(c.head)
	// Any other text here has an unterminated first line. Without a digit, that line is part of a
	// header.
	if !isJSON && !isParquet(c.head) && (!c.isComplete() || !bytes.ContainsAny(c.head, "0123456789")) {
		c.waitReason = waitReasonPartialLine
		return nil
	}
	tail, err := c.readTail(c.randomAccess.Size())
	if err != nil {
		return err
	}
	end := c.randomAccess.Size()
	// A JSON array grows before its closing brackets.
	if trimmedBytes := bytes.TrimRight(tail, trailingDelimiters); isJSON && len(trimmedBytes) > 0 {
		end -= int64(len(tail) - len(trimmedBytes))
		tail = trimmedBytes
	}
	if end <= c.KnownSize && !c.Pending {
		return nil
	}
	startTime := time.Now()
	sinkTimeBefore := c.status.sinkTime
	c.extendKnownRange(c.head, tail, end)
	size := c.randomAccess.Size()
	result := c.parseSpan(span{text: io.NewSectionReader(c.randomAccess, 0, size), size: size})
	c.commitPartialSpan(result, end)
	c.repeatedWork += time.Since(startTime) - (c.status.sinkTime - sinkTimeBefore)
	return nil
}

func isParquet(head []byte) bool { return bytes.HasPrefix(head, []byte("PAR1")) }

// readTail returns up to tailSize bytes that precede offset end.
func (c *contentReader) readTail(end int64) ([]byte, error) {
	tail := make([]byte, min(end, tailSize))
	_, err := io.ReadFull(io.NewSectionReader(c.randomAccess, end-int64(len(tail)), int64(len(tail))), tail)
	return tail, err
}

// readCapture meters the new frames. Each read splits the connections that are open at its end,
// so it waits until the file is final or meter.ActiveTimeout has passed.
func (c *contentReader) readCapture() error {
	if !c.isFinal && !c.isOverdue || c.randomAccess.Size() < c.KnownSize {
		c.waitReason = "the capture is still being written"
		return nil
	}
	header, err := c.readCaptureHeader()
	if header == nil {
		return err
	}
	openRange := func(end int64) io.Reader {
		start := max(c.ResumeOffset, int64(len(header)))
		return io.MultiReader(bytes.NewReader(header), io.NewSectionReader(c.randomAccess, start, end-start))
	}
	for c.stopErr == nil {
		// Metering is deterministic for the same frames, so a partly delivered range keeps its end
		// offset.
		end := c.randomAccess.Size()
		if c.Pending {
			end = c.KnownSize
		}
		frameCount, length, frameErr := measureCapture(openRange(end))
		if frameCount == 0 {
			return frameErr
		}
		end = max(c.ResumeOffset, int64(len(header))) + length - int64(len(header))
		tail, err := c.readTail(end)
		if err != nil {
			return err
		}
		c.extendKnownRange(c.head, tail, end)
		result := c.parseSpan(span{text: openRange(end), unordered: true})
		if result.err != nil && !c.HasRecords {
			c.recordError(result.err)
			return nil
		}
		c.LastDelivered = recordPosition{}
		c.LastDeliveredName = recordPosition{}
		c.commitSpan(result, end, frameCount)
	}
	return nil
}

// readCaptureHeader returns the bytes before the first frame, or nil if there is no frame.
func (c *contentReader) readCaptureHeader() ([]byte, error) {
	const pcapHeaderSize, byteOrderMarkOffset, lengthSize = 24, 8, 4
	reader, err := pcap.NewReader(io.NewSectionReader(c.randomAccess, 0, c.randomAccess.Size()))
	if err == nil {
		_, err = reader.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if pcap.DetectFormat(c.head) == pcap.FormatPcap {
		return c.head[:pcapHeaderSize], nil
	}
	// A pcapng block ends with its own length.
	start := make([]byte, reader.Offset())
	if _, err := io.ReadFull(io.NewSectionReader(c.randomAccess, 0, reader.Offset()), start); err != nil {
		return nil, err
	}
	var order binary.ByteOrder = binary.LittleEndian
	if start[byteOrderMarkOffset] == 0x1a {
		order = binary.BigEndian
	}
	return start[:max(0, len(start)-int(order.Uint32(start[len(start)-lengthSize:])))], nil
}

// measureCapture returns the number of complete frames in capture and the end offset of the
// last.
func measureCapture(capture io.Reader) (frameCount, length int64, err error) {
	r, err := pcap.NewReader(capture)
	for err == nil {
		_, err = r.Next()
		if err == nil {
			frameCount++
			length = r.Offset()
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return frameCount, length, err
}
