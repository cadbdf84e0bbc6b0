package stitch

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// A connection through a transit gateway or an appliance is also logged at intermediate hops. If
// their records have the packets' addresses, they are [flow.Forwarded] records of the same
// connection. In AWS's default fields the hop's address replaces an endpoint's, which gives an
// entry leg from the client to the hop, and an exit leg from the hop to the server.

const bothSides = flow.AtSrc | flow.AtDst

// maxPathLength bounds the interfaces and networks that are tracked for one connection.
const maxPathLength = 8

// sideSet holds the sides at which each of a few interfaces or networks logged a connection.
type sideSet[K comparable] struct {
	keys  [maxPathLength]K
	sides [maxPathLength]flow.Side
	count int
}

func (s *sideSet[K]) add(key K, side flow.Side) {
	index := slices.Index(s.keys[:s.count], key)
	switch {
	case index >= 0:
		s.sides[index] |= side
	case s.count < maxPathLength:
		s.keys[s.count] = key
		s.sides[s.count] = side
		s.count++
	}
}

// find returns the first key that logged the connection at exactly sides.
func (s *sideSet[K]) find(sides flow.Side) (key K, ok bool) {
	index := slices.Index(s.sides[:s.count], sides)
	if index < 0 {
		return key, false
	}
	return s.keys[index], true
}

// markAppliances marks as forwarded the records of each interface that both received and sent the
// same packets. records have equal endpoints.
func markAppliances(records []*record) {
	var observers sideSet[flow.AssetID]
	for _, incoming := range records {
		if incoming.Side != 0 && !incoming.isPlaceholder {
			observers.add(incoming.Observer, incoming.Side)
		}
	}
	for i, observer := range observers.keys[:observers.count] {
		if observers.sides[i] != bothSides || observer == 0 {
			continue
		}
		for _, incoming := range records {
			if incoming.Observer == observer {
				incoming.Traits |= flow.Forwarded
			}
		}
	}
}

// areSeparateNetworks reports whether records with equal endpoints come from distinct networks
// with overlapping address ranges. One connection spans two networks only if each observed it at
// its own endpoint, and its hops may be in any network.
func areSeparateNetworks(records []*record) bool {
	if !slices.ContainsFunc(records, func(incoming *record) bool { return incoming.scope() != records[0].scope() }) {
		return false
	}
	var endpoints, hops sideSet[flow.Scope]
	// A log without VPC IDs may cover the same interface as a log with them.
	hasVPCScope := slices.ContainsFunc(records, func(incoming *record) bool { return incoming.scope().IsVPC() })
	for _, incoming := range records {
		switch {
		case incoming.isPlaceholder && (incoming.Side == bothSides || incoming.SrcScope != incoming.DstScope):
		case hasVPCScope && !incoming.scope().IsVPC():
		case incoming.HasTraits(flow.Forwarded):
			hops.add(incoming.scope(), incoming.Side)
		default:
			endpoints.add(incoming.scope(), incoming.Side)
		}
	}
	switch endpoints.count {
	case 0: // a path leaves only one network without entering it, and enters only one without leaving
		return hops.count == 2 && hops.sides[0] == hops.sides[1] && hops.sides[0] != bothSides
	case 1:
		return false
	}
	first := endpoints.sides[0]
	second := endpoints.sides[1]
	return endpoints.count > 2 || first&second != 0 || first == 0 || second == 0
}

// isHopLeg reports whether candidate was logged only by an interface that may be a hop.
func (t *legJoiner) isHopLeg(candidate *leg) bool {
	return (candidate.Side == flow.AtSrc || candidate.Side == flow.AtDst) && t.interfaces.entries[candidate.Observer].mayBeHop
}

// joinHopLegs merges the legs that a hop logged at side into the flows with the same ports and the
// same other endpoint. Equal ports do not identify a connection, so those legs are merged only at
// interfaces that other legs have shown to be hops.
func (t *legJoiner) joinHopLegs(side flow.Side) {
	if !t.hasPrivateHops {
		return
	}
	// With equal ports the client is a guess, which may differ between a flow and its leg.
	for _, pass := range []struct{ hasEqualPorts, isReversed bool }{{false, false}, {true, false}, {true, true}} {
		if pass.hasEqualPorts {
			t.selection.checkHopLegs(t, side)
		}
		isPrimary := func(candidate *leg) bool {
			return (candidate.SrcPort == candidate.DstPort) == pass.hasEqualPorts && (candidate.hasOuterLeg || !t.isHopLeg(candidate))
		}
		t.buffer.matchPairs(joinSpec{
			isPrimary: isPrimary,
			isDuplicate: func(candidate *leg) bool {
				return candidate.Side == side && (candidate.SrcPort == candidate.DstPort) == pass.hasEqualPorts &&
					!candidate.hasOuterLeg && t.isHopLeg(candidate) && (!pass.hasEqualPorts || t.hops[candidate.Observer])
			},
			keyOf: func(candidate *leg) joinKey {
				key := joinKey{addr: candidate.Src, proto: candidate.Proto, ports: [2]uint16{candidate.SrcPort, candidate.DstPort}}
				if (side == flow.AtSrc) != (pass.isReversed && isPrimary(candidate)) {
					key.addr = candidate.Dst
				}
				return key
			},
			isManyToOne: true,
		}, func(pair legPair) {
			t.hops[pair.duplicate.Observer] = true
			if pair.primary.Dst.IsPublic() && !pass.isReversed {
				pair.primary.gateway = t.interfaces.selectGateway(pair.primary.gateway, pair.duplicate.gateway)
			}
			t.mergePair(pair)
		})
	}
}
