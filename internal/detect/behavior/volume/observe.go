package volume

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
)

const (
	// The baseline records hours from minRecordedBytes, and a surge has minSurgeBytes in an hour.
	minRecordedBytes = 1e6
	minSurgeBytes    = 10e6
	// A surge exceeds the previous maximum by more than load varies between days.
	minSurgeRatio = 4
	// DNS is not meant for data, so one of its bytes counts as this many.
	dnsWeight = 50
	dnsPort   = 53
	// A surge ends after this many idle hours, and records this many servers.
	idleHours      = 3
	maxServerCount = 64
)

type detector struct {
	Surges behavior.Tracker[usageKey, *surge]
}

// usageKey identifies one client's use of a service in one direction.
type usageKey struct {
	ClientID uint64
	Service  summary.Service
	// Pull is set for the bytes from the server.
	Pull bool
}

func (k usageKey) baselineKey(client *behavior.Endpoint) baseline.Key {
	return hourlyBytes.Key(client.EntityID, uint64(k.Service.SortKey())<<1|uint64(behavior.Indicator(k.Pull)))
}

func weighBytes(service summary.Service) float64 {
	if service.Port == dnsPort {
		return dnsWeight
	}
	return 1
}

// surge is a period in which a client's hourly bytes exceed PreviousPeak.
type surge struct {
	behavior.Span
	Key    usageKey
	Client behavior.Endpoint
	// Servers begins with the server of the most bytes in the first window.
	Servers []behavior.Endpoint
	// Bytes.Peak is a rate per hour, over which a longer connection is spread.
	Bytes        behavior.HourlyAmounts
	PreviousPeak float64
	// ServerCount is the number of servers of any service that the client used in the window of Bytes.Peak.
	ServerCount float64
	// The hours for which the client and the network had been observed.
	ClientHours  float64
	NetworkHours float64
}

func (s *surge) Clone() *surge {
	clone := *s
	clone.Servers = slices.Clone(s.Servers)
	return &clone
}

// retentionPriority is at least 1 for a serious surge.
func (s *surge) retentionPriority() float64 {
	score := s.scoreSize()
	return score.Total() / finding.MediumScore
}

func newDetector() *detector {
	return &detector{Surges: behavior.NewTracker[usageKey](idleHours, behavior.DefaultCapacity, (*surge).retentionPriority)}
}

func (d *detector) Clone() behavior.Detector { return &detector{Surges: d.Surges.Clone()} }

func (d *detector) Observe(observation *behavior.Observation) []*behavior.Edge {
	if !observation.HasTime {
		return nil
	}
	// Smaller edges do not add up to a surge unless there are hundreds.
	const minEdgeBytes = minRecordedBytes / 20
	var edges []*behavior.Edge
	for clientEdges := range behavior.SplitRuns(observation.ByClient, behavior.HaveSameClient) {
		edges = edges[:0]
		for _, edge := range clientEdges {
			isInScope := edge.IsInternal() || edge.IsOutbound() && edge.Port == dnsPort
			if isInScope && weighBytes(edge.Service)*float64(edge.ClientBytes+edge.ServerBytes) >= minEdgeBytes && !observation.Attributed.Contains(edge) {
				edges = append(edges, edge)
			}
		}
		slices.SortStableFunc(edges, func(a, b *behavior.Edge) int { return cmp.Compare(a.ServiceSortKey(), b.ServiceSortKey()) })
		for serviceEdges := range behavior.SplitRuns(edges, func(a, b *behavior.Edge) bool { return a.Service == b.Service }) {
			key := usageKey{ClientID: edges[0].Source.ID, Service: serviceEdges[0].Service}
			d.observeUsage(observation, key, serviceEdges, clientEdges)
			key.Pull = true
			d.observeUsage(observation, key, serviceEdges, clientEdges)
		}
	}
	return nil
}

func (k usageKey) countBytes(edge *behavior.Edge) float64 {
	if k.Pull {
		return float64(edge.ServerBytes)
	}
	return float64(edge.ClientBytes)
}

// observeUsage takes the edges from one client to one service, and all edges of that client.
func (d *detector) observeUsage(observation *behavior.Observation, key usageKey, edges, clientEdges []*behavior.Edge) {
	var byteCount, rate float64
	for _, edge := range edges {
		byteCount += key.countBytes(edge)
		rate += key.countBytes(edge) / max(1, float64(edge.MaxFlowSeconds)/float64(summary.WindowSeconds))
	}
	weightedRate := rate * weighBytes(key.Service)
	if weightedRate < minRecordedBytes {
		return
	}
	baselineKey := key.baselineKey(edges[0].Source)
	previousPeak := float64(observation.Network.LookupPeak(baselineKey))
	observation.Network.Observed.Record(baselineKey, observation.ID, uint64(rate))
	if weightedRate < minSurgeBytes {
		return
	}
	current, isActive := d.Surges.FindActive(observation, key)
	isSerious := current != nil && current.retentionPriority() >= 1
	if isSerious {
		previousPeak = current.PreviousPeak // a repeated attack is not its own precedent
	}
	continues := isActive && rate >= minSurgeRatio*current.PreviousPeak && (isSerious || rate < minSurgeRatio*current.Bytes.Peak)
	if !continues && rate < minSurgeRatio*previousPeak {
		return
	}
	largestEdge := behavior.MaxBy(edges, key.countBytes)
	if !continues {
		current = &surge{
			Key:          key,
			Client:       *largestEdge.Source,
			Servers:      []behavior.Endpoint{*largestEdge.Target},
			PreviousPeak: previousPeak,
			ClientHours:  relation.MeasureHistory(observation, largestEdge.Source.EntityID, int(largestEdge.FirstStart)),
			NetworkHours: relation.MeasureHistory(observation, relation.NetworkID, int(largestEdge.FirstStart)),
		}
		d.Surges.Insert(observation, key, current)
	}
	current.Bytes.Total += byteCount
	if rate > current.Bytes.Peak {
		current.Bytes.Peak = rate
		current.ServerCount = countServers(clientEdges)
	}
	for _, edge := range edges {
		if key.countBytes(edge) >= key.countBytes(largestEdge)/10 {
			current.addServer(observation.Window, edge)
		}
	}
}

// countServers counts the edges that carried data. Probes do not count, so that a scan hides nothing.
func countServers(edges []*behavior.Edge) (serverCount float64) {
	for _, edge := range edges {
		serverCount += behavior.Indicator(edge.SessionCount() > 0)
	}
	return serverCount
}

func (s *surge) addServer(window *behavior.Window, edge *behavior.Edge) {
	s.AddEdge(window, edge)
	isListed := slices.ContainsFunc(s.Servers, func(server behavior.Endpoint) bool { return server.ID == edge.Target.ID })
	if !isListed && len(s.Servers) < maxServerCount {
		s.Servers = append(s.Servers, *edge.Target)
	}
}
