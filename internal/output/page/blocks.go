package page

import (
	"io"
	"math"
)

// StatTiles is a row of summary statistics.
type StatTiles []StatTile

// StatTile displays one statistic. Only Label and Value are required.
type StatTile struct {
	Label, Value, Note string
	Color              Color
	// Anchor is the ID of the element that the tile links to.
	Anchor string
}

func (f StatTiles) render(w io.Writer) error { return renderTemplate(w, "statTiles", f) }

// Callout is a highlighted message.
type Callout struct {
	Text  string
	Color Color
}

func (c Callout) render(w io.Writer) error { return renderTemplate(w, "callout", c) }

// Card is a bordered container for a block, with an optional title and note.
type Card struct {
	Title, Note string
	Body        Block
}

func (c Card) render(w io.Writer) error { return renderTemplate(w, "card", c) }

// Row lays out blocks horizontally, and wraps them on a narrow screen.
type Row []Block

func (r Row) render(w io.Writer) error { return renderTemplate(w, "row", r) }

// List is a bulleted list of sentences.
type List []string

func (l List) render(w io.Writer) error { return renderTemplate(w, "list", l) }

// HeatMap is a table whose cells are shaded by their values.
type HeatMap struct {
	// RowTitle and ColumnTitle are the axis titles.
	RowTitle, ColumnTitle string
	Rows, Columns         []string
	// Cells are indexed by row, then column.
	Cells [][]Cell
}

// IsPacked reports whether there are too many columns for the cells' texts, which become tooltips.
func (h HeatMap) IsPacked() bool {
	const maxLabeledColumns = 12
	return len(h.Columns) > maxLabeledColumns
}

// Cell is one entry of a heat map.
type Cell struct {
	Text string
	// Intensity is in the range 0 to 1.
	Intensity float64
	// Color defaults to Accent.
	Color Color
}

// Level returns the shade of the cell, from 0 to 6, on a square-root scale. Any positive
// intensity gives at least 1.
func (c Cell) Level() int { return int(math.Ceil(6 * math.Sqrt(clampToUnit(c.Intensity)))) }

func (h HeatMap) render(w io.Writer) error { return renderTemplate(w, "heatmap", h) }

// clampToUnit clamps value to the range 0 to 1. It returns 0 for NaN.
func clampToUnit(value float64) float64 {
	if value > 0 {
		return min(value, 1)
	}
	return 0
}
