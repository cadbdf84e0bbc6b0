package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
)

// exposedCondition selects the connections from the internet that an internal server answered.
const exposedCondition = `direction == "inbound" && outcome == "answered"`

type exposurePage struct {
	*search
	Services []*exposedService
	Pages    pagination
}

// serviceKey holds the dst, proto and dport keys of a group.
type serviceKey [3]any

// exposedService is one port of one internal server.
type exposedService struct {
	aggregate.Totals
	Server  endpoint
	Service string
	// IsNew is set if it answered no external client in the comparisonDuration before the period.
	IsNew bool
	// TopClients lists those of the ClientCount clients with the most bytes.
	TopClients  []endpoint
	ClientCount int
	ClientsURL  string
}

func (c *Console) buildExposureView(r *http.Request, health *Health) (view, error) {
	s, err := c.parseSearch(r, health, "offset")
	content := exposurePage{search: s}
	if err == nil {
		err = content.load(r.Context())
	}
	return newSearchView("exposure", "Exposure", content, err)
}

func (p *exposurePage) load(ctx context.Context) error {
	const maxListedClients = 3
	earlierGroups, err := p.groupFlows(ctx, exposedCondition, p.Since.Add(-comparisonDuration), p.Since, "dst", "proto", "dport")
	if err != nil {
		return err
	}
	isKnown := make(map[serviceKey]bool)
	for _, group := range earlierGroups {
		isKnown[serviceKey(group.Keys)] = true
	}
	groups, err := p.groupFlows(ctx, exposedCondition, p.Since, p.Until, "dst", "proto", "dport", "src")
	if err != nil {
		return err
	}
	var services []*exposedService
	serviceByKey := make(map[serviceKey]*exposedService)
	for _, group := range groups {
		key := serviceKey(group.Keys)
		service := serviceByKey[key]
		if service == nil {
			service = p.newService(key)
			service.IsNew = p.HasEarlierFlows() && !isKnown[key]
			serviceByKey[key] = service
			services = append(services, service)
		}
		service.Merge(group.Totals)
		service.ClientCount++
		if service.ClientCount <= maxListedClients {
			service.TopClients = append(service.TopClients, p.describeKey(group.Keys[3]))
		}
	}
	slices.SortStableFunc(services, func(a, b *exposedService) int {
		return cmp.Or(compareTrueFirst(a.IsNew, b.IsNew), cmp.Compare(b.ClientCount, a.ClientCount))
	})
	p.Services, p.Pages = selectPage(p.search, services)
	return nil
}

func (p *exposurePage) newService(key serviceKey) *exposedService {
	conditions := []string{exposedCondition, formatEquality("dst", key[0]), formatEquality("dport", key[2])}
	if key[1] != nil {
		conditions = append(conditions, formatEquality("proto", key[1]))
	}
	return &exposedService{
		Server: p.describeKey(key[0]), Service: formatService(key[1], key[2]),
		ClientsURL: p.BuildLink("/explore", "where", joinConditions(conditions...), "group_by", "src"),
	}
}
