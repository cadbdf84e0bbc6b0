package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
)

// connectedCondition excludes failed attempts, so that scans do not fill the map.
const connectedCondition = `outcome not in ["rejected", "unanswered", "refused"]`

// node is a workload, the subnet of internal hosts that have none, or the internet.
type node struct {
	Name string
	kind nodeKind
}

type nodeKind uint8

const (
	workloadNode nodeKind = iota
	subnetNode
	internetNode
)

// newNode returns the node for the address and workload keys of a group.
func newNode(addressKey, workloadKey any) node {
	if workload, ok := workloadKey.(string); ok {
		return node{workload, workloadNode}
	}
	const ipv4SubnetBits, ipv6SubnetBits = 24, 64
	address, _ := addressKey.(flow.Addr)
	subnetBits := ipv6SubnetBits
	if address.IP().Is4() {
		subnetBits = ipv4SubnetBits
	}
	subnet, _ := address.IP().Prefix(subnetBits) // subnetBits suits the address family
	return node{subnet.String(), subnetNode}
}

// formatConditions returns the conditions that select n as the end of a flow, which is "src" or "dst".
func (n node) formatConditions(end string) []string {
	switch n.kind {
	case workloadNode:
		return []string{formatEquality(end+"_workload", n.Name)}
	case subnetNode:
		return []string{formatEquality(end+"_workload", ""), fmt.Sprintf("in_cidr(%s, %q)", end, n.Name)}
	default:
		return nil
	}
}

type edgeKey struct{ Client, Server node }

// edge is the traffic from one node to another.
type edge struct {
	edgeKey
	aggregate.Totals
	// IsNew is set if the pair had no flows in the comparisonDuration before the period.
	IsNew          bool
	direction      string
	flowsByService map[string]uint64
}

// FormatServices lists the services with the most flows.
func (e *edge) FormatServices() string {
	const maxListedServices = 3
	services := slices.SortedFunc(maps.Keys(e.flowsByService), func(a, b string) int {
		return cmp.Or(cmp.Compare(e.flowsByService[b], e.flowsByService[a]), cmp.Compare(a, b))
	})
	return textfmt.JoinTruncated(services[:min(len(services), maxListedServices)], len(services))
}

// Expression returns the filter that selects the flows of e.
func (e *edge) Expression() string {
	return joinConditions(slices.Concat(e.Client.formatConditions("src"), e.Server.formatConditions("dst"),
		[]string{formatEquality("direction", e.direction), connectedCondition})...)
}

type mapPage struct {
	*search
	// Edges is one page of the edges of the node that the show parameter names, or of all nodes.
	Edges   []*edge
	Pages   pagination
	Diagram diagram
}

func (c *Console) buildMapView(r *http.Request, health *Health) (view, error) {
	s, err := c.parseSearch(r, health, "show", "offset")
	content := mapPage{search: s}
	if err == nil {
		err = content.load(r.Context())
	}
	return newSearchView("map", "Map", content, err)
}

func (p *mapPage) load(ctx context.Context) error {
	earlierEdges, err := p.loadEdges(ctx, p.Since.Add(-comparisonDuration), p.Since)
	if err != nil {
		return err
	}
	edgeByKey, err := p.loadEdges(ctx, p.Since, p.Until)
	if err != nil {
		return err
	}
	var edges []*edge
	for key, current := range edgeByKey {
		current.IsNew = p.HasEarlierFlows() && earlierEdges[key] == nil
		if p.Show == "" || p.Show == key.Client.Name || p.Show == key.Server.Name {
			edges = append(edges, current)
		}
	}
	slices.SortFunc(edges, func(a, b *edge) int {
		return cmp.Or(compareTrueFirst(a.IsNew, b.IsNew), cmp.Compare(b.Flows, a.Flows),
			cmp.Compare(a.Client.Name, b.Client.Name), cmp.Compare(a.Server.Name, b.Server.Name))
	})
	p.Edges, p.Pages = selectPage(p.search, edges)
	p.Diagram = newDiagram(p.Edges)
	return nil
}

// loadEdges returns the edges of [since, until). It groups each direction separately, so that
// external addresses are never keys and the group count does not grow with the internet.
func (p *mapPage) loadEdges(ctx context.Context, since, until time.Time) (map[edgeKey]*edge, error) {
	internet := node{"Internet", internetNode}
	edges := make(map[edgeKey]*edge)
	for direction, endKeys := range map[string][]string{
		"inbound": {"dst", "dst_workload"}, "outbound": {"src", "src_workload"}, "internal": {"src", "src_workload", "dst", "dst_workload"},
	} {
		expression := joinConditions(formatEquality("direction", direction), connectedCondition)
		groups, err := p.groupFlows(ctx, expression, since, until, append([]string{"proto", "dport"}, endKeys...)...)
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			key := edgeKey{newNode(group.Keys[2], group.Keys[3]), internet}
			switch direction {
			case "inbound":
				key = edgeKey{internet, key.Client}
			case "internal":
				key.Server = newNode(group.Keys[4], group.Keys[5])
			}
			if edges[key] == nil {
				edges[key] = &edge{edgeKey: key, direction: direction, flowsByService: make(map[string]uint64)}
			}
			edges[key].Merge(group.Totals)
			edges[key].flowsByService[formatService(group.Keys[0], group.Keys[1])] += group.Flows
		}
	}
	return edges, nil
}
