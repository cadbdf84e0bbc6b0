package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/output/page"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Size limits that keep the overview charts legible.
const (
	maxTimelineLanes = 16
	maxDiagramLinks  = 14
	linksPerIncident = 3
)

// newPeriodAxis returns a time axis that covers periods and the range from first to last.
func newPeriodAxis(periods []incident.Period, first, last time.Time, maxStepCount int) page.Axis {
	for _, period := range periods {
		if first.IsZero() || period.Start.Before(first) {
			first = period.Start
		}
		if end := period.Start.Add(period.Length); end.After(last) {
			last = end
		}
	}
	return page.NewTimeAxis(first, last, maxStepCount)
}

// buildFlowPlot returns a step plot of the flow counts in periods. A gap between periods is
// plotted as zero.
func buildFlowPlot(periods []incident.Period, xAxis page.Axis, color page.Color) page.Plot {
	plot := page.Plot{Description: "Flows over time", X: xAxis, Y: page.Axis{Max: 1}, Height: page.Short}
	if len(periods) == 0 {
		return plot
	}
	var points []page.Point
	peak := 0.0
	end := periods[0].Start
	for _, period := range periods {
		if period.Start.After(end) {
			points = append(points, page.Point{X: page.ToSeconds(end)}, page.Point{X: page.ToSeconds(period.Start)})
		}
		flowCount := float64(period.Flows)
		peak = max(peak, flowCount)
		end = period.Start.Add(period.Length)
		points = append(points, page.Point{X: page.ToSeconds(period.Start), Y: flowCount},
			page.Point{X: page.ToSeconds(end), Y: flowCount})
	}
	// A lower maximum would produce fractional tick values.
	const minPeak = 3
	plot.Y = page.NewNumberAxis("Flows per "+finding.FormatQuantity(periods[0].Length.Seconds(), table.Seconds), 0,
		max(peak, minPeak))
	plot.Series = []page.Series{{Points: points, Shape: page.Area, Color: color}}
	return plot
}

func buildTimelineSection(result *incident.Result) page.Section {
	if result.First.IsZero() {
		return page.Section{}
	}
	const maxStepCount = 8
	timeline := page.Timeline{
		Plot: buildFlowPlot(result.Traffic, newPeriodAxis(result.Traffic, result.First, result.Last, maxStepCount), page.Accent),
	}
	timedCount := 0
	for i := range result.Incidents {
		inc := &result.Incidents[i]
		if inc.FirstSeen.IsZero() {
			continue
		}
		timedCount++
		if timedCount <= maxTimelineLanes {
			timeline.Lanes = append(timeline.Lanes, page.Lane{
				Label: formatReference(inc, i+1) + "  " + selectPrimaryHost(inc), Tooltip: inc.Summary,
				Anchor: formatAnchor(inc), Color: getSeverityColor(inc),
				Start: page.ToSeconds(inc.FirstSeen), End: page.ToSeconds(inc.LastSeen),
			})
		}
	}
	// Sort the incidents above low severity by start time, to show the attack sequence.
	seriousLanes := takeFirst(timeline.Lanes, len(result.Incidents)-countBySeverity(result.Incidents, finding.Low))
	slices.SortStableFunc(seriousLanes, func(left, right page.Lane) int { return cmp.Compare(left.Start, right.Start) })
	note := "All traffic. Times are UTC."
	if timedCount > maxTimelineLanes {
		note = fmt.Sprintf("All traffic, and the %d most severe of %s. Times are UTC.", maxTimelineLanes,
			textfmt.FormatCount(timedCount, "incident"))
	} else if timedCount > 0 {
		note = "All traffic, and the time range of each incident. Times are UTC."
	}
	return page.Section{Title: "Timeline", Note: note, Blocks: []page.Block{page.Card{Body: timeline}}}
}

// selectPrimaryHost returns the top target if inc has fewer targets than sources, and otherwise
// the top source.
func selectPrimaryHost(inc *incident.Incident) string {
	source, target := getTopHostPair(inc)
	if inc.TargetCount < inc.SourceCount {
		return target
	}
	return source
}

// buildHostSection combines the links of the incidents in one diagram, to show shared hosts. It
// returns an empty section for fewer than two incidents.
func buildHostSection(result *incident.Result) page.Section {
	var links page.Links
	incidentCount := 0
	for i := range result.Incidents {
		if inc := &result.Incidents[i]; inc.Kind != finding.Probing && len(inc.Links) > 0 && len(links) < maxDiagramLinks {
			for _, link := range buildLinkDiagram(inc, linksPerIncident) {
				link.Tooltip = formatReference(inc, i+1) + ", " + link.Tooltip
				links = append(links, link)
			}
			incidentCount++
		}
	}
	if incidentCount < 2 {
		return page.Section{}
	}
	return page.Section{Title: "Hosts", Blocks: []page.Block{page.Card{Body: links}},
		Note: "Connections in the most severe incidents, with clients on the left and servers on the right. " +
			"Line colour shows the severity, and line width the flow count."}
}

func buildClusterSection(result *incident.Result) page.Section {
	if len(result.Map) == 0 {
		return page.Section{}
	}
	unflaggedSeries := page.Series{Name: "Not flagged", Shape: page.Dots, Color: page.Muted}
	otherFlagged := page.Series{Name: "Other flagged flows", Shape: page.Dots, Color: page.Foreground}
	clusters := make(map[int][]incident.Point)
	for _, point := range result.Map {
		switch {
		case point.Cluster > 0:
			clusters[point.Cluster] = append(clusters[point.Cluster], point)
		case point.Flagged:
			otherFlagged.Points = append(otherFlagged.Points, toPlotPoint(point))
		default:
			unflaggedSeries.Points = append(unflaggedSeries.Points, toPlotPoint(point))
		}
	}
	plot := page.Plot{Description: "A map of a sample of the flows", Height: page.Tall}
	var clusterSeries []page.Series
	for _, clusterID := range sortClustersBySize(clusters) {
		var points []page.Point
		for _, point := range clusters[clusterID] {
			points = append(points, toPlotPoint(point))
		}
		// The clusters of one incident share a legend entry.
		name, label := formatClusterName(result, clusterID, clusters[clusterID])
		index := slices.IndexFunc(clusterSeries, func(series page.Series) bool { return series.Name == name })
		switch {
		case index >= 0:
			clusterSeries[index].Points = append(clusterSeries[index].Points, points...)
		case len(clusterSeries) == page.PaletteSize:
			otherFlagged.Points = append(otherFlagged.Points, points...)
		default:
			clusterSeries = append(clusterSeries, page.Series{Name: name, Points: points, Shape: page.Dots, Color: page.PaletteColor(len(clusterSeries))})
			plot.Labels = append(plot.Labels, page.Label{Point: computeLabelPosition(points), Text: label})
		}
	}
	plot.Series = slices.DeleteFunc(append([]page.Series{unflaggedSeries, otherFlagged}, clusterSeries...),
		func(series page.Series) bool { return series.Points == nil })
	plot.X = newUnlabeledAxis(result.Map, func(point incident.Point) float32 { return point.X })
	plot.Y = newUnlabeledAxis(result.Map, func(point incident.Point) float32 { return point.Y })
	blocks := []page.Block{page.Card{Body: plot}}
	if len(result.Clusters) > 0 {
		blocks = append(blocks, page.Card{Body: buildClusterTable(result.Clusters)})
	}
	return page.Section{Title: "Clusters", Blocks: blocks,
		Note: "Each dot is one of a sample of the flows. The model draws similar flows near each other, and flags those " +
			"that differ from normal traffic. A colour marks flagged flows that belong together."}
}

func toPlotPoint(point incident.Point) page.Point {
	return page.Point{X: float64(point.X), Y: float64(point.Y)}
}

func sortClustersBySize(clusters map[int][]incident.Point) []int {
	return slices.SortedFunc(maps.Keys(clusters), func(left, right int) int {
		return cmp.Or(len(clusters[right])-len(clusters[left]), left-right)
	})
}

// formatClusterName returns the legend entry and the plot label of a cluster. Both name the
// incident that contains the most of its points, if any.
func formatClusterName(result *incident.Result, clusterID int, points []incident.Point) (name, label string) {
	pointCounts := make(map[string]int)
	for _, point := range points {
		pointCounts[point.Incident]++
	}
	name = fmt.Sprint("Cluster ", clusterID)
	label = fmt.Sprint(clusterID)
	maxPointCount := pointCounts[""]
	for i := range result.Incidents {
		if inc := &result.Incidents[i]; pointCounts[inc.ID] > maxPointCount {
			name = formatReference(inc, i+1)
			label = fmt.Sprint("#", i+1)
			maxPointCount = pointCounts[inc.ID]
		}
	}
	return name, label
}

func computeLabelPosition(points []page.Point) page.Point {
	var xValues, yValues []float64
	for _, point := range points {
		xValues = append(xValues, point.X)
		yValues = append(yValues, point.Y)
	}
	const labelQuantile = 0.95
	return page.Point{X: metrics.ComputeQuantile(xValues, 0.5), Y: metrics.ComputeQuantile(yValues, labelQuantile)}
}

// newUnlabeledAxis returns an axis without ticks for a latent coordinate, which has no unit.
func newUnlabeledAxis(points []incident.Point, coordinate func(incident.Point) float32) page.Axis {
	low := math.Inf(1)
	high := math.Inf(-1)
	for _, point := range points {
		low = min(low, float64(coordinate(point)))
		high = max(high, float64(coordinate(point)))
	}
	padding := cmp.Or((high-low)/25, 1)
	return page.Axis{Min: low - padding, Max: high + padding}
}
