package page

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
)

// Axis maps data values to positions along one dimension of a chart.
type Axis struct {
	Title       string
	Min, Max    float64
	Logarithmic bool
	Ticks       []Tick
}

// Tick is a labelled value on an axis.
type Tick struct {
	Value float64
	Label string
}

// NewNumberAxis returns a linear axis that covers low to high, extended to round tick values.
func NewNumberAxis(title string, low, high float64) Axis {
	const maxStepCount = 4
	if !(high > low) || math.IsInf(high-low, 0) {
		high = low + 1
	}
	magnitude := math.Pow(10, math.Floor(math.Log10((high-low)/maxStepCount)))
	step := 10 * magnitude
	for _, factor := range []float64{5, 2, 1} {
		if factor*magnitude*maxStepCount >= high-low {
			step = factor * magnitude
		}
	}
	axis := Axis{Title: title, Min: math.Floor(low/step) * step, Max: math.Ceil(high/step) * step}
	for i := range maxStepCount + 2 {
		if tickValue := axis.Min + float64(i)*step; tickValue <= axis.Max+step/2 {
			axis.Ticks = append(axis.Ticks, Tick{tickValue, formatTickLabel(tickValue)})
		}
	}
	return axis
}

func formatTickLabel(value float64) string {
	if math.Abs(value) >= 1e4 {
		return strings.ReplaceAll(humanize.SIWithDigits(value, 3, ""), " ", "")
	}
	return humanize.Commaf(math.Round(value*1e9) / 1e9)
}

// NewPercentAxis returns a linear axis from 0 to 1, labeled in percent.
func NewPercentAxis(title string) Axis {
	axis := Axis{Title: title, Max: 1}
	for _, tickValue := range []float64{0, 0.25, 0.5, 0.75, 1} {
		axis.Ticks = append(axis.Ticks, Tick{tickValue, textfmt.FormatPercent(tickValue)})
	}
	return axis
}

// NewLogPercentAxis returns a logarithmic axis that spans decadeCount powers of ten and ends at
// 1.
func NewLogPercentAxis(title string, decadeCount int) Axis {
	axis := Axis{Title: title, Min: math.Pow10(-decadeCount), Max: 1, Logarithmic: true}
	for exponent := -decadeCount; exponent <= 0; exponent++ {
		axis.Ticks = append(axis.Ticks, Tick{math.Pow10(exponent), textfmt.FormatPercent(math.Pow10(exponent))})
	}
	return axis
}

const day = 24 * time.Hour

var timeSteps = []time.Duration{
	time.Second, 5 * time.Second, 15 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute,
	30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 2 * day, 7 * day, 14 * day,
	30 * day, 91 * day, 365 * day,
}

// ToSeconds converts timestamp to its value on an axis from [NewTimeAxis].
func ToSeconds(timestamp time.Time) float64 { return float64(timestamp.UnixMilli()) / 1000 }

// NewTimeAxis returns an axis from first to last with at most maxStepCount tick intervals,
// labeled in UTC.
func NewTimeAxis(first, last time.Time, maxStepCount int) Axis {
	axis := Axis{Min: ToSeconds(first), Max: max(ToSeconds(last), ToSeconds(first)+1)}
	minStep := time.Duration((axis.Max - axis.Min) / float64(maxStepCount) * float64(time.Second))
	step := minStep
	for _, candidate := range timeSteps {
		if candidate >= minStep {
			step = candidate
			break
		}
	}
	for tickTime := first.UTC().Truncate(step); ToSeconds(tickTime) <= axis.Max && step > 0; tickTime = tickTime.Add(step) {
		layout := "15:04"
		switch {
		case step >= 30*day:
			layout = "Jan 2006"
		case tickTime.Equal(tickTime.Truncate(day)):
			layout = "2 Jan"
		case step < time.Minute:
			layout = time.TimeOnly
		}
		if ToSeconds(tickTime) >= axis.Min {
			axis.Ticks = append(axis.Ticks, Tick{ToSeconds(tickTime), tickTime.Format(layout)})
		}
	}
	return axis
}

// normalize maps value to its position on the axis, from 0 to 1.
func (a Axis) normalize(value float64) float64 {
	if a.Logarithmic {
		return clampToUnit(math.Log(value/a.Min) / math.Log(a.Max/a.Min))
	}
	return clampToUnit((value - a.Min) / (a.Max - a.Min))
}

// OffsetFromLeft returns the horizontal position of value as an SVG length.
func (a Axis) OffsetFromLeft(value float64) string { return formatSVGPercent(a.normalize(value)) }

// OffsetFromTop returns the vertical position of value as an SVG length.
func (a Axis) OffsetFromTop(value float64) string { return formatSVGPercent(1 - a.normalize(value)) }

func formatSVGPercent(fraction float64) string {
	return strconv.FormatFloat(math.Round(fraction*1e4)/100, 'f', -1, 64) + "%"
}
