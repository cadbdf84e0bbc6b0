package probing

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/portscan"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

func (d *detector) Evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	var findings []behavior.Finding
	for scans := range evaluation.FindDetectors[*portscan.Detector]() {
		for followUp := range scans.ListFollowUps() {
			if followUp.Target.Internal && min(followUp.PortCount, followUp.ServicePortCount) >= d.config.MinFollowUpPorts {
				findings = append(findings, d.config.buildFollowUpFinding(followUp))
			}
		}
	}
	exposures := d.Exposures.ListReportable()
	slices.SortStableFunc(exposures, func(a, b *exposure) int { return cmp.Compare(b.Outcomes.Failed, a.Outcomes.Failed) })
	listedCount := min(len(exposures), d.config.MaxListedTargets)
	for i := range listedCount {
		findings = append(findings, d.config.buildBackgroundFinding(exposures[i:i+1]))
	}
	if len(exposures) > listedCount {
		findings = append(findings, d.config.buildBackgroundFinding(exposures[listedCount:]))
	}
	return findings
}

// followUpPoints is for a prober that then uses a service, which makes any number of probes serious.
const followUpPoints = 2

func (c *Config) buildFollowUpFinding(followUp portscan.FollowUp) behavior.Finding {
	var score finding.Score
	score.Add("number of ports", behavior.ScoreSize(followUp.PortCount/c.MinFollowUpPorts))
	score.Add("source then used a service", followUpPoints)
	return behavior.Finding{
		Reason:          reasonFollowUp,
		Score:           score,
		PrimaryHost:     followUp.Target.Host,
		Variant:         followUp.Source.Host.Addr.String(),
		Span:            followUp.Span,
		AccessedTargets: []flow.Host{followUp.Target.Host},
		Rules:           []behavior.MatchRule{followUp.Span.NewRule(followUp.Source.Host, followUp.Target.Host)},
		Evidence:        []finding.Evidence{followUp.Evidence},
		Details:         followUp,
	}
}

func (c *Config) buildBackgroundFinding(group []*exposure) behavior.Finding {
	foundFinding := behavior.Finding{Reason: reasonBackground, PrimaryHost: group[0].Target.Host}
	values := details{Target: group[0].Target, TargetCount: float64(len(group))}
	var sources behavior.DistinctCounter
	for _, candidate := range group {
		foundFinding.Span.Extend(&candidate.Span)
		values.Outcomes.Merge(candidate.Outcomes)
		sources.Merge(&candidate.Sources)
		rule := candidate.NewRule(behavior.AnyHost, candidate.Target.Host)
		rule.ExternalOnly = true
		foundFinding.Rules = append(foundFinding.Rules, rule.WithClasses(summary.Failed))
		for _, service := range candidate.LoginServices {
			foundFinding.Rules = append(foundFinding.Rules, rule.WithService(service).WithClasses(summary.ShortFlow))
		}
	}
	values.SourceCount = sources.Count()
	values.Span = foundFinding.Span
	foundFinding.Score.Add("number of failed attempts", behavior.ScoreSize(values.Outcomes.Failed/c.MinAttempts))
	foundFinding.Details = values
	foundFinding.Evidence = []finding.Evidence{behavior.NewTotalEvidence("external sources whose attempts failed", finding.SourceCount, values.SourceCount, 0)}
	return foundFinding
}
