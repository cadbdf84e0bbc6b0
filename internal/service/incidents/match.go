package incidents

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/anomaly"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Matching relates the incidents of a detection pass to the stored incidents.
type Matching struct {
	// Matched holds, for each detected incident, the stored incident that it continues, or nil.
	Matched []*store.Incident
	// unmatched holds the stored incidents that no detected incident continues.
	unmatched []unmatchedIncident
}

type unmatchedIncident struct {
	*store.Incident
	// mergeIndex is the index of the detected incident that now contains its traffic, or -1.
	mergeIndex int
}

// Match matches detected incidents to stored ones by id. Late records can move
// an incident's start or merge two incidents, which changes the id, so the
// remainder is matched by hosts and time.
func Match(detectedIncidents []pipeline.DetectedIncident, storedIncidents []store.Incident) Matching {
	indexByID := make(map[string]int)
	indexesByHost := make(map[string][]int)
	indexesByVariant := make(map[string][]int)
	for i := range detectedIncidents {
		indexByID[detectedIncidents[i].ID] = i
		if variant := detectedIncidents[i].Finding.Variant; detectedIncidents[i].Kind.IsSignature() {
			indexesByVariant[variant] = append(indexesByVariant[variant], i)
			continue
		}
		for _, address := range slices.Concat(detectedIncidents[i].Sources, detectedIncidents[i].Targets) {
			indexesByHost[address] = append(indexesByHost[address], i)
		}
	}
	remainingIncidents := make([]*store.Incident, len(storedIncidents))
	for i := range storedIncidents {
		remainingIncidents[i] = &storedIncidents[i]
	}
	m := Matching{Matched: make([]*store.Incident, len(detectedIncidents))}
	// An id is unique in the store, so the incident that has it takes precedence.
	remainingIncidents = m.matchByID(remainingIncidents, indexByID, func(s *store.Incident) string { return s.ID })
	remainingIncidents = m.matchByID(remainingIncidents, indexByID, func(s *store.Incident) string { return s.Tracking.FindingID })
	for _, candidate := range remainingIncidents {
		if !candidate.Withdrawn {
			m.matchByOverlap(candidate, detectedIncidents, indexesByHost, indexesByVariant)
		}
	}
	return m
}

// matchByID matches each candidate whose id is in indexByID, and returns the other candidates.
func (m *Matching) matchByID(candidates []*store.Incident, indexByID map[string]int, getID func(*store.Incident) string) []*store.Incident {
	var remainingIncidents []*store.Incident
	for _, candidate := range candidates {
		i, ok := indexByID[getID(candidate)]
		if ok && m.Matched[i] == nil {
			m.Matched[i] = candidate
		} else {
			remainingIncidents = append(remainingIncidents, candidate)
		}
	}
	return remainingIncidents
}

// matchByOverlap matches stored to the first available detected incident that
// overlaps it, or adds it to m.unmatched.
func (m *Matching) matchByOverlap(storedIncident *store.Incident, detectedIncidents []pipeline.DetectedIncident, indexesByHost, indexesByVariant map[string][]int) {
	var indexes []int
	for _, address := range slices.Concat(storedIncident.Sources, storedIncident.Targets) {
		indexes = append(indexes, indexesByHost[address]...)
	}
	slices.Sort(indexes)
	mergeIndex := -1
	indexes = slices.Compact(indexes)
	if storedIncident.Kind.IsSignature() {
		indexes = indexesByVariant[storedIncident.Tracking.Variant]
	}
	for _, i := range indexes {
		if !hasOverlap(storedIncident, &detectedIncidents[i]) {
			continue
		}
		if m.Matched[i] == nil && isSameCategory(storedIncident, &detectedIncidents[i]) {
			m.Matched[i] = storedIncident
			return
		}
		if mergeIndex < 0 {
			mergeIndex = i
		}
	}
	m.unmatched = append(m.unmatched, unmatchedIncident{storedIncident, mergeIndex})
}

// isSameCategory prevents a verdict on one kind of traffic from transferring to another kind.
func isSameCategory(storedIncident *store.Incident, detectedIncident *pipeline.DetectedIncident) bool {
	if storedIncident.Kind != detectedIncident.Kind {
		return false
	}
	isStoredScattered := storedIncident.Tracking.Variant == anomaly.ScatteredVariant
	isDetectedScattered := detectedIncident.Finding.Variant == anomaly.ScatteredVariant
	return storedIncident.Kind != finding.Anomaly || isStoredScattered == isDetectedScattered
}

// hasOverlap reports whether two incidents probably describe the same traffic.
func hasOverlap(storedIncident *store.Incident, detectedIncident *pipeline.DetectedIncident) bool {
	if storedIncident.Kind.IsSignature() {
		return isSameEpisode(storedIncident, detectedIncident)
	}
	if storedIncident.LastSeen.Before(detectedIncident.FirstSeen) || detectedIncident.LastSeen.Before(storedIncident.FirstSeen) {
		return false
	}
	if storedIncident.Tracking.Variant == anomaly.ScatteredVariant || detectedIncident.Finding.Variant == anomaly.ScatteredVariant {
		return storedIncident.Tracking.Variant == detectedIncident.Finding.Variant
	}
	// The lists are capped, so truncated lists of the same traffic can be disjoint.
	sourcesTruncated := storedIncident.SourceCount > len(storedIncident.Sources) || detectedIncident.SourceCount > len(detectedIncident.Sources)
	targetsTruncated := storedIncident.TargetCount > len(storedIncident.Targets) || detectedIncident.TargetCount > len(detectedIncident.Targets)
	portsTruncated := storedIncident.PortCount > len(storedIncident.Ports) || detectedIncident.PortCount > len(detectedIncident.Ports)
	samePrimaryHost := storedIncident.Kind == detectedIncident.Kind && storedIncident.Tracking.Anchor == detectedIncident.Finding.PrimaryHost

	sourcesOverlap := hasCommonElement(storedIncident.Sources, detectedIncident.Sources) || samePrimaryHost && sourcesTruncated
	targetsOverlap := hasCommonElement(storedIncident.Targets, detectedIncident.Targets) || samePrimaryHost && targetsTruncated
	portsOverlap := hasCommonElement(storedIncident.Ports, detectedIncident.Ports) || len(storedIncident.Ports) == 0 || portsTruncated
	return sourcesOverlap && targetsOverlap && portsOverlap
}

func hasCommonElement[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(value T) bool { return slices.Contains(b, value) })
}
