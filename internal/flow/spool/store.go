// Package spool stores parsed records for repeated passes: in memory up to a budget, and beyond
// that in a private temporary file.
//
// One goroutine at a time writes a spool, and afterwards any number may read it, also while other
// spools of its store are written.
package spool

import (
	"bufio"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"sync"
	"unsafe"
)

// A page holds a power of two of bytes, from 1<<minPageBits to 1<<maxPageBits. Small pages keep the
// unused space of thousands of open chunks low.
const minPageBits, maxPageBits = 9, 14

const writeBufferSize = 256 << 10

// Store holds the memory budget and temporary file shared by a run's spools.
type Store struct {
	mu             sync.RWMutex
	memoryBudget   int
	residentBytes  int
	residentChunks []*chunk // the chunks that hold pages, oldest first
	// freePages holds reusable pages of the largest size. Leaving them to the garbage collector
	// would double the memory used.
	freePages [][]byte
	file      *os.File
	writer    *bufio.Writer
	fileSize  int64
	unlinked  bool
}

// NewStore returns a store that keeps up to memoryBudget bytes in memory.
func NewStore(memoryBudget int) *Store { return &Store{memoryBudget: memoryBudget} }

// Close removes the temporary file, if one was created.
func (s *Store) Close() error {
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	if !s.unlinked {
		err = errors.Join(err, os.Remove(s.file.Name()))
	}
	return err
}

// chunk is an append-only byte sequence whose prefix may be on disk.
type chunk struct {
	spilledExtents []extent
	pages          [][]byte
	size           int
}

type extent struct {
	offset int64
	size   int
}

// appendToChunk appends data to target.
func (s *Store) appendToChunk(target *chunk, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(target.pages) == 0 {
		s.residentChunks = append(s.residentChunks, target)
		target.pages = append(target.pages, s.acquirePage(len(data)))
	}
	target.size += len(data)
	for {
		page := &target.pages[len(target.pages)-1]
		byteCount := min(len(data), cap(*page)-len(*page))
		*page = append(*page, data[:byteCount]...)
		data = data[byteCount:]
		if len(data) == 0 {
			break
		}
		target.pages = append(target.pages, s.acquirePage(target.size))
	}
	if s.residentBytes > s.memoryBudget {
		return s.spillToDisk()
	}
	return nil
}

// acquirePage returns an empty page whose capacity is at least size, or the largest.
func (s *Store) acquirePage(size int) []byte {
	pageBits := min(max(bits.Len(uint(size-1)), minPageBits), maxPageBits)
	s.residentBytes += 1 << pageBits
	lastIndex := len(s.freePages) - 1
	if pageBits < maxPageBits || lastIndex < 0 {
		return make([]byte, 0, 1<<pageBits)
	}
	page := s.freePages[lastIndex]
	s.freePages = s.freePages[:lastIndex]
	return page
}

func (s *Store) releasePages(target *chunk) {
	for _, page := range target.pages {
		s.residentBytes -= cap(page)
		if cap(page) == 1<<maxPageBits {
			s.freePages = append(s.freePages, page[:0])
		}
	}
	target.pages = nil
}

// discardChunks frees the memory of chunks, which must not be used again.
func (s *Store) discardChunks(chunks ...*chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, target := range chunks {
		s.releasePages(target)
	}
}

// spillToDisk writes the oldest chunks to disk until 1/16 of the budget is free.
func (s *Store) spillToDisk() error {
	if s.file == nil {
		file, err := os.CreateTemp("", "flowsieve-*")
		if err != nil {
			return wrapSpillError(err)
		}
		s.file = file
		s.writer = bufio.NewWriterSize(file, writeBufferSize)
		// Unlink the file now where the OS allows it, so that a killed process leaves no file behind.
		s.unlinked = os.Remove(file.Name()) == nil
	}
	spilledCount := 0
	for ; spilledCount < len(s.residentChunks) && s.residentBytes > s.memoryBudget/16*15; spilledCount++ {
		target := s.residentChunks[spilledCount]
		region := extent{offset: s.fileSize}
		for _, page := range target.pages {
			_, _ = s.writer.Write(page) // Flush returns the first error
			region.size += len(page)
		}
		target.spilledExtents = append(target.spilledExtents, region)
		s.fileSize += int64(region.size)
		s.releasePages(target)
	}
	s.residentChunks = slices.Delete(s.residentChunks, 0, spilledCount)
	if err := s.writer.Flush(); err != nil {
		return wrapSpillError(err)
	}
	return nil
}

func wrapSpillError(err error) error {
	return fmt.Errorf("the input needs temporary disk space; set TMPDIR to a writable directory with free space: %w", err)
}

// loadChunk appends the elements in source to dst. T must hold no pointers.
func loadChunk[T any](store *Store, source *chunk, dst []T) ([]T, error) {
	if source.size == 0 {
		return dst, nil
	}
	var element T
	initialLength := len(dst)
	count := source.size / int(unsafe.Sizeof(element))
	dst = slices.Grow(dst, count)[:initialLength+count]
	remainingBytes := asBytes(dst[initialLength:])

	store.mu.RLock()
	defer store.mu.RUnlock()
	for _, region := range source.spilledExtents {
		if _, err := store.file.ReadAt(remainingBytes[:region.size], region.offset); err != nil {
			return nil, fmt.Errorf("reading the temporary file: %w", err)
		}
		remainingBytes = remainingBytes[region.size:]
	}
	for _, page := range source.pages {
		remainingBytes = remainingBytes[copy(remainingBytes, page):]
	}
	return dst, nil
}

// overwriteChunk replaces the content of target with data of the same size.
func (s *Store) overwriteChunk(target *chunk, data []byte) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, region := range target.spilledExtents {
		if _, err := s.file.WriteAt(data[:region.size], region.offset); err != nil {
			return wrapSpillError(err)
		}
		data = data[region.size:]
	}
	for _, page := range target.pages {
		data = data[copy(page, data):]
	}
	return nil
}

// asBytes returns the memory of elements, which must hold no pointers.
func asBytes[T any](elements []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elements))), len(elements)*int(unsafe.Sizeof(element)))
}
