package auto

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Model files depend on these constants and on the arithmetic of locateCells.
const (
	gridCount    = 16
	cellBits     = 12
	cellsPerGrid = 1 << cellBits
	_            = uint(model.CellCount - gridCount*cellsPerGrid)

	// A number is quantised to a byte from 1 to maxQuantisedValue, and a missing value to 0. Adding
	// a grid's offset then cannot carry into the next byte.
	maxQuantisedValue     = 255 - maxCellWidth
	maxCellWidth          = 32
	goldenRatioMultiplier = 0x9e3779b97f4a7c15
)

const (
	// stepsPerDeviation makes the cells span 3/8 to 1.5 standard deviations.
	stepsPerDeviation = 32.0 / 3
	// Each grid reads at most this fraction of the columns, so that rows which differ in a few
	// columns, such as a scan's ports, share a cell in the grids that omit them.
	maxColumnFraction = 0.7
)

// The first half of the grids is fine, and separates a large group of rows from nearby benign
// rows. The second half is coarse, and detects a small or dispersed group.
const (
	fineScale = iota
	coarseScale
	scaleCount
	gridsPerScale = gridCount / scaleCount
)

// gridShapes gives each quarter of the grids its cell width, in quantisation steps, and its
// maximum column count.
var gridShapes = [...]struct{ width, maxColumns int }{{4, 54}, {8, 54}, {16, 16}, {16, 28}}

// Grids is a set of random partitions of the feature space into cells. A row is quantised to
// bytes, one per number and two per category. Each grid then adds its offsets, masks the low
// bits and the columns that it omits, and hashes the result eight bytes at a time.
type Grids struct {
	// Shift and Scale convert the logarithm of each numeric column to quantisation steps.
	Shift       []float32 `cbor:"Shift"`
	Scale       []float32 `cbor:"Scale"`
	Categorical []int     `cbor:"Categorical"`
	// Offsets and Masks hold wordCount words per grid, in grid order.
	Offsets []uint64 `cbor:"Offsets"`
	Masks   []uint64 `cbor:"Masks"`
}

// rowCells is a row's cell in each grid, as indices into a [model.CellHistogram].
type rowCells = [gridCount]uint16

func newGrids(data *table.Table, seed uint64) Grids {
	encoder := feature.FitEncoder(data, feature.LogZScore, 0)
	gridSet := Grids{Shift: encoder.Shift, Scale: encoder.Scale}
	var varyingColumns, constantColumns []int
	for j, column := range data.Schema.Columns {
		if column.Kind == table.Categorical {
			gridSet.Categorical = append(gridSet.Categorical, j)
		} else {
			gridSet.Scale[j] *= stepsPerDeviation
			gridSet.Shift[j] -= maxQuantisedValue / 2 / gridSet.Scale[j]
		}
		switch {
		case feature.IsContextColumn(data.Schema, j):
			// All flows of one host and hour share these values, which would make them a surge.
		case isVaryingColumn(data, j):
			varyingColumns = append(varyingColumns, j)
		default:
			constantColumns = append(constantColumns, j) // constant columns split no baseline cell, so every grid reads them
		}
	}

	random := rand.New(rand.NewPCG(seed, goldenRatioMultiplier))
	useCounts := make([]int, data.Schema.Width())
	for grid := range gridCount {
		random.Shuffle(len(varyingColumns), func(i, j int) {
			varyingColumns[i], varyingColumns[j] = varyingColumns[j], varyingColumns[i]
		})
		// Reading the least used columns makes the result vary less between seeds.
		slices.SortStableFunc(varyingColumns, func(a, b int) int { return useCounts[a] - useCounts[b] })
		shape := gridShapes[grid*len(gridShapes)/gridCount]
		columnCount := min(int(math.Ceil(maxColumnFraction*float64(len(varyingColumns)))), shape.maxColumns)
		offsets := make([]byte, 8*gridSet.wordCount())
		masks := make([]byte, 8*gridSet.wordCount())
		for _, j := range slices.Concat(constantColumns, varyingColumns[:columnCount]) {
			useCounts[j]++
			if categoricalIndex := slices.Index(gridSet.Categorical, j); categoricalIndex >= 0 {
				masks[j], masks[len(gridSet.Shift)+categoricalIndex] = 0xff, 0xff
			} else {
				offsets[j] = byte(random.IntN(shape.width))
				masks[j] = ^byte(shape.width - 1)
			}
		}
		for word := range gridSet.wordCount() {
			gridSet.Offsets = append(gridSet.Offsets, binary.LittleEndian.Uint64(offsets[8*word:]))
			gridSet.Masks = append(gridSet.Masks, binary.LittleEndian.Uint64(masks[8*word:]))
		}
	}
	return gridSet
}

func isVaryingColumn(data *table.Table, column int) bool {
	for row := range data.Len() {
		if math.Float32bits(data.Row(row)[column]) != math.Float32bits(data.Values[column]) {
			return true
		}
	}
	return false
}

// wordCount is the length of a quantised row in 64-bit words.
func (g *Grids) wordCount() int { return (len(g.Shift) + len(g.Categorical) + 7) / 8 }

func (g *Grids) validate(width int) error {
	if len(g.Shift) != width || len(g.Scale) != width ||
		len(g.Offsets) != gridCount*g.wordCount() || len(g.Masks) != len(g.Offsets) ||
		slices.ContainsFunc(g.Categorical, func(j int) bool { return j < 0 || j >= width }) {
		return errors.New("the grid parameters do not match the model's column count")
	}
	return nil
}

// blockRowCount keeps a block's quantised values in the CPU cache.
const blockRowCount = 64

// cellLocator computes the cells of rows. It is not safe for concurrent use.
type cellLocator struct {
	*Grids
	// hashers holds, for each group of grids, a wordHasher for each word of a quantised row.
	hashers            [gridCount / gridsPerGroup][]wordHasher
	steps, missingFill []float32
	quantisedValues    []byte
	encodedRows        []byte
	cells              [blockRowCount]rowCells
}

func (g *Grids) newCellLocator() *cellLocator {
	width := len(g.Shift)
	locator := &cellLocator{
		Grids:           g,
		steps:           make([]float32, blockRowCount*width),
		missingFill:     slices.Repeat([]float32{float32(math.NaN())}, width),
		quantisedValues: make([]byte, blockRowCount*width),
		encodedRows:     make([]byte, blockRowCount*8*g.wordCount()),
	}
	for group := range locator.hashers {
		locator.hashers[group] = make([]wordHasher, g.wordCount())
	}
	for i, offset := range g.Offsets {
		grid := i / g.wordCount()
		hasher := &locator.hashers[grid/gridsPerGroup][i%g.wordCount()]
		hasher.offsets[grid%gridsPerGroup] = offset
		hasher.masks[grid%gridsPerGroup] = g.Masks[i]
	}
	return locator
}

// locateCells returns the cells of at most blockRowCount rows. The result is valid until the
// next call.
func (l *cellLocator) locateCells(rows []float32) []rowCells {
	width := len(l.Shift)
	rowSize := 8 * l.wordCount()
	cells := l.cells[:len(rows)/width]
	kernel.LogScale(l.steps[:len(rows)], rows, l.Shift, l.Scale, l.missingFill)
	kernel.Quantise(l.quantisedValues[:len(rows)], l.steps[:len(rows)], 1, maxQuantisedValue)
	for i := range cells {
		encodedRow := l.encodedRows[i*rowSize:][:rowSize]
		copy(encodedRow, l.quantisedValues[i*width:][:width])
		l.encodeCategories(encodedRow, rows[i*width:][:width])
	}
	for i := range cells {
		for group, hashers := range &l.hashers {
			hashRow(&cells[i], group*gridsPerGroup, l.encodedRows[i*rowSize:][:rowSize], hashers)
		}
	}
	return cells
}

// gridsPerGroup is the number of hashes that are computed together. They fit in registers, and are
// independent, so the CPU pipelines them.
const gridsPerGroup = 4

// wordHasher holds the offset and mask of each grid of a group, for one word of a quantised row.
type wordHasher struct{ offsets, masks [gridsPerGroup]uint64 }

func (w *wordHasher) mixWord(hash, word uint64, grid int) uint64 {
	high, low := bits.Mul64(hash^(word+w.offsets[grid])&w.masks[grid], goldenRatioMultiplier)
	return high ^ low
}

// hashRow sets the cells of encodedRow in the group of grids that starts at firstGrid.
func hashRow(cells *rowCells, firstGrid int, encodedRow []byte, hashers []wordHasher) {
	var first, second, third, fourth uint64
	for i := range hashers {
		hasher := &hashers[i]
		word := binary.LittleEndian.Uint64(encodedRow[8*i : 8*i+8])
		first = hasher.mixWord(first, word, 0)
		second = hasher.mixWord(second, word, 1)
		third = hasher.mixWord(third, word, 2)
		fourth = hasher.mixWord(fourth, word, 3)
	}
	group := (*[gridsPerGroup]uint16)(cells[firstGrid:])
	group[0] = convertHashToCell(first, firstGrid)
	group[1] = convertHashToCell(second, firstGrid+1)
	group[2] = convertHashToCell(third, firstGrid+2)
	group[3] = convertHashToCell(fourth, firstGrid+3)
}

func convertHashToCell(hash uint64, grid int) uint16 {
	return uint16(grid<<cellBits) | uint16(hash*goldenRatioMultiplier>>(64-cellBits))
}

// encodeCategories writes the two bytes of each category code of row.
func (g *Grids) encodeCategories(encodedBytes []byte, row []float32) {
	for categoricalIndex, j := range g.Categorical {
		var code uint32
		if value := row[j]; value >= 0 && value <= math.MaxInt32/2 {
			code = uint32(value)
		}
		encodedBytes[j], encodedBytes[len(row)+categoricalIndex] = byte(code), byte(code>>8)
	}
}

// locateAllCells returns the cells of every row.
func (g *Grids) locateAllCells(rows []float32) []rowCells {
	locator := g.newCellLocator()
	cells := make([]rowCells, 0, len(rows)/len(g.Shift))
	for block := range slices.Chunk(rows, len(locator.steps)) {
		cells = append(cells, locator.locateCells(block)...)
	}
	return cells
}

// CountRows implements [model.CellCounter].
func (l *cellLocator) CountRows(rows []float32, histograms []*model.CellHistogram) {
	row := 0
	for block := range slices.Chunk(rows, len(l.steps)) {
		cells := l.locateCells(block)
		for i := range cells {
			if histogram := model.SelectForRow(histograms, row); histogram != nil {
				histogram.AddRow(cells[i][:])
			}
			row++
		}
	}
}
