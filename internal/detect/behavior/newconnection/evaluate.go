package newconnection

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// New connections that begin within this many hours may have one cause.
const maxGapHours = 6

// connection is a scored relationship. Its span is its first connection.
type connection struct {
	behavior.Span
	relationship *relation.Relationship
	score        finding.Score
}

// Clone returns c, which is immutable. It makes a connection a [behavior.Candidate].
func (c *connection) Clone() *connection { return c }

func evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	index := relation.FindIndex(evaluation)
	candidates := behavior.Filter(index.Relationships, isCandidate)
	rollouts := newRollouts(index)
	var suspicious []*connection
	for _, r := range candidates {
		score := scoreRelationship(rollouts, r)
		if score.Severity() != 0 {
			onset := behavior.Span{FirstStart: r.FirstStart, End: r.FirstStart}
			suspicious = append(suspicious, &connection{Span: onset, relationship: r, score: score})
		}
	}
	groups := behavior.GroupCandidates(suspicious, maxGapHours, func(c *connection) []uint64 {
		r := c.relationship
		tier := uint64(min(c.score.Severity(), finding.Medium))
		return []uint64{r.DestinationKey() + tier, summary.MixHash(r.Client.ID, uint64(r.Service.SortKey())) + tier}
	})
	return behavior.Map(groups, buildFinding)
}

func scoreRelationship(rollouts *rollouts, r *relation.Relationship) finding.Score {
	if !r.Client.Internal {
		score := scoreInbound(r)
		if score.Severity() != 0 {
			// Without flags, a reply to a client's low port looks like a request.
			isServer := slices.ContainsFunc(rollouts.index.ListByServer(&r.Client), func(other *relation.Relationship) bool {
				return other.IsOriginal() && other.Service.Proto == r.Service.Proto && other.Service.Port >= flow.FirstRegisteredPort
			})
			score.Add("may be a reply from a server that the network uses", -precedentDiscount*behavior.Indicator(isServer))
		}
		return score
	}
	// Administration between internal hosts is the subject of lateral-movement.
	if !r.IsExternal() && behavior.HasRole(r.Service, behavior.Admin) {
		return nil
	}
	score := scoreNovelty(r)
	if score.Severity() != 0 {
		precedent := rollouts.index.MeasurePeerPrecedent(r)
		score.Add("its peers already do this", -precedentDiscount*precedent)
		if r.Onset.NewService {
			score.Add("its peers use this service", -newServicePoints*(1-precedent)*rollouts.index.MeasureServicePrecedent(r))
		}
	}
	if score.Severity() != 0 {
		score.Cap("the hosts swapped roles, as in a failover", behavior.Indicator(rollouts.index.IsFailover(r)))
		score.Discount("whole workloads do the same", adoptionDiscount*rollouts.measureAdoption(r))
	}
	return score
}

// rollouts measures whether whole workloads began a relationship together.
type rollouts struct {
	index *relation.Index
	// firstUses lists, by service, the relationships in which a client first used it.
	firstUses map[summary.Service][]*relation.Relationship
	// sharedAdoptions holds the measurements among over maxSeparatePeers relationships.
	sharedAdoptions map[adoptionKey]relation.Adoption
}

// Above maxSeparatePeers, the relationships that began in one hour share a measurement. One for
// each would take quadratic time.
const maxSeparatePeers = 1000

// adoptionKey identifies a list of peers by the address of its first element.
type adoptionKey struct {
	peers      **relation.Relationship
	start      int64
	isExternal bool
}

func newRollouts(index *relation.Index) *rollouts {
	firstUses := behavior.Filter(index.Relationships, func(r *relation.Relationship) bool {
		return r.Onset.NewService && r.Established && r.Onset.NetworkHours > 1
	})
	return &rollouts{
		index:           index,
		firstUses:       behavior.GroupBy(firstUses, func(r *relation.Relationship) summary.Service { return r.Service }),
		sharedAdoptions: make(map[adoptionKey]relation.Adoption),
	}
}

// measureAdoption considers the clients that began to use the destination of r or, since a
// service may have many servers, its port.
func (o *rollouts) measureAdoption(r *relation.Relationship) float64 {
	adoption := o.measureAmong(o.index.ListBySite(r), r)[r.Client.ID]
	if r.Onset.NewService && adoption < 1 {
		adoption = max(adoption, o.measureAmong(o.firstUses[r.Service], r)[r.Client.ID])
	}
	return adoption
}

// measureAmong measures the adoption among the peers that began at about the same time as r.
func (o *rollouts) measureAmong(peers []*relation.Relationship, r *relation.Relationship) relation.Adoption {
	const hourSeconds = int64(summary.WindowSeconds)
	start := r.FirstStart
	isConcurrent := func(other *relation.Relationship) bool {
		gapSeconds := max(other.FirstStart-start, start-other.FirstStart)
		return gapSeconds <= int64(maxGapHours*summary.WindowSeconds) && other.IsExternal() == r.IsExternal()
	}
	if len(peers) <= maxSeparatePeers {
		return o.index.MeasureAdoption(behavior.Filter(peers, isConcurrent))
	}
	start += hourSeconds/2 - start%hourSeconds
	key := adoptionKey{&peers[0], start, r.IsExternal()}
	adoption, isMeasured := o.sharedAdoptions[key]
	if !isMeasured {
		adoption = o.index.MeasureAdoption(behavior.Filter(peers, isConcurrent))
		o.sharedAdoptions[key] = adoption
	}
	return adoption
}

func selectReason(r *relation.Relationship) string {
	switch {
	case !r.Client.Internal:
		return reasonExposure
	case r.IsExternal():
		return reasonEgress
	case r.Onset.Reversed:
		return reasonDirection
	case r.Onset.NewService:
		return reasonService
	}
	return reasonPeer
}

func buildFinding(group []*connection) behavior.Finding {
	strongestConnection := behavior.MaxBy(group, func(c *connection) float64 { return c.score.Total() })
	subject := strongestConnection.relationship
	first := group[0].relationship
	foundFinding := behavior.Finding{
		Reason:      selectReason(subject),
		Score:       strongestConnection.score,
		PrimaryHost: first.Client.Host,
		Variant:     first.Server.Host.Addr.String(),
		Tentative:   true,
	}
	values := details{Client: subject.Client, Server: subject.Server, Name: subject.Name, Service: subject.Service}
	values.HistorySeconds = measureHistory(subject) * float64(summary.WindowSeconds)
	var clients, servers behavior.DistinctCounter
	for _, c := range group {
		r := c.relationship
		foundFinding.Span.Extend(&r.Span)
		foundFinding.Rules = append(foundFinding.Rules, r.NewRule())
		values.Bytes += r.Bytes()
		clients.Add(r.Client.ID)
		servers.Add(r.Server.ID)
		if r.Client.Internal {
			foundFinding.InternalSources = append(foundFinding.InternalSources, r.Client.Host)
		}
	}
	if !subject.Client.Internal {
		foundFinding.AccessedTargets = []flow.Host{subject.Server.Host}
	}
	values.ClientCount = clients.Count()
	values.ServerCount = servers.Count()
	foundFinding.Details = values
	foundFinding.Evidence = []finding.Evidence{behavior.NewCountEvidence("new connections", float64(len(group)), subject.Onset.NoveltyRate)}
	return foundFinding
}
