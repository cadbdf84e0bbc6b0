package console

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

var exploreParameters = []string{"where", "group_by", "sort", "cursor"}

// explorePage lists Groups if the search has keys, and otherwise Flows.
type explorePage struct {
	*search
	Charts *trafficCharts

	Flows   []exploredFlow
	NextURL string
	// Groups lists the first of GroupCount groups.
	Groups     []groupRow
	GroupCount int
}

type exploredFlow struct {
	flowRow
	ClientHost, ServerHost endpoint
	Service                string
}

type groupRow struct {
	aggregate.Totals
	Cells []groupCell
	// Share is the group's fraction of all matching bytes, or of the flows if they sort by another total.
	Share    float64
	FlowsURL string
}

// groupCell is a key of a group: Host if that is an address, and otherwise Text.
type groupCell struct {
	Text string
	Host *endpoint
}

func (c *Console) buildExploreView(r *http.Request, health *Health) (view, error) {
	s, err := c.parseSearch(r, health, exploreParameters...)
	content := explorePage{search: s}
	if err == nil {
		err = content.load(r.Context())
	}
	return newSearchView("explore", "Explore", content, err)
}

func (p *explorePage) load(ctx context.Context) error {
	p.Charts = newTrafficCharts(p.search)
	timeKey := "hour"
	if p.Charts.timeRange.Step < time.Hour {
		timeKey = "minute"
	}
	periods, err := p.groupQuery(ctx, p.selectFlows(), timeKey)
	if err != nil {
		return err
	}
	for _, period := range periods {
		p.Charts.addTotals(period.Totals)
	}
	if len(p.Keys) > 0 {
		return p.loadGroups(ctx)
	}
	return p.loadFlows(ctx)
}

func (p *explorePage) loadFlows(ctx context.Context) error {
	page, err := p.service.SearchFlows(ctx, p.selectFlows(), rowsPerPage, p.Cursor)
	if err != nil {
		return err
	}
	p.addMissingSensors(page.MissingSensors)
	for i := range page.Flows {
		record := &page.Flows[i]
		row := exploredFlow{flowRow: newFlowRow(record, page.Names), Service: formatFlowService(record.Proto, record.DstPort)}
		if record.HasTraits(flow.HasAddrs) {
			row.ClientHost = p.describeEndpoint(record.Client(), page.Names.Assets.Get(record.SrcAsset))
			row.ServerHost = p.describeEndpoint(record.Server(), page.Names.Assets.Get(record.DstAsset))
			row.ServerHost.Name = cmp.Or(page.Names.Domains.Get(record.Domain).Name, row.ServerHost.Name)
		}
		p.Flows = append(p.Flows, row)
	}
	if page.NextCursor != "" {
		p.NextURL = p.BuildURL("cursor", page.NextCursor)
	}
	return nil
}

func (p *explorePage) loadGroups(ctx context.Context) error {
	grouping, err := p.service.GroupFlows(ctx, p.selectFlows(), p.Keys, p.Order, rowsPerPage)
	if err != nil {
		return err
	}
	p.addMissingSensors(grouping.MissingSensors)
	p.GroupCount = grouping.GroupCount
	for _, group := range grouping.Groups {
		p.Groups = append(p.Groups, p.newGroupRow(group))
	}
	return nil
}

func (p *explorePage) newGroupRow(group aggregate.Group) groupRow {
	row := groupRow{Totals: group.Totals, Share: float64(group.Flows) / float64(max(1, p.Charts.Total.Flows))}
	if p.Order == aggregate.ByBytes {
		row.Share = float64(group.Bytes) / float64(max(1, p.Charts.Total.Bytes))
	}
	var conditions []string
	if p.Where != nil {
		conditions = append(conditions, "("+p.Where.String()+")")
	}
	for i, value := range group.Keys {
		if value == nil && p.Keys[i].Kind == column.String {
			value = ""
		}
		conditions = append(conditions, formatEquality(p.Keys[i].Name, value))
		cell := groupCell{Text: formatKey(value)}
		if _, isAddress := value.(flow.Addr); isAddress {
			cell.Host = new(p.describeKey(value))
		}
		row.Cells = append(row.Cells, cell)
	}
	row.FlowsURL = p.BuildLink("/explore", "where", joinConditions(conditions...))
	return row
}

// formatKey formats a key of a group. An unknown value is the empty string.
func formatKey(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case time.Time:
		return formatURLTime(value)
	default:
		return fmt.Sprint(value)
	}
}

// Orders returns the options of the sort menu.
func (p explorePage) Orders() []option {
	labels := map[aggregate.Order]string{
		aggregate.ByBytes: "Most bytes", aggregate.ByPackets: "Most packets", aggregate.ByFlows: "Most flows",
		aggregate.ByFirstSeen: "Earliest first", aggregate.ByLastSeen: "Latest first",
	}
	var options []option
	for _, order := range aggregate.ListOrders() {
		options = append(options, option{string(order), labels[order], order == p.Order})
	}
	options[0].Value = "" // the default stays out of the URL
	return options
}

// DownloadURL returns the URL of all results in CSV format.
func (p explorePage) DownloadURL() string {
	return p.BuildLink("/explore/csv", "where", p.Parameter("where"), "group_by", p.Parameter("group_by"), "sort", p.Parameter("sort"))
}

// FilterFields returns the names that the filter completes.
func (explorePage) FilterFields() []string { return filter.ListFields() }

// KeyFields returns the names that flows can be grouped by.
func (explorePage) KeyFields() []string {
	return slices.DeleteFunc(filter.ListFields(), func(name string) bool {
		_, err := aggregate.ParseKeys([]string{name})
		return err != nil
	})
}

// serveCompletions writes the most frequent values of the group_by field in the period, as a JSON
// array of literals.
func (c *Console) serveCompletions(w http.ResponseWriter, r *http.Request) error {
	const maxValueCount = 1000
	s, err := c.parseSearch(r, new(c.Health()), "group_by")
	if err != nil {
		return err
	}
	grouping, err := c.Service.GroupFlows(r.Context(), s.selectFlows(), s.Keys, aggregate.ByFlows, maxValueCount)
	if err != nil {
		return err
	}
	literals := []string{}
	for _, group := range grouping.Groups {
		if len(group.Keys) > 0 && group.Keys[0] != nil {
			literals = append(literals, formatLiteral(group.Keys[0]))
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(literals) // fails only if the client disconnected
	return nil
}
