package stitch

import (
	"cmp"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// connection accumulates the records of one connection in time order. Endpoint 0 is the records'
// Src, and endpoint 1 is their Dst.
type connection struct {
	// first is the earliest record that is not a placeholder.
	first       *record
	placeholder *record
	// twoWay is a bidirectional record, which identifies the client.
	twoWay       *record
	endTime      int64
	traits       flow.Traits
	label        flow.LabelID
	endpoints    [2]endpointState
	observations []observation
	gateway      flow.AssetID
	// publicSide is set if exactly one endpoint has a public address.
	publicSide flow.Side
	// hops holds the networks of the forwarded records.
	hops       sideSet[flow.Scope]
	interfaces *interfaceTable
}

// endpointState holds the identity and counters of one endpoint.
type endpointState struct {
	hasSent, accepted bool // whether it sent any packet, and whether a filter accepted any
	rejected          bool
	start             int64
	packets, bytes    uint64
	flags             flow.TCPFlags
	// observer is the interface at this endpoint, if hasObserver is set.
	observer    flow.AssetID
	hasObserver bool
	asset       flow.AssetID
	scope       flow.Scope
}

// observation holds one observer's counters for one sender. Observations duplicate each other,
// so their maximum is used instead of their sum.
type observation struct {
	observer       flow.AssetID
	side           flow.Side
	sender         int
	packets, bytes uint64
	flags          flow.TCPFlags
	// snapshot holds the counters of the latest cumulative record, which packets and bytes include.
	snapshot counterSnapshot
}

// counterSnapshot is the totals of a session that started at sessionStart.
type counterSnapshot struct {
	sessionStart   int64
	packets, bytes uint64
}

// maxSessionStartJitter allows for a start computed from a time and a duration in whole seconds.
const maxSessionStartJitter = int64(2 * time.Second)

// addSnapshot adds the increase of a cumulative record's counters over the previous snapshot of
// its session. A record without a duration does not identify its session, so there only a
// decrease starts a new one.
func (o *observation) addSnapshot(incoming *record, packets, bytes uint64) {
	isNewSession := incoming.Start-o.snapshot.sessionStart > maxSessionStartJitter
	if !incoming.HasTraits(flow.HasDuration) {
		isNewSession = bytes < o.snapshot.bytes
	}
	if isNewSession {
		o.snapshot = counterSnapshot{sessionStart: incoming.Start}
	}
	packets = max(packets, o.snapshot.packets)
	bytes = max(bytes, o.snapshot.bytes)
	o.packets += packets - o.snapshot.packets
	o.bytes += bytes - o.snapshot.bytes
	o.snapshot.packets = packets
	o.snapshot.bytes = bytes
}

func (c *connection) reset(incoming *record, interfaces *interfaceTable, publicSide flow.Side) {
	observations := c.observations[:0]
	*c = connection{}
	c.observations = observations
	c.endTime = incoming.End
	c.interfaces = interfaces
	c.publicSide = publicSide
	c.addRecord(incoming)
}

// acceptsRecord reports whether incoming, a later record, belongs to this connection.
func (c *connection) acceptsRecord(incoming *record) bool {
	if incoming.Start-c.endTime > idleTimeout(incoming.Proto, incoming.HasTraits(flow.Partial|flow.Continued)) {
		return false
	}
	if incoming.HasTraits(flow.Cumulative) && c.first != nil && incoming.Start-c.first.Start <= maxSessionStartJitter {
		return true // every snapshot repeats the session's flags
	}
	hasSYN := func(flags flow.TCPFlags) bool { return flags&flow.SYN != 0 }
	for i := range c.observations {
		observed := &c.observations[i]
		isReopened := observed.sender == 0 && hasSYN(incoming.SrcFlags) || observed.sender == 1 && hasSYN(incoming.DstFlags)
		if isReopened && observed.observer == incoming.Observer && hasSYN(observed.flags) &&
			observed.flags&(flow.FIN|flow.RST) != 0 {
			return false
		}
	}
	return true
}

func (c *connection) isClosed() bool {
	return (c.endpoints[0].flags|c.endpoints[1].flags)&flow.RST != 0 || c.endpoints[0].flags&c.endpoints[1].flags&flow.FIN != 0
}

func (c *connection) addRecord(incoming *record) {
	c.endTime = max(c.endTime, incoming.End)
	if incoming.isPlaceholder {
		c.placeholder = incoming
		return
	}
	if c.first == nil {
		c.first = incoming
	}
	c.traits |= incoming.Traits
	c.label = cmp.Or(c.label, incoming.label)
	oneWay := incoming.HasTraits(flow.OneWay)
	if !oneWay && (c.twoWay == nil || incoming.Outcome > c.twoWay.Outcome) {
		c.twoWay = incoming
	}
	if !oneWay || !incoming.reversed {
		c.addCounters(incoming, 0, incoming.SrcPackets, incoming.SrcBytes, incoming.SrcFlags)
	}
	if !oneWay || incoming.reversed {
		c.addCounters(incoming, 1, incoming.DstPackets, incoming.DstBytes, incoming.DstFlags)
	}
	ownSide := incoming.Side
	// An observer on the public side of traffic between a private and a public address is a gateway.
	if incoming.Side != 0 && incoming.Side == c.publicSide {
		c.gateway = c.interfaces.selectGateway(c.gateway, incoming.Observer)
		ownSide = 0
	}
	if incoming.HasTraits(flow.Forwarded) {
		c.hops.add(incoming.scope(), incoming.Side)
		ownSide = 0
	}
	c.endpoints[0].updateIdentity(incoming, ownSide&flow.AtSrc != 0, incoming.SrcAsset, incoming.SrcScope)
	c.endpoints[1].updateIdentity(incoming, ownSide&flow.AtDst != 0, incoming.DstAsset, incoming.DstScope)
}

// resolveScope returns the scope of the endpoint at side, whose address is addr. An endpoint that
// is not logged is in the network where the path through the hops starts or ends.
func (c *connection) resolveScope(state *endpointState, side flow.Side, addr flow.Addr) flow.Scope {
	scope, hasHop := c.hops.find(side ^ bothSides)
	if state.hasObserver || !hasHop || addr.IsPublic() {
		return state.scope
	}
	return scope
}

// updateIdentity sets the endpoint's asset and scope from a record. A record from the endpoint's
// own interface takes precedence.
func (e *endpointState) updateIdentity(incoming *record, isOwnInterface bool, asset flow.AssetID, scope flow.Scope) {
	if isOwnInterface && !e.hasObserver {
		e.hasObserver = true
		e.observer = incoming.Observer
		e.asset = cmp.Or(asset, incoming.Observer)
		e.scope = scope
	}
	e.asset, e.scope = cmp.Or(e.asset, asset), cmp.Or(e.scope, scope)
	// A transit gateway's own log names the VPC of each endpoint.
	isGatewayLog := incoming.HasTraits(flow.Forwarded) && incoming.Side == 0
	if scope.IsVPC() && (!e.scope.IsVPC() || isGatewayLog) && (isOwnInterface || !e.hasObserver) {
		e.scope = scope
	}
}

func (c *connection) addCounters(incoming *record, sender int, packets, bytes uint64, flags flow.TCPFlags) {
	observed := c.findOrAddObservation(incoming, sender)
	if incoming.HasTraits(flow.Cumulative) {
		observed.addSnapshot(incoming, packets, bytes)
	} else {
		observed.packets += packets
		observed.bytes += bytes
	}
	observed.flags |= flags

	state := &c.endpoints[sender]
	if !state.hasSent {
		state.start = incoming.Start
	}
	state.hasSent = state.hasSent || packets > 0 || incoming.HasTraits(flow.OneWay)
	state.rejected = state.rejected || incoming.Outcome == flow.Rejected
	state.accepted = state.accepted || incoming.Outcome != flow.Rejected
	state.packets = max(state.packets, observed.packets)
	state.bytes = max(state.bytes, observed.bytes)
	state.flags |= flags
}

// maxObservations limits the distinct observers of one connection. Further observers share the
// last observation.
const maxObservations = 64

func (c *connection) findOrAddObservation(incoming *record, sender int) *observation {
	for i := range c.observations {
		observed := &c.observations[i]
		if observed.sender == sender &&
			(observed.observer == incoming.Observer && observed.side == incoming.Side || i >= maxObservations) {
			return observed
		}
	}
	c.observations = append(c.observations, observation{observer: incoming.Observer, side: incoming.Side, sender: sender})
	return &c.observations[len(c.observations)-1]
}

// buildLeg sets result to the connection as a flow from client to server.
func (c *connection) buildLeg(result *leg) {
	*result = leg{recordIndex: c.first.recordIndex, label: c.label, gateway: c.gateway}
	flowRecord := &result.Flow
	*flowRecord = c.first.Flow
	clientState := &c.endpoints[0]
	serverState := &c.endpoints[1]
	flowRecord.End = c.endTime
	flowRecord.Traits = c.traits&^(flow.OneWay|flow.Partial|flow.Forwarded|flow.InferredClient|flow.Continued) |
		c.first.Traits&flow.Continued | flow.Stitched
	flowRecord.SrcPackets = clientState.packets
	flowRecord.SrcBytes = clientState.bytes
	flowRecord.SrcFlags = clientState.flags
	flowRecord.SrcAsset = clientState.asset
	flowRecord.SrcScope = c.resolveScope(clientState, flow.AtSrc, flowRecord.Src)
	flowRecord.DstPackets = serverState.packets
	flowRecord.DstBytes = serverState.bytes
	flowRecord.DstFlags = serverState.flags
	flowRecord.DstAsset = serverState.asset
	flowRecord.DstScope = c.resolveScope(serverState, flow.AtDst, flowRecord.Dst)

	client, traits := c.inferClient(flowRecord)
	flowRecord.Traits |= traits
	if client == 1 {
		flowRecord.Reverse()
		clientState, serverState = serverState, clientState
	}
	flowRecord.Side = 0
	if serverState.hasObserver {
		flowRecord.Side = flow.AtDst
		flowRecord.Observer = serverState.observer
	}
	if clientState.hasObserver {
		flowRecord.Side |= flow.AtSrc
		flowRecord.Observer = clientState.observer
	}
	if clientState.hasObserver && flowRecord.Src.IsPublic() {
		flowRecord.Traits |= flow.SrcInternal
	}
	if serverState.hasObserver && flowRecord.Dst.IsPublic() {
		flowRecord.Traits |= flow.DstInternal
	}
	flowRecord.Outcome = c.classifyOutcome(flowRecord, clientState, serverState)
	if flowRecord.Outcome == flow.Answered && flowRecord.Proto == flow.TCP && flowRecord.HasTraits(flow.HasFlags) &&
		!flowRecord.HasTraits(flow.Sampled) &&
		(flowRecord.SrcFlags|flowRecord.DstFlags)&flow.SYN == 0 {
		flowRecord.Traits |= flow.Continued
	}
}
