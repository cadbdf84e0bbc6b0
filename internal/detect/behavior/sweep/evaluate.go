package sweep

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Evaluate reports the sweeps of one source as one finding.
func (d *detector) Evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	groups := behavior.GroupCandidates(d.Sweeps.ListReportable(), behavior.DefaultIdleHours, func(candidate *sweep) []uint64 {
		return []uint64{candidate.Source.ID}
	})
	groups = behavior.DropBackgroundScanners(evaluation.Network, groups, func(candidate *sweep) (float64, bool) {
		return candidate.targetCount(), candidate.Source.Internal || candidate.UsedTarget != nil
	})
	return behavior.Map(groups, func(group []*sweep) behavior.Finding { return d.buildFinding(evaluation, group) })
}

func (d *detector) buildFinding(evaluation *behavior.Evaluation, group []*sweep) behavior.Finding {
	widestSweep := behavior.MaxBy(group, d.config.scoreSweep)
	foundFinding := behavior.Finding{Reason: reasonPerimeter, PrimaryHost: widestSweep.Source.Host}
	if widestSweep.Source.Internal {
		foundFinding.InternalSources = []flow.Host{widestSweep.Source.Host}
	}
	if widestSweep.Source.Internal && widestSweep.Key.InternalTargets {
		foundFinding.Reason = reasonInternal
	}
	values := details{Source: widestSweep.Source, TargetCount: widestSweep.targetCount(), InternalTargets: widestSweep.Key.InternalTargets}
	for _, candidate := range group {
		foundFinding.Span.Extend(&candidate.Span)
		foundFinding.KeepHigherScore(d.config.describeScan(relation.FindIndex(evaluation), candidate).Score(evaluation.Network))
		rule := candidate.NewRule(candidate.Source.Host, behavior.AnyHost)
		foundFinding.Rules = append(foundFinding.Rules, rule.WithService(candidate.Key.Service).WithClasses(summary.NoPayload))
		values.Outcomes.Merge(candidate.Outcomes)
		values.Services = append(values.Services, candidate.Key.Service)
		if candidate.UsedTarget != nil && values.UsedTarget == nil {
			values.UsedTarget = candidate.UsedTarget
			foundFinding.AccessedTargets = []flow.Host{candidate.UsedTarget.Host}
		}
	}
	values.Span = foundFinding.Span
	foundFinding.Details = values
	foundFinding.Evidence = []finding.Evidence{
		behavior.NewTotalEvidence("addresses probed", finding.TargetCount, values.TargetCount, d.UnansweredPerHour.Value()),
		evaluation.NewFailureEvidence(values.Outcomes),
	}
	return foundFinding
}

func (c *Config) describeScan(index *relation.Index, candidate *sweep) *behavior.Scan {
	targetCount := candidate.targetCount()
	breadth := behavior.LogRamp(targetCount, c.TargetedHosts/2, c.TargetedHosts)
	return &behavior.Scan{
		Source:            &candidate.Source,
		Span:              &candidate.Span,
		SizeSignal:        "number of addresses that do not answer",
		Multiple:          c.scoreSweep(candidate),
		Breadth:           breadth,
		Focus:             breadth,
		FullRateHours:     candidate.FullRateHours,
		ProbesPerTarget:   candidate.HourlyTargets.Total / targetCount,
		FormerServerRatio: countFormerServers(index, candidate) / candidate.unansweredCount(),
		HasFollowUp:       candidate.UsedTarget != nil,
	}
}

// countFormerServers counts the unanswered targets that had answered the source on that service before the sweep.
func countFormerServers(index *relation.Index, candidate *sweep) (serverCount float64) {
	for _, r := range index.ListByClient(&candidate.Source) {
		hasAnswered := r.Established || r.Calls.Count > r.Calls.FailedCount
		if r.Service == candidate.Key.Service && hasAnswered && r.FirstStart < candidate.FirstStart && candidate.UnansweredTargets.Contains(r.Server.ID) {
			serverCount++
		}
	}
	return serverCount
}

// CoversProbe implements [behavior.ScanDetector].
func (d *detector) CoversProbe(client, _ flow.Host, service summary.Service) bool {
	candidate, isFound := d.Sweeps.FindLatest(sweepKey{Client: client, Service: service, InternalTargets: true})
	return isFound && d.config.scoreSweep(candidate) >= 1
}
