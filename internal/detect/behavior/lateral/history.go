package lateral

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// A host that normally contacts this many peers over a protocol is an administrator for it.
	adminPeers = 4
	// Any host uses this many file servers and domain controllers.
	ordinaryServerCount = 2
	// A server with this many clients is a shared service.
	sharedClients = 4
	// A contact that recurs in more hours than this is regular.
	maxOccasionalHours = 3
	// A movement is compared with this many earlier ones for each of its peers.
	maxRunCount = 8
)

// sourceProtocol identifies the use of one protocol by one host or workload.
type sourceProtocol struct {
	entityID uint64
	protocol protocolID
}

// contactHistory decides which contacts are normal. It learns only from the
// movements that it accepts, so a repeated attack is not its own precedent.
type contactHistory struct {
	*behavior.Evaluation
	index *relation.Index
	// clientCounts counts the first-day clients of each peer and protocol.
	clientCounts map[uint64]float64
	accepted     map[baseline.Key]bool
	// acceptedCounts counts the accepted peers, and earlyCounts the peers of the first two days.
	acceptedCounts, earlyCounts map[sourceProtocol]int
	// runsByPeer lists, by peer and protocol, the latest accepted movements that reached several peers.
	runsByPeer map[uint64][]*movement
}

func hashPeerService(c contact) uint64 { return c.Peer.ID + uint64(c.protocol()) }

func newContactHistory(evaluation *behavior.Evaluation, movements []*movement) *contactHistory {
	history := &contactHistory{
		Evaluation:     evaluation,
		index:          relation.FindIndex(evaluation),
		clientCounts:   make(map[uint64]float64),
		runsByPeer:     make(map[uint64][]*movement),
		accepted:       make(map[baseline.Key]bool),
		acceptedCounts: make(map[sourceProtocol]int),
		earlyCounts:    make(map[sourceProtocol]int),
	}
	for _, candidate := range movements {
		for _, c := range candidate.Contacts {
			if c.IsRepeat || candidate.NetworkHours > 2*behavior.DayHours {
				continue
			}
			history.earlyCounts[sourceProtocol{candidate.Source.EntityID, c.protocol()}]++
			// A client that is not known to be regular counts half.
			if !history.HasDayBefore(c.Window) {
				history.clientCounts[hashPeerService(c)] += (1 + behavior.Indicator(history.isRegular(c))) / 2
			}
		}
	}
	return history
}

// accept makes the contacts of candidate normal.
func (h *contactHistory) accept(candidate *movement) {
	for _, c := range candidate.Contacts {
		if c.HasSession && len(candidate.Contacts) >= adminPeers {
			runs := h.runsByPeer[hashPeerService(c)]
			runs = append(runs, candidate)
			h.runsByPeer[hashPeerService(c)] = runs[max(0, len(runs)-maxRunCount):]
		}
		if !h.accepted[c.BaselineKey] && !h.isScanProbe(candidate, c) {
			h.accepted[c.BaselineKey] = true
			h.acceptedCounts[sourceProtocol{candidate.Source.EntityID, c.protocol()}]++
		}
	}
}

// selectUnusual returns the contacts of candidate that are not normal, and the most
// peers that its source normally has over one of their protocols.
func (h *contactHistory) selectUnusual(candidate *movement) (unusualContacts []contact, baselinePeerCount int) {
	contacts := behavior.Filter(candidate.Contacts, func(c contact) bool {
		return !h.accepted[c.BaselineKey] && !h.isRegular(c) && !h.isScanProbe(candidate, c)
	})
	byProtocol := behavior.GroupBy(contacts, contact.protocol)
	for _, c := range contacts {
		peerCount := h.countBaselinePeers(candidate, c.protocol(), len(byProtocol[c.protocol()]))
		if peerCount >= adminPeers || h.isSharedService(candidate, c) {
			continue
		}
		if !behavior.HasRole(c.Service, behavior.Interactive) {
			peerCount -= ordinaryServerCount
		}
		unusualContacts = append(unusualContacts, c)
		baselinePeerCount = max(baselinePeerCount, peerCount)
	}
	return unusualContacts, baselinePeerCount
}

// measureDeployment returns the confidence, from 0 to 1, that candidate repeats a deployment from another
// runner: a host of the source's role or subnet has logged in to the same set of peers, and that was normal.
func (h *contactHistory) measureDeployment(candidate *movement) float64 {
	const unrelatedOverlap, sameOverlap = 0.4, 0.7
	sharedCounts := make(map[*movement]float64)
	for _, c := range candidate.Contacts {
		if !c.HasSession {
			return 0
		}
		for _, run := range h.runsByPeer[hashPeerService(c)] {
			sharedCounts[run]++
		}
	}
	confidence := 0.0
	for run, sharedCount := range sharedCounts {
		overlap := behavior.Ramp(sharedCount/float64(max(len(run.Contacts), len(candidate.Contacts))), unrelatedOverlap, sameOverlap)
		if overlap > confidence && run.Source.ID != candidate.Source.ID {
			// A runner lives too briefly to show its role, so its subnet counts too.
			similarity := h.index.MeasureSimilarity(&candidate.Source, &run.Source, candidate.Contacts[0].Service)
			confidence = max(confidence, overlap*max(similarity, behavior.Indicator(run.Source.PeerGroupID == candidate.Source.PeerGroupID)))
		}
	}
	return confidence
}

// isRegular reports whether a contact is part of traffic that has recurred since the first day.
func (h *contactHistory) isRegular(c contact) bool {
	counter := h.Observed.Lookup(c.BaselineKey)
	dayCount := uint32(h.Observed.HourCount() / behavior.DayHours)
	recurs := counter.HourCount > max(maxOccasionalHours, dayCount/3) || counter.LastWindow-counter.FirstWindow > idleHours && 2*counter.HourCount >= dayCount
	return recurs && !h.HasDayBefore(flow.Window(counter.FirstWindow))
}

// isSharedService reports whether the peer of c serves many hosts, or regularly serves a peer of the source.
func (h *contactHistory) isSharedService(candidate *movement, c contact) bool {
	isInteractive := behavior.HasRole(c.Service, behavior.Interactive)
	if !isInteractive && h.clientCounts[hashPeerService(c)] >= sharedClients {
		return true
	}
	regularCount := 0
	for _, r := range h.index.ListByServer(&c.Peer) {
		isRegular := r.Onset.Approved || r.ActiveHours > maxOccasionalHours && r.Onset.ClientHours < behavior.DayHours
		if r.Service != c.Service || !isRegular || !r.Established || r.Client.ID == candidate.Source.ID {
			continue
		}
		regularCount++
		if !isInteractive && regularCount >= sharedClients || h.index.MeasureSimilarity(&candidate.Source, &r.Client, c.Service) > 0.5 {
			return true
		}
	}
	return false
}

// isScanProbe reports whether a contact without a session is part of a scan or a sweep.
func (h *contactHistory) isScanProbe(candidate *movement, c contact) bool {
	if c.HasSession {
		return false
	}
	for scans := range h.FindDetectors[behavior.ScanDetector]() {
		if scans.CoversProbe(candidate.Source.Host, c.Peer.Host, c.Service) {
			return true
		}
	}
	return false
}

// countBaselinePeers counts the peers that the source contacts over protocol
// outside the movement, given that the movement has addedCount.
func (h *contactHistory) countBaselinePeers(candidate *movement, protocol protocolID, addedCount int) int {
	source := &candidate.Source
	if candidate.IsNewHost {
		key := adminPeerCount.Key(source.PeerGroupID, uint64(protocol))
		return int(h.Supplied.Lookup(key).Peak+h.Observed.Lookup(key).Peak) - addedCount - candidate.OverflowCounts[protocol]
	}
	key := sourceProtocol{source.EntityID, protocol}
	peerCount := h.acceptedCounts[key]
	if !h.HasDayBefore(candidate.FirstWindow) {
		peerCount = max(peerCount, h.earlyCounts[key]-addedCount)
	}
	return peerCount + int(h.Supplied.Lookup(adminPeerCount.Key(source.EntityID, uint64(protocol))).Peak)
}
