package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

// searchTimeout bounds a request that reads the flow history. It replaces the server's write timeout.
const searchTimeout = 10 * time.Minute

// comparisonDuration is how far before a period the map and the exposed services look to decide what is new.
const comparisonDuration = 7 * day

// minComparisonDuration is the least earlier history that marks traffic as new. With less, nearly all would be.
const minComparisonDuration = time.Hour

// search holds the state that all pages on the flow history share, and runs their queries.
type search struct {
	query.Search
	History history.Status
	// MissingSensors lists the sensors that did not answer one of the queries.
	MissingSensors []string

	service Service
	path    string
	values  url.Values
	// defaultEnd is the end of the newest flow's minute, so that historical logs are visible.
	defaultEnd time.Time
	// earliestFlow is the start of the earliest flow known to be in any history, or zero.
	earliestFlow time.Time
}

// parseSearch parses the period and the parameters in names. The result is usable after an error.
func (c *Console) parseSearch(r *http.Request, health *Health, names ...string) (*search, error) {
	newestTime := slices.MaxFunc([]time.Time{health.History.Newest, health.Newest}, time.Time.Compare)
	s := &search{
		History: health.History, service: c.Service, path: r.URL.EscapedPath(), values: r.URL.Query(),
		earliestFlow: health.History.Oldest,
		defaultEnd:   cmp.Or(newestTime, c.Now()).Truncate(time.Minute).Add(time.Minute),
	}
	var err error
	s.Search, err = query.ParseSearch(r.URL.RawQuery, c.Now(), s.defaultEnd, names...)
	return s, err
}

// allowLongSearch wraps the handler of a request that can outlast the server's write timeout.
func allowLongSearch(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		const responseTimeout = time.Minute
		// A failure leaves the server's shorter timeout in effect.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(searchTimeout + responseTimeout))
		ctx, cancel := context.WithTimeout(r.Context(), searchTimeout)
		defer cancel()
		handler(w, r.WithContext(ctx))
	}
}

// newSearchView returns the view of a page on the flow history. An err that the user can correct
// appears beside its field.
func newSearchView(template, title string, content any, err error) (view, error) {
	if errors.Is(err, aggregate.ErrTooManyGroups) || errors.Is(err, errTooManyPeers) {
		err = query.Error{Parameter: "since", Cause: fmt.Errorf("choose a shorter period: %w", err)}
	}
	pageView := view{Template: template, Section: template, Title: title, Content: content, IsSnapshot: true}
	return pageView.withError(err, "where", "group_by", "since", "until")
}

func (s *search) addMissingSensors(names []string) {
	for _, name := range names {
		s.MissingSensors = appendDistinct(s.MissingSensors, name)
	}
}

// selectFlows returns the query for the flows in the period that match the where parameter.
func (s *search) selectFlows() history.Query {
	return history.Query{Where: s.Where, Since: s.Since, Until: s.Until, IncludesOngoing: true}
}

// groupFlows returns all groups of the flows that overlap [since, until) and match expression, by descending bytes.
func (s *search) groupFlows(ctx context.Context, expression string, since, until time.Time, keyNames ...string) ([]aggregate.Group, error) {
	where, err := filter.Parse(expression, until)
	if err != nil {
		return nil, err
	}
	return s.groupQuery(ctx, history.Query{Where: where, Since: since, Until: until, IncludesOngoing: true}, keyNames...)
}

func (s *search) groupQuery(ctx context.Context, flowQuery history.Query, keyNames ...string) ([]aggregate.Group, error) {
	keys, err := aggregate.ParseKeys(keyNames)
	if err != nil {
		return nil, err
	}
	grouping, err := s.service.GroupFlows(ctx, flowQuery, keys, aggregate.ByBytes, 0)
	if err != nil {
		return nil, err
	}
	s.addMissingSensors(grouping.MissingSensors)
	for _, group := range grouping.Groups { // a sensor's history can start before this server's
		start := time.Unix(0, group.FirstSeen)
		if s.earliestFlow.IsZero() || start.Before(s.earliestFlow) {
			s.earliestFlow = start
		}
	}
	return grouping.Groups, nil
}

// HasEarlierFlows reports whether enough history precedes the period to identify new traffic.
func (s *search) HasEarlierFlows() bool {
	return !s.earliestFlow.IsZero() && s.Since.Sub(s.earliestFlow) >= minComparisonDuration
}

// ComparisonStart returns the start of the time before the period that edges and services are compared with.
func (s *search) ComparisonStart() time.Time {
	return slices.MaxFunc([]time.Time{s.earliestFlow, s.Since.Add(-comparisonDuration)}, time.Time.Compare)
}

// Parameter returns the value of the query parameter called name.
func (s *search) Parameter(name string) string { return strings.Join(s.values[name], ",") }

// FormatBound returns the value of the datetime-local input for the parameter called name.
func (s *search) FormatBound(name string, parsedTime time.Time) string {
	if _, err := time.Parse(inputTimeLayout, s.Parameter(name)); err == nil {
		return s.Parameter(name) // an error in another parameter can leave this one unparsed
	}
	return formatInputTime(parsedTime)
}

// BuildURL returns the URL of this page's first rows, with a fixed period and with changes applied.
// The changes are alternating parameter names and values; an empty value removes the parameter.
func (s *search) BuildURL(changes ...string) string {
	values := maps.Clone(s.values)
	delete(values, "offset")
	delete(values, "cursor")
	return s.formatURL(s.path, values, changes)
}

// BuildLink returns the URL of the page at path for the same period, with alternating parameter names and values.
func (s *search) BuildLink(path string, parameters ...string) string {
	return s.formatURL(path, url.Values{}, parameters)
}

func (s *search) formatURL(path string, values url.Values, changes []string) string {
	values.Set("since", formatURLTime(s.Since))
	values.Set("until", formatURLTime(s.Until))
	applyChanges(values, changes)
	return path + "?" + values.Encode()
}

// formatURLTime formats timestamp in UTC, with seconds only if it has any.
func formatURLTime(timestamp time.Time) string {
	return strings.TrimSuffix(timestamp.UTC().Format("2006-01-02T15:04:05"), ":00")
}

// Presets returns links to the standard periods that end at the newest flow.
func (s *search) Presets() []option {
	var presets []option
	for _, period := range chartPeriods {
		since := s.defaultEnd.Add(-period.duration)
		presetURL := s.BuildURL("since", formatURLTime(since), "until", formatURLTime(s.defaultEnd))
		presets = append(presets, option{presetURL, period.Name, s.Since.Equal(since) && s.Until.Equal(s.defaultEnd)})
	}
	return presets
}

// BuildTabs returns a link for each of choices, which are alternating values and labels of the parameter called name.
func (s *search) BuildTabs(name string, choices ...string) []option {
	var tabs []option
	for choice := range slices.Chunk(choices, 2) {
		tabs = append(tabs, option{s.BuildURL(name, choice[0]), choice[1], s.Parameter(name) == choice[0]})
	}
	return tabs
}

// pagination describes one page of a table. A URL is empty if there is no such page.
type pagination struct {
	FirstPosition, LastPosition, Total int
	PreviousURL, NextURL               string
}

const rowsPerPage = 100

// selectPage returns the rows at the search's offset.
func selectPage[T any](s *search, rows []T) ([]T, pagination) {
	start := min(s.Offset, len(rows))
	end := min(start+rowsPerPage, len(rows))
	pages := pagination{FirstPosition: start + 1, LastPosition: end, Total: len(rows)}
	if start > 0 {
		pages.PreviousURL = s.BuildURL("offset", strconv.Itoa(max(0, start-rowsPerPage)))
	}
	if end < len(rows) {
		pages.NextURL = s.BuildURL("offset", strconv.Itoa(end))
	}
	return rows[start:end], pages
}

func compareTrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
