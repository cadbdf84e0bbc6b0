package lateral

import (
	"maps"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// A movement ends after this many idle hours.
	idleHours = 4
	// The tracker holds this many movements, each with this many contacts.
	capacity        = 5000
	maxContactCount = 128
	// A contact that has been made in this many hours starts no more movements.
	maxRepeatHours = 12
)

type detector struct {
	Movements behavior.Tracker[flow.Host, *movement]
}

// protocolID is equal for all the ports of one protocol.
type protocolID uint64

func identifyProtocol(service summary.Service) protocolID {
	return protocolID(behavior.CanonicalizePort(service.Port))
}

// movement is a sequence of first contacts by one source.
type movement struct {
	behavior.Span
	Source behavior.Endpoint
	// IsNewHost is set if the source appeared at most one window before the movement.
	IsNewHost bool
	Contacts  []contact
	// The hours for which the source and the network had been observed.
	SourceHours  float64
	NetworkHours float64
	// OverflowCounts counts the contacts beyond maxContactCount.
	OverflowCounts map[protocolID]int
}

// contact is the first connection of a movement to a peer over one protocol.
type contact struct {
	Peer    behavior.Endpoint
	Service summary.Service
	Window  flow.Window
	// Start is in Unix seconds.
	Start       int64
	BaselineKey baseline.Key
	HasSession  bool
	SentBytes   float64
	// IsRepeat is set if an earlier movement has the same contact.
	IsRepeat bool
}

func (c contact) protocol() protocolID { return identifyProtocol(c.Service) }

func (m *movement) Clone() *movement {
	clone := *m
	clone.Contacts = slices.Clone(m.Contacts)
	clone.OverflowCounts = maps.Clone(m.OverflowCounts)
	return &clone
}

// retentionPriority is at least 1 for a movement that can be serious.
func (m *movement) retentionPriority() float64 {
	return float64(len(m.Contacts))/(adminPeers+1) + relation.DailyCoverage(m.SourceHours)
}

func newDetector() *detector {
	return &detector{Movements: behavior.NewTracker[flow.Host](idleHours, capacity, (*movement).retentionPriority)}
}

func (d *detector) Clone() behavior.Detector {
	return &detector{Movements: d.Movements.Clone()}
}

func (d *detector) Observe(observation *behavior.Observation) []*behavior.Edge {
	if !observation.HasTime {
		return nil
	}
	for _, edge := range observation.ByClient {
		switch {
		case !behavior.HasRole(edge.Service, behavior.Admin|behavior.Interactive|behavior.RemoteAccess), observation.Attributed.Contains(edge):
		case behavior.HasRole(edge.Service, behavior.Admin) && edge.IsInternal() && edge.ConnectionCount > 0 && edge.Proto != flow.UDP:
			d.observeContact(observation, edge)
		case behavior.HasRole(edge.Service, behavior.Interactive|behavior.RemoteAccess) && edge.IsInbound() &&
			(edge.SessionCount() > int(edge.ShortFlowCount) || edge.HasSubstantialSession()):
			recordRemoteUser(observation, edge)
		}
	}
	return nil
}

func incrementPeak(observation *behavior.Observation, key baseline.Key) {
	observedBaseline := observation.Network.Observed
	observedBaseline.Record(key, observation.ID, observedBaseline.Lookup(key).Peak+1)
}

func recordRemoteUser(observation *behavior.Observation, edge *behavior.Edge) {
	observedBaseline := observation.Network.Observed
	userKey := remoteUsers.Key(edge.Target.EntityID, edge.Source.ID)
	if observedBaseline.Lookup(userKey).HourCount == 0 {
		incrementPeak(observation, remoteUsers.Key(edge.Target.EntityID, 0))
	}
	observedBaseline.Record(userKey, observation.ID, 0)
}

func (d *detector) observeContact(observation *behavior.Observation, edge *behavior.Edge) {
	network := observation.Network
	key := adminContacts.Key(edge.Source.EntityID, edge.Target.ID+uint64(identifyProtocol(edge.Service)))
	previous := network.Observed.Lookup(key)
	isRepeat := previous.HourCount > 0
	isKnown := network.Supplied.Lookup(key).HourCount > 0 ||
		isRepeat && (int32(observation.ID)-previous.LastWindow <= idleHours || previous.HourCount >= maxRepeatHours)
	network.Observed.Record(key, observation.ID, 0)
	candidate, active := d.Movements.FindActive(observation, edge.Client)
	if isKnown {
		if active && edge.SessionCount() > 0 {
			candidate.recordSession(observation.Window, edge, key)
		}
		return
	}
	if edge.SessionCount() == 0 && edge.ConnectionCount > behavior.PollingAttempts {
		return // a monitor checks that the port is open
	}
	if !active {
		candidate = &movement{
			Source:         *edge.Source,
			IsNewHost:      network.IsNewHost(edge.Source, observation.ID-1),
			SourceHours:    relation.MeasureHistory(observation, edge.Source.EntityID, int(edge.FirstStart)),
			NetworkHours:   relation.MeasureHistory(observation, relation.NetworkID, int(edge.FirstStart)),
			OverflowCounts: make(map[protocolID]int),
		}
		d.Movements.Insert(observation, edge.Client, candidate)
	}
	if !isRepeat {
		countPeer(observation, edge)
	}
	candidate.addContact(observation, edge, key, isRepeat)
}

// recordSession marks a peer that was first contacted in this window or the previous one as accessed.
func (m *movement) recordSession(window *behavior.Window, edge *behavior.Edge, key baseline.Key) {
	index := slices.IndexFunc(m.Contacts, func(c contact) bool { return c.BaselineKey == key && window.ID <= c.Window+1 })
	if index >= 0 {
		m.Contacts[index].HasSession = true
		m.Contacts[index].SentBytes += float64(edge.ClientBytes)
		m.AddEdge(window, edge)
	}
}

// countPeer records one more peer of the source and of its peer group.
func countPeer(observation *behavior.Observation, edge *behavior.Edge) {
	protocol := uint64(identifyProtocol(edge.Service))
	incrementPeak(observation, adminPeerCount.Key(edge.Source.EntityID, protocol))
	if edge.Source.PeerGroupID != edge.Source.EntityID {
		incrementPeak(observation, adminPeerCount.Key(edge.Source.PeerGroupID, protocol))
	}
}

func (m *movement) addContact(observation *behavior.Observation, edge *behavior.Edge, key baseline.Key, isRepeat bool) {
	m.AddEdge(observation.Window, edge)
	if len(m.Contacts) >= maxContactCount {
		m.OverflowCounts[identifyProtocol(edge.Service)]++
		return
	}
	m.Contacts = append(m.Contacts, contact{
		Peer: *edge.Target, Service: edge.Service, Window: observation.ID, Start: observation.Start + int64(edge.FirstStart),
		BaselineKey: key, HasSession: edge.SessionCount() > 0, SentBytes: float64(edge.ClientBytes), IsRepeat: isRepeat,
	})
}
