package contain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

// maxImpactEdges is the number of edges that an Impact lists.
const maxImpactEdges = 10

// Impact is the traffic that a draft would have blocked beside its incident.
// It leaves out connections that failed anyway.
type Impact struct {
	Flows uint64 `json:"flows"`
	Bytes uint64 `json:"bytes"`
	// Edges holds those with the most flows.
	Edges []ImpactEdge `json:"edges"`
}

// ImpactEdge is the blocked traffic from one client to one service.
type ImpactEdge struct {
	Source   string `json:"src"`
	Target   string `json:"dst"`
	Protocol string `json:"proto,omitempty"`
	Port     uint64 `json:"dport,omitempty"`
	Flows    uint64 `json:"flows"`
}

// FormatService returns the protocol and the port, if it has one, as in tcp/443.
func (e ImpactEdge) FormatService() string {
	if e.Port == 0 {
		return cmp.Or(e.Protocol, "unknown")
	}
	return fmt.Sprintf("%s/%d", e.Protocol, e.Port)
}

// ImpactMeter measures the impact of drafts in one pass over flows.
type ImpactMeter struct {
	drafts []*draftMeter
	where  *filter.Filter
}

type draftMeter struct {
	draft     *Draft
	isBlocked filter.Predicate
	edges     *aggregate.Grouper
	totals    aggregate.Totals
}

// NewImpactMeter returns a meter for drafts, of which there must be at least one.
func NewImpactMeter(drafts []*Draft) (*ImpactMeter, error) {
	keys, err := aggregate.ParseKeys([]string{"src", "dst", "proto", "dport"})
	if err != nil {
		return nil, err
	}
	meter := new(ImpactMeter)
	names := new(flow.Names) // none of the columns read is interned
	var conditions []string
	for _, draft := range drafts {
		where, err := filter.Parse(draft.Where, time.Time{})
		if err != nil {
			return nil, err
		}
		meter.drafts = append(meter.drafts, &draftMeter{draft: draft, isBlocked: where.Bind(names), edges: aggregate.NewGrouper(keys, names)})
		if !slices.Contains(conditions, draft.Where) {
			conditions = append(conditions, draft.Where)
		}
	}
	meter.where, err = filter.Parse(strings.Join(conditions, " || "), time.Time{})
	return meter, err
}

// Where returns a filter for the flows that the meter needs to see.
func (m *ImpactMeter) Where() *filter.Filter { return m.where }

// Add counts f against each draft that would have blocked it.
func (m *ImpactMeter) Add(f *flow.Flow) error {
	if f.Outcome != flow.Answered && f.Outcome != flow.Unknown && f.Proto != flow.UDP || f.Outcome == flow.Rejected {
		return nil // one-way UDP, such as syslog, is unanswered but delivered
	}
	for _, meter := range m.drafts {
		record := column.Record{Flow: f, Home: &meter.draft.planner.home}
		if meter.isBlocked(record) && !meter.draft.planner.isIncidentFlow(f) {
			meter.totals.Merge(aggregate.NewTotals(f))
			if err := meter.edges.Add(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// AddBatch calls Add for each flow of batch.
func (m *ImpactMeter) AddBatch(batch *flow.Batch) error {
	for i := range batch.Flows {
		if err := m.Add(&batch.Flows[i]); err != nil {
			return err
		}
	}
	return nil
}

// Finish sets the Impact of each draft.
func (m *ImpactMeter) Finish() {
	for _, meter := range m.drafts {
		impact := &Impact{Flows: meter.totals.Flows, Bytes: meter.totals.Bytes, Edges: []ImpactEdge{}}
		for _, group := range meter.edges.Groups(aggregate.ByFlows, maxImpactEdges) {
			impact.Edges = append(impact.Edges, ImpactEdge{
				Source:   group.Keys[0].(flow.Addr).String(),
				Target:   group.Keys[1].(flow.Addr).String(),
				Protocol: cmp.Or(group.Keys[2], any("")).(string),
				Port:     cmp.Or(group.Keys[3], any(uint64(0))).(uint64),
				Flows:    group.Flows,
			})
		}
		meter.draft.Impact = impact
	}
}
