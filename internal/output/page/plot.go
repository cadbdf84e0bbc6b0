package page

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
)

// Point is a position in a plot, in the units of its axes.
type Point = metrics.Point

// Plot is a line, area or scatter chart. An axis whose Min equals its Max is fitted to the
// points.
type Plot struct {
	// Description is the accessible label of the chart.
	Description string
	X, Y        Axis
	// Series are drawn in order, so the last is on top.
	Series []Series
	Labels []Label
	Height Height
}

// Height is the CSS class that sets the height of a plot.
type Height string

// Plot heights. The zero value is a medium height.
const (
	Short Height = "short"
	Tall  Height = "tall"
)

// Series is a set of points with one style. It appears in the legend if Name is set.
type Series struct {
	Name   string
	Points []Point
	Shape  Shape
	// Color defaults to the palette color for the index of the series.
	Color Color
}

// Shape is the drawing style of a series.
type Shape string

// Series shapes. The zero value is a solid line.
const (
	Dashed Shape = "dashed"
	Area   Shape = "area"
	Dots   Shape = "dots"
	// Marker is a large dot.
	Marker Shape = "dots marker"
)

// Label is short text displayed above a point.
type Label struct {
	Point
	Text string
}

// viewBoxSize is the width and height of the SVG coordinate system for paths.
const viewBoxSize = 1000

// trace is a series with its SVG path data.
type trace struct {
	Series
	Path string
}

func (p Plot) render(w io.Writer) error {
	if p.X.Min == p.X.Max {
		p.X = p.fitAxis(p.X.Title, func(point Point) float64 { return point.X })
	}
	if p.Y.Min == p.Y.Max {
		p.Y = p.fitAxis(p.Y.Title, func(point Point) float64 { return point.Y })
	}
	var traces []trace
	for i, series := range p.Series {
		series.Color = cmp.Or(series.Color, PaletteColor(i))
		traces = append(traces, trace{series, p.buildPath(series)})
	}
	return renderTemplate(w, "plot", struct {
		Plot
		Traces []trace
		Legend bool
	}{p, traces, slices.ContainsFunc(p.Series, func(series Series) bool { return series.Name != "" })})
}

func (p Plot) fitAxis(title string, coordinate func(Point) float64) Axis {
	low := math.Inf(1)
	high := math.Inf(-1)
	for _, series := range p.Series {
		for _, point := range series.Points {
			if isFinite(point) {
				low = min(low, coordinate(point))
				high = max(high, coordinate(point))
			}
		}
	}
	if low > high {
		low = 0
	}
	return NewNumberAxis(title, low, high)
}

func isFinite(point Point) bool {
	return !math.IsNaN(point.X+point.Y) && !math.IsInf(point.X+point.Y, 0)
}

// buildPath returns the SVG path data of series. It omits non-finite points, and points that
// round to a position already drawn.
func (p Plot) buildPath(series Series) string {
	var path strings.Builder
	seenSet := make(map[[2]int]bool)
	previous := [2]int{-1, -1}
	for _, point := range series.Points {
		gridPoint := [2]int{
			int(math.Round(viewBoxSize * p.X.normalize(point.X))), int(math.Round(viewBoxSize * (1 - p.Y.normalize(point.Y)))),
		}
		switch {
		case !isFinite(point) || gridPoint == previous || seenSet[gridPoint]:
			continue
		case series.Shape == Dots || series.Shape == Marker:
			seenSet[gridPoint] = true
			fmt.Fprintf(&path, "M%d %dh0", gridPoint[0], gridPoint[1])
		case path.Len() > 0:
			fmt.Fprintf(&path, "L%d %d", gridPoint[0], gridPoint[1])
		case series.Shape == Area:
			fmt.Fprintf(&path, "M%d %dV%d", gridPoint[0], viewBoxSize, gridPoint[1])
		default:
			fmt.Fprintf(&path, "M%d %d", gridPoint[0], gridPoint[1])
		}
		previous = gridPoint
	}
	if series.Shape == Area && path.Len() > 0 {
		fmt.Fprintf(&path, "V%d", viewBoxSize)
	}
	return path.String()
}
