package stream

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// contentReader reads one decompressed file from its cursor.
type contentReader struct {
	*fileRead
	cursor
	name string
	head []byte
	// randomAccess covers the entire content. It may be nil for a line-oriented log.
	randomAccess *io.SectionReader
	// isPrefix reports that the content starts like a longer one, so it may be a partial copy.
	isPrefix bool
}

// isComplete reports whether an unterminated last line is a complete record.
func (c *contentReader) isComplete() bool { return c.isFinal && !c.isPrefix }

// mustReadPrefix reports whether content that starts like stored, but is shorter, must be read
// from its start. It may be a repaired log, whose difference no stored hash reveals.
func (c *contentReader) mustReadPrefix(storedCursor *cursor) bool {
	return c.isFinal && storedCursor.IsIndexed
}

// findCursor adopts the content's stored cursor, if any, and returns a reader positioned at its
// ResumeOffset, or nil. An error with a non-nil reader means that the content is truncated.
func (c *contentReader) findCursor(input *source.Input) (remainingReader io.Reader, err error) {
	candidates := c.checkpoints.findCandidates(c.head)
	switch isLineOriented := isLineOrientedLog(c.head); {
	case isLineOriented && len(candidates) == 0:
		return input, nil
	case isLineOriented && len(candidates) == 1 && len(candidates[0].Damage.Ranges) == 0 && !c.forceRandomAccess && !c.isUncompressed():
		return c.verifyWhileSkipping(input, candidates[0]), nil
	}
	c.randomAccess, err = input.OpenRandomAccess()
	if c.randomAccess == nil || err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	slices.SortFunc(candidates, func(left, right *cursor) int {
		return cmp.Or(cmp.Compare(right.KnownSize, left.KnownSize), cmp.Compare(left.ID, right.ID))
	})
	bestMatch := matchNone
	bestCursor := new(cursor)
	for _, candidate := range candidates {
		match := candidate.compareContent(c.randomAccess.Size(), c.randomAccess, 0)
		c.isPrefix = c.isPrefix || match == matchPrefix
		switch {
		// Parquet is columnar, so different files often share a prefix.
		case match == matchPrefix && (isParquet(c.head) || c.mustReadPrefix(candidate)):
		case match == matchFull && candidate.IsIndexed && candidate.Damage.isRepairedIn(c.randomAccess):
		case match > bestMatch:
			bestMatch = match
			bestCursor = candidate
		}
	}
	c.adoptCursor(bestCursor, bestMatch)
	unread := io.NewSectionReader(c.randomAccess, c.ResumeOffset, max(0, c.randomAccess.Size()-c.ResumeOffset))
	return io.MultiReader(unread, errorReader{err}), err
}

// isUncompressed reports whether the content is a local file's raw bytes, so that random access
// needs no copy.
func (c *contentReader) isUncompressed() bool {
	prefix := make([]byte, min(len(c.head), defaultPrefixSize))
	if c.local != nil {
		_, _ = c.local.ReadAt(prefix, 0) // after a short read, the prefix comparison fails
	}
	return bytes.HasPrefix(c.head, prefix) || c.local != nil && prefix[0] == 0 // package source skips leading NUL bytes
}

// verifyWhileSkipping compares a compressed log with stored while skipping the known bytes. That
// avoids a temporary copy of every log that is compressed after rotation.
func (c *contentReader) verifyWhileSkipping(input io.Reader, storedCursor *cursor) io.Reader {
	offset := min(storedCursor.ResumeOffset, storedCursor.KnownSize-storedCursor.TailSize)
	// The next read returns any error again.
	skippedBytes, _ := io.CopyN(io.Discard, input, offset)
	window, _ := io.ReadAll(io.LimitReader(input, storedCursor.KnownSize-offset))
	match := storedCursor.compareContent(skippedBytes+int64(len(window)), bytes.NewReader(window), offset)
	switch {
	case match == matchPrefix && c.mustReadPrefix(storedCursor):
		c.prefixMismatch = true
		return nil
	case match != matchNone:
		c.adoptCursor(storedCursor, match)
	case storedCursor.KnownSize <= int64(len(c.head)):
		return io.MultiReader(bytes.NewReader(c.head[:skippedBytes]), bytes.NewReader(window), input)
	default:
		c.prefixMismatch = true
		return nil
	}
	return io.MultiReader(bytes.NewReader(window[min(int64(len(window)), storedCursor.ResumeOffset-offset):]), input)
}

func (c *contentReader) adoptCursor(storedCursor *cursor, match contentMatch) {
	c.cursor = *storedCursor
	c.OrphanedAt = time.Time{}
	if match == matchPrefix && c.isFinal {
		c.notes = append(c.notes, c.name+" was skipped: it duplicates the start of a longer file that was already read.")
	}
}

// errorReader is an empty reader that returns err, or io.EOF if err is nil.
type errorReader struct{ err error }

func (f errorReader) Read([]byte) (int, error) { return 0, cmp.Or(f.err, io.EOF) }
