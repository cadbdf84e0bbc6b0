package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/output/page"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

const day = 24 * time.Hour

// chartPeriod is a selectable chart duration, with the step sizes of line and bar charts.
type chartPeriod struct {
	Name                        string
	duration, lineStep, barStep time.Duration
}

var chartPeriods = []chartPeriod{
	{"1h", time.Hour, time.Minute, 2 * time.Minute},
	{"24h", day, 10 * time.Minute, time.Hour},
	{"7d", 7 * day, time.Hour, 6 * time.Hour},
	{"30d", 30 * day, 4 * time.Hour, day},
}

// viewport is the selected chartPeriod. It ends at the newest event time, not the wall-clock
// time, so that historical logs are visible.
type viewport struct {
	chartPeriod
	End time.Time
}

// Periods returns the selectable periods.
func (viewport) Periods() []chartPeriod { return chartPeriods }

func (v viewport) lineRange() query.TimeRange {
	return query.NewRangeEndingAt(v.End, v.duration, v.lineStep)
}
func (v viewport) barRange() query.TimeRange {
	return query.NewRangeEndingAt(v.End, v.duration, v.barStep)
}

func (c *Console) parseViewport(r *http.Request, health *Health) (viewport, error) {
	name, err := query.ParseChoice(r.URL.RawQuery, "period", "24h", "1h", "7d", "30d")
	if err != nil {
		return viewport{}, err
	}
	periodIndex := slices.IndexFunc(chartPeriods, func(period chartPeriod) bool { return period.Name == name })
	return viewport{chartPeriods[periodIndex], cmp.Or(health.Newest, c.Now())}, nil
}

type overviewPage struct {
	Viewport viewport
	// Active lists the most severe incidents that are not closed. Closed lists the most severe
	// closed incidents in the period.
	Active, Closed []incidentEntry
	SequenceBlocks []page.Block
	// HasMoreSequences is set if SequenceBlocks lacks an active sequence.
	HasMoreSequences bool

	Total                                    store.Traffic
	FlowChart, ByteChart, IncidentStartChart chart
}

// severityCount counts the incidents of one severity that are not closed.
type severityCount struct {
	Severity                         finding.Severity
	IncidentCount, AcknowledgedCount int
}

// activeStatuses lists the statuses of incidents that are not closed.
var activeStatuses = []store.Status{store.StatusOpen, store.StatusAcknowledged}

func sumBySeverity(counts []store.IncidentCount) []severityCount {
	var sums []severityCount
	for _, severity := range severitiesDescending {
		sums = append(sums, severityCount{Severity: severity})
	}
	for _, count := range counts {
		sum := &sums[slices.Index(severitiesDescending, count.Severity)]
		sum.IncidentCount += count.Incidents
		if count.Status == store.StatusAcknowledged {
			sum.AcknowledgedCount = count.Incidents
		}
	}
	return sums
}

func (c *Console) buildOverview(r *http.Request, health *Health) (pageView view, err error) {
	var content overviewPage
	content.Viewport, err = c.parseViewport(r, health)
	if err != nil {
		return pageView, err
	}
	if err := c.addIncidents(r.Context(), &content); err != nil {
		return pageView, err
	}
	if err := c.addActiveSequences(r.Context(), &content); err != nil {
		return pageView, err
	}
	if err := c.addCharts(r.Context(), &content); err != nil {
		return pageView, err
	}
	return view{Template: "overview", Section: "overview", Title: "Overview", Content: content}, nil
}

func (c *Console) addIncidents(ctx context.Context, content *overviewPage) error {
	const maxIncidentCount = 6
	page, err := c.Service.QueryIncidents(ctx, store.Query{Statuses: activeStatuses, Limit: maxIncidentCount})
	content.Active = newIncidentEntries(page)
	if err != nil || len(content.Active) == maxIncidentCount {
		return err
	}
	page, err = c.Service.QueryIncidents(ctx, store.Query{
		Statuses: []store.Status{store.StatusClosed}, Since: content.Viewport.lineRange().Since,
		Limit: maxIncidentCount - len(content.Active),
	})
	content.Closed = newIncidentEntries(page)
	return err
}

func (c *Console) addCharts(ctx context.Context, content *overviewPage) error {
	lineRange := content.Viewport.lineRange()
	barRange := content.Viewport.barRange()
	traffic, err := c.Service.ListTraffic(ctx, lineRange.Since, lineRange.Until, lineRange.Step)
	if err != nil {
		return err
	}
	for _, traffic := range traffic {
		content.Total.Flows += traffic.Flows
		content.Total.Bytes += traffic.Bytes
	}
	content.FlowChart = newChart("Flows per "+formatStep(lineRange.Step), "area", "count", lineRange,
		series{Name: "Flows", Color: "accent", Values: sumByPeriod(lineRange, traffic, getFlowSample)},
		series{Name: "Flagged", Color: "high", Values: sumByPeriod(lineRange, traffic, getFlaggedSample)})
	content.FlowChart.Link = "/incidents"
	content.ByteChart = newChart("Bytes per "+formatStep(lineRange.Step), "area", "bytes", lineRange, series{
		Name: "Bytes", Color: "hue2", Values: sumByPeriod(lineRange, traffic, getByteSample),
	})

	startCounts, err := c.Service.CountIncidentsByPeriod(ctx,
		store.Query{Since: barRange.Since, Until: barRange.Until, ByStartTime: true}, barRange.Step)
	content.IncidentStartChart = newIncidentStartChart(barRange, startCounts)
	return err
}
