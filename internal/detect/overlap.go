package detect

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
)

// boundarySeconds is the longest part of an activity that a detector misses where a window's boundary cuts it off.
const boundarySeconds = 5 * 60

// edgeKey identifies the flows of rules that name a service.
type edgeKey struct {
	behavior.HostPair
	service summary.Service
}

// claim is the time range in which a finding holds the flows of an edge.
type claim struct {
	firstStart, lastStart int64
	domainHash            uint32
	owner                 *detection
}

// mergeOverlaps removes each finding whose flows all belong to findings that
// outrank it, so that one activity is neither reported twice nor its own
// corroboration. The finding that remains takes the higher of the scores.
func mergeOverlaps(detections []detection) []detection {
	rankedDetections := make([]*detection, len(detections))
	for i := range detections {
		rankedDetections[i] = &detections[i]
	}
	slices.SortStableFunc(rankedDetections, func(a, b *detection) int { return cmp.Compare(a.rank(), b.rank()) })
	claims := make(map[edgeKey][]claim)
	for _, foundDetection := range rankedDetections {
		owner := findOwner(foundDetection, claims)
		if owner != nil {
			foundDetection.Severity = 0
			owner.Score.Add("also resembles "+string(foundDetection.definition.Kind), max(0, foundDetection.Score.Total()-owner.Score.Total()))
			owner.Severity = owner.Score.Severity()
			owner.Rules = slices.Concat(owner.Rules, behavior.Filter(foundDetection.Rules, isBrief))
			continue
		}
		for _, rule := range foundDetection.Rules {
			if rule.ExactService && rule.Classes == 0 && len(foundDetection.Queries) == 0 {
				key := edgeKey{rule.HostPair, rule.Service}
				claims[key] = append(claims[key], claim{rule.FirstStart, rule.LastStart, rule.DomainHash, foundDetection})
			}
		}
	}
	return slices.DeleteFunc(detections, func(foundDetection detection) bool { return foundDetection.Severity == 0 })
}

func isBrief(rule behavior.MatchRule) bool { return rule.LastStart-rule.FirstStart <= boundarySeconds }

// rank orders findings for overlaps: serious before minor, and then by their detectors' precedence.
func (d *detection) rank() int {
	const minorOffset = 1 << 16
	if d.isSerious() {
		return d.precedenceRank
	}
	return minorOffset + d.precedenceRank
}

// findOwner returns a finding with a claim on found, if claims cover most of the time of each of its rules,
// or adjoin the brief ones.
func findOwner(foundDetection *detection, claims map[edgeKey][]claim) *detection {
	if len(foundDetection.Queries) > 0 {
		return nil // its evidence is in the names, which no rule selects
	}
	var owner *detection
	for _, rule := range foundDetection.Rules {
		candidates := claims[edgeKey{rule.HostPair, rule.Service}]
		index := slices.IndexFunc(candidates, func(other claim) bool {
			overlap := min(other.lastStart, rule.LastStart) - max(other.firstStart, rule.FirstStart)
			isAdjacent := isBrief(rule) && overlap >= -boundarySeconds
			return (isAdjacent || 2*overlap >= rule.LastStart-rule.FirstStart) && (other.domainHash == 0 || other.domainHash == rule.DomainHash)
		})
		if index < 0 {
			return nil
		}
		owner = cmp.Or(owner, candidates[index].owner)
	}
	return owner
}
