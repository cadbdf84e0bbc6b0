package model

// DensityModel is a predictor whose score for a row depends on the other rows of its window or,
// without timestamps, of the whole input. Count every row into a CellHistogram, convert that to
// DensityRatios, and then score the rows.
type DensityModel interface {
	Predictor
	// NewCellCounter returns a counter for one goroutine.
	NewCellCounter() CellCounter
	// ComputeDensityRatios compares a complete histogram with the baseline.
	ComputeDensityRatios(histogram *CellHistogram) *DensityRatios
	// NewPartialScorer returns a partial scorer for one goroutine.
	NewPartialScorer() PartialScorer
}

// PartialScorer does the work that needs no histogram first, so that a caller can keep a partial row
// instead of each row until its window is complete. The scores are the same.
type PartialScorer interface {
	// Width returns the length of a partial row. Its elements are opaque.
	Width() int
	// ScorePartially sets dst to a partial row for each of rows.
	ScorePartially(dst, rows []float32)
	// CellCounter and Scorer take partial rows.
	CellCounter
	Scorer
}

// CellCounter counts rows of its model's schema into histograms.
type CellCounter interface {
	// CountRows adds rows to histograms, which has either one element for all rows or one per row. A
	// row whose histogram is nil is skipped.
	CountRows(rows []float32, histograms []*CellHistogram)
}

// CellCount is the number of counters in a CellHistogram.
const CellCount = 1 << 16

// CellHistogram counts the rows in each of a model's cells. The counts are integers, so the
// result is independent of the order of counting and merging. It uses at most 256 KB, and less
// while it has few rows.
//
// The zero value is empty. It is not safe for concurrent use, and is valid only for the model
// that counted it.
type CellHistogram struct {
	rowCount    int64
	sparseCells []uint16 // one element per increment, until denseCounts would be smaller
	denseCounts *[CellCount]uint32
}

// RowCount is the number of rows counted.
func (c *CellHistogram) RowCount() int64 { return c.rowCount }

// AddRow counts one row that lies in cells.
func (c *CellHistogram) AddRow(cells []uint16) {
	c.rowCount++
	c.incrementCells(cells)
}

func (c *CellHistogram) incrementCells(cells []uint16) {
	if c.denseCounts == nil {
		if len(c.sparseCells)+len(cells) <= CellCount/2 {
			c.sparseCells = append(c.sparseCells, cells...)
			return
		}
		c.convertToDense()
	}
	for _, cell := range cells {
		c.denseCounts[cell]++
	}
}

func (c *CellHistogram) convertToDense() {
	c.denseCounts = c.Counts()
	c.sparseCells = nil
}

// Merge adds the counts of other to c.
func (c *CellHistogram) Merge(other *CellHistogram) {
	c.rowCount += other.rowCount
	c.incrementCells(other.sparseCells)
	if other.denseCounts != nil {
		c.convertToDense()
		for cell, count := range other.denseCounts {
			c.denseCounts[cell] += count
		}
	}
}

// Counts returns the count of every cell. The caller must not modify it.
func (c *CellHistogram) Counts() *[CellCount]uint32 {
	if c.denseCounts != nil {
		return c.denseCounts
	}
	counts := new([CellCount]uint32)
	for _, cell := range c.sparseCells {
		counts[cell]++
	}
	return counts
}

// DensityRatios holds each cell's quantised log ratio of observed to expected count. It is
// read-only and safe for concurrent use, and uses 64 KB. nil means that no cell exceeds its
// allowed count.
type DensityRatios struct {
	// The scale of each field is defined by the DensityModel that set it.
	Levels        [CellCount]uint8
	Thresholds    [2]int
	VoteThreshold int
}

// SliceForRows returns the part of list for rows start to end-1. list has either at most one
// element, for all rows, or one per row.
func SliceForRows[T CellHistogram | DensityRatios](list []*T, start, end int) []*T {
	if len(list) <= 1 {
		return list
	}
	return list[start:end]
}

// SelectForRow returns the element of list that applies to row, or nil if list is empty.
func SelectForRow[T CellHistogram | DensityRatios](list []*T, row int) *T {
	if len(list) == 0 {
		return nil
	}
	return list[min(row, len(list)-1)]
}

// RestoreCellHistogram returns the histogram with the given RowCount and Counts.
func RestoreCellHistogram(rows int64, counts *[CellCount]uint32) *CellHistogram {
	return &CellHistogram{rowCount: rows, denseCounts: counts}
}
