package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/anomaly"
)

// markDrift raises the threshold of each incident in flowLimits, which is keyed by incident index,
// until at most that many of its flows remain flagged. It keeps at least one.
func (s *anomalySpool) markDrift(ctx context.Context, flowLimits map[int]int) error {
	s.isDrift = make([]bool, s.len())
	if len(flowLimits) == 0 {
		return nil
	}
	type candidate struct {
		index int32
		score float32
		// hash orders equal scores independently of the input's order.
		hash float64
	}
	var candidates []candidate
	err := s.forEach(ctx, func(i int, f *anomaly.FlaggedFlow) error {
		if flowLimits[int(s.incidentIndexes[i])] > 0 {
			candidates = append(candidates, candidate{int32(i), f.Score, f.SampleHash()})
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.hash, b.hash))
	})
	keptCounts := make(map[int]int)
	for _, rankedCandidate := range candidates {
		incidentIndex := int(s.incidentIndexes[rankedCandidate.index])
		weight := int(s.weights[rankedCandidate.index])
		if keptCounts[incidentIndex] < flowLimits[incidentIndex] {
			keptCounts[incidentIndex] += weight
			continue
		}
		s.isDrift[rankedCandidate.index] = true
		s.driftFlowCount += int64(weight)
	}
	return nil
}
