package study

import (
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Column titles of a result table.
const (
	publishedColumn   = "Published"
	asPublishedColumn = "As published"
	strictColumn      = "Strict"
)

var (
	allColumns      = []string{publishedColumn, asPublishedColumn, strictColumn}
	measuredColumns = allColumns[1:]
)

// metric computes one value from an evaluation. The value is NaN if it is undefined.
type metric struct {
	name    string
	unit    result.Unit
	compute func(*evaluation) float64
}

func (m metric) withName(name string) metric { m.name = name; return m }

// newDetectionMetric returns a binary metric of attack versus benign.
func newDetectionMetric(name string, compute func(metrics.BinaryCounts) float64) metric {
	return metric{name, result.UnitFraction, func(testResult *evaluation) float64 {
		if testResult.Len() == 0 {
			return math.NaN()
		}
		return compute(testResult.alerts)
	}}
}

// newMulticlassMetric returns a metric of the whole confusion matrix.
func newMulticlassMetric(name string, compute func(metrics.Confusion) float64) metric {
	return metric{name, result.UnitFraction, func(testResult *evaluation) float64 {
		if testResult.Len() == 0 || !testResult.hasComparableClasses {
			return math.NaN()
		}
		return compute(testResult.confusion)
	}}
}

// newClassMetric returns a one-vs-rest metric of class.
func newClassMetric(class int, name string, compute func(metrics.BinaryCounts) float64) metric {
	return newMulticlassMetric(name, func(confusion metrics.Confusion) float64 {
		if confusion.Class(class).Support() == 0 {
			return math.NaN()
		}
		return compute(confusion.Class(class))
	})
}

func newSupportMetric(class int) metric {
	currentMetric := newMulticlassMetric(
		"test rows",
		func(confusion metrics.Confusion) float64 { return float64(confusion.Class(class).Support()) },
	)
	currentMetric.unit = result.UnitCount
	return currentMetric
}

// macroAverage averages a metric over the classes that have test rows.
func macroAverage(compute func(metrics.BinaryCounts) float64) func(metrics.Confusion) float64 {
	return func(confusion metrics.Confusion) float64 {
		var sum, classes float64
		for class := range confusion {
			if counts := confusion.Class(class); counts.Support() > 0 {
				sum += compute(counts)
				classes++
			}
		}
		return sum / classes
	}
}

var (
	accuracy       = newMulticlassMetric("accuracy", metrics.Confusion.Accuracy)
	macroPrecision = newMulticlassMetric("macro precision", macroAverage(metrics.BinaryCounts.Precision))
	macroRecall    = newMulticlassMetric("macro recall", macroAverage(metrics.BinaryCounts.Recall))
	macroF1        = newMulticlassMetric("macro F1", macroAverage(metrics.BinaryCounts.F1))

	detectionAccuracy = newDetectionMetric("detection accuracy", metrics.BinaryCounts.Accuracy)
	precision         = newDetectionMetric("precision", metrics.BinaryCounts.Precision)
	recall            = newDetectionMetric("recall", metrics.BinaryCounts.Recall)
	specificity       = newDetectionMetric("specificity", metrics.BinaryCounts.Specificity)
	f1                = newDetectionMetric("F1", metrics.BinaryCounts.F1)
	mcc               = newDetectionMetric("MCC", metrics.BinaryCounts.MCC)
	auroc             = metric{"AUROC", result.UnitFraction, func(testResult *evaluation) float64 {
		return testResult.rankScores(testResult.Values(), func(class int32) bool { return class != table.Benign }).AUROC()
	}}
)

func (e *evaluation) rankScores(scores []float32, isPositive func(class int32) bool) metrics.Ranking {
	isPositiveRow := make([]bool, len(scores))
	for row, class := range e.Labels {
		isPositiveRow[row] = isPositive(class)
	}
	return metrics.NewRanking(scores, isPositiveRow)
}

// publishedValues maps a subject (its keys joined by slashes) to a paper's values for the first
// few metrics. Fractions are in percent.
type publishedValues map[string][]float64

// metricTable is a table of published and measured values, plus a table of measured values for
// each test file.
type metricTable struct {
	section *result.Section
	title   string
	// keys are the titles of the columns that identify a subject.
	keys      []string
	published publishedValues
}

func (t metricTable) ensureTable(test string) *result.Table {
	keys := append(slices.Clone(t.keys), "Measure")
	switch {
	case test != "":
		return t.section.EnsureTable(t.title+", on "+test, keys, measuredColumns)
	case t.published == nil:
		return t.section.EnsureTable(t.title, keys, measuredColumns)
	}
	return t.section.EnsureTable(t.title, keys, allColumns)
}

// ensureCell returns the cell for a subject's metric, and fills in the published value at
// metricIndex in the same row.
func (t metricTable) ensureCell(column, test string, subject []string, metricIndex int, currentMetric metric) *result.Cell {
	resultTable := t.ensureTable(test)
	keys := append(slices.Clone(subject), currentMetric.name)
	if publishedValue := t.published[strings.Join(subject, "/")]; test == "" && metricIndex < len(publishedValue) {
		value := publishedValue[metricIndex]
		if currentMetric.unit == result.UnitFraction {
			value /= 100
		}
		if cell := resultTable.EnsureCell(publishedColumn, keys...); cell.Values == nil {
			cell.AddValue(currentMetric.unit, value)
		}
	}
	return resultTable.EnsureCell(column, keys...)
}

// addMetrics records one round's metrics for subject.
func (t metricTable) addMetrics(currentRound round, evaluations []*evaluation, metricList []metric, subject ...string) {
	for _, testResult := range evaluations {
		for i, currentMetric := range metricList {
			if value := currentMetric.compute(testResult); testResult.Name == "" || !math.IsNaN(value) {
				t.ensureCell(
					currentRound.columnName(),
					testResult.Name,
					subject,
					i,
					currentMetric,
				).AddValue(
					currentMetric.unit,
					value,
				)
			}
		}
	}
}

// markUnavailable records reason instead of measured values for subject.
func (t metricTable) markUnavailable(currentRound round, reason string, metricList []metric, subject ...string) {
	for i, currentMetric := range metricList {
		if cell := t.ensureCell(currentRound.columnName(), "", subject, i, currentMetric); i == 0 {
			cell.Text = reason
		}
	}
}

// buildHeadline returns one row as the study's headline, with its strict value on each test
// file.
func (t metricTable) buildHeadline(title string, keys ...string) result.Headline {
	headline := result.Headline{Title: title}
	for _, column := range allColumns {
		headline.Cells = append(
			headline.Cells,
			result.LabeledCell{Label: column, Cell: t.ensureTable("").EnsureCell(column, keys...)},
		)
	}
	for _, resultTable := range t.section.Tables {
		test, ok := strings.CutPrefix(resultTable.Title, t.title+", on ")
		if ok && slices.ContainsFunc(resultTable.Rows, func(row *result.Row) bool { return slices.Equal(row.Keys, keys) }) {
			headline.Cells = append(
				headline.Cells,
				result.LabeledCell{Label: "Strict, on " + test, Cell: resultTable.EnsureCell(strictColumn, keys...)},
			)
		}
	}
	return headline
}

// buildConfusionGrid returns the confusion matrix, normalized by actual class.
func buildConfusionGrid(title string, testResult *evaluation) result.Grid {
	classes := append(slices.Clone(testResult.Classes), table.UnknownName)
	if unknownCounts := testResult.confusion.Class(len(testResult.Classes)); unknownCounts.FP == 0 {
		classes = testResult.Classes
	}
	grid := result.Grid{
		Title:       title,
		RowTitle:    "Actual",
		ColumnTitle: "Predicted",
		Rows:        testResult.Classes,
		Columns:     classes,
		Unit:        result.UnitFraction,
	}
	for actual, counts := range testResult.confusion[:len(testResult.Classes)] {
		var shares []result.Number
		for _, count := range counts[:len(classes)] {
			shares = append(shares, result.Number(count)/result.Number(testResult.confusion.Class(actual).Support()))
		}
		grid.Values = append(grid.Values, shares)
	}
	return grid
}
