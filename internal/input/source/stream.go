package source

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

// Compressed input may expand to unconditionalExpansionBytes, and beyond that to
// maxExpansionRatio times its stored size. Flow logs compress about tenfold.
const (
	unconditionalExpansionBytes = 1 << 30
	maxExpansionRatio           = 500
)

// maxInMemoryBytes is the largest input buffered in memory for random access.
const maxInMemoryBytes = 8 << 20

// stream is one layer of an object: its stored bytes, or the decompressed content of the layer
// below.
type stream struct {
	*bufio.Reader
	source stickyReader
	// file is set if the stream is a local file that supports random access.
	file *io.SectionReader
	// bytesRead counts the stored bytes. It is set only in the bottom layer.
	bytesRead *atomic.Int64
	tempFile  *os.File
	// hasLeadingNULs is set by skipLeadingNULs.
	hasLeadingNULs bool
}

var readerPool = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, HeadSize) }}

func newStream(reader io.Reader) *stream {
	result := &stream{Reader: readerPool.Get().(*bufio.Reader), source: stickyReader{reader: reader}}
	result.Reset(&result.source)
	return result
}

func newStoredStream(storedReader io.Reader, objectQueue *queue) *stream {
	result := newStream(&countingReader{storedReader, &objectQueue.bytesRead})
	if file, ok := storedReader.(io.ReaderAt); ok && objectQueue.object.Size >= 0 {
		result.file = io.NewSectionReader(file, 0, objectQueue.object.Size)
		result.bytesRead = &objectQueue.bytesRead
	}
	return result
}

// peek returns up to byteCount bytes. If an error shortens the result, Read returns that error
// later.
func (s *stream) peek(byteCount int) []byte {
	head, _ := s.Peek(byteCount)
	return head
}

// skipLeadingNULs discards the NUL bytes that copytruncate leaves at the start of a log whose
// writer lacks O_APPEND. No supported format starts with one.
func (s *stream) skipLeadingNULs() {
	var skippedCount int64
	for bytes.Equal(s.peek(1), []byte{0}) {
		bufferedBytes := s.peek(s.Buffered())
		count, _ := s.Discard(len(bufferedBytes) - len(bytes.TrimLeft(bufferedBytes, "\x00"))) // cannot fail for buffered bytes
		skippedCount += int64(count)
	}
	s.hasLeadingNULs = skippedCount > 0
	if s.file != nil && skippedCount > 0 {
		s.file = io.NewSectionReader(s.file, skippedCount, s.file.Size()-skippedCount)
	}
}

// err returns the underlying reader's error, other than io.EOF.
func (s *stream) err() error {
	if errors.Is(s.source.err, io.EOF) {
		return nil
	}
	return s.source.err
}

func (s *stream) openRandomAccess() (*io.SectionReader, error) {
	if s.file != nil {
		s.bytesRead.Store(s.file.Size())
		return s.file, nil
	}
	prefix, err := io.ReadAll(io.LimitReader(s, maxInMemoryBytes))
	if err != nil || len(prefix) < maxInMemoryBytes {
		return io.NewSectionReader(bytes.NewReader(prefix), 0, int64(len(prefix))), err
	}
	s.tempFile, err = os.CreateTemp("", "flowsieve-input-")
	if err != nil {
		return nil, fmt.Errorf("creating a temporary copy: %w", err)
	}
	os.Remove(s.tempFile.Name()) // unlink immediately where supported, so that a crash leaves no file
	size, err := io.Copy(s.tempFile, io.MultiReader(bytes.NewReader(prefix), s.Reader))
	return io.NewSectionReader(s.tempFile, 0, size), err
}

func (s *stream) close() {
	if s.tempFile != nil {
		s.tempFile.Close()
		os.Remove(s.tempFile.Name())
	}
	s.Reset(nil)
	readerPool.Put(s.Reader)
}

// stickyReader repeats its first error, which Peek would otherwise discard.
type stickyReader struct {
	reader io.Reader
	err    error
}

func (s *stickyReader) Read(buffer []byte) (byteCount int, err error) {
	if s.err == nil {
		byteCount, s.err = s.reader.Read(buffer)
	}
	return byteCount, s.err
}

type countingReader struct {
	reader    io.Reader
	byteCount *atomic.Int64
}

func (c *countingReader) Read(buffer []byte) (int, error) {
	byteCount, err := c.reader.Read(buffer)
	c.byteCount.Add(int64(byteCount))
	return byteCount, err
}

// expansionLimiter fails a read that exceeds the decompression limit.
type expansionLimiter struct {
	reader io.Reader
	opener *opener
}

func (g *expansionLimiter) Read(buffer []byte) (int, error) {
	byteCount, err := g.reader.Read(buffer)
	g.opener.expandedBytes += int64(byteCount)
	return byteCount, cmp.Or(g.opener.checkExpansion(), err)
}

func (o *opener) checkExpansion() error {
	if err := CheckExpansion(o.expandedBytes, o.queue.bytesRead.Load()); err != nil {
		return fmt.Errorf("%w; if the file is trusted, decompress it and pipe it to standard input (-)", err)
	}
	return nil
}

// CheckExpansion returns an error if expandedBytes exceeds the limit for storedBytes of
// compressed input.
func CheckExpansion(expandedBytes, storedBytes int64) error {
	if expandedBytes > unconditionalExpansionBytes && expandedBytes/maxExpansionRatio > storedBytes {
		return fmt.Errorf("decompressed size exceeds the limit of %d GiB and %d times the stored size", unconditionalExpansionBytes>>30, maxExpansionRatio)
	}
	return nil
}
