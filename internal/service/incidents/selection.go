package incidents

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/flow"
	flowfilter "github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// maxFilterNetworks keeps the filter of an incident's hosts within [flowfilter.MaxLength].
const maxFilterNetworks = 1000

// FlowSelection selects an incident's flows among those of its period.
type FlowSelection struct {
	// Where accepts at least the flows that match, and lets a search skip most others.
	Where *flowfilter.Filter
	// Matches is not safe for concurrent use.
	Matches func(*flow.Flow) bool
}

// LoadFlowSelection returns the selection of an incident, for flows whose strings are in names. For
// an anomaly whose flagged flows were sampled, it selects all flows between its hosts on its ports.
func (m *Manager) LoadFlowSelection(ctx context.Context, inc *store.Incident, names *flow.Names, home flow.HomeNetworks) (FlowSelection, error) {
	stored, err := loadStoredTraffic(ctx, m.options.Reader, inc.ID)
	switch {
	case err != nil:
		return FlowSelection{}, err
	case stored.MatchSelector != nil:
		where, _ := flowfilter.Parse(stored.MatchSelector.FormatCondition(), stored.MatchSelector.ReferenceTime()) // nil if too long
		matches, err := stored.MatchSelector.Bind(names, home)
		return FlowSelection{where, matches}, err
	case len(stored.Selector) > 0:
		return selectByBehavior(stored.Selector, home), nil
	}
	selection := selectByTraffic(stored.Entries)
	if int64(len(stored.FlaggedHashes)) >= inc.Flows {
		isInTraffic := selection.Matches
		selection.Matches = func(f *flow.Flow) bool {
			_, isFlagged := slices.BinarySearch(stored.FlaggedHashes, pipeline.HashFlow(f))
			return isFlagged && isInTraffic(f)
		}
	}
	return selection, nil
}

func selectByBehavior(selector detect.Selector, home flow.HomeNetworks) FlowSelection {
	var networks []netip.Prefix
	for _, entry := range selector {
		host := entry.Rule.Client
		if host == behavior.AnyHost {
			host = entry.Rule.Server
		}
		if entry.IsOwn {
			networks = append(networks, toPrefix(host.Addr))
		}
	}
	return FlowSelection{buildHostFilter(networks), selector.Bind(home)}
}

// buildHostFilter returns a filter that accepts at least the flows with an endpoint in networks.
// An invalid prefix stands for any address.
func buildHostFilter(networks []netip.Prefix) *flowfilter.Filter {
	quotedSet := make(map[string]bool)
	for _, network := range networks {
		quotedSet[strconv.Quote(network.String())] = true
		if !network.IsValid() || len(quotedSet) > maxFilterNetworks {
			return nil
		}
	}
	where, _ := flowfilter.Parse("host in ["+strings.Join(slices.Sorted(maps.Keys(quotedSet)), ", ")+"]", time.Time{}) // it is valid
	return where
}

func toPrefix(address flow.Addr) netip.Prefix {
	return netip.PrefixFrom(address.IP(), address.IP().BitLen())
}

func selectByTraffic(entries []suppress.Traffic) FlowSelection {
	var networks []netip.Prefix
	// Entries whose hosts are ranges are under the zero key.
	entriesByHosts := make(map[[2]netip.Prefix][]suppress.Traffic)
	for _, entry := range entries {
		var hosts [2]netip.Prefix
		if entry.Client.Network.IsSingleIP() && entry.Server.Network.IsSingleIP() {
			hosts = [2]netip.Prefix{entry.Client.Network, entry.Server.Network}
		}
		entriesByHosts[hosts] = append(entriesByHosts[hosts], entry)
		networks = append(networks, entry.Client.Network)
	}
	selection := FlowSelection{Where: buildHostFilter(networks)}
	selection.Matches = func(f *flow.Flow) bool {
		contains := func(entry suppress.Traffic) bool {
			return (!entry.Client.Network.IsValid() || entry.Client.Network.Contains(f.Src.IP())) &&
				(!entry.Server.Network.IsValid() || entry.Server.Network.Contains(f.Dst.IP())) &&
				(!entry.HasPort || entry.FirstPort <= f.DstPort && f.DstPort <= entry.LastPort)
		}
		hosts := [2]netip.Prefix{toPrefix(f.Src), toPrefix(f.Dst)}
		return slices.ContainsFunc(entriesByHosts[hosts], contains) || slices.ContainsFunc(entriesByHosts[[2]netip.Prefix{}], contains)
	}
	return selection
}
