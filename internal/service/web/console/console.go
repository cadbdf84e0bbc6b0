// Package console renders the pages of the web console.
//
// Page handlers are read-only. Forms submit changes to the API, and a script reloads the page
// content on each API event. All assets are embedded in the binary. The caller is responsible
// for authentication.
package console

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/output/contain"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/matching"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/auth"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

// Service is the subset of [live.Service] that the pages read.
type Service interface {
	QueryIncidents(context.Context, store.Query) (store.Page, error)
	CountIncidents(context.Context, store.Query) ([]store.IncidentCount, error)
	CountIncidentsByPeriod(ctx context.Context, incidentQuery store.Query, step time.Duration) ([]store.PeriodCount, error)
	GetIncident(ctx context.Context, id string) (*store.Incident, error)
	DraftContainment(context.Context, *store.Incident, []contain.Platform) ([]*contain.Draft, error)
	GetSequence(ctx context.Context, id string) (*store.Sequence, error)
	ListSequences(ctx context.Context, limit int) ([]store.Sequence, error)
	Flows(ctx context.Context, id string) ([]flow.Flow, *flow.Names, error)
	ListTraffic(ctx context.Context, from, to time.Time, step time.Duration) ([]store.Traffic, error)
	Host(context.Context, netip.Addr) (*live.Host, error)
	ListUsers(context.Context) ([]store.User, error)
	ListAuditEntries(context.Context, store.AuditQuery) (store.AuditPage, error)
	Baseline(context.Context) (live.Baseline, error)
	Home() flow.HomeNetworks
	DescribeAddress(host flow.Host, recorded flow.Asset) inventory.Entry
	SearchFlows(ctx context.Context, flowQuery history.Query, limit int, cursor string) (*history.Page, error)
	GroupFlows(ctx context.Context, flowQuery history.Query, keys []*column.Column, order aggregate.Order, limit int) (*history.Grouping, error)
	VisitFlows(ctx context.Context, flowQuery history.Query, names *flow.Names, visit func(*flow.Batch) error) (missingSensors []string, err error)
	ListSignatureFiles(finding.Kind) []matching.File
	ListRemovedSuppressions(context.Context) ([]store.Suppression, error)
	ListSuppressions(context.Context) ([]store.Suppression, error)
}

// Console serves the pages and their assets.
type Console struct {
	Service Service
	Health  func() Health
	// HandleError writes the response for a page that could not be rendered.
	HandleError func(http.ResponseWriter, *http.Request, error)
	Now         func() time.Time
	Version     string
	// Label, if set, is displayed on every page to identify the deployment.
	Label string
}

// view holds the page-specific template data.
type view struct {
	// Template is the template's file name without the extension. Section is the active navigation
	// entry.
	Template, Section string
	Title             string
	// Content is the data for the page's main template.
	Content any
	// IsSnapshot disables the automatic refresh of a page that is expensive to render.
	IsSnapshot bool
	// FieldError, if set, is the invalid parameter that the page shows instead of its result.
	FieldError *query.Error
}

func (v view) getStatus() int {
	if v.FieldError != nil {
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// FormatError returns the message to show beside the field for parameter, or "" if it is valid.
func (v view) FormatError(parameter string) string {
	if v.FieldError == nil || v.FieldError.Parameter != parameter {
		return ""
	}
	return textfmt.Capitalize(v.FieldError.Cause.Error())
}

// withError returns v with err as its FieldError if err concerns one of fieldNames, and otherwise err.
func (v view) withError(err error, fieldNames ...string) (view, error) {
	queryError, ok := errors.AsType[query.Error](err)
	if !ok || !slices.Contains(fieldNames, queryError.Parameter) {
		return v, err
	}
	v.FieldError = &queryError
	return v, nil
}

// layoutData is the root template data of every page.
type layoutData struct {
	view
	Health Health
	// ActiveCounts counts the incidents that are not closed, in descending order of severity.
	ActiveCounts   []severityCount
	Now            time.Time
	Version, Label string
	User           store.User
}

// viewBuilder returns the view for a request.
type viewBuilder func(*http.Request, *Health) (view, error)

// RegisterRoutes registers the page and asset handlers on mux.
func (c *Console) RegisterRoutes(mux *http.ServeMux) {
	for pattern, buildView := range map[string]viewBuilder{
		"/{$}":            c.buildOverview,
		"/incidents":      c.buildIncidentListView,
		"/incidents/{id}": c.buildIncidentView,
		"/sequences":      c.buildSequenceListView,
		"/users":          c.buildUsersView,
		"/audit":          c.buildAuditView,
		"/inputs":         c.buildInputsView,
		"/model":          c.buildModelView,
		"/suppressions":   c.buildSuppressionsView,
		"/indicators":     c.buildIndicatorsView,
		"/rules":          c.buildRulesView,
	} {
		mux.HandleFunc("GET "+pattern, c.newPageHandler(buildView))
	}
	for pattern, handler := range map[string]http.HandlerFunc{
		"/explore":               c.newPageHandler(c.buildExploreView),
		"/explore/csv":           c.newHandler(c.serveDownload),
		"/explore/values":        c.newHandler(c.serveCompletions),
		"/exposure":              c.newPageHandler(c.buildExposureView),
		"/hosts/{address}":       c.newPageHandler(c.buildHostView),
		"/incidents/{id}/drafts": c.newPageHandler(c.buildContainView),
		"/map":                   c.newPageHandler(c.buildMapView),
	} {
		mux.HandleFunc("GET "+pattern, allowLongSearch(handler))
	}
	mux.HandleFunc("GET /sequences/{id}", c.newHandler(c.serveSequence))
	mux.HandleFunc("GET /assets/{edition}/{name}", serveAsset)
}

// newHandler adapts serve, which writes a response or returns an error without writing anything.
func (c *Console) newHandler(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			c.HandleError(w, r, err)
		}
	}
}

func (c *Console) newPageHandler(buildView viewBuilder) http.HandlerFunc {
	return c.newHandler(func(w http.ResponseWriter, r *http.Request) error { return c.writePage(w, r, buildView) })
}

func (c *Console) writePage(w http.ResponseWriter, r *http.Request, buildView viewBuilder) error {
	data, err := c.buildLayoutData(r, buildView)
	if err != nil {
		return err
	}
	return renderPage(w, data.getStatus(), data.Template, data)
}

func (c *Console) buildLayoutData(r *http.Request, buildView viewBuilder) (data layoutData, err error) {
	data = layoutData{Health: c.Health(), Now: c.Now(), Version: c.Version, Label: c.Label, User: auth.GetUser(r)}
	data.view, err = buildView(r, &data.Health)
	if err != nil {
		return data, err
	}
	counts, err := c.Service.CountIncidents(r.Context(), store.Query{Statuses: activeStatuses})
	data.ActiveCounts = sumBySeverity(counts)
	return data, err
}

// IsAdmin reports whether the user is an administrator.
func (d layoutData) IsAdmin() bool { return d.User.Role.Includes(store.RoleAdmin) }

// ActiveCount returns the number of incidents that are not closed.
func (d layoutData) ActiveCount() (total int) {
	for _, count := range d.ActiveCounts {
		total += count.IncidentCount
	}
	return total
}

func (c *Console) buildInputsView(*http.Request, *Health) (view, error) {
	return view{Template: "inputs", Section: "inputs", Title: "Inputs"}, nil
}
