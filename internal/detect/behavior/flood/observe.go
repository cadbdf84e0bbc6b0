package flood

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// A burst of this fraction of Threshold.Volume may be one window's part of a flood.
	minPartialRatio = 0.3
	// A load below this fraction of Threshold.Volume is not recorded.
	minLoadRatio = 0.05
	// A client with this many sessions in an hour makes heavy use of a service.
	minUsageSessions = 10
)

type detector struct {
	config *Config
	// Bursts are never looked up, so they share one key.
	Bursts behavior.Tracker[struct{}, *burst]
}

func newDetector(config *Config) *detector {
	getScore := func(candidate *burst) float64 { return candidate.Score }
	return &detector{config: config, Bursts: behavior.NewTracker[struct{}](0, behavior.DefaultCapacity, getScore)}
}

func (d *detector) Clone() behavior.Detector {
	return &detector{config: d.config, Bursts: d.Bursts.Clone()}
}

func newLoadKey(target *behavior.Endpoint, protocol flow.Proto, v vector) baseline.Key {
	return serverLoad.Key(target.EntityID, uint64(protocol)<<8|uint64(v))
}

func newUsageKey(client, server *behavior.Endpoint, service summary.Service) baseline.Key {
	return serviceUsage.Key(client.PeerGroupID, server.EntityID+uint64(service.SortKey()))
}

func haveSameProtocol(a, b *behavior.Edge) bool { return a.Target == b.Target && a.Proto == b.Proto }

func (d *detector) Observe(observation *behavior.Observation) (attributedEdges []*behavior.Edge) {
	var traffic [vectorCount]vectorTraffic
	for edges := range behavior.SplitRuns(observation.ByServer, haveSameProtocol) {
		var connectionCount, packetCount, slowCount float64
		for _, edge := range edges {
			connectionCount += edge.Weight() * float64(edge.ConnectionCount)
			packetCount += edge.Weight() * countUnansweredPackets(edge)
			slowCount += float64(edge.SlowFlowCount)
			if edge.SessionCount() >= minUsageSessions && edge.Source.Internal {
				observation.Network.Observed.Record(newUsageKey(edge.Source, edge.Target, edge.Service), observation.ID, 0)
			}
		}
		if connectionCount < minLoadRatio*min(d.config.Requests.Volume, d.config.EmptyConnections.Volume) &&
			packetCount < minLoadRatio*d.config.Packets.Volume && slowCount < minLoadRatio*d.config.SlowConnections.Volume {
			continue
		}
		splitByVector(&traffic, edges, observation.Attributed)
		for v := range vectorCount {
			if d.observeVector(observation, v, &traffic[v], edges) {
				attributedEdges = append(attributedEdges, traffic[v].attackEdges...)
			}
		}
	}
	return attributedEdges
}

// vectorTraffic is one vector's traffic to one server over one protocol.
type vectorTraffic struct {
	load, attackVolume float64
	attackEdges        []*behavior.Edge
}

// splitByVector overwrites traffic. The edges in excluded count as load, but not as an attack.
func splitByVector(traffic *[vectorCount]vectorTraffic, edges []*behavior.Edge, excludedEdgeSet behavior.EdgeSet) {
	for v := range traffic {
		traffic[v] = vectorTraffic{attackEdges: traffic[v].attackEdges[:0]}
	}
	for _, edge := range edges {
		isAssigned := excludedEdgeSet.Contains(edge)
		for v := range vectorCount {
			traffic[v].load += edge.Weight() * v.measureLoad(edge)
			if isAssigned {
				continue
			}
			volume := v.measureAttack(edge)
			if volume > 0 {
				isAssigned = true
				traffic[v].attackVolume += edge.Weight() * volume
				traffic[v].attackEdges = append(traffic[v].attackEdges, edge)
			}
		}
	}
}

// observeVector records the load and any burst of one vector. It reports whether
// the burst accounts for its edges. edges are all those of the server and protocol.
func (d *detector) observeVector(observation *behavior.Observation, v vector, traffic *vectorTraffic, edges []*behavior.Edge) (isAttributed bool) {
	threshold := d.config.selectThreshold(v)
	key := newLoadKey(edges[0].Target, edges[0].Proto, v)
	if traffic.attackVolume >= minPartialRatio*threshold.Volume {
		candidate := newBurst(observation.Window, v, traffic.attackEdges, edges)
		candidate.Score = candidate.Volume / threshold.Volume
		if candidate.Volume < 2*observation.Network.EstimateLoad(key, 0) {
			candidate.Score = min(candidate.Score/severeFactor, 0.9) // near the baseline load, so evicted first
		}
		if candidate.PeakRate >= threshold.Rate || !observation.HasTime {
			d.Bursts.Insert(observation, struct{}{}, candidate)
			isAttributed = candidate.Volume >= threshold.Volume && (v == packetVector || v == emptyVector)
		}
	}
	if observation.HasTime && traffic.load >= minLoadRatio*threshold.Volume {
		observation.Network.Observed.RecordLoad(key, traffic.load)
	}
	return isAttributed
}
