package query

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

// Search holds the parameters of a console page that reads the flow history.
type Search struct {
	Where *filter.Filter
	Keys  []*column.Column
	Order aggregate.Order
	// Since and Until are never zero.
	Since, Until time.Time
	Cursor       string
	Offset       int
	// Show names the subset of rows to list. Its values depend on the page.
	Show string
}

const (
	defaultSearchDuration = 24 * time.Hour
	// maxSearchDuration is far above any retention, and keeps durations from overflowing.
	maxSearchDuration = 100 * 365 * 24 * time.Hour
)

// ParseSearch parses since, until and the parameters in names. The period ends at defaultEnd and
// lasts 24 hours, unless they set it. After an error, the period is still usable.
func ParseSearch(rawQuery string, now, defaultEnd time.Time, names ...string) (Search, error) {
	search := Search{Order: aggregate.ByBytes}
	parsers := parameterParsers{
		"where": func(text string) (err error) {
			search.Where, err = filter.Parse(text, now)
			return err
		},
		"group_by": func(text string) (err error) {
			isSeparator := func(char rune) bool { return char == ',' || char == ' ' }
			search.Keys, err = aggregate.ParseKeys(strings.FieldsFunc(text, isSeparator))
			return err
		},
		"sort": func(text string) (err error) {
			search.Order, err = aggregate.ParseOrder(text)
			return err
		},
		"cursor": newStringParser(&search.Cursor),
		"offset": newIntParser(&search.Offset, 0, math.MaxInt32),
		"show":   newStringParser(&search.Show),
	}
	maps.DeleteFunc(parsers, func(name string, _ func(string) error) bool { return !slices.Contains(names, name) })
	parsers["since"] = newTimeParser(&search.Since, now)
	parsers["until"] = newTimeParser(&search.Until, now)
	err := parsers.parseQuery(rawQuery)
	if search.Since.After(defaultEnd) {
		defaultEnd = search.Since.Add(defaultSearchDuration)
	}
	search.Until = cmp.Or(search.Until, defaultEnd)
	search.Since = cmp.Or(search.Since, search.Until.Add(-defaultSearchDuration))
	if err == nil && search.Until.Sub(search.Since) > maxSearchDuration {
		err = Error{"since", errors.New("the period is longer than 100 years")}
	}
	return search, cmp.Or(err, CheckTimeOrder(search.Since, search.Until))
}

// ChartRange returns the period of s, extended to at most about 100 whole steps.
func (s Search) ChartRange() TimeRange {
	const maxStepCount, day = 100, 24 * time.Hour
	minStep := s.Until.Sub(s.Since) / maxStepCount
	step := minStep.Truncate(day) + day
	steps := []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 3 * time.Hour, 12 * time.Hour}
	if index, _ := slices.BinarySearch(steps, minStep); index < len(steps) {
		step = steps[index]
	}
	since := truncateToStep(s.Since, step)
	stepCount := max(1, (s.Until.Sub(since)+step-1)/step)
	return TimeRange{since, since.Add(stepCount * step), step}
}
