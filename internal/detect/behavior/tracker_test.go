package behavior_test

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
)

type scoredCandidate struct {
	behavior.Span
	score float64
}

func (c *scoredCandidate) Clone() *scoredCandidate { return new(*c) }

func TestFullTrackerEvictsLowestScores(t *testing.T) {
	scores := []float64{9, 0.5, 7, 2, 8, 3, 0.1, 4, 6}
	tracker := behavior.NewTracker[int](1, len(scores)-1, func(candidate *scoredCandidate) float64 { return candidate.score })
	observation := &behavior.Observation{Window: new(behavior.Window), Network: new(behavior.Network)}
	for key, score := range scores {
		tracker.Insert(observation, key, &scoredCandidate{score: score})
	}
	for key, score := range scores {
		candidate, isFound := tracker.FindLatest(key)
		if isFound != (score > 4) || isFound && candidate.score != score {
			t.Errorf("key %d with score %v: found %t, candidate %+v", key, score, isFound, candidate)
		}
	}
	if observation.Network.EvictedCount != 3 {
		t.Errorf("EvictedCount is %d, expected 3", observation.Network.EvictedCount)
	}
}
