package console

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/page"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Limits on the flows and related incidents that an incident page lists.
const maxSampleFlows, maxRelatedIncidents = 12, 6

type incidentPage struct {
	incidentEntry
	SequenceBlock page.Block
	ActivityChart *chart
	Participants  []participant
	// SampleFlows is a subset of the StoredFlowCount stored flows.
	SampleFlows     []flowRow
	StoredFlowCount int
	// Assignees lists the names that the incident can be assigned to.
	Assignees []string
	// Related lists the most severe other incidents of PrimaryHost.
	PrimaryHost string
	Related     []incidentEntry
	// SuppressedBy is the rule that suppresses the incident, if any. SuppressionForm holds the
	// defaults for a new rule.
	SuppressedBy    *store.Suppression
	SuppressionForm suppressionForm
}

// participant is a source or target address of an incident.
type participant struct {
	Address, Role string
	Attributes    []string
}

// flowRow is a flow formatted for display. Fields that the input lacks are empty.
type flowRow struct{ Start, Client, Server, Protocol, Outcome, Packets, Bytes, File, Line string }

func (c *Console) buildIncidentView(r *http.Request, _ *Health) (view, error) {
	inc, err := c.Service.GetIncident(r.Context(), r.PathValue("id"))
	if err != nil {
		return view{}, err
	}
	content := incidentPage{
		incidentEntry: newIncidentEntry(inc), ActivityChart: newActivityChart(&inc.Incident),
		SuppressionForm: newSuppressionForm(inc),
	}
	for _, address := range inc.Sources {
		content.Participants = append(content.Participants, participant{address, "Source", content.HostAttributes(address)})
	}
	for _, address := range inc.Targets {
		content.Participants = append(content.Participants, participant{address, "Target", content.HostAttributes(address)})
	}
	for _, populate := range []func(context.Context, *incidentPage) error{
		c.addSequence, c.addSampleFlows, c.addRelatedIncidents, c.addSuppression, c.addAssignees,
	} {
		if err := populate(r.Context(), &content); err != nil {
			return view{}, err
		}
	}
	return view{Template: "incident", Section: "incidents", Title: content.Title(), Content: content}, nil
}

// addSampleFlows selects up to maxSampleFlows evenly spaced flows of the incident.
func (c *Console) addSampleFlows(ctx context.Context, content *incidentPage) error {
	flows, names, err := c.Service.Flows(ctx, content.ID)
	content.StoredFlowCount = len(flows)
	for i, sampleSize := 0, min(maxSampleFlows, len(flows)); i < sampleSize; i++ {
		content.SampleFlows = append(content.SampleFlows, newFlowRow(&flows[i*len(flows)/sampleSize], names))
	}
	return err
}

func (c *Console) addRelatedIncidents(ctx context.Context, content *incidentPage) error {
	primaryHost := content.Stored.Tracking.Anchor.Addr.IP()
	if primaryHost.IsUnspecified() {
		return nil
	}
	page, err := c.Service.QueryIncidents(ctx, store.Query{
		Host: netip.PrefixFrom(primaryHost, primaryHost.BitLen()), Limit: maxRelatedIncidents,
	})
	content.PrimaryHost = primaryHost.String()
	content.Related = slices.DeleteFunc(newIncidentEntries(page), func(relatedEntry incidentEntry) bool {
		return relatedEntry.ID == content.ID
	})
	return err
}

func (c *Console) addAssignees(ctx context.Context, content *incidentPage) error {
	users, err := c.Service.ListUsers(ctx)
	for _, user := range append(users, store.BuiltinAdmin()) {
		if user.Role.Includes(store.RoleAnalyst) {
			content.Assignees = append(content.Assignees, user.Name)
		}
	}
	return err
}

func (c *Console) addSuppression(ctx context.Context, content *incidentPage) error {
	switch content.Stored.Suppression {
	case 0:
		return nil
	case store.RuleFileSuppressionID:
		content.SuppressedBy = &store.Suppression{Reason: "a rule in the --suppress file"}
		return nil
	}
	rules, err := c.Service.ListSuppressions(ctx)
	if i := slices.IndexFunc(rules, func(rule store.Suppression) bool { return rule.ID == content.Stored.Suppression }); i >= 0 {
		content.SuppressedBy = &rules[i]
	}
	return err
}

// BuildHostURL returns the URL of the page of address, for the incident's time and an hour on each side.
func (p incidentPage) BuildHostURL(address string) string {
	if p.FirstSeen.IsZero() {
		return formatHostPath(address)
	}
	return formatHostPath(address) + "?since=" + formatInputTime(p.FirstSeen.Add(-time.Hour)) +
		"&until=" + formatInputTime(p.LastSeen.Add(time.Hour))
}

// OmittedHostCount returns the number of sources and targets that are counted but not listed.
func (p incidentPage) OmittedHostCount() int {
	return max(0, p.SourceCount+p.TargetCount-len(p.Participants))
}

// newActivityChart returns a chart of the flows of inc over time, padded on both sides, or nil
// if inc has no timeline.
func newActivityChart(inc *incident.Incident) *chart {
	if len(inc.Timeline) == 0 {
		return nil
	}
	const paddingSteps, maxBarCount = 3, 400
	first := inc.Timeline[0]
	last := inc.Timeline[len(inc.Timeline)-1]
	longestPeriod := slices.MaxFunc(inc.Timeline, func(left, right incident.Period) int {
		return cmp.Compare(left.Length, right.Length)
	})
	step := max(time.Second, longestPeriod.Length)
	step *= 1 + last.Start.Sub(first.Start)/step/maxBarCount
	timeRange := query.TimeRange{
		Since: first.Start.Add(-paddingSteps * step), Until: last.Start.Add((1 + paddingSteps) * step), Step: step,
	}
	values := sumByPeriod(timeRange, inc.Timeline, func(period incident.Period) (time.Time, float64) {
		return period.Start, float64(period.Flows)
	})
	activityChart := newChart("Flows started per "+formatStep(step), "bars", "count", timeRange, series{
		Name: "Flows", Color: inc.Severity.String(), Values: values,
	})
	return &activityChart
}

func newFlowRow(record *flow.Flow, names *flow.Names) flowRow {
	textIfPresent := func(traits flow.Traits, text string) string {
		if !record.HasTraits(traits) {
			return ""
		}
		return text
	}
	formatEndpoint := func(address flow.Addr, port uint16) string {
		if port == 0 {
			return textIfPresent(flow.HasAddrs, address.String())
		}
		return textIfPresent(flow.HasAddrs, netip.AddrPortFrom(address.IP(), port).String())
	}
	return flowRow{
		Start:  textIfPresent(flow.HasTime, formatFlowTime(record.Start)),
		Client: formatEndpoint(record.Src, record.SrcPort), Server: formatEndpoint(record.Dst, record.DstPort),
		Protocol: textIfPresent(flow.HasProto, record.Proto.String()), Outcome: record.Outcome.String(),
		Packets: textIfPresent(flow.HasPackets, finding.FormatQuantity(float64(record.Packets()), "")),
		Bytes:   textIfPresent(flow.HasBytes, finding.FormatQuantity(float64(record.Bytes()), table.Bytes)),
		File:    names.Files.Get(record.File), Line: strconv.FormatInt(record.Line, 10),
	}
}
