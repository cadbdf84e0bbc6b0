package bruteforce

import (
	"strconv"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

func (d *detector) Evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	hashService := func(candidate *series) uint64 {
		return summary.MixHash(candidate.Target.EntityID, uint64(candidate.Key.Service.Port)) + candidate.Source.PeerGroupID
	}
	byService := behavior.GroupBy(d.Series.Candidates, hashService)
	scores := make(map[*series]finding.Score)
	var attacks []*series
	for _, candidate := range d.Series.ListReportable() {
		score := d.config.scoreAttack(evaluation, candidate, byService[hashService(candidate)])
		if score.Severity() != 0 {
			scores[candidate] = score
			attacks = append(attacks, candidate)
		}
	}
	// One source is one finding, and so are external sources against one service. The
	// target of a series against many servers is the first of them.
	// Low and serious series are never grouped together.
	groups := behavior.GroupCandidates(attacks, idleHours, func(candidate *series) (keys []uint64) {
		tier := uint64(min(new(scores[candidate]).Severity(), finding.Medium))
		if candidate.Key.Client != behavior.AnyHost {
			keys = append(keys, candidate.Source.ID+tier)
		}
		if !candidate.Source.Internal {
			keys = append(keys, summary.MixHash(candidate.Target.ID, uint64(candidate.Key.Service.Port))+tier)
		}
		return keys
	})
	return behavior.Map(groups, func(group []*series) behavior.Finding {
		foundFinding := d.buildFinding(evaluation.Network, group)
		for _, candidate := range group {
			foundFinding.KeepHigherScore(scores[candidate])
		}
		return foundFinding
	})
}

func (d *detector) buildFinding(network *behavior.Network, group []*series) behavior.Finding {
	first := group[0]
	largestSeries := behavior.MaxBy(group, d.config.scoreSeries)
	foundFinding := behavior.Finding{Reason: reasonFailed, PrimaryHost: first.Target.Host, Variant: strconv.Itoa(int(first.Key.Service.Port))}
	if d.config.isBlocked(largestSeries) {
		foundFinding.Reason = reasonBlocked
	}
	if largestSeries.Source.Internal {
		foundFinding.PrimaryHost = largestSeries.Key.Client
		foundFinding.InternalSources = []flow.Host{largestSeries.Key.Client}
	} else if d.config.isBlocked(first) || network.IsRoutine(first.ActiveHours) {
		foundFinding.Variant += " background"
	}
	values := details{Source: largestSeries.Source, Target: largestSeries.Target}
	var sources, targets behavior.DistinctCounter
	for _, candidate := range group {
		foundFinding.Span.Extend(&candidate.Span)
		sources.Add(candidate.Source.ID)
		targets.Add(candidate.Target.ID)
		values.Services = append(values.Services, candidate.Key.Service)
		values.Outcomes.Merge(candidate.Outcomes)
		rule := candidate.NewRule(candidate.Key.Client, candidate.Key.Server).WithService(candidate.Key.Service)
		switch behavior.AnyHost {
		case candidate.Key.Client:
			rule.ExternalOnly = true
			rule.Classes = summary.ShortFlow
			values.SourceCount = max(values.SourceCount, candidate.WildcardHosts.Count())
		case candidate.Key.Server:
			values.TargetCount = max(values.TargetCount, candidate.WildcardHosts.Count())
		}
		foundFinding.Rules = append(foundFinding.Rules, rule)
		if candidate.HasSubstantialSession && foundFinding.Reason != reasonSucceeded {
			foundFinding.Reason = reasonSucceeded
			foundFinding.AccessedTargets = []flow.Host{candidate.Key.Server}
			values.AccessedTarget = candidate.Target
		}
	}
	values.SourceCount = max(values.SourceCount, sources.Count())
	values.TargetCount = max(values.TargetCount, targets.Count())
	values.Span = foundFinding.Span
	foundFinding.Details = values
	hourlyRate := max(largestSeries.measureRate(), largestSeries.Outcomes.Opened/float64(largestSeries.ActiveHours))
	rateEvidence := behavior.NewCountEvidence("login attempts per hour", hourlyRate, d.LoginsPerHour.Value())
	if foundFinding.Span.Hours() <= 1 {
		rateEvidence.Total = finding.FlowCount
	}
	foundFinding.Evidence = []finding.Evidence{rateEvidence}
	if d.config.isBlocked(largestSeries) {
		foundFinding.Evidence = append(foundFinding.Evidence, network.NewFailureEvidence(values.Outcomes))
	}
	return foundFinding
}
