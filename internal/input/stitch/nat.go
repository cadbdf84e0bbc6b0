package stitch

import (
	"cmp"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// leg is a flow that may be one segment of a connection through a NAT gateway. Such a connection
// is logged up to three times: at the client, entering the gateway (the inner leg), and leaving
// it from the gateway's address (the outer leg).
type leg struct {
	flow.Flow
	recordIndex int64
	label       flow.LabelID
	// gateway is the interface known to have forwarded the flow.
	gateway flow.AssetID
	// inbound marks a flow to a private address that was not logged at its client, such as an inner
	// leg in a log that has only the interface's address.
	inbound bool
	// hasOuterLeg is set once the outer leg has been merged into this leg, and merged once this leg
	// has been merged into another.
	hasOuterLeg, merged bool
	// reversed marks a flow that was reversed to be tried as an outer leg. It is restored if it has no match.
	reversed bool
}

// mayBeReversedOuterLeg reports whether a public host was inferred to be the client from ports alone. A
// gateway draws its source port from all unprivileged ports, so that port may resemble the service's.
func (l *leg) mayBeReversedOuterLeg() bool {
	return l.HasTraits(flow.InferredClient) && l.Side == flow.AtDst && l.gateway == 0 && isIPv4(&l.Src) && l.Src.IsPublic() &&
		!l.Dst.IsPublic() && l.DstPort >= flow.FirstRegisteredPort &&
		(l.SrcPort < flow.FirstEphemeralPort || l.Proto == flow.UDP)
}

// isDirect reports whether the leg has a public destination and no known gateway.
func (l *leg) isDirect() bool { return !l.inbound && l.gateway == 0 && l.Dst.IsPublic() }

// legJoiner merges the legs of a translated or forwarded connection into the client's flow. It drops a leg
// only if another leg accounts for it.
type legJoiner struct {
	onJoin     func(duplicate, primary int64)
	interfaces *interfaceTable
	selection  *Selection // may be nil
	// gateways and hops hold the interfaces that were found to translate and to forward traffic.
	gateways, hops map[flow.AssetID]bool
	// hasPrivateHops is set if flows between private addresses may have other legs.
	hasPrivateHops bool
	buffer         spillBuffer
}

// bufferLeg buffers candidate if it may have other legs, and reports whether it did.
func (t *legJoiner) bufferLeg(candidate *leg) bool {
	switch {
	case candidate.mayBeReversedOuterLeg():
		candidate.Reverse()
		candidate.reversed = true
	case candidate.Src.IsPublic(): // which in IPv6 includes internal hosts
		if !t.hasPrivateHops || isIPv4(&candidate.Src) {
			return false
		}
	case candidate.Side == 0 && candidate.gateway == 0:
		if !t.hasPrivateHops {
			return false
		}
	case candidate.Dst.IsPublic():
	case candidate.Side == flow.AtDst:
		candidate.inbound = true
		candidate.gateway = candidate.Observer
	case !t.hasPrivateHops:
		return false
	}
	t.buffer.add(candidate)
	return true
}

// flush joins the buffered legs and emits them. It keeps the legs near boundary, whose
// counterparts may be in the next window.
func (t *legJoiner) flush(boundary windowBoundary, emit func(*leg)) error {
	t.joinInnerLegs()
	t.selection.checkLegs(t)
	t.joinHopLegs(flow.AtDst)
	t.joinOuterLegs()
	t.inferDestinations()
	t.joinSurplusOuterLegs()
	t.joinHopLegs(flow.AtSrc)
	const boundaryMargin = 4 * reportingSkew
	carryover := spillBuffer{limit: t.buffer.limit}
	for _, inbound := range []bool{false, true} {
		t.buffer.forEach(func(candidate *leg) {
			switch {
			case candidate.inbound != inbound:
			case boundary.hasNextWindow && candidate.Start+boundaryMargin >= boundary.endTime():
				carryover.add(candidate)
			case candidate.reversed:
				restored := *candidate
				restored.Reverse()
				emit(&restored)
			default:
				emit(candidate)
			}
		})
	}
	t.buffer.replace(&carryover)
	return t.buffer.err
}

// joinInnerLegs matches each inner leg to the client's own record by client address and ports.
func (t *legJoiner) joinInnerLegs() {
	t.buffer.matchPairs(joinSpec{
		isPrimary:   (*leg).isDirect,
		isDuplicate: func(candidate *leg) bool { return candidate.inbound && !candidate.hasOuterLeg },
		keyOf: func(candidate *leg) joinKey {
			return joinKey{
				addr:  candidate.Src,
				scope: candidate.SrcScope,
				proto: candidate.Proto,
				ports: [2]uint16{candidate.SrcPort, candidate.DstPort},
			}
		},
	}, func(pair legPair) {
		pair.primary.gateway = pair.duplicate.gateway
		t.mergePair(pair)
	})
}

// joinOuterLegs matches each flow with a known destination to its outer leg.
func (t *legJoiner) joinOuterLegs() {
	isRelayed := func(candidate *leg) bool {
		return !candidate.inbound && candidate.gateway != 0 && !candidate.hasOuterLeg
	}
	t.buffer.forEach(func(candidate *leg) {
		if isRelayed(candidate) {
			t.gateways[candidate.gateway] = true
		}
	})
	if len(t.gateways) == 0 {
		return
	}
	for _, sameSize := range []bool{true, false} {
		t.buffer.matchPairs(t.newOuterLegSpec(isRelayed, sameSize), func(pair legPair) {
			pair.primary.hasOuterLeg = true
			t.mergePair(pair)
		})
	}
}

// joinSurplusOuterLegs merges each remaining outer leg into an identical flow that already has
// one. If the input starts with an outer leg whose client leg is missing, a series of identical
// flows is matched with an offset of one, and its last outer leg remains.
func (t *legJoiner) joinSurplusOuterLegs() {
	if len(t.gateways) == 0 {
		return
	}
	spec := t.newOuterLegSpec(func(candidate *leg) bool { return candidate.hasOuterLeg }, true)
	spec.isManyToOne = true
	t.buffer.matchPairs(spec, t.mergePair)
}

// newOuterLegSpec returns the join of flows with the outer legs at their gateways.
func (t *legJoiner) newOuterLegSpec(isPrimary func(*leg) bool, sameSize bool) joinSpec {
	return joinSpec{
		isPrimary:   isPrimary,
		isDuplicate: func(candidate *leg) bool { return candidate.isDirect() && t.gateways[candidate.Observer] },
		keyOf: func(candidate *leg) joinKey {
			key := joinKey{
				addr:     candidate.Dst,
				observer: cmp.Or(candidate.gateway, candidate.Observer),
				proto:    candidate.Proto,
				ports:    [2]uint16{candidate.DstPort},
			}
			if sameSize {
				key.bytes[0] = candidate.SrcBytes
			}
			return key
		},
	}
}

// inferDestinations joins inner and outer legs of equal size, for clients whose interfaces are
// not logged. A resolver or proxy can match by chance, so an interface counts as a gateway only
// if most of its inbound and outbound TCP flows match.
func (t *legJoiner) inferDestinations() {
	bySize := joinSpec{
		isPrimary: func(candidate *leg) bool {
			return candidate.inbound && !candidate.hasOuterLeg && candidate.HasTraits(flow.HasBytes)
		},
		isDuplicate: (*leg).isDirect,
		keyOf: func(candidate *leg) joinKey {
			return joinKey{
				observer: candidate.Observer,
				proto:    candidate.Proto,
				ports:    [2]uint16{candidate.DstPort},
				bytes:    [2]uint64{candidate.SrcBytes, candidate.DstBytes},
			}
		},
	}
	matchScores := make(map[flow.AssetID]int)
	t.buffer.matchPairs(bySize, func(pair legPair) {
		// The score is matched minus unmatched flows, and each match moves two flows from unmatched to
		// matched.
		matchScores[pair.primary.Observer] += 4 * boolToInt(pair.primary.Proto == flow.TCP &&
			pair.primary.Outcome == flow.Answered)
	})
	if len(matchScores) == 0 {
		return
	}
	t.buffer.forEach(func(candidate *leg) {
		if _, isMatched := matchScores[candidate.Observer]; isMatched && candidate.Proto == flow.TCP && !candidate.reversed &&
			(bySize.isPrimary(candidate) || bySize.isDuplicate(candidate)) {
			matchScores[candidate.Observer]--
		}
	})
	t.buffer.matchPairs(bySize, func(pair legPair) {
		if candidate := pair.primary; t.gateways[candidate.Observer] || matchScores[candidate.Observer] > 0 {
			t.gateways[candidate.Observer] = true
			candidate.Dst = pair.duplicate.Dst
			candidate.DstScope = 0
			candidate.DstAsset = pair.duplicate.DstAsset
			candidate.Side = 0
			candidate.hasOuterLeg = true
			t.mergePair(pair)
		}
	})
}

func (t *legJoiner) mergePair(pair legPair) {
	t.selection.checkMerge(t, pair)
	pair.duplicate.merged = true
	t.onJoin(pair.duplicate.recordIndex, pair.primary.recordIndex)
}
