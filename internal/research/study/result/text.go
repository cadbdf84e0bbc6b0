package result

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

// WriteText writes the result for a terminal of the given width, omitting plots and large grids.
func (r *Result) WriteText(w io.Writer, width int) error {
	var output strings.Builder
	writeParagraph := func(bullet, text string) {
		if text != "" {
			fmt.Fprintln(&output, textfmt.Wrap(bullet, text, textfmt.ClampWidth(width)))
		}
	}
	writeTable := func(title string, table page.Table) {
		fmt.Fprintln(&output)
		writeParagraph("", title)
		output.WriteString(table.FormatText())
	}
	writeHeading := func(title string) { fmt.Fprintf(&output, "\n== %s ==\n", title) }

	writeParagraph("", r.Study+": "+r.Paper)
	writeParagraph("", r.formatLegend())
	headline := page.Table{Rows: [][]string{nil}}
	for _, labeledCell := range r.Headline.Cells {
		headline.Header = append(headline.Header, labeledCell.Label)
		headline.Rows[0] = append(headline.Rows[0], labeledCell.String())
	}
	writeTable(r.Headline.Title, headline)
	writeParagraph("! ", r.Caveat)
	for _, section := range r.Sections {
		writeHeading(section.Title)
		writeParagraph("", section.Note)
		for _, table := range section.Tables {
			writeTable(table.Title, table.toPageTable())
		}
		for _, grid := range section.Grids {
			if grid.isSmall() {
				writeTable(grid.Title, grid.toPageTable())
			}
		}
		if section.Remarks != nil {
			fmt.Fprintln(&output)
		}
		for _, remark := range section.Remarks {
			writeParagraph("- ", remark)
		}
	}
	writeHeading("Assumptions")
	for _, assumption := range r.Assumptions {
		writeParagraph("- ", assumption)
	}
	_, err := io.WriteString(w, output.String())
	return err
}

// formatLegend describes the units and seeds of the cells.
func (r *Result) formatLegend() string {
	settings := r.Settings
	if settings.RepeatCount == 1 {
		return fmt.Sprintf("Rates are in percent. One run, with seed %d.", settings.Seed)
	}
	return fmt.Sprintf("Rates are in percent: the mean of seeds %d to %d, ± the standard deviation where there is any.",
		settings.Seed, settings.Seed+uint64(settings.RepeatCount)-1)
}

// toPageTable blanks the keys that repeat those of the previous row.
func (t *Table) toPageTable() page.Table {
	output := page.Table{Header: slices.Concat(t.Keys, t.Columns), TextColumnCount: len(t.Keys)}
	var previousKeys []string
	for _, row := range t.Rows {
		cells := slices.Clone(row.Keys)
		for i := 0; i < len(previousKeys) && previousKeys[i] == cells[i]; i++ {
			cells[i] = ""
		}
		for _, cell := range row.Cells {
			cells = append(cells, cell.String())
		}
		output.Rows = append(output.Rows, cells)
		previousKeys = row.Keys
	}
	return output
}

// isSmall reports whether the grid is narrow enough to print every value.
func (g *Grid) isSmall() bool { return len(g.Columns) <= 10 }

func (g *Grid) toPageTable() page.Table {
	corner := strings.Trim(g.RowTitle+` \ `+g.ColumnTitle, ` \`)
	output := page.Table{Header: append([]string{corner}, g.Columns...), TextColumnCount: 1}
	for i, values := range g.Values {
		cells := []string{g.Rows[i]}
		for _, value := range values {
			cells = append(cells, g.Unit.formatValue(value))
		}
		output.Rows = append(output.Rows, cells)
	}
	return output
}
