package analysis

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// hourSource implements [detect.WindowSource] for the stored hours that have a digest.
type hourSource struct {
	ctx     context.Context
	archive archive
	hours   []store.Hour
}

func (s hourSource) Windows() []flow.Window { return (&Range{Hours: s.hours}).listDigestedWindows() }

func (s hourSource) CountFlows(window flow.Window) (int64, error) {
	hour := s.hours[SearchHours(s.hours, window)]
	if !NeedsDetection(hour) {
		return hour.FlowCount, nil
	}
	flowCounts, err := s.archive.decodeDigests(s.ctx, window, func(stored digest.Stored) (int64, error) { return stored.FlowCount(), nil })
	var totalCount int64
	for _, flowCount := range flowCounts {
		totalCount += flowCount
	}
	return totalCount, err
}

func (s hourSource) FindLatestEnd(window flow.Window) (int64, error) {
	ends, err := s.archive.decodeDigests(s.ctx, window, func(stored digest.Stored) (int64, error) { return stored.LatestEnd(), nil })
	return slices.Max(append(ends, 0)), err
}

// FindPeriod returns the period that hours cover, without those of misdated records.
func (a *Analyzer) FindPeriod(ctx context.Context, hours []store.Hour) (detect.Period, error) {
	return detect.FindPeriod(hourSource{ctx, a.archive, hours})
}

// describeMisdatedHours returns a warning about the flows of hours outside period, or "".
func describeMisdatedHours(hours []store.Hour, period detect.Period) string {
	var flowCount int64
	var example flow.Window
	for _, hour := range hours {
		if !period.Contains(hour.Window) {
			flowCount += hour.FlowCount
			example = hour.Window
		}
	}
	if flowCount == 0 {
		return ""
	}
	return fmt.Sprintf("A clock may be wrong: the date of %s is far from the rest, as on %s. "+
		"These were analyzed separately, by the behaviour detectors only.",
		textfmt.FormatCount(flowCount, "flow"), windowStart(example).Format(time.DateOnly))
}

// SelectPeriod returns the hours that have timestamps and lie in period. It aliases hours.
func SelectPeriod(hours []store.Hour, period detect.Period) []store.Hour {
	hours = hours[SearchHours(hours, max(period.First, flow.UntimedWindow+1)):]
	end := slices.IndexFunc(hours, func(hour store.Hour) bool { return hour.Window > period.Last })
	if end < 0 {
		return hours
	}
	return hours[:end]
}
