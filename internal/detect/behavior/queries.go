package behavior

import (
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// maxResolvers exceeds the number that a stub resolver is configured with.
const maxResolvers = 4

// Querier is a client, the resolvers that it queried, and the time of its queries.
type Querier struct {
	Span
	Client Endpoint
	// Resolvers has the zero host if a log does not identify the resolver.
	Resolvers []flow.Host
}

// AddLookup includes a lookup of the latest window.
func (q *Querier) AddLookup(window *Window, lookup Lookup) {
	last := window.Start + int64(lookup.LastSecond)
	q.Extend(&Span{
		FirstStart:  window.Start + int64(lookup.FirstSecond),
		LastStart:   last,
		End:         last,
		FirstWindow: window.ID,
		LastWindow:  window.ID,
		ActiveHours: 1,
	})
	q.Client = *lookup.Source
	if len(q.Resolvers) < maxResolvers && !slices.Contains(q.Resolvers, lookup.Resolver) {
		// Clipping keeps the slice immutable, so that copies of q can share it.
		q.Resolvers = append(slices.Clip(q.Resolvers), lookup.Resolver)
	}
}

// GetQuerier returns q, so that a struct that embeds a Querier has this method.
func (q *Querier) GetQuerier() *Querier { return q }

// RemoveForwarders returns the members of group that are not the resolver of another member. Such a
// resolver only repeats its clients' queries. If that leaves none, it returns group.
func RemoveForwarders[C interface{ GetQuerier() *Querier }](group []C) []C {
	resolvers := make(map[flow.Host]bool)
	for _, member := range group {
		for _, resolver := range member.GetQuerier().Resolvers {
			resolvers[resolver] = true
		}
	}
	origins := Filter(group, func(member C) bool { return !resolvers[member.GetQuerier().Client.Host] })
	if len(origins) == 0 {
		return group
	}
	return origins
}

// Queries are the DNS queries of one client for one domain.
type Queries struct {
	*Querier
	Domain string
}

// AddQuerier adds a client, its queries for domains, and its DNS flows during that time.
func (f *Finding) AddQuerier(querier *Querier, domains ...string) {
	if len(f.InternalSources) == 0 {
		f.PrimaryHost = querier.Client.Host
	}
	f.InternalSources = append(f.InternalSources, querier.Client.Host)
	f.Span.Extend(&querier.Span)
	for _, domain := range domains {
		f.Queries = append(f.Queries, Queries{querier, domain})
	}
	for _, resolver := range querier.Resolvers {
		if resolver == AnyHost {
			continue
		}
		rule := querier.NewRule(querier.Client.Host, resolver)
		for _, proto := range []flow.Proto{flow.UDP, flow.TCP} {
			f.Rules = append(f.Rules, rule.WithService(summary.Service{Port: flow.DNSPort, Proto: proto}))
		}
	}
}

// ListQueryFlows returns the value of [finding.Finding.Queries], and adds its names to domains.
func (f *Finding) ListQueryFlows(domains *flow.Domains) (flows []flow.Flow) {
	for _, queries := range f.Queries {
		client := queries.Client.Host
		resolver := queries.Resolvers[0]
		flows = append(flows, flow.Flow{
			Start: queries.FirstStart * int64(time.Second), End: queries.End * int64(time.Second),
			Src: client.Addr, SrcScope: client.Scope, Dst: resolver.Addr, DstScope: resolver.Scope, DstPort: flow.DNSPort,
			Traits: flow.HasTime | flow.HasAddrs | flow.HasDstPort,
			Domain: domains.Add(queries.Domain),
		})
	}
	return flows
}

// providerDomains are zones with many generated names, whose servers only their well-known operator
// controls. A customer can have a name in some of them, but cannot receive its queries.
var providerDomains = []string{
	// Clouds and content delivery networks.
	"amazonaws.com", "cloudfront.net", "azure.com", "azurewebsites.net", "azureedge.net", "windows.net", "cloudapp.net",
	"google.com", "googleapis.com", "googleusercontent.com", "googlevideo.com", "googlesyndication.com",
	"akamaiedge.net", "akamaihd.net", "akamaized.net", "fbcdn.net", "herokuapp.com",
	// Antivirus and mail reputation services, which take a hash or an address as a subdomain.
	"sophosxl.net", "mcafee.com", "trendmicro.com", "e5.sk", "cymru.com", "senderbase.org",
	"spamhaus.org", "spamhaus.net", "spamcop.net", "surbl.org", "uribl.com", "dnswl.org", "barracudacentral.org",
}

// IsProviderDomain reports whether domain is in a zone from which no attacker can receive queries.
func IsProviderDomain(domain string) bool {
	return slices.ContainsFunc(providerDomains, func(provider string) bool { return flow.MatchDomain(provider, domain) })
}
