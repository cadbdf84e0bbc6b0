package query

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
)

// TimeRange is a range of event time, divided into periods that are aligned to the Unix epoch.
type TimeRange struct {
	// Since and Until are multiples of Step, which is a whole number of minutes.
	Since, Until time.Time
	Step         time.Duration
}

// maxPeriodCount allows one week at one-minute resolution.
const maxPeriodCount = 7 * 24 * 60

// NewRangeEndingAt returns the range of the given duration whose last period contains timestamp.
func NewRangeEndingAt(timestamp time.Time, duration, step time.Duration) TimeRange {
	until := truncateToStep(timestamp, step).Add(step)
	return TimeRange{until.Add(-duration), until, step}
}

// truncateToStep rounds timestamp down to a multiple of step. Unlike [time.Time.Truncate], it
// counts from the Unix epoch, as the store does.
func truncateToStep(timestamp time.Time, step time.Duration) time.Time {
	stepSeconds := int64(step / time.Second)
	return time.Unix(timestamp.Unix()/stepSeconds*stepSeconds, 0).UTC()
}

// PeriodCount returns the number of periods in the range.
func (r TimeRange) PeriodCount() int { return int(r.Until.Sub(r.Since) / r.Step) }

// PeriodIndex returns the index of the period that contains timestamp, and whether timestamp is
// in the range.
func (r TimeRange) PeriodIndex(timestamp time.Time) (index int, ok bool) {
	return int(timestamp.Sub(r.Since) / r.Step), !timestamp.Before(r.Since) && timestamp.Before(r.Until)
}

// ParseTraffic parses the since, until and step parameters, and extends the range to whole
// periods. The default is the 24 hours up to newest, in one-hour steps.
func ParseTraffic(rawQuery string, now, newestTime time.Time) (TimeRange, error) {
	timeRange := TimeRange{Step: time.Hour}
	err := parameterParsers{
		"since": newTimeParser(&timeRange.Since, now),
		"until": newTimeParser(&timeRange.Until, now),
		"step": func(text string) (err error) {
			timeRange.Step, err = configfile.ParseDuration(text)
			if err != nil || timeRange.Step <= 0 || timeRange.Step%time.Minute != 0 {
				return fmt.Errorf("%.60q is not a whole number of minutes, such as 5m, 1h or 1d", text)
			}
			return nil
		},
	}.parseQuery(rawQuery)
	if err != nil {
		return timeRange, err
	}
	endTime := now
	if !timeRange.Until.IsZero() {
		endTime = timeRange.Until.Add(-time.Nanosecond)
	} else if timeRange.Since.IsZero() {
		endTime = cmp.Or(newestTime, now)
	}
	defaultRange := NewRangeEndingAt(endTime, 24*time.Hour, timeRange.Step)
	timeRange.Since = truncateToStep(cmp.Or(timeRange.Since, defaultRange.Since), timeRange.Step)
	timeRange.Until = defaultRange.Until
	switch {
	case !timeRange.Since.Before(timeRange.Until):
		return timeRange, Error{Cause: errors.New("since must be before until")}
	case timeRange.PeriodCount() > maxPeriodCount:
		return timeRange, Error{Cause: fmt.Errorf("the range exceeds %d periods: use a longer step or a shorter range", maxPeriodCount)}
	}
	return timeRange, nil
}

// CheckTimeOrder returns an [Error] if since is after until. A zero until is unbounded.
func CheckTimeOrder(since, until time.Time) error {
	if !until.IsZero() && since.After(until) {
		return Error{"until", errors.New("the end is before the start")}
	}
	return nil
}
