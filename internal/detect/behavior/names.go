package behavior

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Lookup is a read-only lookup of a summary with its endpoints resolved.
type Lookup struct {
	*summary.Lookup
	// Source is the client and Target the resolver, whose Host is zero if it is unknown. Within a
	// window's lookups, equal hosts have equal pointers.
	Source, Target *Endpoint
}

// resolveDomains sets the names of the edges. It sorts ByClient by domain, which is the least
// significant key of the stable sort that follows.
func (w *Window) resolveDomains(domains *flow.Domains) {
	hasDomains := false
	for _, edge := range w.ByClient {
		if edge.DomainKey != (flow.DomainKey{}) {
			domain := domains.Get(edge.DomainKey)
			edge.Name = domain.Name
			edge.Domain = domain.Registered
			hasDomains = true
		}
	}
	if hasDomains {
		slices.SortFunc(w.ByClient, func(a, b *Edge) int { return cmp.Compare(a.DomainHash, b.DomainHash) })
	}
}

func (w *Window) loadLookups(hourly *summary.Summary, resolve func(*Endpoint)) {
	w.Lookups = w.Lookups[:0]
	endpoints := make(map[flow.Host]*Endpoint)
	getEndpoint := func(host flow.Host) *Endpoint {
		if endpoints[host] == nil {
			endpoints[host] = NewEndpoint(host)
			resolve(endpoints[host])
		}
		return endpoints[host]
	}
	for _, lookup := range hourly.Lookups() {
		if source := getEndpoint(lookup.Client); source.Internal {
			w.Lookups = append(w.Lookups, Lookup{Lookup: lookup, Source: source, Target: getEndpoint(lookup.Resolver)})
		}
	}
}
