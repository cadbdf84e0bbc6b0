package newconnection

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// The most points of each signal. A stable host's new peer is common enough in a
// changing network that it needs two other signals to be serious.
const (
	newPeerPoints          = 4
	newServicePoints       = 3
	newScopePoints         = 2
	newListenerPoints      = 1.5
	reversedPoints         = 1.5
	sensitiveServicePoints = 2
	uncommonPortPoints     = 2
	bytesPoints            = 2
	exposurePoints         = 6

	precedentDiscount = 5
	adoptionDiscount  = 7
	providerDiscount  = 2
	sharedDiscount    = 3
	pollingDiscount   = 3
)

// isCandidate reports whether r is new, and more than an attempt or a misread reply.
func isCandidate(r *relation.Relationship) bool {
	// If the connection's start was not logged, a late packet in one direction is no exchange.
	isConnection := r.Calls.Count > 0 || r.Service.Port < flow.FirstEphemeralPort && r.SentBytes > 0 && r.ReceivedBytes > 0
	isNew := !r.Onset.Known && !r.Onset.IsUncertain
	return r.Established && isNew && r.Service.Port != 0 && isConnection && measureConfidence(r) > 0
}

// measureHistory returns the hours for which the internal host that changed had been observed.
func measureHistory(r *relation.Relationship) float64 {
	if r.Client.Internal {
		return r.Onset.ClientHours
	}
	return r.Onset.ServerHours
}

// measureConfidence returns 1 if the history is long enough to have shown every daily job.
func measureConfidence(r *relation.Relationship) float64 {
	return relation.DailyCoverage(measureHistory(r)) * (1 - behavior.Indicator(r.Onset.AtStartup)/2)
}

func isSensitive(r *relation.Relationship) bool {
	return behavior.HasRole(r.Service, behavior.Login|behavior.Admin|behavior.Sensitive)
}

// scoreInbound scores the first external use of an internal service.
func scoreInbound(r *relation.Relationship) (score finding.Score) {
	if !r.Onset.NewListener {
		return nil
	}
	// A scanner reads a banner or an error, and a user exchanges more.
	confidence := measureConfidence(r) * behavior.LogRamp(r.Bytes()/max(1, r.Calls.Count/10), 1000, 10_000)
	score.Add("first external client of the service", exposurePoints*confidence)
	score.Add("service holds data or runs commands", 1.5*sensitiveServicePoints*behavior.Indicator(isSensitive(r)))
	score.Add("uncommon port", uncommonPortPoints*behavior.Indicator(!isSensitive(r) && !behavior.HasRole(r.Service, behavior.Common|behavior.Web)))
	score.Add("bytes exchanged", bytesPoints*behavior.LogRamp(r.Bytes(), 100e3, 100e6))
	return score
}

// scoreNovelty scores a connection from an internal client on its own properties.
func scoreNovelty(r *relation.Relationship) (score finding.Score) {
	onset := &r.Onset
	confidence := measureConfidence(r)
	stability := onset.Stability()
	// A new service is notable even for a client that often has new peers.
	serviceWeight := confidence * (0.5 + stability/2)
	peerWeight := confidence * stability
	if !r.IsExternal() && !onset.NewService {
		peerWeight *= relation.DailyCoverage(onset.ServerHours) // a new server replaces another
	}
	score.Add("new peer for a stable host", newPeerPoints*peerWeight)
	score.Add("host never used this service", newServicePoints*serviceWeight*behavior.Indicator(onset.NewService))
	score.Add("service holds data or runs commands", sensitiveServicePoints*confidence*behavior.Indicator(isSensitive(r))*behavior.LogRamp(r.Bytes(), 1500, 15_000))
	if !r.IsExternal() {
		score.Add("server never offered this service", newListenerPoints*relation.DailyCoverage(onset.ServerHours)*behavior.Indicator(onset.NewListener))
		score.Add("reverses the usual direction", reversedPoints*serviceWeight*behavior.Indicator(onset.Reversed))
		score.Add("bytes exchanged", bytesPoints*behavior.LogRamp(r.Bytes(), 100e3, 100e6))
	} else {
		score.Add("host never connected to the internet", newScopePoints*confidence*behavior.Indicator(onset.NewScope))
		score.Add("uncommon port", uncommonPortPoints*behavior.Indicator(!isSensitive(r) && !behavior.HasRole(r.Service, behavior.Common)))
		score.Add("bytes sent", bytesPoints*behavior.LogRamp(r.SentBytes, 100e3, 100e6))
		score.Add("known provider", -providerDiscount*behavior.Indicator(!onset.NewPool || r.Server.HasWorkload))
		score.Add("vendor's update or time service", -sharedDiscount*behavior.Indicator(behavior.IsVendorDomain(r.Domain)))
		score.Add("other hosts use the destination", -sharedDiscount*behavior.Indicator(!onset.NewDestination))
	}
	score.Add("service that hosts normally poll", -pollingDiscount*behavior.Indicator(behavior.HasRole(r.Service, behavior.Polled|behavior.OneWay)))
	return score
}
