package store

import (
	"cmp"
	"context"
	"net/netip"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
)

// Query selects the incidents that satisfy every condition that is set. A list matches if any of
// its values does.
type Query struct {
	Statuses   []Status
	Severities []finding.Severity
	Kinds      []finding.Kind
	Verdicts   []Verdict
	Activities []Activity
	// Assignees lists user names, where "" selects unassigned incidents.
	Assignees []string
	// Host is an address or prefix that contains any source or target.
	Host netip.Prefix
	// HostName is the name, workload or instance of a listed host, ignoring ASCII case.
	HostName string
	// Text holds words that must all occur, case-insensitively, in the ID, summary, kind, class,
	// technique, addresses or host names. A word that is an address must equal a source or target.
	Text string
	// Since and Until select incidents that overlap [Since, Until) in event time.
	Since, Until time.Time
	// ByStartTime restricts them to those that start in that range.
	ByStartTime bool
	// Suppressed selects suppressed incidents instead of unsuppressed ones.
	Suppressed bool
	// Withdrawn selects withdrawn incidents instead of the others.
	Withdrawn bool

	// NewestFirst sorts by time instead of by severity.
	NewestFirst bool
	// Limit is DefaultLimit if 0, and at most MaxLimit.
	Offset, Limit int
}

// Page size limits.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// Page is one page of query results. Total counts all matching incidents.
type Page struct {
	Incidents []Incident
	Total     int
}

// sqlFilter is the FROM and WHERE clauses of a statement, with their arguments.
type sqlFilter struct {
	sql  string
	args []any
}

func (f *sqlFilter) addCondition(condition string, args ...any) {
	f.sql = f.sql + " AND " + condition
	f.args = append(f.args, args...)
}

func addInCondition[T any](filter *sqlFilter, column string, values []T) {
	if len(values) > 0 {
		filter.addCondition(column + " IN (?" + strings.Repeat(", ?", len(values)-1) + ")")
		for _, value := range values {
			filter.args = append(filter.args, value)
		}
	}
}

// addNetworkCondition requires a source or target in network.
func (f *sqlFilter) addNetworkCondition(network netip.Prefix) {
	first := network.Masked().Addr().As16()
	last := first
	for bit := range network.Addr().BitLen() - network.Bits() {
		last[15-bit/8] |= 1 << (bit % 8)
	}
	f.addCondition("n IN (SELECT n FROM parties WHERE address BETWEEN ? AND ?)", first[:], last[:])
}

func (q *Query) buildFilter() sqlFilter {
	// The unary plus makes the query planner use one of the two covering indexes.
	filter := sqlFilter{sql: " FROM incidents WHERE withdrawn = ?", args: []any{q.Withdrawn}}
	filter.addCondition("(suppression != 0) = ?", q.Suppressed)
	addInCondition(&filter, "+status", q.Statuses)
	addInCondition(&filter, "severity", q.Severities)
	addInCondition(&filter, "kind", q.Kinds)
	addInCondition(&filter, "verdict", q.Verdicts)
	addInCondition(&filter, "activity", q.Activities)
	addInCondition(&filter, "assignee", q.Assignees)
	if !q.Since.IsZero() {
		filter.addCondition("last_seen >= ?", toUnixNanos(q.Since))
	}
	if !q.Since.IsZero() && q.ByStartTime {
		filter.addCondition("first_seen >= ?", toUnixNanos(q.Since))
	}
	if !q.Until.IsZero() {
		filter.addCondition("first_seen < ?", toUnixNanos(q.Until))
	}
	if q.Host.IsValid() {
		filter.addNetworkCondition(q.Host)
	}
	if q.HostName != "" {
		// The first condition avoids decoding most bodies.
		filter.addCondition(`instr(words, ?) AND EXISTS (SELECT 1 FROM bodies, json_each(CAST(body AS TEXT), '$.hosts')
			WHERE bodies.n = incidents.n AND ? COLLATE NOCASE IN (value ->> 'name', value ->> 'workload', value ->> 'instance'))`,
			strings.ToLower(q.HostName), q.HostName)
	}
	const maxWordCount = 16
	words := strings.Fields(strings.ToLower(q.Text))
	for _, word := range words[:min(len(words), maxWordCount)] {
		if address, err := netip.ParseAddr(word); err == nil {
			filter.addNetworkCondition(netip.PrefixFrom(address, address.BitLen()))
		} else {
			filter.addCondition("instr(words, ?)", word)
		}
	}
	if q.Host.IsValid() || q.HostName != "" || len(words) > 0 {
		filter.sql = strings.Replace(filter.sql, "incidents", "incidents NOT INDEXED", 1) // no index covers these conditions
	}
	return filter
}

func (q *Query) buildOrder() string {
	const tieBreakers = ", first_seen DESC, status DESC, kind DESC, suppression DESC, verdict DESC, n DESC"
	if q.NewestFirst {
		return " ORDER BY last_seen DESC, severity DESC" + tieBreakers
	}
	return " ORDER BY severity DESC, last_seen DESC" + tieBreakers
}

// PageSize returns the effective value of Limit.
func (q *Query) PageSize() int { return min(cmp.Or(max(0, q.Limit), DefaultLimit), MaxLimit) }

// ListIncidentRows returns the row numbers of all incidents that match query, in its order. An
// incident keeps its row number while it exists.
func (r Reader) ListIncidentRows(ctx context.Context, query Query) (rows []int64, err error) {
	filter := query.buildFilter()
	statement := "SELECT json_group_array(n) FROM (SELECT n" + filter.sql + query.buildOrder() + ")"
	err = r.queryRow(ctx, statement, filter.args, jsonColumn{&rows})
	return rows, err
}

// GetIncidentsByRow returns the incidents in rows that still exist, in the same order.
func (r Reader) GetIncidentsByRow(ctx context.Context, rows []int64) ([]Incident, error) {
	return queryRows(ctx, r, incidentColumns, `SELECT body, suppression FROM json_each(?) AS requested
		CROSS JOIN incidents ON incidents.n = requested.value JOIN bodies USING (n) ORDER BY requested.key`, jsonColumn{rows})
}

// QueryIncidents returns a page of the incidents that match query.
func (r Reader) QueryIncidents(ctx context.Context, query Query) (page Page, err error) {
	filter := query.buildFilter()
	if err := r.queryRow(ctx, "SELECT count(*)"+filter.sql, filter.args, &page.Total); err != nil || query.Offset >= page.Total {
		return page, err
	}
	order := query.buildOrder()
	page.Incidents, err = queryRows(
		ctx,
		r,
		incidentColumns,
		"SELECT body, suppression FROM (SELECT n"+filter.sql+order+" LIMIT ? OFFSET ?) CROSS JOIN incidents USING (n) JOIN bodies USING (n)"+order,
		append(filter.args, query.PageSize(), query.Offset)...)
	return page, err
}

// IncidentCount is the number of incidents with one severity and status.
type IncidentCount struct {
	Severity  finding.Severity `json:"severity"`
	Status    Status           `json:"status"`
	Incidents int              `json:"incidents"`
}

// CountIncidents counts the incidents that match query. Zero counts are omitted.
func (r Reader) CountIncidents(ctx context.Context, query Query) ([]IncidentCount, error) {
	type row struct {
		severity finding.Severity
		byStatus [3]int
	}
	filter := query.buildFilter()
	var counts []IncidentCount
	err := forEachRow(ctx, r, func(record *row) []any {
		return []any{&record.severity, &record.byStatus[0], &record.byStatus[1], &record.byStatus[2]}
	}, func(record *row) error {
		for i, status := range []Status{StatusOpen, StatusAcknowledged, StatusClosed} {
			if record.byStatus[i] > 0 {
				counts = append(counts, IncidentCount{record.severity, status, record.byStatus[i]})
			}
		}
		return nil
	}, "SELECT severity, sum(status = 'open'), sum(status = 'acknowledged'), sum(status = 'closed')"+filter.sql+" GROUP BY severity", filter.args...)
	return counts, err
}

// PeriodCount is the number of incidents of one severity that started in one period.
type PeriodCount struct {
	Start     time.Time        `json:"start"`
	Severity  finding.Severity `json:"severity"`
	Incidents int              `json:"incidents"`
}

// CountIncidentsByPeriod counts the incidents that match query by the epoch-aligned period of
// their start, or of query.Since if they started earlier. Zero counts are omitted.
func (r Reader) CountIncidentsByPeriod(ctx context.Context, query Query, step time.Duration) ([]PeriodCount, error) {
	filter := query.buildFilter()
	filter.addCondition("first_seen != 0")
	return queryRows(ctx, r, func(count *PeriodCount) []any {
		return []any{timeColumn{&count.Start}, &count.Severity, &count.Incidents}
	},
		"SELECT max(first_seen, ?) / ? * ? AS start, severity, count(*)"+filter.sql+" GROUP BY start, severity",
		append([]any{toUnixNanos(query.Since), max(1, step), max(1, step)}, filter.args...)...)
}
