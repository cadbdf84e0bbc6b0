package dnstunnel

import (
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// minHourlyBytes is the length of the distinct subdomains, about four full labels, from which
	// an hour starts a candidate.
	minHourlyBytes = 200
	// minSharedClients is the number of clients from which a domain may serve a fleet-wide agent.
	minSharedClients = 5
)

type detector struct {
	Tunnels behavior.Tracker[uint64, *tunnel]
	// FirstWindow is the first window that had lookups.
	FirstWindow flow.Window
	// SubdomainLength averages the subdomain length of the lookups that belong to no candidate.
	SubdomainLength behavior.Mean
}

// tunnel is the queries of one client under one registered domain.
type tunnel struct {
	behavior.Querier
	Domain     string
	Subdomains summary.NameSketch
	QueryCount float64
	DataBytes  float64
	// ConnectionCount counts the connections of any host to the domain, in the hours of the queries.
	ConnectionCount float64
	// HasOrdinaryClients is set if another client queried only a few names under the domain.
	HasOrdinaryClients bool
	// ClientShare is the highest fraction of an hour's clients that queried the domain.
	ClientShare float64
}

func (t *tunnel) Clone() *tunnel {
	clone := *t
	clone.Subdomains = slices.Clone(t.Subdomains)
	return &clone
}

func (t *tunnel) domainHash() uint64 { return xxh3.HashString(t.Domain) }

func newDetector() *detector {
	getProgress := func(candidate *tunnel) float64 { return candidate.estimatePayloadBytes() / minPayloadBytes }
	return &detector{
		Tunnels:     behavior.NewTracker[uint64](behavior.DefaultIdleHours, behavior.DefaultCapacity, getProgress),
		FirstWindow: flow.UntimedWindow,
	}
}

func (d *detector) Clone() behavior.Detector {
	clone := *d
	clone.Tunnels = d.Tunnels.Clone()
	return &clone
}

// domainUsage describes all use of one domain in one window.
type domainUsage struct {
	tunnels         []*tunnel
	clientCount     int
	lastClient      *behavior.Endpoint
	connectionCount float64
}

func (d *detector) Observe(observation *behavior.Observation) []*behavior.Edge {
	if len(observation.Lookups) == 0 {
		return nil
	}
	if d.FirstWindow == flow.UntimedWindow {
		d.FirstWindow = observation.ID
	}
	usages := make(map[string]*domainUsage)
	var candidateDomains []string
	clientCount := 0
	for i, lookup := range observation.Lookups {
		if i == 0 || lookup.Source != observation.Lookups[i-1].Source {
			clientCount++
		}
		usage := usages[lookup.Domain]
		if usage == nil {
			usage = new(domainUsage)
			usages[lookup.Domain] = usage
		}
		if usage.lastClient != lookup.Source {
			usage.lastClient = lookup.Source
			usage.clientCount++
		}
		candidate := d.addLookup(observation, lookup)
		if candidate == nil || len(usage.tunnels) > 0 && usage.tunnels[len(usage.tunnels)-1] == candidate {
			continue
		}
		if len(usage.tunnels) == 0 {
			candidateDomains = append(candidateDomains, lookup.Domain)
		}
		usage.tunnels = append(usage.tunnels, candidate)
	}
	for edge := range observation.Edges() {
		if usage := usages[edge.Domain]; usage != nil {
			usage.connectionCount += float64(edge.ConnectionCount)
		}
	}
	for _, domain := range candidateDomains {
		usages[domain].updateTunnels(observation, clientCount)
	}
	return nil
}

// addLookup returns the candidate that it added lookup to, or nil.
func (d *detector) addLookup(observation *behavior.Observation, lookup behavior.Lookup) *tunnel {
	key := summary.MixHash(lookup.Source.ID, xxh3.HashString(lookup.Domain))
	candidate, isActive := d.Tunnels.FindActive(observation, key)
	if !isActive {
		isLarge := lookup.Subdomains.EstimateBytes() >= minHourlyBytes
		if !isLarge || behavior.IsProviderDomain(lookup.Domain) || behavior.IsVendorDomain(lookup.Domain) {
			d.SubdomainLength.Add(lookup.Subdomains.MeanLength())
			return nil
		}
		candidate = &tunnel{Domain: lookup.Domain}
		d.Tunnels.Insert(observation, key, candidate)
	}
	candidate.AddLookup(observation.Window, lookup)
	candidate.Subdomains.Merge(lookup.Subdomains)
	candidate.QueryCount += float64(lookup.QueryCount())
	candidate.DataBytes += float64(lookup.DataBytes)
	return candidate
}

// updateTunnels adds the usage to its candidates. clientCount counts the window's DNS clients.
func (u *domainUsage) updateTunnels(observation *behavior.Observation, clientCount int) {
	isShared := u.clientCount >= minSharedClients
	if isShared {
		observation.Network.Observed.Record(sharedDomains.Key(u.tunnels[0].domainHash(), 0), observation.ID, 0)
	}
	for _, candidate := range u.tunnels {
		candidate.ConnectionCount += u.connectionCount
		candidate.HasOrdinaryClients = candidate.HasOrdinaryClients || u.clientCount > len(u.tunnels)
		if isShared {
			candidate.ClientShare = max(candidate.ClientShare, float64(u.clientCount)/float64(clientCount))
		}
	}
}
