package detect

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// One behavior often has a benign cause; two on one host rarely do. A serious
	// finding raises another by one severity, and supports a minor one by less.
	correlationPoints = finding.HighScore - finding.MediumScore
	supportPoints     = 2
	// An intruder acts on a host within this many seconds of gaining access.
	followUpSeconds = 60 * 60
	// The activities of one infection begin within this many seconds.
	concurrentSeconds = 15 * 60
)

// correlateDetections adds to each score the evidence of the other findings on its hosts.
func correlateDetections(detections []detection) {
	byHost := make(map[flow.Host][]*detection)
	for i := range detections {
		foundDetection := &detections[i]
		for _, host := range foundDetection.listHosts() {
			if len(byHost[host]) == 0 || byHost[host][len(byHost[host])-1] != foundDetection {
				byHost[host] = append(byHost[host], foundDetection)
			}
		}
	}
	// Severity keeps its value until all findings have been compared.
	for i := range detections {
		addCorrelation(&detections[i], byHost)
	}
	for i := range detections {
		detections[i].Severity = detections[i].Score.Severity()
	}
}

func (d *detection) listHosts() []flow.Host {
	return slices.Concat(d.InternalSources, d.AccessedTargets)
}

func (d *detection) isSerious() bool { return d.Severity >= finding.Medium }

func addCorrelation(foundDetection *detection, byHost map[flow.Host][]*detection) {
	otherStages := make(map[behavior.Stage]bool)
	hasSupport := false
	for _, host := range foundDetection.listHosts() {
		for _, other := range byHost[host] {
			switch {
			case other == foundDetection:
			case foundDetection.isSerious() && other.isSerious() && other.definition.Stage != foundDetection.definition.Stage && areCorrelated(foundDetection, other, host):
				otherStages[other.definition.Stage] = true
				foundDetection.relatedKinds = append(foundDetection.relatedKinds, string(other.definition.Kind))
			case !foundDetection.isSerious():
				hasSupport = hasSupport || supportsMinor(foundDetection, other, host)
			}
		}
	}
	slices.Sort(foundDetection.relatedKinds)
	foundDetection.relatedKinds = slices.Compact(foundDetection.relatedKinds)
	const signal = "other findings on the host"
	switch {
	case len(otherStages) > 1 && foundDetection.definition.IsObjective:
		foundDetection.Score.Add(signal, 2*correlationPoints)
	case len(otherStages) > 0:
		foundDetection.Score.Add(signal, correlationPoints)
	case hasSupport:
		foundDetection.Score.Add(signal, supportPoints)
	}
}

// areCorrelated reports whether other supports found, given that both involve host.
func areCorrelated(foundDetection, other *detection, host flow.Host) bool {
	if foundDetection.Tentative && other.Tentative || !slices.Contains(foundDetection.InternalSources, host) {
		return false
	}
	if other.Span.IdleHours(foundDetection.Span.FirstStart) > behavior.DefaultIdleHours || foundDetection.Span.IdleHours(other.Span.FirstStart) > behavior.DefaultIdleHours {
		return false
	}
	// An attack on the host explains only what the host does afterwards.
	return other.Span.FirstStart <= foundDetection.Span.FirstStart || slices.Contains(other.InternalSources, host)
}

// supportsMinor reports whether other supports found, which is not serious on its own. They must begin
// together, since an infected host keeps its normal traffic.
func supportsMinor(foundDetection, other *detection, host flow.Host) bool {
	if foundDetection.Score.HasDiscount() || !other.isSerious() && other.Score.HasDiscount() {
		return false
	}
	if foundDetection.definition == other.definition && foundDetection.Variant != "" && foundDetection.Variant == other.Variant {
		return false // both scores already count that destination
	}
	isFollowUp := func(access, action *detection) bool {
		delay := action.Span.FirstStart - access.Span.FirstStart
		return delay > 0 && delay <= followUpSeconds && slices.Contains(access.AccessedTargets, host) && slices.Contains(action.InternalSources, host)
	}
	distance := max(foundDetection.Span.FirstStart-other.Span.FirstStart, other.Span.FirstStart-foundDetection.Span.FirstStart)
	isConcurrent := distance <= concurrentSeconds && !foundDetection.predatesInput && slices.Contains(foundDetection.InternalSources, host) && slices.Contains(other.InternalSources, host)
	return isConcurrent && other.isSerious() || isFollowUp(foundDetection, other) || isFollowUp(other, foundDetection)
}
