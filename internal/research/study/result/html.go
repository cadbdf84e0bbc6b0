package result

import (
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"al.essio.dev/pkg/shellescape"

	"github.com/flowsieve/flowsieve/internal/output/page"
)

// maxHalfPageColumns is the widest grid that fits next to another.
const maxHalfPageColumns = 6

// WriteHTML writes the result as one self-contained page.
func (r *Result) WriteHTML(w io.Writer) error {
	document := page.Page{
		Kind:      "Reproduction: " + r.Study,
		Title:     r.Paper,
		Subtitles: []string{r.formatLegend()},
		Version:   r.Version,
		Style:     styleSheet,
	}
	var figures page.StatTiles
	for _, labeledCell := range r.Headline.Cells {
		figures = append(figures, page.StatTile{Label: labeledCell.Label, Value: labeledCell.String(), Note: r.Headline.Title})
	}
	document.IntroBlocks = append(document.IntroBlocks, figures)
	if r.Caveat != "" {
		document.IntroBlocks = append(document.IntroBlocks, page.Callout{Text: r.Caveat, Color: page.Warning})
	}
	document.IntroBlocks = append(document.IntroBlocks, r.renderOverview())
	for _, section := range r.Sections {
		document.Sections = append(
			document.Sections,
			page.Section{Title: section.Title, Note: section.Note, Blocks: section.renderBlocks()},
		)
	}
	inputs := page.Table{Header: []string{"File", "SHA-256"}, TextColumnCount: 2}
	for _, input := range r.Inputs {
		inputs.Rows = append(inputs.Rows, []string{input.Name, input.SHA256})
	}
	document.Sections = append(document.Sections, page.Section{Title: "Assumptions", Blocks: []page.Block{
		page.Card{Body: page.List(r.Assumptions)},
		page.Card{Title: "To repeat this run", Note: shellescape.QuoteCommand(r.Command), Body: inputs},
	}})
	return document.Write(w)
}

// renderOverview charts the headline metric for each subject of the first table.
func (r *Result) renderOverview() page.Block {
	table := r.Sections[0].Tables[0]
	rowIndex := slices.IndexFunc(table.Rows, func(row *Row) bool {
		return slices.ContainsFunc(
			r.Headline.Cells[1:],
			func(measuredCell LabeledCell) bool { return slices.Contains(row.Cells, measuredCell.Cell) },
		)
	})
	if rowIndex < 0 {
		return nil
	}
	lastKey := len(table.Keys) - 1
	var charts page.Row
	for _, row := range table.Rows {
		if row.Keys[lastKey] != table.Rows[rowIndex].Keys[lastKey] {
			continue
		}
		group := page.BarGroup{Label: strings.Join(row.Keys[:lastKey], ", ")}
		for i, cell := range row.Cells {
			group.Bars = append(
				group.Bars,
				page.Bar{Name: table.Columns[i], Value: float64(cell.Value), Text: cell.Unit.formatValue(cell.Value)},
			)
		}
		group.Bars[0].Color = page.Muted
		charts = append(charts, page.Bars{Groups: []page.BarGroup{group}, Max: 1})
	}
	return page.Card{Title: table.Title + ": " + table.Rows[rowIndex].Keys[lastKey], Body: charts}
}

func (s *Section) renderBlocks() []page.Block {
	var blocks []page.Block
	for _, table := range s.Tables {
		blocks = append(blocks, page.Card{Title: table.Title, Body: table.toPageTable()})
	}
	for pair := range slices.Chunk(s.Plots, 2) {
		var row page.Row
		for _, plot := range pair {
			row = append(row, page.Card{Title: plot.Title, Body: plot.render()})
		}
		blocks = append(blocks, row)
	}
	gridsPerRow := 2
	if slices.ContainsFunc(s.Grids, func(grid Grid) bool { return len(grid.Columns) > maxHalfPageColumns }) {
		gridsPerRow = 1
	}
	for pair := range slices.Chunk(s.Grids, gridsPerRow) {
		var row page.Row
		for _, grid := range pair {
			row = append(row, page.Card{Title: grid.Title, Body: grid.render()})
		}
		blocks = append(blocks, row)
	}
	if s.Remarks != nil {
		blocks = append(blocks, page.Card{Body: page.List(s.Remarks)})
	}
	return blocks
}

func (p *Plot) render() page.Plot {
	output := page.Plot{Description: p.Title, X: page.Axis{Title: p.XLabel}, Y: page.Axis{Title: p.YLabel}}
	if p.HasUnitAxes {
		output.X = page.NewPercentAxis(p.XLabel)
		output.Y = page.NewPercentAxis(p.YLabel)
	}
	for _, line := range p.Lines {
		series := page.Series{Name: line.Name}
		for _, point := range line.Points {
			series.Points = append(series.Points, page.Point{X: float64(point[0]), Y: float64(point[1])})
		}
		if len(series.Points) == 1 {
			series.Shape = page.Marker
		}
		output.Series = append(output.Series, series)
	}
	return output
}

func (g *Grid) render() page.Block {
	if !g.isSmall() {
		return g.renderMosaic()
	}
	output := page.HeatMap{RowTitle: g.RowTitle, ColumnTitle: g.ColumnTitle, Rows: g.Rows, Columns: g.Columns}
	for _, values := range g.Values {
		var cells []page.Cell
		for _, value := range values {
			// A heat map shades by the square root of Heat, so squaring makes the scale linear.
			cell := page.Cell{Text: g.Unit.formatValue(value), Intensity: float64(value * value)}
			if value < 0 {
				cell.Color = page.PaletteColor(1)
			}
			cells = append(cells, cell)
		}
		output.Cells = append(output.Cells, cells)
	}
	return page.NewTemplateBlock(templates(), "compact", output)
}

// renderMosaic draws a large grid of values in [-1, 1] as unlabeled squares.
func (g *Grid) renderMosaic() page.Block {
	const shades = 10
	type layer struct {
		Tone    page.Color
		Opacity float64
		Path    string
	}
	layers := make([]layer, 2*shades+1)
	for y, values := range g.Values {
		for x, value := range values {
			if shade := math.Round(shades * float64(value)); math.Abs(shade) >= 1 && math.Abs(shade) <= shades {
				current := &layers[shades+int(shade)]
				current.Opacity = math.Abs(shade) / shades
				current.Path += fmt.Sprintf("M%d %dh1v1h-1z", x, y)
				current.Tone = page.PaletteColor(0)
				if shade < 0 {
					current.Tone = page.PaletteColor(1)
				}
			}
		}
	}
	const margin = 12 // in squares, for the axis labels
	return page.NewTemplateBlock(templates(), "mosaic", struct {
		*Grid
		Box    string
		Layers []layer
	}{g, fmt.Sprint(-margin, -margin, len(g.Columns)+margin, len(g.Rows)+margin), layers})
}

var templates = sync.OnceValue(func() *template.Template {
	return page.MustParseTemplates(`{{define "compact"}}<div class="compact">{{renderBlock .}}</div>{{end}}
{{define "mosaic"}}<figure><svg class="mosaic" viewBox="{{.Box}}" role="img" aria-label="{{.Title}}">
<rect class="track" width="{{len .Columns}}" height="{{len .Rows}}"/>
{{range .Layers}}{{if .Path}}<path class="{{.Tone}}" fill-opacity="{{.Opacity}}" d="{{.Path}}"/>{{end}}{{end}}
{{range $i, $name := .Rows}}<text x="-0.4" y="{{$i}}.75" text-anchor="end">{{$name}}</text>{{end}}
{{range $i, $name := .Columns}}<text transform="rotate(-90)" x="0.4" y="{{$i}}.75">{{$name}}</text>{{end}}
</svg><figcaption><span class="dots hue0">+1</span> <span class="dots hue1">−1</span></figcaption></figure>{{end}}`)
})

const styleSheet = `
h1 { font-size: 25px }
.card > .row { gap: 16px 32px }
table:not(.heat) td { padding-block: 3px }
table:not(.heat) td.number { width: 15% }
table:not(.heat) tr:has(> td:first-child:empty) td { border-top: 0 }
table:not(.heat) tbody tr:hover { background: var(--well) }
.compact .heat tbody td { min-width: 58px; padding: 4px; font-size: 12px }
.mosaic { overflow: hidden }
.mosaic path { fill: var(--tone) }
.mosaic text { fill: var(--soft); font-size: .8px; text-rendering: geometricPrecision }
`
