// Package evaluation writes the metrics of a model on labeled data as text, JSON or HTML.
package evaluation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

// Result holds a model's predictions on labeled rows, in aggregate.
type Result struct {
	// ModelPath is the path of the model file, and Method is its training method.
	ModelPath, Method string
	Inputs            []string
	// FPR is the target false-positive rate of the training, or 0 if there was none.
	FPR float64

	// Classes names the rows and columns of Confusion.
	Classes   []string
	Confusion metrics.Confusion
	// Alerts is the binary confusion matrix of alerts against attack labels. Ranking orders the rows
	// by score.
	Alerts  metrics.BinaryCounts
	Ranking metrics.Ranking
	// Labels optionally counts the alerts for each input label, which shows the attacks that an
	// unsupervised model misses.
	Labels []LabelCounts

	// SkippedCount and UnlabeledCount count unreadable and unlabeled rows, which the metrics
	// exclude.
	SkippedCount, UnlabeledCount int64
	// Notes lists additional warnings about the interpretation of the metrics.
	Notes []string
}

// LabelCounts holds the number of rows with one label, and how many of them raised an alert.
type LabelCounts struct {
	Name       string `json:"label"`
	RowCount   int    `json:"rows"`
	AlertCount int    `json:"alerts"`
}

func (l LabelCounts) alertRate() float64 { return float64(l.AlertCount) / float64(max(1, l.RowCount)) }

// fixedFPRs lists the false-positive rates at which recall is reported.
var fixedFPRs = []float64{0.0001, 0.001, 0.01, 0.05}

// listObservedClasses returns the indices of the classes that occur as a label or a prediction.
func (r *Result) listObservedClasses() []int {
	var classes []int
	for class := range r.Classes {
		if counts := r.Confusion.Class(class); counts.Support()+counts.FP > 0 {
			classes = append(classes, class)
		}
	}
	return classes
}

func (r *Result) formatTitle() string {
	name := r.ModelPath
	if r.Method != "" {
		name += " (" + r.Method + ")"
	}
	return name + " on " + textfmt.FormatCount(r.Confusion.Total(), "labelled row")
}

// formatDetectionRates formats the recall and false-positive rate of the alerts, ignoring
// predicted classes.
func (r *Result) formatDetectionRates() string {
	var parts []string
	if attackCount := r.Alerts.Support(); attackCount > 0 {
		parts = append(parts, textfmt.FormatPercent(r.Alerts.Recall())+" of "+textfmt.FormatCount(attackCount, "attack row"))
	}
	if benignCount := r.Alerts.FP + r.Alerts.TN; benignCount > 0 {
		parts = append(parts, textfmt.FormatPercent(r.Alerts.FPR())+" of "+textfmt.FormatCount(benignCount, "benign row"))
	}
	return "The model flags " + cmp.Or(strings.Join(parts, " and "), "nothing") + "."
}

// A threshold is reported as miscalibrated if its false-positive rate exceeds the target by
// thresholdWarningFactor, or its recall is that factor below the recall at the highest of
// fixedFPRs. Fewer than minRowsForWarning errors could be sampling noise.
const (
	thresholdWarningFactor = 3
	minRowsForWarning      = 20
)

// buildThresholdWarnings returns warnings about a miscalibrated threshold.
func (r *Result) buildThresholdWarnings() []string {
	var warnings []string
	if r.FPR > 0 && r.Alerts.FP >= minRowsForWarning && r.Alerts.FPR() > thresholdWarningFactor*r.FPR {
		warnings = append(warnings,
			"The --fpr target was "+textfmt.FormatPercent(r.FPR)+
				" of benign rows, so these benign rows differ from the training data.")
	}
	maxFPR := slices.Max(fixedFPRs)
	if r.Ranking.IsDefined() && r.Alerts.FN >= minRowsForWarning {
		if recall := r.Ranking.RecallAtFPR(maxFPR); recall > thresholdWarningFactor*max(r.Alerts.Recall(), maxFPR) {
			warnings = append(warnings,
				fmt.Sprintf("AUROC measures the ranking, not the alerts. A threshold that flagged %s of these benign rows "+
					"would detect %s of the attacks: train with a higher --fpr, or another method.",
					textfmt.FormatPercent(maxFPR), textfmt.FormatPercent(recall)))
		}
	}
	return warnings
}

// isMulticlass reports whether there are more than two classes.
func (r *Result) isMulticlass() bool { return len(r.Classes) > 2 }

// buildWarnings returns the warnings derived from the counts, followed by Notes.
func (r *Result) buildWarnings() []string {
	warnings := r.buildThresholdWarnings()
	if r.SkippedCount > 0 {
		warnings = append(warnings, textfmt.FormatCount(r.SkippedCount, "row")+" could not be read; the metrics exclude them.")
	}
	if r.UnlabeledCount > 0 {
		warnings = append(warnings, textfmt.FormatCount(r.UnlabeledCount, "row")+" had no label; the metrics exclude them.")
	}
	if !r.Ranking.IsDefined() {
		warnings = append(warnings, "AUROC and the other ranking metrics require both attack and benign rows.")
	}
	return slices.Concat(warnings, r.Notes)
}

func formatMetric(value float64) string { return fmt.Sprintf("%.4f", value) }

func formatCount(count int) string { return humanize.Comma(int64(count)) }

// buildStatTiles returns the summary metrics.
func (r *Result) buildStatTiles() page.StatTiles {
	tiles := page.StatTiles{
		{Label: "Accuracy", Value: formatMetric(r.Confusion.Accuracy())},
		{Label: "Macro F1", Value: formatMetric(r.Confusion.MacroF1())},
		{Label: "MCC", Value: formatMetric(r.Confusion.MCC())},
	}
	if r.isMulticlass() {
		tiles[0].Label = "Class accuracy"
		tiles = slices.Insert(tiles, 0, page.StatTile{Label: "Alert accuracy", Value: formatMetric(r.Alerts.Accuracy())})
	}
	if r.Ranking.IsDefined() {
		tiles = append(tiles,
			page.StatTile{Label: "AUROC", Value: formatMetric(r.Ranking.AUROC())},
			page.StatTile{Label: "Average precision", Value: formatMetric(r.Ranking.AveragePrecision())})
	}
	return tiles
}

// buildClassTable returns a table with one row for each class, the macro average, and all
// attacks as one class.
func (r *Result) buildClassTable() page.Table {
	metricFuncs := []func(metrics.BinaryCounts) float64{
		metrics.BinaryCounts.Precision, metrics.BinaryCounts.Recall, metrics.BinaryCounts.Specificity,
		metrics.BinaryCounts.F1, metrics.BinaryCounts.MCC,
	}
	table := page.Table{Header: []string{"Class", "Rows", "Precision", "Recall", "Specificity", "F1", "MCC"}, TextColumnCount: 1}
	addRow := func(name string, rowCount int, evaluate func(metric func(metrics.BinaryCounts) float64) float64) {
		row := []string{name, formatCount(rowCount)}
		for _, metric := range metricFuncs {
			row = append(row, formatMetric(evaluate(metric)))
		}
		table.Rows = append(table.Rows, row)
	}
	addBinary := func(name string, counts metrics.BinaryCounts) {
		addRow(name, counts.Support(), func(metric func(metrics.BinaryCounts) float64) float64 { return metric(counts) })
	}
	for _, class := range r.listObservedClasses() {
		addBinary(r.Classes[class], r.Confusion.Class(class))
	}
	addRow("(macro average)", r.Confusion.Total(), r.Confusion.MacroAverage)
	addBinary("(any attack, by alert)", r.Alerts)
	return table
}

// buildOperatingPointTable compares the model's threshold with the best threshold at each of
// fixedFPRs.
func (r *Result) buildOperatingPointTable() page.Table {
	table := page.Table{Header: []string{"Threshold", "False-positive rate", "Recall"}, TextColumnCount: 1}
	modelRow := []string{"model threshold", "no rows", "no rows"}
	if r.Alerts.Total() > r.Alerts.Support() {
		modelRow[1] = textfmt.FormatPercent(r.Alerts.FPR())
	}
	if r.Alerts.Support() > 0 {
		modelRow[2] = textfmt.FormatPercent(r.Alerts.Recall())
	}
	table.Rows = append(table.Rows, modelRow)
	if r.Ranking.IsDefined() {
		for _, fpr := range fixedFPRs {
			table.Rows = append(table.Rows, []string{
				"fitted to these rows", "at most " + textfmt.FormatPercent(fpr),
				textfmt.FormatPercent(r.Ranking.RecallAtFPR(fpr)),
			})
		}
	}
	return table
}
