// Package segment reads and writes the files of the flow history.
//
// A segment is an immutable Parquet file with the columns of the flows command,
// followed by those that restore the rest of a [flow.Flow]. Its rows are sorted by
// client, server and server port, and divided into blocks. A block
// is one page of every column, so it can be decoded alone. The footer has an
// index of the blocks, which lets a search skip most of them.
package segment

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"
)

// These constants are part of the file format.
const (
	// RowsPerBlock trades the rows that a search decodes for one match against
	// the page headers and indexes, which take about 0.6 bytes a row at this size.
	RowsPerBlock = 1 << 13
	// BlocksPerRowGroup is the number of consecutive blocks that share their dictionaries.
	BlocksPerRowGroup = 16
	// RowsPerRowGroup is the number of rows in a full row group.
	RowsPerRowGroup = RowsPerBlock * BlocksPerRowGroup
)

// Segment is an open file. It is safe for concurrent use.
type Segment struct {
	Index
	file    *os.File
	parquet *parquet.File
}

// Open opens the segment at path and reads its index.
func Open(path string) (*Segment, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	openedSegment := &Segment{file: file}
	if err := openedSegment.readFooter(); err != nil {
		openedSegment.Close()
		return nil, openedSegment.wrapError(err)
	}
	return openedSegment, nil
}

func (s *Segment) readFooter() error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	if err := verifyFooter(s.file, info.Size()); err != nil {
		return err
	}
	s.parquet, err = parquet.OpenFile(s.file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	encodedText, _ := s.parquet.Lookup(indexKey)
	err = s.decode(encodedText)
	if rowGroupCount := (len(s.Blocks) + BlocksPerRowGroup - 1) / BlocksPerRowGroup; rowGroupCount != len(s.parquet.RowGroups()) {
		return cmp.Or(err, errors.New("the index does not match the row groups"))
	}
	return err
}

// verifyFooter checks the CRC-32 that precedes the footer of a file of the given size. Parquet itself has checksums only for pages.
func verifyFooter(file io.ReaderAt, size int64) error {
	var trailer [4 + len(magic)]byte
	footerEnd := size - int64(len(trailer))
	if _, err := file.ReadAt(trailer[:], footerEnd); err != nil {
		return err
	}
	length := crc32.Size + int64(binary.LittleEndian.Uint32(trailer[:]))
	if length > footerEnd {
		return fmt.Errorf("a footer of %d bytes does not fit in %d", length, size)
	}
	content := make([]byte, length)
	if _, err := file.ReadAt(content, footerEnd-length); err != nil {
		return err
	}
	if binary.LittleEndian.Uint32(content) != crc32.ChecksumIEEE(content[crc32.Size:]) {
		return errors.New("the footer does not match its checksum")
	}
	return nil
}

// Close closes the file.
func (s *Segment) Close() { _ = s.file.Close() } // it is read-only

// recoverCorruption turns a panic into an error. Page headers have no checksums, and
// parquet-go panics on some of their inconsistencies. A corrupt file must not end a running service.
func (s *Segment) recoverCorruption(err *error) {
	if cause := recover(); cause != nil {
		*err = s.wrapError(fmt.Errorf("%v", cause))
	}
}

func (s *Segment) wrapError(err error) error {
	return fmt.Errorf("cannot read the history segment %s; if it is corrupt, delete it: %w", s.file.Name(), err)
}
