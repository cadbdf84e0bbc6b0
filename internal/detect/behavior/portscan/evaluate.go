package portscan

import (
	"iter"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// A scan of fullHostCount hosts gains hostCountPoints.
const hostCountPoints, fullHostCount = 0.9, 100

// Evaluate implements [behavior.Detector]. The scans of one source are one finding.
func (d *Detector) Evaluate(evaluation *behavior.Evaluation) []behavior.Finding {
	groups := behavior.GroupCandidates(d.Scans.ListReportable(), behavior.DefaultIdleHours, func(candidate *scan) []uint64 {
		return []uint64{candidate.Source.ID}
	})
	groups = behavior.DropBackgroundScanners(evaluation.Network, groups, func(candidate *scan) (float64, bool) {
		return candidate.portCount(), candidate.Source.Internal || candidate.UsedService != nil
	})
	return behavior.Map(groups, func(group []*scan) behavior.Finding { return d.buildFinding(evaluation.Network, group) })
}

func (d *Detector) buildFinding(network *behavior.Network, group []*scan) behavior.Finding {
	widestScan := behavior.MaxBy(group, d.config.scoreScan)
	foundFinding := behavior.Finding{Reason: reasonExternal, PrimaryHost: widestScan.Source.Host}
	if widestScan.Source.Internal {
		foundFinding.Reason = reasonInternal
		foundFinding.InternalSources = []flow.Host{widestScan.Source.Host}
	}
	values := details{Source: widestScan.Source, Target: widestScan.Target, PortCount: widestScan.portCount()}
	var targets behavior.DistinctCounter
	for _, candidate := range group {
		foundFinding.Span.Extend(&candidate.Span)
		foundFinding.KeepHigherScore(d.config.describeScan(candidate).Score(network))
		foundFinding.Rules = append(foundFinding.Rules, candidate.NewRule(candidate.Source.Host, candidate.Target.Host).WithClasses(summary.NoPayload))
		values.Outcomes.Merge(candidate.Outcomes)
		targets.Add(candidate.Target.ID)
		if candidate.UsedService != nil && values.UsedService == nil {
			values.UsedService = candidate.UsedService
			foundFinding.AccessedTargets = []flow.Host{candidate.Target.Host}
		}
	}
	values.TargetCount = targets.Count()
	values.Span = foundFinding.Span
	if !foundFinding.Score.HasDiscount() {
		foundFinding.Score.Add("number of hosts", hostCountPoints*behavior.LogRamp(values.TargetCount, 1, fullHostCount))
	}
	foundFinding.Details = values
	foundFinding.Evidence = []finding.Evidence{
		behavior.NewTotalEvidence("ports tried", finding.PortCount, values.PortCount, d.PortsPerHour.Value()),
		network.NewFailureEvidence(values.Outcomes),
	}
	return foundFinding
}

func (c *Config) describeScan(candidate *scan) *behavior.Scan {
	portCount := candidate.portCount()
	return &behavior.Scan{
		Source:          &candidate.Source,
		Span:            &candidate.Span,
		SizeSignal:      "number of ports",
		Multiple:        c.scoreScan(candidate),
		Breadth:         behavior.LogRamp(portCount, c.InternalPorts, c.TargetedPorts),
		Focus:           behavior.LogRamp(min(portCount, candidate.RecentPorts.Peak), c.ExternalPortsPerDay, c.TargetedPorts),
		FullRateHours:   candidate.FullRateHours,
		ProbesPerTarget: candidate.HourlyPorts.Total / portCount,
		HasFollowUp:     candidate.UsedService != nil,
	}
}

// CoversProbe implements [behavior.ScanDetector].
func (d *Detector) CoversProbe(client, server flow.Host, _ summary.Service) bool {
	candidate, isFound := d.Scans.FindLatest(behavior.HostPair{Client: client, Server: server})
	return isFound && d.config.scoreScan(candidate) >= 1
}

// FollowUp is an external source that probed too few ports for a scan, and then used a service.
type FollowUp struct {
	Source, Target behavior.Endpoint
	Span           behavior.Span
	// PortCount counts the distinct ports, and ServicePortCount the probes of ports that are not ephemeral.
	PortCount, ServicePortCount float64
	UsedService                 summary.Service
	Evidence                    finding.Evidence
}

// ListFollowUps yields the follow-ups in order of creation.
func (d *Detector) ListFollowUps() iter.Seq[FollowUp] {
	return func(yield func(FollowUp) bool) {
		for _, candidate := range d.Scans.Candidates {
			if candidate.UsedService == nil || d.config.scoreScan(candidate) >= 1 {
				continue
			}
			followUp := FollowUp{
				Source: candidate.Source, Target: candidate.Target, Span: candidate.Span,
				PortCount: candidate.portCount(), ServicePortCount: candidate.ServicePorts,
				UsedService: *candidate.UsedService,
				Evidence:    behavior.NewCountEvidence("closed ports tried", candidate.portCount(), d.PortsPerHour.Value()),
			}
			if !yield(followUp) {
				return
			}
		}
	}
}
