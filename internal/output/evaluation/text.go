package evaluation

import (
	"fmt"
	"io"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

// maxMatrixClassCount is the largest confusion matrix that fits the width of a terminal.
const maxMatrixClassCount = 12

// WriteText writes result as text. A terminalWidth of 0 means that w is not a terminal.
func WriteText(w io.Writer, result *Result, terminalWidth int) error {
	wrapLine := func(prefix, text string) string {
		return textfmt.Wrap(prefix, text, textfmt.ClampWidth(terminalWidth)) + "\n"
	}
	heading := wrapLine("", result.formatTitle()) + wrapLine("", result.formatDetectionRates())
	for _, note := range result.buildWarnings() {
		heading += wrapLine("- ", note)
	}
	tiles := page.Table{Rows: [][]string{nil}}
	for _, tile := range result.buildStatTiles() {
		tiles.Header = append(tiles.Header, tile.Label)
		tiles.Rows[0] = append(tiles.Rows[0], tile.Value)
	}
	parts := []string{
		heading, tiles.FormatText(), result.buildClassTable().FormatText(), result.formatConfusionMatrix(),
		result.buildOperatingPointTable().FormatText(),
	}
	if len(result.Labels) > 0 {
		labelTable := page.Table{Header: []string{"Label", "Rows", "Alerts", "Alert rate"}, TextColumnCount: 1}
		for _, label := range result.Labels {
			labelTable.Rows = append(labelTable.Rows, []string{
				label.Name, formatCount(label.RowCount), formatCount(label.AlertCount), textfmt.FormatPercent(label.alertRate()),
			})
		}
		parts = append(parts, labelTable.FormatText())
	}
	_, err := io.WriteString(w, strings.Join(parts, "\n"))
	return err
}

// formatConfusionMatrix formats the confusion matrix, with class numbers as column headers to
// limit its width.
func (r *Result) formatConfusionMatrix() string {
	classes := r.listObservedClasses()
	if len(classes) > maxMatrixClassCount {
		return fmt.Sprintf("The confusion matrix has %d classes; use --json or --report to see it.\n", len(classes))
	}
	table := page.Table{Header: []string{`Actual \ predicted`}, TextColumnCount: 1}
	for i, actual := range classes {
		table.Header = append(table.Header, fmt.Sprintf("(%d)", i+1))
		row := []string{fmt.Sprintf("(%d) %s", i+1, r.Classes[actual])}
		for _, predicted := range classes {
			row = append(row, formatCount(r.Confusion[actual][predicted]))
		}
		table.Rows = append(table.Rows, row)
	}
	return table.FormatText()
}
