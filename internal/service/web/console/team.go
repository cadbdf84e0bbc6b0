package console

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

type usersPage struct {
	Users        []store.User
	BuiltinAdmin store.User
	Roles        []store.Role
}

func (c *Console) buildUsersView(r *http.Request, _ *Health) (view, error) {
	users, err := c.Service.ListUsers(r.Context())
	return view{Template: "users", Section: "team", Title: "Users", Content: usersPage{users, store.BuiltinAdmin(), store.Roles()}}, err
}

type auditPage struct {
	Rows  []auditRow
	Query store.AuditQuery
	// Subjects lists the first parts of the actions.
	Subjects []string
	// Since and Until are formatted for datetime-local inputs.
	Since, Until string
	// NewestURL and OlderURL are empty on the first and on the last page.
	NewestURL, OlderURL string
}

type auditRow struct {
	store.AuditEntry
	// IncidentURL is set if the target is an incident.
	IncidentURL string
	Fields      []auditField
}

type auditField struct{ Name, Value string }

func (c *Console) buildAuditView(r *http.Request, _ *Health) (view, error) {
	auditQuery, err := query.ParseAudit(r.URL.RawQuery, c.Now())
	err = cmp.Or(err, query.CheckTimeOrder(auditQuery.Since, auditQuery.Until))
	values := r.URL.Query()
	content := auditPage{
		Query: auditQuery, Subjects: []string{"incident", "suppression", "indicators", "rules", "model", "user", "api"},
		Since: formatInputTime(auditQuery.Since), Until: formatInputTime(auditQuery.Until),
	}
	var page store.AuditPage
	if err == nil {
		page, err = c.Service.ListAuditEntries(r.Context(), auditQuery)
	}
	for _, entry := range page.Entries {
		content.Rows = append(content.Rows, newAuditRow(entry))
	}
	if values.Has("before") {
		values.Del("before")
		content.NewestURL = "/audit?" + values.Encode()
	}
	if page.NextBeforeID != 0 {
		values.Set("before", strconv.FormatInt(page.NextBeforeID, 10))
		content.OlderURL = "/audit?" + values.Encode()
	}
	return view{Template: "audit", Section: "team", Title: "Audit log", Content: content}.withError(err, "since", "until")
}

func newAuditRow(entry store.AuditEntry) auditRow {
	row := auditRow{AuditEntry: entry}
	if strings.HasPrefix(entry.Action, "incident.") {
		row.IncidentURL = "/incidents/" + url.PathEscape(entry.Target)
	}
	row.addFields(entry.Details)
	return row
}

// addFields flattens a JSON object, without the fields that repeat a column.
func (r *auditRow) addFields(object json.RawMessage) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(object, &fields) // the store holds only objects
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var text string
		var texts []string
		switch value := fields[name]; {
		case slices.Contains([]string{"id", "time", "user", "action", "created", "removed"}, name):
		case value[0] == '{':
			r.addFields(value)
		case json.Unmarshal(value, &text) == nil:
			r.Fields = append(r.Fields, auditField{name, text})
		case json.Unmarshal(value, &texts) == nil:
			r.Fields = append(r.Fields, auditField{name, strings.Join(texts, ", ")})
		default:
			r.Fields = append(r.Fields, auditField{name, string(value)})
		}
	}
}
