package console

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/flowsieve/flowsieve/internal/output/page"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

type modelPage struct {
	live.Baseline
	Viewport viewport
	// ActiveModel is nil until the first model is trained.
	ActiveModel *store.Model
	RateChart   chart
}

func (c *Console) buildModelView(r *http.Request, health *Health) (pageView view, err error) {
	var content modelPage
	content.Viewport, err = c.parseViewport(r, health)
	if err != nil {
		return pageView, err
	}
	content.Baseline, err = c.Service.Baseline(r.Context())
	if err != nil {
		return pageView, err
	}
	timeRange := content.Viewport.barRange()
	traffic, err := c.Service.ListTraffic(r.Context(), timeRange.Since, timeRange.Until, timeRange.Step)
	if err != nil {
		return pageView, err
	}
	flaggedRates := sumByPeriod(timeRange, traffic, getFlaggedSample)
	for i, flowCount := range sumByPeriod(timeRange, traffic, getFlowSample) {
		flaggedRates[i] /= max(1, flowCount)
	}
	content.RateChart = newChart("Fraction of flows flagged", "area", "fraction", timeRange, series{
		Name: "Flagged", Color: "accent", Values: flaggedRates,
	})
	if i := slices.IndexFunc(content.Versions, func(version store.Model) bool { return version.Active }); i >= 0 {
		content.ActiveModel = &content.Versions[i]
		targetRates := slices.Repeat([]float64{content.ActiveModel.FPR}, len(flaggedRates))
		content.RateChart.Series = append(content.RateChart.Series, series{
			Name: "Target false-positive rate", Color: "soft", Dashed: true, Values: targetRates,
		})
	}
	return view{Template: "model", Section: "model", Title: "Model", Content: content}, nil
}

// DriftBars returns a bar chart of the features with the most drift, or nil if drift is not yet
// measured.
func (p modelPage) DriftBars() page.Block {
	if len(p.Features) == 0 {
		return nil
	}
	const maxFeatureCount = 10
	var group page.BarGroup
	for _, feature := range p.Features[:min(maxFeatureCount, len(p.Features))] {
		group.Bars = append(group.Bars, page.Bar{
			Name: feature.Feature, Value: feature.Drift, Text: fmt.Sprintf("%.2f", feature.Drift), Color: page.Accent,
		})
	}
	return page.Bars{Groups: []page.BarGroup{group}, Max: 1}
}
