package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/report"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

type hostPage struct {
	*search
	Host *live.Host
	// Entries lists the most severe of the host's IncidentCount incidents, and Suppressed of its
	// SuppressedCount suppressed ones.
	Entries, Suppressed            []incidentEntry
	IncidentCount, SuppressedCount int

	Charts *trafficCharts
	// Peers is one page of the peers that the show parameter selects.
	Peers []*peer
	Pages pagination
	// Expression selects the host's flows.
	Expression string
}

func (c *Console) buildHostView(r *http.Request, health *Health) (view, error) {
	address, err := netip.ParseAddr(r.PathValue("address"))
	if err != nil {
		return view{}, store.ErrNotFound
	}
	address = address.Unmap().WithZone("")
	s, searchErr := c.parseSearch(r, health, "show", "sort", "offset")
	content := hostPage{search: s, Expression: formatEquality("host", address)}
	if err := cmp.Or(content.loadIdentity(r.Context(), address), content.loadIncidents(r.Context(), address)); err != nil {
		return view{}, err
	}
	if searchErr == nil {
		searchErr = content.loadPeers(r.Context(), flow.AddrFrom(address))
	}
	return newSearchView("host", address.String(), content, searchErr)
}

func (p *hostPage) loadIdentity(ctx context.Context, address netip.Addr) (err error) {
	p.Host, err = p.service.Host(ctx, address)
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	// The address has no flows in the lookback window, but can have older ones.
	entry := p.service.DescribeAddress(flow.Host{Addr: flow.AddrFrom(address)}, flow.Asset{})
	p.Host = &live.Host{Internal: p.service.Home().Contains(flow.AddrFrom(address))}
	p.Host.Address = address.String()
	p.Host.Name = entry.Name
	p.Host.Asset = entry.Asset
	return nil
}

func (p *hostPage) loadIncidents(ctx context.Context, address netip.Addr) error {
	const maxIncidentCount = 10
	incidentQuery := store.Query{Host: netip.PrefixFrom(address, address.BitLen()), Limit: maxIncidentCount}
	page, err := p.service.QueryIncidents(ctx, incidentQuery)
	if err != nil {
		return err
	}
	p.Entries = newIncidentEntries(page)
	p.IncidentCount = page.Total
	incidentQuery.Suppressed = true
	page, err = p.service.QueryIncidents(ctx, incidentQuery)
	p.Suppressed = newIncidentEntries(page)
	p.SuppressedCount = page.Total
	return err
}

// attribute is a name-value pair.
type attribute struct{ Name, Value string }

// Attributes returns the non-empty host metadata from the flow records and the inventory.
func (p hostPage) Attributes() []attribute {
	asset := p.Host.Asset
	return slices.DeleteFunc([]attribute{
		{"Workload", asset.Workload}, {"Service", asset.Service}, {"Role", asset.Role}, {"Instance", asset.Instance},
		{"Interface", asset.Interface}, {"Subnet", asset.Subnet}, {"VPC", asset.VPC}, {"Region", asset.Region},
		{"Account", asset.Account}, {"Tags", asset.Tags},
		{"Network", report.FormatAutonomousSystem(asset)}, {"Country", asset.Country},
	}, func(item attribute) bool { return item.Value == "" })
}
