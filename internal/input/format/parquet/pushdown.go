package parquet

import (
	"errors"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
)

// periodSelector finds the rows that may overlap a period, from the statistics of row groups and
// pages.
type periodSelector struct {
	table  *table
	reader *tabular.VectorReader
	// since and until are Unix nanoseconds.
	since, until int64
	timeColumns  []*column
}

// block is a row group or a page of one column.
type block struct {
	endRow    int64
	bounds    tabular.Bounds
	hasBounds bool
}

// selectRows returns the ranges of rows from firstRow on that may overlap the period, in order.
func (s *periodSelector) selectRows(firstRow int64) (selected []rowRange, err error) {
	defer recoverAsError(&err)
	for _, index := range s.reader.ListTimeColumns() {
		s.timeColumns = append(s.timeColumns, s.table.columns[index])
	}
	if s.timeColumns == nil || s.since == math.MinInt64 && s.until == math.MaxInt64 {
		return []rowRange{{firstRow, s.table.rowCount}}, nil
	}
	for i := range s.table.rowGroups {
		group := &s.table.rowGroups[i]
		rows := rowRange{max(firstRow, group.start), group.end}
		blocks := make([][]block, len(s.timeColumns))
		for j, timeColumn := range s.timeColumns {
			chunk := group.getChunk(timeColumn)
			low, high, hasBounds := chunk.Bounds()
			blocks[j] = []block{timeColumn.newBlock(group.end, low, high, hasBounds && chunk.NullCount() == 0)}
		}
		if !s.mayOverlap(blocks) {
			continue
		}
		for j, timeColumn := range s.timeColumns {
			pages, err := s.listPages(group, timeColumn)
			if err != nil {
				return nil, err
			}
			if len(pages) > 0 {
				blocks[j] = pages
			}
		}
		selected = s.appendOverlappingRows(selected, rows, blocks)
	}
	return selected, nil
}

func (c *column) newBlock(endRow int64, low, high parquet.Value, hasBounds bool) block {
	lowWord, hasLow := c.convertBound(low)
	highWord, hasHigh := c.convertBound(high)
	return block{endRow, tabular.Bounds{Kind: c.kind, Low: lowWord, High: highWord}, hasBounds && hasLow && hasHigh}
}

// mayOverlap reports whether the rows that are in the first block of each time column may overlap
// the period.
func (s *periodSelector) mayOverlap(blocks [][]block) bool {
	var bounds []tabular.Bounds
	for _, columnBlocks := range blocks {
		if !columnBlocks[0].hasBounds {
			return true
		}
		bounds = append(bounds, columnBlocks[0].bounds)
	}
	earliestStart, latestEnd := s.reader.FindTimeRange(bounds)
	return latestEnd >= s.since && earliestStart < s.until
}

// appendOverlappingRows appends the parts of rows that may overlap the period to selected. blocks
// holds the blocks of each time column, whose boundaries may differ.
func (s *periodSelector) appendOverlappingRows(selected []rowRange, rows rowRange, blocks [][]block) []rowRange {
	// A seek decodes a page and a dictionary of each column again, so short gaps are read instead.
	const minSkippedRows = 8 * maxChunkRows
	for start := rows.start; start < rows.end; {
		end := rows.end
		for i := range blocks {
			for blocks[i][0].endRow <= start {
				blocks[i] = blocks[i][1:]
			}
			end = min(end, blocks[i][0].endRow)
		}
		switch last := len(selected) - 1; {
		case !s.mayOverlap(blocks):
		case last >= 0 && start-selected[last].end < minSkippedRows:
			selected[last].end = end
		default:
			selected = append(selected, rowRange{start, end})
		}
		start = end
	}
	return selected
}

// listPages returns the pages of a column in group, or nil if the file has no page index.
func (s *periodSelector) listPages(group *rowGroup, timeColumn *column) ([]block, error) {
	statistics, err := group.getChunk(timeColumn).ColumnIndex()
	if errors.Is(err, parquet.ErrMissingColumnIndex) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	offsets, err := s.table.readOffsetIndex(group, timeColumn)
	if offsets == nil {
		return nil, err
	}
	pages := make([]block, offsets.NumPages())
	endRow := group.end
	hasNulls := group.getChunk(timeColumn).NullCount() > 0 // the null counts of pages are optional
	for i := range slices.Backward(pages) {
		pages[i] = timeColumn.newBlock(endRow, statistics.MinValue(i), statistics.MaxValue(i), !hasNulls && !statistics.NullPage(i))
		endRow = group.start + offsets.FirstRowIndex(i)
	}
	return pages, nil
}

// readOffsetIndex returns the offset index of a column in group, or nil if it has none. The library
// then seeks by that index, so it must list exactly the pages that checkPages validated.
func (t *table) readOffsetIndex(group *rowGroup, c *column) (parquet.OffsetIndex, error) {
	index, err := group.getChunk(c).OffsetIndex()
	if errors.Is(err, parquet.ErrMissingOffsetIndex) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	isConsistent := true
	pageCount := 0
	var rowCount int64
	err = newPageWalker(t.section).visitPages(&group.metadata.Columns[c.leafIndex].MetaData, func(header *format.PageHeader, offset int64) {
		if header.Type != format.DictionaryPage {
			isConsistent = isConsistent && pageCount < index.NumPages() &&
				index.Offset(pageCount) == offset && index.FirstRowIndex(pageCount) == rowCount
			pageCount++
			rowCount += int64(countValues(header))
		}
	})
	if err != nil {
		return nil, err
	}
	if !isConsistent || pageCount != index.NumPages() {
		return nil, errors.New("the offset index does not match the pages")
	}
	return index, nil
}
