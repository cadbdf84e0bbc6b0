package lateral

import (
	"maps"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// If over this fraction of the hosts has a movement on the first day, that is normal for the network.
const maxFirstDayHostRatio = 0.2

// Evaluate takes the movements in time order. The contacts of each become normal unless it is serious.
func (d *detector) Evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	history := newContactHistory(evaluation, d.Movements.Candidates)
	var findings []behavior.Finding
	for _, candidate := range d.Movements.Candidates {
		contacts, baselinePeerCount := history.selectUnusual(candidate)
		var foundFinding behavior.Finding
		if len(contacts) > 0 {
			foundFinding = buildFinding(evaluation.Network, candidate, contacts, baselinePeerCount)
			foundFinding.Score.Cap("a peer deploys to the same hosts", history.measureDeployment(candidate))
			findings = append(findings, foundFinding)
		}
		if foundFinding.Score.Total() < finding.MediumScore {
			history.accept(candidate)
		}
	}
	addChains(findings)
	findings = behavior.Filter(findings, func(foundFinding behavior.Finding) bool { return foundFinding.Score.Severity() != 0 })
	afterFirstDay := behavior.Filter(findings, func(foundFinding behavior.Finding) bool {
		return evaluation.HasDayBefore(foundFinding.Span.FirstWindow)
	})
	if float64(len(findings)-len(afterFirstDay)) > max(behavior.LargeNetworkHosts, maxFirstDayHostRatio*float64(evaluation.HostCount)) {
		return afterFirstDay
	}
	return findings
}

// addChains scores the movements that continue from a host which another has just reached.
func addChains(findings []behavior.Finding) {
	byTarget := make(map[flow.Host][]int)
	for i := range findings {
		for _, target := range findings[i].AccessedTargets {
			byTarget[target] = append(byTarget[target], i)
		}
	}
	isChained := make([]bool, len(findings))
	for i := range findings {
		next := &findings[i]
		for _, previous := range byTarget[next.PrimaryHost] {
			span := &findings[previous].Span
			if span.FirstStart <= next.Span.FirstStart && span.IdleHours(next.Span.FirstStart) <= idleHours && next.Score.Total() >= sessionPoints+unusualSourcePoints {
				isChained[previous] = true
				isChained[i] = true
			}
		}
	}
	for i := range findings {
		findings[i].Score.Add("one hop of a chain", chainPoints*behavior.Indicator(isChained[i]))
	}
}

func buildFinding(network *behavior.Network, candidate *movement, contacts []contact, baselinePeerCount int) behavior.Finding {
	source := candidate.Source.Host
	foundFinding := behavior.Finding{Reason: reasonNewPeers, PrimaryHost: source, Span: candidate.Span, InternalSources: []flow.Host{source}}
	values := details{Source: candidate.Source, Peer: contacts[0].Peer}
	var peers, sessionPeers behavior.DistinctCounter
	for _, current := range contacts {
		peers.Add(current.Peer.ID)
		values.Services = append(values.Services, current.Service)
		foundFinding.Rules = append(foundFinding.Rules, candidate.NewRule(source, current.Peer.Host).WithService(current.Service))
		if current.HasSession {
			sessionPeers.Add(current.Peer.ID)
			foundFinding.AccessedTargets = append(foundFinding.AccessedTargets, current.Peer.Host)
		}
	}
	values.RecordedPeerCount = peers.Count()
	values.SessionPeerCount = sessionPeers.Count()
	foundFinding.Span.FirstWindow = contacts[0].Window
	foundFinding.Span.FirstStart = slices.Min(behavior.Map(contacts, func(current contact) int64 { return current.Start }))
	values.Span = foundFinding.Span
	values.PeerCount = values.RecordedPeerCount
	byProtocol := behavior.GroupBy(contacts, contact.protocol)
	for _, protocol := range slices.Sorted(maps.Keys(byProtocol)) {
		if candidate.OverflowCounts[protocol] > 0 {
			values.PeerCount += float64(candidate.OverflowCounts[protocol])
			foundFinding.Rules = append(foundFinding.Rules, candidate.NewRule(source, behavior.AnyHost).WithService(byProtocol[protocol][0].Service))
		}
	}
	foundFinding.Score = scoreMovement(network, candidate, contacts, &values, baselinePeerCount)
	foundFinding.Tentative = !usesSeveralProtocols(contacts) && relation.DailyCoverage(candidate.NetworkHours) < 1
	if foundFinding.Tentative && values.PeerCount > behavior.PollingAttempts {
		foundFinding.AccessedTargets = nil // otherwise a deployment would raise the findings of every host
	}
	foundFinding.Evidence = []finding.Evidence{behavior.NewCountEvidence("peers reached on administration ports", values.PeerCount, float64(baselinePeerCount))}
	foundFinding.Details = values
	return foundFinding
}
