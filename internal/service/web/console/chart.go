package console

import (
	"encoding/json"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

// chart holds evenly spaced time series, in the JSON format that assets/charts.js renders.
type chart struct {
	// Title is the accessible label of the chart.
	Title string `json:"-"`
	// Shape is "area", or "bars" for stacked bars.
	Shape string `json:"shape"`
	// Unit is "count", "bytes" or "fraction".
	Unit string `json:"unit"`
	// Start and Step are in seconds.
	Start  int64    `json:"start"`
	Step   float64  `json:"step"`
	Series []series `json:"series"`
	// Link is the URL of the incident list that a click opens, filtered to the clicked period.
	Link string `json:"link,omitempty"`
}

type series struct {
	Name   string    `json:"name"`
	Color  string    `json:"color"`
	Dashed bool      `json:"dashed,omitempty"`
	Values []float64 `json:"values"`
}

// JSON returns the JSON encoding of c.
func (c chart) JSON() (string, error) {
	text, err := json.Marshal(c)
	return string(text), err
}

func newChart(title, shape, unit string, timeRange query.TimeRange, allSeries ...series) chart {
	return chart{
		Title: title, Shape: shape, Unit: unit, Start: timeRange.Since.Unix(), Step: timeRange.Step.Seconds(), Series: allSeries,
	}
}

// sumByPeriod returns the sum of the values of items in each period of timeRange.
func sumByPeriod[T any](timeRange query.TimeRange, items []T, getSample func(T) (time.Time, float64)) []float64 {
	values := make([]float64, timeRange.PeriodCount())
	for _, item := range items {
		timestamp, value := getSample(item)
		if i, ok := timeRange.PeriodIndex(timestamp); ok {
			values[i] += value
		}
	}
	return values
}

func getFlowSample(traffic store.Traffic) (time.Time, float64) {
	return traffic.Start, float64(traffic.Flows)
}
func getByteSample(traffic store.Traffic) (time.Time, float64) {
	return traffic.Start, float64(traffic.Bytes)
}
func getFlaggedSample(traffic store.Traffic) (time.Time, float64) {
	return traffic.Start, float64(traffic.Flagged)
}

var severitiesDescending = []finding.Severity{finding.Critical, finding.High, finding.Medium, finding.Low}

func newIncidentStartChart(timeRange query.TimeRange, startCounts []store.PeriodCount) chart {
	startChart := newChart("Incidents by start time and severity", "bars", "count", timeRange)
	startChart.Link = "/incidents?time=started"
	for _, severity := range severitiesDescending {
		values := sumByPeriod(timeRange, startCounts, func(startCount store.PeriodCount) (time.Time, float64) {
			if startCount.Severity != severity {
				return startCount.Start, 0
			}
			return startCount.Start, float64(startCount.Incidents)
		})
		startChart.Series = append(startChart.Series, series{
			Name: textfmt.Capitalize(severity.String()), Color: severity.String(), Values: values,
		})
	}
	return startChart
}

// trafficCharts holds the flows and bytes of a search over time.
type trafficCharts struct {
	Total                aggregate.Totals
	FlowChart, ByteChart chart
	timeRange            query.TimeRange
}

// newTrafficCharts returns empty charts. A click on one narrows the search to that time.
func newTrafficCharts(s *search) *trafficCharts {
	timeRange := s.ChartRange()
	newBarChart := func(name, unit, color string) chart {
		barChart := newChart(name+" per "+formatStep(timeRange.Step), "bars", unit, timeRange,
			series{Name: name, Color: color, Values: make([]float64, timeRange.PeriodCount())})
		barChart.Link = s.BuildURL()
		return barChart
	}
	return &trafficCharts{
		FlowChart: newBarChart("Flows", "count", "accent"), ByteChart: newBarChart("Bytes", "bytes", "hue2"), timeRange: timeRange,
	}
}

// addTotals counts totals in the step of their first flow.
func (c *trafficCharts) addTotals(totals aggregate.Totals) {
	c.Total.Merge(totals)
	if i, ok := c.timeRange.PeriodIndex(time.Unix(0, totals.FirstSeen)); ok {
		c.FlowChart.Series[0].Values[i] += float64(totals.Flows)
		c.ByteChart.Series[0].Values[i] += float64(totals.Bytes)
	}
}
