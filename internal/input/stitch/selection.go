package stitch

import (
	"errors"
	"net/netip"

	"github.com/gaissmai/bart"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// ErrNeedsAllRecords reports that the flows of a [Selection] may depend on the records that it
// omitted. The input must then be read again without one.
var ErrNeedsAllRecords = errors.New("the selected flows may depend on the records of other addresses")

// Selection stitches only the records with an address in some networks. It verifies that the flows
// equal those that all records would give for these addresses.
//
// All records of a connection have the same addresses, but a join of two legs can involve a third
// address. The selection therefore keeps a summary of the omitted records, and rules out every join
// except those whose key has a selected address, of which all legs are present. A new kind of join
// needs a new condition in checkLegs.
type Selection struct {
	// address is the only selected address if networks is nil.
	address  flow.Addr
	networks *bart.Lite

	// interfaces and windows describe all records.
	interfaces interfaceTable
	windows    map[flow.Window]bool
	// observers is indexed by observer ID.
	observers []observerSummary
	// outboundClients holds the private address and the public port of each omitted record with both.
	// outboundObservers holds the observer and the public port of all such records.
	outboundClients, outboundObservers *hashSet
	// roleEndpoints holds the endpoints whose role the omitted records may show; see [Selection.MayShowRole].
	roleEndpoints *hashSet

	selectedCount, omittedCount int64
	hasOmittedGateway           bool
	// isInexact is set once a join cannot be ruled out.
	isInexact bool
}

type observerSummary struct {
	hasOmitted bool
	// mayBeGateway is set if a record or a leg could identify the interface as a gateway.
	mayBeGateway bool
}

// hashSet is a Bloom filter with one hash function.
type hashSet [1 << (hashSetIndexBits - 6)]uint64

const hashSetIndexBits = 23

func (s *hashSet) add(hash uint64) { s[hash>>(64-hashSetIndexBits+6)] |= 1 << (hash & 63) }

func (s *hashSet) mayContain(hash uint64) bool {
	return s[hash>>(64-hashSetIndexBits+6)]&(1<<(hash&63)) != 0
}

func hashObserverPort(observer flow.AssetID, port uint16) uint64 {
	return mixHash(uint64(observer), uint64(port))
}

// Select restricts the stitcher to the flows with an address in networks. Each batch must then pass
// through [Selection.Filter] before it is added.
func (p *Stitcher) Select(networks []netip.Prefix) *Selection {
	selection := &Selection{
		windows:         make(map[flow.Window]bool),
		outboundClients: new(hashSet), outboundObservers: new(hashSet), roleEndpoints: new(hashSet),
	}
	if len(networks) == 1 && networks[0].IsSingleIP() {
		selection.address = flow.AddrFrom(networks[0].Addr())
	} else {
		selection.networks = new(bart.Lite)
		for _, network := range networks {
			selection.networks.Insert(network)
		}
	}
	p.selection = selection
	return selection
}

// SelectAll cancels a selection that has omitted no record.
func (p *Stitcher) SelectAll() { p.selection = nil }

// restoreOmittedState gives the stitcher the interfaces and windows of the records that it omitted.
func (p *Stitcher) restoreOmittedState() {
	if p.selection == nil {
		return
	}
	p.interfaces = p.selection.interfaces
	for window := range p.selection.windows {
		if p.windows[window] == nil {
			p.windows[window] = new([shardCount]shard)
		}
	}
}

func (s *Selection) contains(addr *flow.Addr) bool {
	if s.networks == nil {
		return diffAddrs(addr, &s.address) == 0
	}
	return s.networks.Contains(addr.IP())
}

// HasOmitted reports whether Filter has removed a record.
func (s *Selection) HasOmitted() bool { return s.omittedCount > 0 }

// Filter removes the records without a selected address from batch. It returns [ErrNeedsAllRecords]
// as soon as the verification is certain or very likely to fail.
func (s *Selection) Filter(batch *flow.Batch) error {
	recordCount := len(batch.Flows)
	var lastWindow flow.Window
	batch.Filter(func(i int) bool {
		record := &batch.Flows[i]
		s.interfaces.observe(record)
		if window := record.Window(); window != lastWindow || i == 0 {
			s.windows[window] = true
			lastWindow = window
		}
		isSelected := s.contains(&record.Src) || s.contains(&record.Dst)
		s.summarizeRecord(record, isSelected)
		return isSelected
	})
	s.selectedCount += int64(len(batch.Flows))
	s.omittedCount += int64(recordCount - len(batch.Flows))
	// A selection of most records saves little, and would cost much if it failed at the end.
	const minMeasuredRecords = 1 << 16
	if isLarge := s.selectedCount > max(minMeasuredRecords, s.omittedCount); (isLarge || s.isInexact) && s.HasOmitted() {
		return ErrNeedsAllRecords
	}
	return nil
}

func (s *Selection) summarizeRecord(record *flow.Flow, isSelected bool) {
	if missingCount := int(record.Observer) + 1 - len(s.observers); missingCount > 0 {
		s.observers = append(s.observers, make([]observerSummary, missingCount)...)
	}
	isSrcPublic := record.Src.IsPublic()
	isDstPublic := record.Dst.IsPublic()
	if isSrcPublic {
		s.summarizePublicEndpoint(record, flow.AtSrc, isDstPublic, isSelected)
	}
	if isDstPublic {
		s.summarizePublicEndpoint(record, flow.AtDst, isSrcPublic, isSelected)
	}
	if isSelected {
		return
	}
	observer := &s.observers[record.Observer]
	observer.hasOmitted = true
	observer.mayBeGateway = observer.mayBeGateway || !isSrcPublic && !isDstPublic
	hasEqualPorts := record.SrcPort == record.DstPort
	if hasEqualPorts || record.SrcFlags&flow.ACK != 0 {
		s.roleEndpoints.add(hashEndpoint(&record.Src, record.SrcPort))
	}
	if hasEqualPorts || record.DstFlags&flow.ACK != 0 {
		s.roleEndpoints.add(hashEndpoint(&record.Dst, record.DstPort))
	}
}

// summarizePublicEndpoint adds the public endpoint at side of record, which may be the server of a
// direct leg.
func (s *Selection) summarizePublicEndpoint(record *flow.Flow, side flow.Side, isPeerPublic, isSelected bool) {
	addr, port := &record.Src, record.SrcPort
	peer, peerPort := &record.Dst, record.DstPort
	if side == flow.AtDst {
		addr, peer = peer, addr
		port, peerPort = peerPort, port
	}
	s.outboundObservers.add(hashObserverPort(record.Observer, port))
	if isSelected {
		// Another client's flow to a selected server is rarely verifiable, so the rest of the pass is saved.
		isOtherClient := !isPeerPublic && record.HasTraits(flow.CoarseTime) && !s.contains(peer)
		s.isInexact = s.isInexact || isOtherClient && port < flow.FirstRegisteredPort && peerPort >= flow.FirstRegisteredPort
		return
	}
	s.outboundClients.add(hashEndpoint(peer, port))
	s.roleEndpoints.add(hashEndpoint(addr, port)) // an inner leg may get this endpoint
	if record.Side == side && !isPeerPublic {
		s.observers[record.Observer].mayBeGateway = true
		s.hasOmittedGateway = true
	}
}

// checkMerge accepts only the merge of a selected client's inner leg, or of a selected hop leg.
func (s *Selection) checkMerge(t *legJoiner, pair legPair) {
	if s == nil {
		return
	}
	// An omitted hop leg can give a direct leg a gateway, which excludes it from this join.
	mayHaveGateway := t.hasPrivateHops && s.hasOmittedGateway
	isOwnInnerLeg := pair.duplicate.inbound && s.contains(&pair.duplicate.Src)
	s.isInexact = s.isInexact || mayHaveGateway || !isOwnInnerLeg && !s.isSelectedHopLeg(t, pair.duplicate)
}

// isSelectedHopLeg reports whether candidate is a hop leg whose joins depend only on selected legs.
func (s *Selection) isSelectedHopLeg(t *legJoiner, candidate *leg) bool {
	switch {
	case !t.hasPrivateHops || !t.isHopLeg(candidate):
		return false
	case !candidate.inbound && candidate.gateway != 0: // it may have an omitted outer leg
		return false
	case candidate.Side == flow.AtSrc:
		return s.contains(&candidate.Dst)
	}
	return s.contains(&candidate.Src)
}

// checkHopLegs is called before the hop legs with equal ports at side are joined. That depends on
// whether other legs have shown their interface to be a hop, which an omitted leg may have.
func (s *Selection) checkHopLegs(t *legJoiner, side flow.Side) {
	if s == nil {
		return
	}
	t.buffer.forEach(func(candidate *leg) {
		isEligible := candidate.Side == side && candidate.SrcPort == candidate.DstPort && t.isHopLeg(candidate)
		s.isInexact = s.isInexact || isEligible && !t.hops[candidate.Observer]
	})
}

// checkLegs verifies that no omitted leg could join the legs that remain after joinInnerLegs.
func (s *Selection) checkLegs(t *legJoiner) {
	if s == nil {
		return
	}
	t.buffer.forEach(func(candidate *leg) {
		if !candidate.inbound && candidate.gateway != 0 {
			s.observers[candidate.gateway].mayBeGateway = true
		}
	})
	t.buffer.forEach(func(candidate *leg) {
		isOtherHopLeg := t.hasPrivateHops && t.isHopLeg(candidate) && !s.isSelectedHopLeg(t, candidate)
		s.isInexact = s.isInexact || isOtherHopLeg || s.mayJoinOmittedLeg(candidate)
	})
}

func (s *Selection) mayJoinOmittedLeg(candidate *leg) bool {
	observer := &s.observers[candidate.Observer]
	if !candidate.inbound {
		return candidate.isDirect() && (observer.mayBeGateway || !s.contains(&candidate.Src)) // as an outer leg, or by its inner leg
	}
	mayBeInnerLeg := !s.contains(&candidate.Src) && s.outboundClients.mayContain(hashEndpoint(&candidate.Src, candidate.DstPort))
	mayHaveOuterLeg := observer.hasOmitted && s.outboundObservers.mayContain(hashObserverPort(candidate.Observer, candidate.DstPort))
	return mayBeInnerLeg || mayHaveOuterLeg
}

// IsExact reports, after [Stitcher.Finish], whether the flows are those that all records give.
func (s *Selection) IsExact() bool { return !s.isInexact || !s.HasOmitted() }

// MayShowRole reports whether an omitted record may show that an endpoint is a client or a server,
// by a SYN-ACK or by a connection between equal ports.
func (s *Selection) MayShowRole(addr *flow.Addr, port uint16) bool {
	return !s.contains(addr) && s.roleEndpoints.mayContain(hashEndpoint(addr, port))
}
