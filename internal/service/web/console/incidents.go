package console

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/output/report"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

const pageSize = 50

// inputTimeLayout is the format of a datetime-local input.
const inputTimeLayout = "2006-01-02T15:04"

// incidentEntry is a stored incident with its formatting methods.
type incidentEntry struct {
	report.View
	Stored *store.Incident
}

func newIncidentEntry(inc *store.Incident) incidentEntry {
	return incidentEntry{report.View{Incident: &inc.Incident}, inc}
}

func newIncidentEntries(page store.Page) []incidentEntry {
	entries := make([]incidentEntry, len(page.Incidents))
	for i := range entries {
		entries[i] = newIncidentEntry(&page.Incidents[i])
	}
	return entries
}

// incidentList is one page of incidents, with the query that selected them.
type incidentList struct {
	Entries []incidentEntry
	Total   int
	query   store.Query
	values  url.Values
}

func (c *Console) buildIncidentListView(r *http.Request, _ *Health) (view, error) {
	incidentQuery, err := query.ParseIncidents(r.URL.RawQuery, c.Now())
	err = cmp.Or(err, query.CheckTimeOrder(incidentQuery.Since, incidentQuery.Until))
	incidentQuery.Limit = cmp.Or(incidentQuery.Limit, pageSize)
	var page store.Page
	if err == nil {
		page, err = c.Service.QueryIncidents(r.Context(), incidentQuery)
	}
	return view{
		Template: "incidents", Section: "incidents", Title: "Incidents",
		Content: incidentList{newIncidentEntries(page), page.Total, incidentQuery, r.URL.Query()},
	}.withError(err, "host", "since", "until")
}

// Parameter returns the comma-separated values of the query parameter called name.
func (l incidentList) Parameter(name string) string { return strings.Join(l.values[name], ",") }

// Since returns the start of the time filter, formatted for a datetime-local input.
func (l incidentList) Since() string {
	return cmp.Or(formatInputTime(l.query.Since), l.Parameter("since"))
}

// Until returns the end of the time filter, formatted for a datetime-local input.
func (l incidentList) Until() string {
	return cmp.Or(formatInputTime(l.query.Until), l.Parameter("until"))
}

func formatInputTime(timestamp time.Time) string {
	if timestamp.IsZero() {
		return ""
	}
	return timestamp.UTC().Format(inputTimeLayout)
}

// FirstPosition returns the 1-based position of the page's first entry among all matches.
func (l incidentList) FirstPosition() int { return l.query.Offset + 1 }

// LastPosition returns the 1-based position of the page's last entry among all matches.
func (l incidentList) LastPosition() int { return l.query.Offset + len(l.Entries) }

// PreviousURL returns the URL of the previous page, or "" on the first page.
func (l incidentList) PreviousURL() string {
	if l.query.Offset == 0 {
		return ""
	}
	return l.buildURL("offset", strconv.Itoa(max(0, min(l.query.Offset, l.Total)-l.query.Limit)))
}

// NextURL returns the URL of the next page, or "" on the last page.
func (l incidentList) NextURL() string {
	if l.LastPosition() >= l.Total {
		return ""
	}
	return l.buildURL("offset", strconv.Itoa(l.LastPosition()))
}

// buildURL returns the URL of the first page with changes applied. The changes are alternating
// parameter names and values; an empty value removes the parameter.
func (l incidentList) buildURL(changes ...string) string {
	values := maps.Clone(l.values)
	delete(values, "offset")
	applyChanges(values, changes)
	return strings.TrimSuffix("/incidents?"+values.Encode(), "?")
}

func applyChanges(values url.Values, changes []string) {
	for change := range slices.Chunk(changes, 2) {
		values.Set(change[0], change[1])
		if change[1] == "" {
			delete(values, change[0])
		}
	}
}

// UnfilteredURL returns the URL of the current tab without filters, or "" if no filter is set.
func (l incidentList) UnfilteredURL() string {
	unfilteredURL := l.buildURL("q", "", "host", "", "severity", "", "kind", "", "verdict", "", "activity", "", "since", "", "until", "",
		"time", "")
	if unfilteredURL == l.buildURL() {
		return ""
	}
	return unfilteredURL
}

// option is one entry of a menu or a tab bar.
type option struct {
	Value, Label string
	Selected     bool
}

// Tabs returns the status tabs. The Value of each is a URL.
func (l incidentList) Tabs() []option {
	var tabs []option
	for _, tab := range []struct{ label, status, suppressed string }{
		{"Active", "open,acknowledged", ""}, {"Untriaged", "open", ""}, {"Closed", "closed", ""}, {"All", "", ""}, {"Suppressed", "", "true"},
	} {
		isSelected := l.Parameter("status") == tab.status && l.query.Suppressed == (tab.suppressed != "")
		tabs = append(tabs, option{l.buildURL("status", tab.status, "suppressed", tab.suppressed), tab.label, isSelected})
	}
	return tabs
}

// menu is a select element for one query parameter.
type menu struct {
	Name, Label string
	Options     []option
}

// Menus returns the filters that have a fixed set of common values. userName is the current user's.
func (l incidentList) Menus(userName string) []menu {
	kinds := []string{"", "Any kind"}
	for _, kind := range detect.Kinds() {
		kinds = append(kinds, string(kind), report.FormatKind(kind))
	}
	return []menu{
		l.buildMenu("severity", "Severity", "", "Any severity", "critical", "Critical", "high,critical", "High and above",
			"medium,high,critical", "Medium and above", "high", "High only", "medium", "Medium only", "low", "Low only"),
		l.buildMenu("kind", "Kind", kinds...),
		l.buildMenu("verdict", "Verdict", "", "Any verdict", "confirmed", "Confirmed", "benign", "Benign"),
		l.buildMenu("activity", "Activity", "", "Any activity", "ongoing", "Ongoing", "ended", "Ended"),
		l.buildMenu("assignee", "Assignee", "", "Any assignee", userName, "Assigned to me", "-", "Unassigned"),
		l.buildMenu("sort", "Order", "", "Most severe first", "newest", "Newest first"),
	}
}

// buildMenu returns a menu of choices, which are alternating values and labels. It adds the
// current value of the parameter if that is not among them.
func (l incidentList) buildMenu(name, label string, choices ...string) menu {
	filterMenu := menu{Name: name, Label: label}
	current := l.Parameter(name)
	for choice := range slices.Chunk(choices, 2) {
		filterMenu.Options = append(filterMenu.Options, option{choice[0], choice[1], choice[0] == current})
	}
	if !slices.ContainsFunc(filterMenu.Options, func(item option) bool { return item.Selected }) {
		filterMenu.Options = append(filterMenu.Options, option{current, textfmt.Capitalize(current), true})
	}
	return filterMenu
}
