package evaluation

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

// curveTolerance is the simplification tolerance for curves, which is less than half a pixel.
const curveTolerance = 0.001

// WriteHTML writes result as a self-contained HTML page. The version argument is the flowsieve
// version.
func WriteHTML(w io.Writer, result *Result, version string) error {
	document := page.Page{
		Kind: "Model evaluation", Title: result.formatTitle(),
		Subtitles: []string{result.formatDetectionRates(), textfmt.Truncate(strings.Join(result.Inputs, ", "), 200)},
		Version:   version, IntroBlocks: []page.Block{result.buildStatTiles()},
	}
	for _, note := range result.buildWarnings() {
		document.IntroBlocks = append(document.IntroBlocks, page.Callout{Text: note, Color: page.Warning})
	}
	detectionRow := page.Row{page.Card{Title: "Thresholds", Body: result.buildOperatingPointTable()}}
	if len(result.Labels) > 0 {
		detectionRow = append(detectionRow, page.Card{Title: "Alerts by label", Body: result.buildLabelBars()})
	}
	document.Sections = []page.Section{
		{
			Title: "Detection", Note: "Attack versus benign. The dot marks the model's threshold.",
			Blocks: []page.Block{result.BuildCurves(), detectionRow},
		},
		{Title: "Classes", Note: "One-versus-rest metrics.", Blocks: []page.Block{
			page.Card{Body: result.buildClassTable()},
			page.Card{
				Title: "Confusion matrix", Note: "Shaded by the fraction of each actual class.", Body: result.BuildHeatMap(),
			},
			result.buildErrorCard(),
		}},
	}
	return document.Write(w)
}

// BuildCurves returns the ROC and precision-recall plots, or nil if the ranking is undefined.
func (r *Result) BuildCurves() page.Block {
	if !r.Ranking.IsDefined() {
		return nil
	}
	const recallTitle, fprTitle = "Recall", "False-positive rate"
	newCurveCard := func(title string, xAxis, yAxis page.Axis, points, chanceLine []page.Point,
		operatingPoint page.Point) page.Card {
		return page.Card{Title: title, Body: page.Plot{Description: title, X: xAxis, Y: yAxis, Series: []page.Series{
			{Points: chanceLine, Shape: page.Dashed, Color: page.Muted},
			{Points: points, Color: page.Accent},
			{Points: []page.Point{operatingPoint}, Shape: page.Marker, Color: page.PaletteColor(1)},
		}}}
	}
	operatingPoint := page.Point{X: r.Alerts.FPR(), Y: r.Alerts.Recall()}
	prevalence := float64(r.Alerts.Support()) / float64(r.Alerts.Total())

	// Practical false-positive rates are too low to see on a linear axis.
	const decadeCount, stepsPerDecade = 4, 25
	var lowFPRPoints []page.Point
	for step := -decadeCount * stepsPerDecade; step <= 0; step++ {
		fpr := math.Pow(10, float64(step)/stepsPerDecade)
		lowFPRPoints = append(lowFPRPoints, page.Point{X: fpr, Y: r.Ranking.RecallAtFPR(fpr)})
	}
	return page.Row{
		newCurveCard("ROC", page.NewPercentAxis(fprTitle), page.NewPercentAxis(recallTitle),
			r.Ranking.ROC(curveTolerance), []page.Point{{}, {X: 1, Y: 1}}, operatingPoint),
		newCurveCard("ROC at low false-positive rates", page.NewLogPercentAxis(fprTitle, decadeCount),
			page.NewPercentAxis(recallTitle), lowFPRPoints, nil, operatingPoint),
		newCurveCard("Precision and recall", page.NewPercentAxis(recallTitle), page.NewPercentAxis("Precision"),
			r.Ranking.PrecisionRecall(curveTolerance),
			[]page.Point{{Y: prevalence}, {X: 1, Y: prevalence}}, page.Point{X: r.Alerts.Recall(), Y: r.Alerts.Precision()}),
	}
}

// BuildHeatMap returns the confusion matrix as a heat map, with misclassifications in a separate
// color.
func (r *Result) BuildHeatMap() page.HeatMap {
	matrix := page.HeatMap{RowTitle: "Actual", ColumnTitle: "Predicted"}
	classes := r.listObservedClasses()
	for _, actual := range classes {
		support := float64(r.Confusion.Class(actual).Support())
		var cells []page.Cell
		for _, predicted := range classes {
			rowCount := r.Confusion[actual][predicted]
			cell := page.Cell{Text: formatCount(rowCount), Intensity: float64(rowCount) / support}
			if predicted != actual {
				cell.Color = page.Danger
			}
			cells = append(cells, cell)
		}
		matrix.Rows = append(matrix.Rows, r.Classes[actual])
		matrix.Cells = append(matrix.Cells, cells)
	}
	matrix.Columns = matrix.Rows
	return matrix
}

// buildErrorCard lists the most frequent misclassifications if the heat map is too large to
// show its counts. Otherwise it returns nil.
func (r *Result) buildErrorCard() page.Block {
	const maxRowCount = 20
	var pairs [][2]int // actual and predicted class
	for actual, counts := range r.Confusion {
		for predicted, count := range counts {
			if predicted != actual && count > 0 {
				pairs = append(pairs, [2]int{actual, predicted})
			}
		}
	}
	if len(pairs) == 0 || !r.BuildHeatMap().IsPacked() {
		return nil
	}
	slices.SortStableFunc(pairs, func(a, b [2]int) int { return cmp.Compare(r.Confusion[b[0]][b[1]], r.Confusion[a[0]][a[1]]) })
	errorTable := page.Table{Header: []string{"Actual", "Predicted", "Rows"}, TextColumnCount: 2}
	for _, pair := range pairs[:min(len(pairs), maxRowCount)] {
		errorTable.Rows = append(errorTable.Rows, []string{r.Classes[pair[0]], r.Classes[pair[1]], formatCount(r.Confusion[pair[0]][pair[1]])})
	}
	return page.Card{Title: "Most frequent errors", Body: errorTable}
}

func (r *Result) buildLabelBars() page.Bars {
	var group page.BarGroup
	for _, label := range r.Labels {
		group.Bars = append(group.Bars, page.Bar{
			Name: label.Name, Value: label.alertRate(),
			Text: textfmt.FormatPercent(label.alertRate()) + " of " + formatCount(label.RowCount), Color: page.Accent,
		})
	}
	return page.Bars{Groups: []page.BarGroup{group}, Max: 1}
}
