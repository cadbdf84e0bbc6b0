package page

import (
	"io"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
)

// Table is rows of text under an optional header.
type Table struct {
	Header []string
	Rows   [][]string
	// TextColumnCount is the number of leading left-aligned columns. The others are numeric and
	// right-aligned.
	TextColumnCount int
}

func (t Table) render(w io.Writer) error { return renderTemplate(w, "table", t) }

// FormatText formats the table as aligned plain text.
func (t Table) FormatText() string {
	rows := t.Rows
	if t.Header != nil {
		rows = append([][]string{t.Header}, rows...)
	}
	widths := make(map[int]int)
	for _, row := range rows {
		for column, cell := range row {
			widths[column] = max(widths[column], uniseg.StringWidth(textfmt.EscapeNonPrintable(cell)))
		}
	}
	var builder strings.Builder
	for _, row := range rows {
		cells := make([]string, len(row))
		for column, cell := range row {
			cell = textfmt.EscapeNonPrintable(cell)
			padding := strings.Repeat(" ", widths[column]-uniseg.StringWidth(cell))
			cells[column] = padding + cell
			if column < t.TextColumnCount {
				cells[column] = cell + padding
			}
		}
		builder.WriteString(strings.TrimRight(strings.Join(cells, "  "), " ") + "\n")
	}
	return builder.String()
}
