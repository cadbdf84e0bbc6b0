package lateral

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// The most points of each signal. One session is serious if its source has
// administered no host for a day. With less history it takes five peers.
const (
	attemptPoints       = 2
	sessionPoints       = 3
	peerCountPoints     = 5.5
	unusualSourcePoints = 2
	dailyHistoryPoints  = 3.5
	multiProtocolPoints = 2.5
	toolCopyPoints      = 1
	chainPoints         = 2.5

	administratorDiscount = 4
	bastionDiscount       = 4
	deploymentDiscount    = 4
)

const (
	// A host with this many external interactive or VPN users is a bastion.
	minBastionUsers = 2
	// Its users contact at most this many new peers per hour.
	maxBastionPeersPerHour = 10
	// Logging in to this many peers without a failure, at most this many seconds
	// apart, requires an inventory and credentials for all of them.
	minDeploymentPeers, maxDeploymentSecondsPerPeer = 32, 10

	rpcPort, smbPort = 135, 445
)

// usesSeveralProtocols reports whether contacts use two protocols, as an intruder who
// tries any that works does. Windows uses RPC and SMB together, so they count as one.
func usesSeveralProtocols(contacts []contact) bool {
	getFamily := func(c contact) protocolID {
		if c.protocol() == rpcPort {
			return smbPort
		}
		return c.protocol()
	}
	return slices.ContainsFunc(contacts, func(c contact) bool { return getFamily(c) != getFamily(contacts[0]) })
}

// countObservedHours returns the hours in which the source's habits could show. Those of a workload outlive its hosts.
func countObservedHours(network *behavior.Network, source *behavior.Endpoint) float64 {
	key := behavior.ActiveHosts.Key(source.ID, 0)
	windowCount := int(network.Observed.Lookup(key).HourCount + network.Supplied.Lookup(key).HourCount)
	if source.HasWorkload || windowCount >= network.HourCount() || network.HasDayBefore(flow.Window(network.Observed.Lookup(key).FirstWindow)) {
		return float64(network.HourCount())
	}
	return float64(windowCount - 1) // its first and last windows are partial
}

func scoreMovement(network *behavior.Network, candidate *movement, contacts []contact, values *details, baselinePeerCount int) (score finding.Score) {
	// The history of other hosts says less than the source's own.
	const networkFactor = 0.6
	if values.SessionPeerCount > 0 {
		score.Add("first session with a peer on an administration port", sessionPoints)
	} else {
		score.Add("first attempt on an administration port", attemptPoints)
	}
	score.Add("number of peers", peerCountPoints*behavior.LogRamp(values.PeerCount, 1, 16))
	administration := behavior.LogRamp(float64(1+baselinePeerCount), 1, 1+adminPeers)
	otherHours := countObservedHours(network, &candidate.Source) - values.Span.Hours()
	dailyCoverage := max(relation.DailyCoverage(candidate.SourceHours), networkFactor*relation.DailyCoverage(candidate.NetworkHours))
	unusualness := unusualSourcePoints*behavior.Ramp(otherHours, 1, 2) + dailyHistoryPoints*dailyCoverage
	score.Add("source administers no other hosts", unusualness*(1-administration))
	score.Add("source administers other hosts", -administratorDiscount*administration)
	isMultiProtocol := usesSeveralProtocols(contacts)
	score.Add("several administration protocols", multiProtocolPoints*behavior.Indicator(isMultiProtocol))
	largestContact := behavior.MaxBy(contacts, func(c contact) float64 { return c.SentBytes })
	score.Add("sends as much as a program file", toolCopyPoints*behavior.LogRamp(largestContact.SentBytes, 50e3, 500e3))

	isBastion := network.LookupPeak(remoteUsers.Key(values.Source.EntityID, 0)) >= minBastionUsers &&
		values.PeerCount <= maxBastionPeersPerHour*float64(values.Span.ActiveHours)
	score.Discount("source is a bastion", bastionDiscount*behavior.Indicator(isBastion))
	if isMultiProtocol || network.HasDayBefore(candidate.FirstWindow) {
		return score
	}
	// A bastion has a few new peers in every hour from the start.
	score.Add("new peers throughout the first day", -2*bastionDiscount*behavior.Ramp(float64(values.Span.ActiveHours), 3, behavior.RoutineHours))
	isDeployment := values.PeerCount >= minDeploymentPeers && values.SessionPeerCount == values.RecordedPeerCount &&
		values.Span.Seconds() <= maxDeploymentSecondsPerPeer*values.PeerCount && network.HourCount() < behavior.DayHours-1
	hasNoBaseline := network.HourCount() <= values.Span.WindowCount()
	score.Discount("may be a deployment that the input is too short to show", deploymentDiscount*behavior.Indicator(isDeployment || hasNoBaseline && values.PeerCount > 1))
	return score
}
