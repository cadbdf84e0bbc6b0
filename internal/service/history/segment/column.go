package segment

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go"
)

// columnReader holds the values of one column in some rows of a block.
type columnReader struct {
	// chunk is nil if the column is absent or entirely null.
	chunk *parquet.FileColumnChunk
	// constant is the value of every row in the plain encoding, or nil if they differ.
	constant []byte
	pages    parquet.Pages
	// page is that of the block at blockIndex.
	page       parquet.Page
	blockIndex int
	// values has an entry for each selected row: 0 for null, or else an integer, or a string's ID for getText.
	values []int64
	// positions has, for each selected row, its index among the values of page, or -1 for null.
	positions []int32
}

func (r *RowGroupReader) openColumn(name string) *columnReader {
	if reader := r.columns[name]; reader != nil {
		return reader
	}
	reader := &columnReader{blockIndex: -1}
	r.columns[name] = reader
	leaf, isPresent := r.segment.parquet.Schema().Lookup(name)
	if !isPresent {
		return reader
	}
	metadata := &r.metadata.Columns[leaf.ColumnIndex].MetaData
	if metadata.Statistics.NullCount < metadata.NumValues {
		reader.chunk = r.chunks[leaf.ColumnIndex].(*parquet.FileColumnChunk)
	}
	if metadata.Statistics.NullCount == 0 && bytes.Equal(metadata.Statistics.MinValue, metadata.Statistics.MaxValue) {
		reader.constant = metadata.Statistics.MinValue
	}
	return reader
}

func (c *columnReader) isText() bool { return c.chunk.Type().Kind() == parquet.ByteArray }

// loadRows sets c.values to those of rowIndexes, which ascend, in a block of rowCount rows.
func (c *columnReader) loadRows(blockIndex, rowCount int, rowIndexes []int32) error {
	if c.chunk == nil || c.constant != nil {
		c.repeatConstant(len(rowIndexes))
		return nil
	}
	if c.blockIndex != blockIndex {
		if err := c.readPage(blockIndex); err != nil {
			return err
		}
	}
	if c.page.NumRows() != int64(rowCount) {
		return fmt.Errorf("block %d has a page of %d rows, expected %d", blockIndex, c.page.NumRows(), rowCount)
	}
	if c.page.NumNulls() > 0 {
		rowIndexes = c.findPositions(rowIndexes)
	}
	c.gatherValues(rowIndexes)
	return nil
}

// repeatConstant gives c.values at least count elements.
func (c *columnReader) repeatConstant(count int) {
	var value int64
	if c.chunk != nil && c.isText() {
		value = 1
	} else if c.chunk != nil {
		value = int64(binary.LittleEndian.Uint64(c.constant))
	}
	if len(c.values) < count {
		c.values = slices.Repeat([]int64{value}, count)
	}
}

func (c *columnReader) readPage(blockIndex int) error {
	if c.pages == nil {
		// Without the offset index, seeking would decode every earlier page.
		if _, err := c.chunk.OffsetIndex(); err != nil {
			return err
		}
		c.pages = c.chunk.Pages()
	}
	if err := c.pages.SeekToRow(int64(blockIndex % BlocksPerRowGroup * RowsPerBlock)); err != nil {
		return err
	}
	page, err := c.pages.ReadPage()
	if err != nil {
		return err
	}
	parquet.Release(c.page)
	c.page = page
	c.blockIndex = blockIndex
	return nil
}

func (c *columnReader) findPositions(rowIndexes []int32) []int32 {
	levels := c.page.DefinitionLevels()
	positions := c.positions[:0]
	var valueCount, nextRow int32
	for _, row := range rowIndexes {
		if row > nextRow {
			valueCount += int32(bytes.Count(levels[nextRow:row], []byte{1}))
		}
		level := int32(levels[row])
		valueCount += level
		positions = append(positions, valueCount*level-1)
		nextRow = row + 1
	}
	c.positions = positions
	return positions
}

func (c *columnReader) gatherValues(positions []int32) {
	c.values = slices.Grow(c.values[:0], len(positions))[:len(positions)]
	data := c.page.Data()
	switch dictionary := c.page.Dictionary(); {
	case dictionary == nil:
		integers := data.Int64()
		gather(c.values, positions, func(position int32) int64 { return integers[position] })
	case c.isText():
		indexes := data.Int32()
		gather(c.values, positions, func(position int32) int64 { return int64(indexes[position]) + 1 })
	default:
		indexes := data.Int32()
		dictionaryData := dictionary.Page().Data()
		integers := dictionaryData.Int64()
		gather(c.values, positions, func(position int32) int64 { return integers[indexes[position]] })
	}
}

// gather is small enough to be inlined with getValue.
func gather(values []int64, positions []int32, getValue func(int32) int64) {
	clear(values)
	for i, position := range positions {
		if position >= 0 {
			values[i] = getValue(position)
		}
	}
}

func (c *columnReader) getText(id int64) string {
	switch {
	case id == 0:
		return ""
	case c.constant != nil:
		return string(c.constant)
	}
	return string(c.page.Dictionary().Index(int32(id - 1)).ByteArray())
}
