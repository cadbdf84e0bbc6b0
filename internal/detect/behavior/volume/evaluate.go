package volume

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// The most points of each signal.
const (
	sizePoints      = 5
	ratioPoints     = 5
	sensitivePoints = 2
	dnsPoints       = 3

	precedentDiscount    = 7
	adoptionDiscount     = 7
	distributionDiscount = 4
)

// measureConfidence returns 1 if the history is long enough to have shown every daily job.
func (s *surge) measureConfidence() float64 {
	// The history of other hosts says less than the client's own.
	const networkFactor = 0.8
	measure := func(hours float64) float64 {
		steadyCoverage := behavior.LogRamp(hours, 1, 8)
		if s.Key.Service.Port == dnsPort {
			return steadyCoverage // no daily job needs megabytes of DNS
		}
		return (steadyCoverage + relation.DailyCoverage(hours)) / 2
	}
	return max(measure(s.ClientHours), networkFactor*measure(s.NetworkHours))
}

// scoreSize scores a surge on its own properties.
func (s *surge) scoreSize() (score finding.Score) {
	service := s.Key.Service
	weight := weighBytes(service)
	confidence := s.measureConfidence()
	ratio := s.Bytes.Peak / max(s.PreviousPeak, minRecordedBytes/weight)
	// A lasting rise in load adds up to any total, so the total counts only with a high ratio.
	effectiveBytes := min(s.Bytes.Total, s.Bytes.Peak*ratio/minSurgeRatio)
	score.Add("bytes moved", sizePoints*confidence*behavior.LogRamp(weight*effectiveBytes, minSurgeBytes, 5e9))
	score.Add("multiple of the host's previous maximum", ratioPoints*confidence*behavior.LogRamp(ratio, 2, 100))
	score.Add("service holds data", sensitivePoints*behavior.Indicator(s.Key.Pull && behavior.HasRole(service, behavior.Login|behavior.Sensitive)))
	score.Add("data in DNS messages", dnsPoints*confidence*behavior.Indicator(service.Port == dnsPort))
	if service.Port == dnsPort {
		// A client looks up each of its servers a few times an hour.
		const lookupBytes, excessiveBytes = 2000, 10_000
		score.Explain("look-ups for its many servers", behavior.LogRamp(s.Bytes.Peak/max(1, s.ServerCount), excessiveBytes, lookupBytes))
	}
	return score
}

func (d *detector) Evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	index := relation.FindIndex(evaluation)
	byService := behavior.GroupBy(d.Surges.Candidates, (*surge).hashService)
	scores := make(map[*surge]finding.Score)
	var unusualSurges []*surge
	for _, candidate := range d.Surges.Candidates {
		score := candidate.scoreSize()
		if score.Severity() != 0 {
			addBenignCauses(&score, evaluation.Network, index, candidate, byService[candidate.hashService()])
		}
		if score.Severity() != 0 {
			scores[candidate] = score
			unusualSurges = append(unusualSurges, candidate)
		}
	}
	getTotal := func(candidate *surge) float64 { return new(scores[candidate]).Total() }
	groups := behavior.GroupCandidates(unusualSurges, behavior.DefaultIdleHours, func(candidate *surge) []uint64 {
		service := uint64(candidate.Key.Service.SortKey())<<1 | uint64(behavior.Indicator(getTotal(candidate) >= finding.MediumScore))
		return []uint64{summary.MixHash(candidate.Client.ID, service), summary.MixHash(service, candidate.Servers[0].EntityID)}
	})
	return behavior.Map(groups, func(group []*surge) behavior.Finding {
		strongestSurge := behavior.MaxBy(group, getTotal)
		return buildFinding(group, strongestSurge, scores[strongestSurge])
	})
}

func (s *surge) hashService() usageKey { return usageKey{Service: s.Key.Service, Pull: s.Key.Pull} }

// findRelationship returns the relationship with the surge's main server, or nil if the graph has evicted it.
func (s *surge) findRelationship(index *relation.Index) *relation.Relationship {
	relationships := index.ListByClient(&s.Client)
	position := slices.IndexFunc(relationships, func(r *relation.Relationship) bool {
		return r.Service == s.Key.Service && r.Server.ID == s.Servers[0].ID
	})
	if position < 0 {
		return nil
	}
	return relationships[position]
}

// addBenignCauses compares candidate with others, the surges of its service and direction.
func addBenignCauses(score *finding.Score, network *behavior.Network, index *relation.Index, candidate *surge, others []*surge) {
	// At most this many other hosts are compared.
	const maxComparisons = 200
	main := candidate.findRelationship(index)
	if main == nil {
		return
	}
	precedent := 0.0
	var recipients behavior.DistinctCounter
	addPrecedent := func(client *behavior.Endpoint, peak float64, isSameServer bool) {
		size := behavior.LogRamp(peak/candidate.Bytes.Peak, 0.05, behavior.PrecedentRatio)
		if size > precedent && client.ID != candidate.Client.ID {
			precedent = max(precedent, size*index.MeasureSimilarity(&candidate.Client, client, candidate.Key.Service))
		}
		if size == 1 && isSameServer {
			recipients.Add(client.ID)
		}
	}
	var concurrent []*relation.Relationship
	for _, other := range others[:min(len(others), maxComparisons)] {
		if other.NetworkHours < behavior.DayHours && other.retentionPriority() < 1 || other.ClientHours < 1 {
			addPrecedent(&other.Client, other.Bytes.Peak, other.Servers[0].ID == main.Server.ID)
		}
	}
	for _, other := range others {
		isConcurrent := other.IdleHours(candidate.FirstStart) <= idleHours && candidate.IdleHours(other.FirstStart) <= idleHours
		if isConcurrent && len(concurrent) < maxComparisons && other.Bytes.Peak >= candidate.Bytes.Peak/10 {
			concurrent = append(concurrent, other.findRelationship(index))
		}
	}
	siteClients := index.ListBySite(main)
	for _, r := range siteClients[:min(len(siteClients), maxComparisons)] {
		addPrecedent(&r.Client, float64(network.Supplied.Lookup(candidate.Key.baselineKey(&r.Client)).Peak), true)
	}
	score.Add("its peers move as much", -precedentDiscount*precedent)
	isSensitive := behavior.HasRole(candidate.Key.Service, behavior.Login|behavior.Sensitive)
	score.Add("the server moves as much for many hosts", -distributionDiscount*behavior.Ramp(recipients.Count(), 1, 4)*behavior.Indicator(!isSensitive))
	score.Cap("the hosts swapped roles, as in a failover", behavior.Indicator(index.IsFailover(main)))
	concurrent = behavior.Filter(concurrent, func(r *relation.Relationship) bool { return r != nil })
	score.Discount("whole workloads do the same", adoptionDiscount*index.MeasureAdoption(concurrent)[candidate.Client.ID])
}

func buildFinding(group []*surge, strongestSurge *surge, score finding.Score) behavior.Finding {
	first := group[0]
	foundFinding := behavior.Finding{
		Reason:      reasonPush,
		Score:       score,
		PrimaryHost: first.Client.Host,
		Variant:     first.Servers[0].Host.Addr.String(),
		Tentative:   true,
		Evidence:    []finding.Evidence{behavior.NewEvidence("bytes per hour over the service", strongestSurge.Bytes.Peak, strongestSurge.PreviousPeak, table.Bytes)},
	}
	switch {
	case strongestSurge.Key.Service.Port == dnsPort:
		foundFinding.Reason = reasonDNS
	case strongestSurge.Key.Pull:
		foundFinding.Reason = reasonPull
	}
	values := details{
		Client:       strongestSurge.Client,
		Server:       strongestSurge.Servers[0],
		Service:      strongestSurge.Key.Service,
		Pull:         strongestSurge.Key.Pull,
		PreviousPeak: strongestSurge.PreviousPeak,
	}
	var clients, servers behavior.DistinctCounter
	isSource := make(map[flow.Host]bool)
	for _, candidate := range group {
		foundFinding.Span.Extend(&candidate.Span)
		clients.Add(candidate.Client.ID)
		values.Bytes += candidate.Bytes.Total * behavior.Indicator(candidate.Key.Pull == values.Pull)
		if !isSource[candidate.Client.Host] {
			isSource[candidate.Client.Host] = true
			foundFinding.InternalSources = append(foundFinding.InternalSources, candidate.Client.Host)
		}
		for _, server := range candidate.Servers {
			servers.Add(server.ID)
			foundFinding.Rules = append(foundFinding.Rules, candidate.NewRule(candidate.Client.Host, server.Host).WithService(candidate.Key.Service))
		}
	}
	values.ClientCount = clients.Count()
	values.ServerCount = servers.Count()
	values.Span = foundFinding.Span
	foundFinding.Details = values
	return foundFinding
}
