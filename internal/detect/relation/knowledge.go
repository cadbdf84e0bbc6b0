package relation

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

// The statistics of the graph. Their subject is a workload if it is known, and otherwise a host.
const (
	// presence counts the hours in which a host, or the network,
	// was active. Its peak is the number of seconds that the first hour covers.
	presence baseline.Statistic = 20 + iota
	// noveltyHours counts the hours in which a client had a new destination in a scope.
	noveltyHours
	// The remaining statistics record that a client used a destination's service, a
	// scope, a service in a scope, an address pool, or any service of a server.
	usedDestination
	usedScope
	usedService
	usedPool
	usedServer
	// offeredService records that a destination served a scope. Its peak counts external clients.
	offeredService

	// legacyExternalService is all that baselines without relationships know of an external service.
	legacyExternalService baseline.Statistic = 2
)

// Statistics lists the baseline statistics that a graph uses.
func Statistics() []baseline.Statistic {
	return []baseline.Statistic{
		presence, noveltyHours, usedDestination, usedScope, usedService, usedPool, usedServer, offeredService, legacyExternalService,
	}
}

// scope is the side of the perimeter on which the other host of a relationship is.
type scope uint64

const (
	internalScope scope = iota
	externalScope
	scopeCount
)

func newScope(isExternal bool) scope { return scope(behavior.Indicator(isExternal)) }

const (
	// A host's startup lasts this many hours, and follows a silence of minSilentWindows.
	startupHours     = 0.25
	minSilentWindows = 3
	// In its first hour, all of a client's destinations are new.
	discoveryHours = 1
	// The network's novelty rate counts as this many hours of a client's own.
	priorHours = 4
	// Without data, a client is assumed to have a new destination in this fraction of hours.
	defaultNoveltyRate = 0.25
)

// knowledge reads and updates the baseline for one window.
type knowledge struct {
	*behavior.Observation
	graph *Graph
	// startupSeconds has the offset in the window at which an entity appeared or returned.
	startupSeconds map[uint64]int
	// clientIDs lists the entities that were clients, after their first window.
	clientIDs   []uint64
	pendingKeys []baseline.Key
	// webVisits lists the relationships with external web servers that began in the window.
	webVisits []*Relationship
}

// newKnowledge records the presence of the window's internal hosts.
func newKnowledge(observation *behavior.Observation, graph *Graph) *knowledge {
	known := &knowledge{Observation: observation, graph: graph, startupSeconds: make(map[uint64]int)}
	firstSecond := summary.WindowSeconds
	for edges := range behavior.SplitRuns(observation.ByClient, behavior.HaveSameClient) {
		second := findFirstSecond(edges, func(*behavior.Edge) bool { return true })
		firstSecond = min(firstSecond, second)
		client := edges[0].Source
		if client.Internal && known.recordPresence(client.EntityID, second) {
			known.clientIDs = append(known.clientIDs, client.EntityID)
		}
	}
	for edges := range behavior.SplitRuns(observation.ByServer, behavior.HaveSameServer) {
		if edges[0].Target.Internal {
			known.recordPresence(edges[0].Target.EntityID, findFirstSecond(edges, carriesData))
		}
	}
	known.recordPresence(NetworkID, firstSecond)
	return known
}

// findFirstSecond returns the earliest start of the edges that match, or the window's length.
func findFirstSecond(edges []*behavior.Edge, matches func(*behavior.Edge) bool) int {
	second := summary.WindowSeconds
	for _, edge := range edges {
		if matches(edge) {
			second = min(second, int(edge.FirstStart))
		}
	}
	return second
}

// recordPresence reports whether the entity was also present in an earlier window.
func (k *knowledge) recordPresence(entityID uint64, second int) bool {
	if second >= summary.WindowSeconds {
		return false
	}
	key := presence.Key(entityID, 0)
	previous := k.Network.Observed.Lookup(key)
	isFirstWindow := previous.HourCount == 0 || previous.FirstWindow == int32(k.ID)
	var coveredSeconds uint64
	if isFirstWindow {
		coveredSeconds = uint64(summary.WindowSeconds - second)
	}
	k.Network.Observed.Record(key, k.ID, coveredSeconds)
	isNew := previous.HourCount == 0 && k.Network.Supplied.Lookup(key).HourCount == 0
	if isNew || previous.HourCount > 0 && int32(k.ID)-previous.LastWindow > minSilentWindows {
		k.startupSeconds[entityID] = second
	}
	return !isFirstWindow
}

// NetworkID is the entity id of the whole network.
const NetworkID = 0

// MeasureHistory returns the hours for which an entity had been observed at a second of the window.
func MeasureHistory(observation *behavior.Observation, entityID uint64, second int) float64 {
	key := presence.Key(entityID, 0)
	hours := 0.0
	observedCounter := observation.Network.Observed.Lookup(key)
	if observedCounter.HourCount > 0 {
		// Gaps in the input are not history.
		windowCount := min(int(int32(observation.ID)-observedCounter.FirstWindow), observation.Network.Observed.HourCount()-1)
		hours = max(0, float64(windowCount-1)+float64(int(observedCounter.Peak)+second)/float64(summary.WindowSeconds))
	}
	return hours + countSuppliedHours(observation.Network, key)
}

// countSuppliedHours returns the hours of the supplied baseline between the first and last presence of key.
func countSuppliedHours(network *behavior.Network, key baseline.Key) float64 {
	suppliedCounter := network.Supplied.Lookup(key)
	if suppliedCounter.HourCount == 0 {
		return 0
	}
	return float64(min(int(suppliedCounter.LastWindow-suppliedCounter.FirstWindow)+1, network.Supplied.HourCount()))
}

// isKnown reports whether key was recorded before this window.
func (k *knowledge) isKnown(key baseline.Key) bool {
	observedCounter := k.Network.Observed.Lookup(key)
	return observedCounter.HourCount > 0 && observedCounter.FirstWindow < int32(k.ID) || k.Network.Supplied.Lookup(key).HourCount > 0
}

func (k *knowledge) record(key baseline.Key) { k.Network.Observed.Record(key, k.ID, 0) }

// recordLater records keys by the end of the window. It suits keys that only isKnown reads.
func (k *knowledge) recordLater(keys ...baseline.Key) {
	const maxPendingKeys = 1024
	k.pendingKeys = append(k.pendingKeys, keys...)
	if len(k.pendingKeys) >= maxPendingKeys {
		k.recordPendingKeys()
	}
}

func (k *knowledge) recordPendingKeys() {
	k.Network.Observed.RecordAll(k.pendingKeys, k.ID)
	k.pendingKeys = k.pendingKeys[:0]
}

// factKeys are the baseline keys of what a relationship shows.
type factKeys struct{ destination, scope, service, pool, server, offer baseline.Key }

func newFactKeys(r *Relationship) factKeys {
	clientID := r.Client.EntityID
	serverScope := uint64(newScope(r.IsExternal()))
	return factKeys{
		destination: usedDestination.Key(clientID, r.DestinationKey()),
		scope:       usedScope.Key(clientID, serverScope),
		service:     usedService.Key(clientID, serverScope<<32|uint64(r.Service.SortKey())),
		pool:        usedPool.Key(clientID, r.PoolID()),
		server:      usedServer.Key(clientID, r.Server.EntityID),
		offer:       offeredService.Key(r.DestinationKey(), uint64(newScope(!r.Client.Internal))),
	}
}

// PoolID identifies the provider of an external server: its domain, its named service, or else its address pool.
func (r *Relationship) PoolID() uint64 {
	switch {
	case r.Domain != "":
		return r.DestinationID
	case r.Server.HasWorkload:
		return r.Server.EntityID
	}
	return behavior.HashAddressPool(r.Server.Host)
}

// isPublic reports whether the internal service of edge has many external clients, and then records its use.
func (k *knowledge) isPublic(edge *behavior.Edge) bool {
	service := Relationship{DestinationID: edge.Target.EntityID, Service: edge.Service}
	key := offeredService.Key(service.DestinationKey(), uint64(externalScope))
	if k.Network.LookupPeak(key) < maxExternalClients {
		return false
	}
	k.record(key)
	return true
}

// describeOnset returns the onset of r, which begins with edge, and records whether it is novel.
func (k *knowledge) describeOnset(r *Relationship, edge *behavior.Edge) Onset {
	keys := newFactKeys(r)
	k.Network.Observed.Prefetch(keys.destination, keys.offer, keys.scope, keys.service, keys.pool, keys.server)
	second := int(edge.FirstStart)
	onset := Onset{
		Approved:       k.isApproved(r, keys.destination),
		IsUncertain:    edge.IsPartial,
		NetworkHours:   MeasureHistory(k.Observation, NetworkID, second),
		NewDestination: !k.isKnown(keys.offer),
	}
	onset.Known = onset.Approved || k.isKnown(keys.destination)
	if !r.IsExternal() {
		onset.ServerHours = MeasureHistory(k.Observation, r.Server.EntityID, second)
		onset.NewListener = onset.NewDestination
	}
	if !r.Client.Internal {
		return onset
	}
	onset.ClientHours = MeasureHistory(k.Observation, r.Client.EntityID, second)
	startupSecond, hasStartup := k.startupSeconds[r.Client.EntityID]
	onset.AtStartup = onset.ClientHours < startupHours || hasStartup && float64(second-startupSecond) < startupHours*float64(summary.WindowSeconds)
	if onset.Known {
		return onset
	}
	onset.NewScope = !k.isKnown(keys.scope)
	onset.NewService = !k.isKnown(keys.service)
	onset.NewPool = r.IsExternal() && !k.isKnown(keys.pool)
	onset.Reversed = !r.IsExternal() && !k.isKnown(keys.server) && k.isKnown(usedServer.Key(r.Server.EntityID, r.Client.EntityID))
	noveltyKey := noveltyHours.Key(r.Client.EntityID, uint64(newScope(r.IsExternal())))
	onset.NoveltyRate = k.estimateNoveltyRate(noveltyKey, newScope(r.IsExternal()), onset.ClientHours)
	// Another address of a known provider and a replacement for an internal server are not new destinations.
	isNovel := onset.NewService || onset.NewPool || !r.IsExternal() && onset.ServerHours >= onset.ClientHours-discoveryHours
	if isNovel && onset.ClientHours >= discoveryHours && carriesData(edge) {
		k.record(noveltyKey)
	}
	return onset
}

func (k *knowledge) isApproved(r *Relationship, destinationKey baseline.Key) bool {
	suppliedBaseline := k.Network.Supplied
	return suppliedBaseline.HourCount() > 0 && (suppliedBaseline.Lookup(destinationKey).HourCount > 0 ||
		suppliedBaseline.Lookup(legacyExternalService.Key(r.Server.ID, uint64(r.Service.SortKey()))).HourCount > 0)
}

// estimateNoveltyRate backs off from the client's own rate to the network's.
func (k *knowledge) estimateNoveltyRate(key baseline.Key, serverScope scope, clientHours float64) float64 {
	observedCounter := k.Network.Observed.Lookup(key)
	hourCount := float64(observedCounter.HourCount + k.Network.Supplied.Lookup(key).HourCount)
	if observedCounter.HourCount > 0 && observedCounter.LastWindow == int32(k.ID) {
		hourCount--
	}
	rates := &k.graph.NoveltyRates[serverScope]
	networkRate := (rates.Sum + priorHours*defaultNoveltyRate) / (rates.Count + priorHours)
	return (hourCount + priorHours*networkRate) / (max(0, clientHours-discoveryHours) + priorHours)
}

func (k *knowledge) updateNoveltyRates() {
	for _, clientID := range k.clientIDs {
		for serverScope := range scopeCount {
			counter := k.Network.Observed.Lookup(noveltyHours.Key(clientID, uint64(serverScope)))
			k.graph.NoveltyRates[serverScope].Add(behavior.Indicator(counter.HourCount > 0 && counter.LastWindow == int32(k.ID)))
		}
	}
}

// countNewSites sets [Onset.NewSiteCount] of the window's web visits.
func (k *knowledge) countNewSites() {
	siteCounts := make(map[uint64]float32)
	for _, r := range k.webVisits {
		if r.Established && r.Onset.NewPool {
			siteCounts[r.Client.ID]++
		}
	}
	for _, r := range k.webVisits {
		r.Onset.NewSiteCount = siteCounts[r.Client.ID]
	}
}

// recordAttempt records a relationship without data, which shows nothing about its hosts.
func (k *knowledge) recordAttempt(r *Relationship) { k.record(newFactKeys(r).destination) }

func (k *knowledge) recordEstablished(r *Relationship) {
	keys := newFactKeys(r)
	if !r.Client.Internal {
		clientCount := k.Network.Observed.Lookup(keys.offer).Peak
		if k.Network.Observed.Lookup(keys.destination).HourCount == 0 {
			clientCount++
		}
		k.Network.Observed.Record(keys.offer, k.ID, clientCount)
		k.record(keys.destination)
		return
	}
	k.recordLater(keys.destination, keys.offer, keys.scope, keys.service)
	if !r.IsExternal() {
		k.recordLater(keys.server)
		return
	}
	k.recordLater(keys.pool)
	if r.Domain != "" && !r.Server.Internal {
		// Later traffic to the address may lack its name.
		unnamedRelationship := *r
		unnamedRelationship.Domain = ""
		unnamedRelationship.DestinationID = r.Server.ID
		k.recordEstablished(&unnamedRelationship)
	}
}
