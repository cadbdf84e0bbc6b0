package anomaly

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// minGroupFlows is the flow count below which a group is merged into the scattered group.
	minGroupFlows = 5
	// maxLowSeverityGroups bounds the low-severity groups that become separate findings.
	maxLowSeverityGroups = 5
)

// ScatteredVariant is the variant of the finding that collects the flagged flows outside all groups.
const ScatteredVariant = "scattered"

// BuildFindings returns the findings by descending severity and score, and the finding index for
// each group index. Call it once.
//
// If the findings that may be drift exceed the model's false-positive rate, flowLimits holds, by
// finding index, how many of a finding's highest-scoring flows remain flagged.
func (g *Grouper) BuildFindings() (findings []finding.Finding, findingIndexes []int, flowLimits map[int]int) {
	findingWindows := make(map[flow.Host][]flow.Window)
	for _, f := range g.BehaviorFindings {
		if f.Severity > finding.Low {
			findingWindows[f.PrimaryHost] = append(findingWindows[f.PrimaryHost], f.FirstWindow)
		}
	}
	rankedGroups, mergeTargets := g.mergeClusters()
	for _, candidate := range rankedGroups {
		var hostWindows []flow.Window
		if candidate.role != roleNone {
			hostWindows = findingWindows[candidate.primaryHost]
		}
		candidate.hasSeriousFinding = len(hostWindows) > 0
		candidate.score = g.scoreGroup(candidate, hostWindows)
		candidate.severity = candidate.score.Severity()
	}
	slices.SortStableFunc(rankedGroups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(b.severity, a.severity), cmp.Compare(b.scoreSum, a.scoreSum))
	})

	scatteredGroup := g.groups[0]
	indexByGroup := make(map[*group]int)
	driftFlowCounts := make(map[int]int)
	lowSeverityCount := 0
	for _, candidate := range rankedGroups {
		mayBeDrift := candidate.mayBeDrift()
		if candidate.severity == finding.Low && candidate.class == table.Benign {
			if candidate.flowCount < minGroupFlows || mayBeDrift && lowSeverityCount >= maxLowSeverityGroups {
				scatteredGroup.merge(candidate)
				continue
			}
			lowSeverityCount++
		}
		if mayBeDrift {
			driftFlowCounts[len(findings)] = candidate.flowCount
		}
		indexByGroup[candidate] = len(findings)
		findings = append(findings, g.buildFinding(candidate))
	}
	for _, mergeTarget := range mergeTargets {
		findingIndex, hasFinding := indexByGroup[mergeTarget]
		if !hasFinding {
			findingIndex = len(findings)
		}
		findingIndexes = append(findingIndexes, findingIndex)
	}
	if scatteredGroup.flowCount > 0 {
		driftFlowCounts[len(findings)] = scatteredGroup.flowCount
		findings = append(findings, finding.Finding{
			Kind:        finding.Anomaly,
			Severity:    finding.Low,
			Score:       newScore(),
			FirstWindow: scatteredGroup.firstWindow,
			Variant:     ScatteredVariant,
			Summary:     formatFlowCount(scatteredGroup.flowCount) + " differed from the baseline, with no host, port or cluster in common.",
			Evidence:    g.explainGroup(scatteredGroup),
		})
	}
	flowLimits = allocateFlowLimits(driftFlowCounts, max(int(g.Model.FPR*float64(g.FlowCount)), minAllowedFlows))
	for index := range flowLimits {
		findings[index].Summary += " Only those with the highest scores are flagged, to meet the false-positive rate."
	}
	return findings, findingIndexes, flowLimits
}

// mergeClusters merges the cluster groups that have the same top feature, because one tool's
// flows form many clusters. It returns the remaining groups, except the scattered group, and for
// each group index the group that now contains its flows.
func (g *Grouper) mergeClusters() (remainingGroups, mergeTargets []*group) {
	byTopFeature := make(map[string]*group)
	mergeTargets = slices.Clone(g.groups)
	for groupIndex, candidate := range g.groups {
		if candidate.cluster != 0 {
			candidate.topFeature = describeTopEvidence(g.explainGroup(candidate))
			if mergeTarget := byTopFeature[candidate.topFeature]; mergeTarget != nil {
				mergeTarget.merge(candidate)
				mergeTargets[groupIndex] = mergeTarget
				continue
			}
			byTopFeature[candidate.topFeature] = candidate
		}
		if groupIndex > 0 {
			remainingGroups = append(remainingGroups, candidate)
		}
	}
	return remainingGroups, mergeTargets
}

func (g *Grouper) explainGroup(candidate *group) []finding.Evidence {
	return g.Model.Explain(candidate.sampleRows, &g.Names.Categories)
}

func (g *Grouper) buildFinding(candidate *group) finding.Finding {
	f := finding.Finding{
		Kind:        finding.Anomaly,
		Severity:    candidate.severity,
		Score:       candidate.score.Sorted(),
		PrimaryHost: candidate.primaryHost,
		FirstWindow: candidate.firstWindow,
		Evidence:    g.explainGroup(candidate),
	}
	var subject string
	switch {
	case candidate.role != roleNone:
		name := g.Inventory.Describe(candidate.primaryHost, g.Names.Assets.Get(candidate.asset)).FormatLabel(candidate.primaryHost.Addr)
		if candidate.hasMultipleHosts {
			name += " and other hosts in its subnet"
		}
		f.Variant = [...]string{roleClient: "opened", roleServer: "received"}[candidate.role]
		subject = fmt.Sprint(name, " ", f.Variant, " ", formatFlowCount(candidate.flowCount))
	case candidate.port != 0:
		f.Variant = fmt.Sprintf("%d/%s", candidate.port, candidate.proto)
		subject = fmt.Sprint("Port ", f.Variant, " received ", formatFlowCount(candidate.flowCount))
	default:
		f.Variant = candidate.topFeature // cluster numbers are not stable between runs
		subject = "There were " + formatFlowCount(candidate.flowCount)
	}
	topFeature := describeTopEvidence(f.Evidence)
	if topFeature != "" {
		topFeature = ", distinguished by " + topFeature
	}
	switch {
	case candidate.class != table.Benign:
		class := g.Model.ClassName(candidate.class)
		f.Summary = fmt.Sprintf("%s that the model classifies as %s%s.", subject, class, topFeature)
		f.Variant = f.Variant + " " + class
	case candidate.isSharedServer() && candidate.isMajority(candidate.failedCount):
		f.Summary = subject + " from several internal hosts. Most failed, which suggests a service outage."
	case candidate.isMajority(candidate.densityAnomalyCount):
		f.Summary = fmt.Sprintf("%s of a type that is much rarer in the baseline%s.", subject, topFeature)
	default:
		f.Summary = fmt.Sprintf("%s unlike the baseline%s.", subject, topFeature)
	}
	if candidate.isMajority(candidate.densityAnomalyCount) {
		densityEvidence := finding.Evidence{Feature: "similar flows", Observed: float64(candidate.densityAnomalyCount)}
		densityEvidence.Baseline = math.Round(10*densityEvidence.Observed/candidate.meanDensityRatio()) / 10
		f.Evidence = slices.Insert(f.Evidence, 0, densityEvidence)
	}
	return f
}

// describeTopEvidence describes the first item of evidence, or returns "". The text is part of
// the incident ID of a cluster group.
func describeTopEvidence(evidence []finding.Evidence) string {
	if len(evidence) == 0 {
		return ""
	}
	switch e := evidence[0]; {
	case e.Unit == finding.Percent:
		return e.Feature
	case e.Observed > e.Baseline:
		return "high " + e.Feature
	default:
		return "low " + e.Feature
	}
}

func formatFlowCount(n int) string {
	if n == 1 {
		return "1 flow"
	}
	return finding.FormatQuantity(float64(n), "") + " flows"
}
