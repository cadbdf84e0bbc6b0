package channel

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// A client with more serious channels than this is in one peer-to-peer network.
const maxSeparateChannels = 3

// Details are the values that a message about channels shows.
type Details struct {
	Client, Server                behavior.Endpoint
	ClientCount, OtherServerCount float64
	Service                       summary.Service
	Name                          string
	// Period is in seconds, and 0 if the connections are not periodic.
	Period float64
	// HasPauses is set if the calls fill only part of the time.
	HasPauses bool
	Span      behavior.Span
	Outcomes  behavior.Outcomes
	Failing   bool
	New       bool
}

// Clone returns c, which is immutable once scored. It makes a channel a [behavior.Candidate].
func (c *Channel) Clone() *Channel { return c }

func (c *Channel) isSerious() bool { return c.Score.Total() >= finding.MediumScore }

// hasPauses reports whether over a quarter of the calls that the period implies are absent.
func (c *Channel) hasPauses() bool {
	var span behavior.Span
	callCount := 0.0
	for _, member := range c.Members {
		span.Extend(&member.Span)
		callCount += member.Calls.Count
	}
	// A burst of connections counts as one call, so the hours are compared as well.
	hasSilentHours := len(c.Members) == 1 && c.Period < float64(summary.WindowSeconds)/2 && 4*span.ActiveHours < 3*span.WindowCount()
	return hasSilentHours || 4*callCount*c.Period < 3*span.Seconds()
}

// Group returns the channels of each incident: those to one destination, or those of a peer-to-peer client.
func Group(channels []*Channel) [][]*Channel {
	hashClient := func(c *Channel) uint64 { return c.Client.ID + uint64(behavior.Indicator(c.isSerious())) }
	byClient := behavior.GroupBy(channels, hashClient)
	return behavior.GroupCandidates(channels, behavior.DefaultIdleHours, func(c *Channel) []uint64 {
		// A weak channel joins only those of its service, since a server's other clients may be unrelated.
		var keys []uint64
		for _, member := range c.Members {
			if c.isSerious() {
				keys = append(keys, member.DestinationID)
			}
			if c.IsExternal() || !c.isSerious() {
				keys = append(keys, member.DestinationKey())
			}
		}
		if len(byClient[hashClient(c)]) > maxSeparateChannels {
			keys = append(keys, hashClient(c))
		}
		return keys
	})
}

// BuildFinding returns the finding of one group, without a reason, and the channel that determines its score.
func (s *Scorer) BuildFinding(network *behavior.Network, group []*Channel) (behavior.Finding, *Channel) {
	strongestChannel := behavior.MaxBy(group, func(c *Channel) float64 { return c.Score.Total() })
	foundFinding := behavior.Finding{
		Score:       strongestChannel.Score,
		PrimaryHost: group[0].Client.Host,
		Variant:     group[0].Server.Host.Addr.String(),
		Tentative:   behavior.HasRole(strongestChannel.Service, behavior.Common),
	}
	values := Details{
		Client:    strongestChannel.Client,
		Server:    strongestChannel.Server,
		Service:   strongestChannel.Service,
		Name:      strongestChannel.Name,
		Period:    strongestChannel.Period,
		HasPauses: strongestChannel.hasPauses(),
		New:       strongestChannel.Novelty > 0.5,
	}
	var clients, servers behavior.DistinctCounter
	for _, member := range s.listMembers(group, strongestChannel) {
		foundFinding.Span.Extend(&member.Span)
		foundFinding.InternalSources = append(foundFinding.InternalSources, member.Client.Host)
		foundFinding.Rules = append(foundFinding.Rules, member.NewRule())
		values.Outcomes.Merge(behavior.Outcomes{Opened: member.Calls.Count, Failed: member.Calls.FailedCount})
		clients.Add(member.Client.ID)
		servers.Add(member.DestinationID)
	}
	values.Failing = strongestChannel.Failure > 0.5 && 2*values.Outcomes.Failed > values.Outcomes.Opened
	values.ClientCount = clients.Count()
	values.OtherServerCount = servers.Count() - 1
	values.Span = foundFinding.Span
	foundFinding.Details = values
	foundFinding.Evidence = s.listEvidence(network, strongestChannel, &values)
	return foundFinding, strongestChannel
}

// listMembers returns the relationships of group. A serious channel to a new
// destination also implicates later clients of that service, however little they send.
func (s *Scorer) listMembers(group []*Channel, strongestChannel *Channel) []*relation.Relationship {
	var members []*relation.Relationship
	isMember := make(map[*relation.Relationship]bool)
	add := func(r *relation.Relationship) {
		if !isMember[r] {
			isMember[r] = true
			members = append(members, r)
		}
	}
	for _, c := range group {
		for _, member := range c.Members {
			add(member)
		}
	}
	if !strongestChannel.isSerious() || s.IsLocal(strongestChannel.Relationship) {
		return members
	}
	isNew := strongestChannel.Onset.NewDestination && strongestChannel.Novelty > 0.5
	for _, other := range s.ListByServer(&strongestChannel.Server) {
		isImplicated := isNew && other.Service == strongestChannel.Service && other.FirstStart >= strongestChannel.FirstStart
		if isImplicated && other.DestinationID == strongestChannel.DestinationID && !other.Onset.Approved {
			add(other)
		}
	}
	return members
}

func (s *Scorer) listEvidence(network *behavior.Network, strongestChannel *Channel, values *Details) []finding.Evidence {
	var evidence []finding.Evidence
	typical := s.MeasureTypical()
	if values.Period > 0 {
		evidence = append(evidence,
			behavior.NewEvidence("intervals near the period", 100*strongestChannel.timing.concentration, 100*randomConcentration, finding.Percent),
			behavior.NewCountEvidence("connections per hour to one destination", float64(summary.WindowSeconds)/values.Period, typical.CallsPerHour))
	} else {
		evidence = append(evidence,
			behavior.NewEvidence("time with an open connection", 100*strongestChannel.MeasureOpenRatio(), 100*typical.OpenRatio, finding.Percent))
	}
	if values.Failing {
		evidence = append(evidence, network.NewFailureEvidence(values.Outcomes))
	}
	return evidence
}
