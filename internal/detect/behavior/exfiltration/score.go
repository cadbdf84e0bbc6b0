package exfiltration

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// The most points of each signal. Size alone is serious at a gigabyte.
const (
	sizePoints         = 9
	oneWayPoints       = 1
	rarePoints         = 1.5
	uncommonPortPoints = 2
	newPoints          = 2

	precedentDiscount = 10
	routineDiscount   = 7
	adoptionDiscount  = 7
)

const (
	// A destination with more clients than this is shared.
	maxRareClients = 3
	// Backups and builds vary in size, so an upload of this fraction is a precedent.
	minPrecedentRatio = 0.1
	// This many precedents at a shared destination make an upload normal.
	routinePrecedentCount = 3
	// A build server uploads to a shared service in at least this many hours of a day.
	minBuildHours = 4
	// A build or a speed test sends less than this multiple of what it receives.
	maxExchangeRatio = 8
)

// scorer scores the uploads of one evaluation.
type scorer struct {
	*behavior.Network
	index *relation.Index
	destinations
	sameRoles map[[2]uint64]bool
}

func newScorer(evaluation *behavior.Evaluation, uploads []*upload) *scorer {
	index := relation.FindIndex(evaluation)
	return &scorer{Network: evaluation.Network, index: index, destinations: newDestinations(index, uploads), sameRoles: make(map[[2]uint64]bool)}
}

// precedents describes the other uploads to a candidate's destination.
type precedents struct {
	// senderSpan covers the candidate and the similar uploads of its sender.
	senderSpan behavior.Span
	// count is the number of similar uploads, or of their hours if each hour was similar.
	count int
	// scheduledPeerCount counts the similar uploads of peers at the same time of day.
	scheduledPeerCount int
	// hasScheduledPeer is set if one of them is by a peer, and not merely by a host of the subnet.
	hasScheduledPeer bool
	// isOriginal is set if the candidate or a similar upload began on the first day.
	// Otherwise the uploads may all be attacks, and excuse nothing.
	isOriginal bool
}

// findPrecedents examines the uploads of the sender and its peers to the destination. The peers are
// the hosts of its role and, with includeSubnet, those of its subnet.
func (s *scorer) findPrecedents(candidate *upload, includeSubnet bool) precedents {
	found := precedents{senderSpan: candidate.Span, isOriginal: !s.HasDayBefore(candidate.FirstWindow)}
	for _, other := range slices.Concat(s.listUploads(candidate), s.listDualStackPeers(candidate)) {
		isSameSender := other.Key.SenderID == candidate.Key.SenderID || isSameDualStackHost(candidate, other)
		isSameRole := isSameSender || s.haveSameRole(candidate, other)
		includePeers := isSameRole || includeSubnet
		if other == candidate || !isSameRole && other.Sender.PeerGroupID != candidate.Sender.PeerGroupID {
			continue
		}
		found.isOriginal = found.isOriginal || includePeers && !isSameSender && s.measureApproval(other) > 0.5
		if other.SentBytes.Total < minPrecedentRatio*candidate.SentBytes.Total {
			continue
		}
		found.isOriginal = found.isOriginal || includePeers && (!s.HasDayBefore(other.FirstWindow) || s.measureApproval(other) > 0.5)
		isConcurrent := max(other.FirstWindow-candidate.FirstWindow, candidate.FirstWindow-other.FirstWindow) <= idleHours
		if isSameSender {
			found.senderSpan.Extend(&other.Span)
		} else if haveSameTimeOfDay(other.FirstStart, candidate.FirstStart) && (includePeers || isConcurrent) {
			found.scheduledPeerCount++
			found.hasScheduledPeer = found.hasScheduledPeer || includePeers
		}
		if includePeers {
			found.count++
			if other.SentBytes.Peak >= behavior.PrecedentRatio*candidate.SentBytes.Peak {
				found.count += other.ActiveHours - 1
			}
		}
	}
	return found
}

// listDualStackPeers returns the uploads of the sender and its peers over the other IP version, on the same
// port. Nothing links a destination's two addresses if they have no name, so these may be to the same one.
func (s *scorer) listDualStackPeers(candidate *upload) []*upload {
	return behavior.Filter(s.listOtherFamily(candidate), func(other *upload) bool {
		return (candidate.Domain == "" || other.Domain == "") && (isSameDualStackHost(candidate, other) || s.haveSameRole(candidate, other))
	})
}

// isSameDualStackHost reports whether the senders are the IPv4 and the IPv6 address of one instance.
func isSameDualStackHost(a, b *upload) bool {
	return a.Sender.HasInstance && a.Sender.Asset == b.Sender.Asset && a.usage().isIPv4 != b.usage().isIPv4
}

func (s *scorer) haveSameRole(a, b *upload) bool {
	pair := [2]uint64{a.Sender.ID, b.Sender.ID}
	isSame, isCached := s.sameRoles[pair]
	if !isCached {
		isSame = s.index.MeasureSimilarity(&a.Sender, &b.Sender, a.EdgeKeys[0].Service) > 0.5
		s.sameRoles[pair] = isSame
	}
	return isSame
}

// haveSameTimeOfDay reports whether one schedule may have started jobs at two Unix times.
func haveSameTimeOfDay(a, b int64) bool {
	const daySeconds, toleranceSeconds = 24 * 60 * 60, 60 * 60
	return (max(a, b)-min(a, b)+toleranceSeconds)%daySeconds <= 2*toleranceSeconds
}

// measureApproval returns 1 if the supplied baseline has a similar upload, and less for a smaller one.
func (s *scorer) measureApproval(candidate *upload) float64 {
	peak := float64(s.Supplied.Lookup(candidate.baselineKey()).Peak)
	return behavior.LogRamp(peak/min(candidate.SentBytes.Total, idleHours*candidate.SentBytes.Peak), minPrecedentRatio/2, behavior.PrecedentRatio)
}

// isShared reports whether the destination is a provider's service, or other hosts used it first.
func (s *scorer) isShared(candidate *upload) bool {
	var clients behavior.DistinctCounter
	for _, r := range s.listRelationships(candidate) {
		isIndependent := r.Onset.Known || r.Onset.NetworkHours < behavior.DayHours
		if r.Established && isIndependent && r.Client.ID != candidate.Sender.ID {
			clients.Add(r.Client.ID)
		}
		if clients.Count() >= maxRareClients {
			return true
		}
	}
	return candidate.Receiver.HasWorkload
}

func (s *scorer) scoreUpload(candidate *upload) (score finding.Score) {
	totalBytes := candidate.SentBytes.Total
	service := candidate.EdgeKeys[0].Service
	isShared := s.isShared(candidate)
	score.Add("bytes sent", sizePoints*behavior.LogRamp(totalBytes, 1e6, 2e9))
	score.Add("little is received in return", oneWayPoints*behavior.LogRamp(totalBytes/max(1, candidate.ReceivedBytes), minSentRatio, 20))
	score.Add("rare destination", rarePoints*behavior.Indicator(!isShared))
	score.Add("uncommon port", uncommonPortPoints*behavior.Indicator(!behavior.HasRole(service, behavior.Common|behavior.Web|behavior.Login)))
	score.Add("no such upload in the day before", newPoints*behavior.Indicator(s.HasDayBefore(candidate.FirstWindow)))
	score.Add("the baseline has such uploads", -precedentDiscount*s.measureApproval(candidate))
	if score.Severity() != 0 {
		s.addBenignCauses(&score, candidate, isShared)
		score.Cap("through a tunnel that predates the input", behavior.Indicator(s.usesOriginalTunnel(candidate)))
	}
	return score
}

func (s *scorer) addBenignCauses(score *finding.Score, candidate *upload, isShared bool) {
	isFirstDay := !s.HasDayBefore(candidate.FirstWindow)
	// A host is compared with its subnet until it has a day of its own data.
	includeSubnet := isFirstDay || s.IsNewHost(&candidate.Sender, candidate.FirstWindow-behavior.DayHours)
	known := s.findPrecedents(candidate, includeSubnet)
	isExchange := candidate.SentBytes.Total < min(bulkBytes, maxExchangeRatio*candidate.ReceivedBytes)
	if !known.isOriginal {
		score.Discount("resembles a build server's uploads", routineDiscount*behavior.Indicator(isShared && isExchange))
		score.Discount("whole workloads do the same", adoptionDiscount*s.measureAdoption(candidate))
		return
	}
	isDaily := known.senderSpan.WindowCount() >= behavior.DayHours-2 && !s.HasDayBefore(known.senderSpan.FirstWindow-1)
	isContinuous := s.IsRoutine(known.senderSpan.ActiveHours) || s.IsRoutine(int(candidate.Seconds())/summary.WindowSeconds+1)
	isRoutine := s.IsRoutine(int(known.senderSpan.Seconds())/summary.WindowSeconds + 1)
	isScheduled := known.scheduledPeerCount > 1 || known.hasScheduledPeer || known.scheduledPeerCount > 0 && isDaily
	isBuild := isShared && (known.senderSpan.ActiveHours >= minBuildHours || known.count > 1 && candidate.SentBytes.Total < bulkBytes)
	switch {
	case isScheduled:
		score.Add("its peers upload as much at that time of day", -precedentDiscount)
	case isShared && (isDaily || isRoutine || known.count >= routinePrecedentCount):
		score.Add("recurs at a shared destination since the first day", -precedentDiscount)
	case isContinuous, known.senderSpan.ActiveHours >= minBuildHours && isExchange:
		score.Discount("continuous since the first day", routineDiscount)
	case isFirstDay && (isBuild || isExchange):
		score.Discount("resembles a build server's uploads", routineDiscount)
	case isDaily:
		// A nightly upload to a destination that nothing else uses is worth one review.
		score.Add("recurs since the first day", -newPoints*(1+behavior.Indicator(!isFirstDay)))
	}
}

// usesOriginalTunnel reports whether the sender is a VPN gateway, whose peer is another site of its owner.
func (s *scorer) usesOriginalTunnel(candidate *upload) bool {
	service := candidate.EdgeKeys[0].Service
	return service.Proto == flow.UDP && behavior.HasRole(service, behavior.RemoteAccess) &&
		slices.ContainsFunc(s.index.ListByServer(&candidate.Receiver), func(r *relation.Relationship) bool {
			return r.Client.ID == candidate.Sender.ID && r.Service == service && r.IsOriginal() && r.Hours() >= behavior.RoutineHours
		})
}

// measureAdoption measures whether whole workloads began to upload to the destination.
func (s *scorer) measureAdoption(candidate *upload) float64 {
	isSender := make(map[uint64]bool)
	for _, other := range s.listUploads(candidate) {
		if other.SentBytes.Total >= minPrecedentRatio*candidate.SentBytes.Total && s.HasDayBefore(other.FirstWindow) {
			isSender[other.Sender.ID] = true
		}
	}
	relationships := s.listRelationships(candidate)
	return s.index.MeasureAdoption(behavior.Filter(relationships, func(r *relation.Relationship) bool { return isSender[r.Client.ID] }))[candidate.Sender.ID]
}
