package page

import (
	"cmp"
	"io"
)

// Bars is a chart of horizontal bars in labelled groups.
type Bars struct {
	Groups []BarGroup
	// Max is the value of a full-width bar. If it is 0, each group is scaled to its largest value.
	Max float64
}

// BarGroup is a set of bars with one label and an optional annotation.
type BarGroup struct {
	Label, Annotation string
	Bars              []Bar
}

// Bar is one value, displayed with Text. A negative Value has zero width.
type Bar struct {
	Name  string
	Value float64
	Text  string
	// Color defaults to the palette color for the bar's index.
	Color Color
}

func (b Bars) render(w io.Writer) error {
	type scaledBar struct {
		Bar
		Width string
	}
	type scaledGroup struct {
		BarGroup
		ScaledBars []scaledBar
	}
	var groups []scaledGroup
	for _, group := range b.Groups {
		maxValue := 0.0
		for _, bar := range group.Bars {
			maxValue = max(maxValue, bar.Value)
		}
		scaledGroup := scaledGroup{BarGroup: group}
		for i, bar := range group.Bars {
			bar.Color = cmp.Or(bar.Color, PaletteColor(i))
			scaledGroup.ScaledBars = append(scaledGroup.ScaledBars, scaledBar{
				bar, formatSVGPercent(clampBarWidth(bar.Value / cmp.Or(b.Max, maxValue))),
			})
		}
		groups = append(groups, scaledGroup)
	}
	return renderTemplate(w, "bars", groups)
}

// clampBarWidth clamps a positive fraction to between a minimum visible width and 1. It returns
// 0 for other values.
func clampBarWidth(fraction float64) float64 {
	const minFraction = 0.006
	if fraction > 0 {
		return clampToUnit(max(fraction, minFraction))
	}
	return 0
}

// Timeline displays time ranges below a plot, on the same X axis.
type Timeline struct {
	Plot  Plot
	Lanes []Lane
}

// Lane is one time range on a timeline, in the units of the plot's X axis.
type Lane struct {
	Label, Tooltip string
	Start, End     float64
	Color          Color
	// Anchor is the ID of the element that the lane links to.
	Anchor string
}

// Width returns the width of lane as an SVG length.
func (t Timeline) Width(lane Lane) string {
	const minDuration = 1e-9
	return formatSVGPercent(clampBarWidth(max(minDuration, t.Plot.X.normalize(lane.End)-t.Plot.X.normalize(lane.Start))))
}

func (t Timeline) render(w io.Writer) error { return renderTemplate(w, "timeline", t) }
