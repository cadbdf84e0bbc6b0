package behavior

import (
	"hash/maphash"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/hashtable"
)

// Candidate is a pointer to a detector's record of activity that may be an attack.
type Candidate[C any] interface {
	TimeSpan() *Span
	// Clone returns a deep copy.
	Clone() C
}

// Tracker follows a bounded number of candidates across windows.
type Tracker[K comparable, C Candidate[C]] struct {
	// Candidates is in order of creation.
	Candidates []C
	// latestIndexes maps the hash of a key to the index of its latest candidate.
	latestIndexes hashtable.Table[uint64, int]

	idleHours float64
	capacity  int
	score     func(C) float64
}

var keySeed = maphash.MakeSeed()

// NewTracker returns an empty tracker. A key starts a new candidate after
// idleHours without activity. score is at least 1 for a reportable candidate,
// and must not depend on mutable state outside the candidate.
func NewTracker[K comparable, C Candidate[C]](idleHours float64, capacity int, score func(C) float64) Tracker[K, C] {
	return Tracker[K, C]{idleHours: idleHours, capacity: capacity, score: score}
}

// FindLatest returns the latest candidate of key, active or not.
func (t *Tracker[K, C]) FindLatest(key K) (candidate C, isFound bool) {
	index := t.latestIndexes.Find(maphash.Comparable(keySeed, key))
	if index == nil {
		return candidate, false
	}
	return t.Candidates[*index], true
}

// Prefetch speeds up the next lookups of a few keys.
func (t *Tracker[K, C]) Prefetch(keys []K) {
	hashes := make([]uint64, 0, 16)
	for _, key := range keys {
		hashes = append(hashes, maphash.Comparable(keySeed, key))
	}
	t.latestIndexes.Prefetch(hashes)
}

// FindActive returns the latest candidate of key, and whether it is still active in the observed window.
func (t *Tracker[K, C]) FindActive(observation *Observation, key K) (candidate C, active bool) {
	candidate, isFound := t.FindLatest(key)
	if !isFound {
		return candidate, false
	}
	span := candidate.TimeSpan()
	return candidate, span.ActiveHours == 0 || span.IdleHours(observation.Start) <= t.idleHours
}

// Insert makes candidate the latest of key. A full tracker first evicts the half with the lowest scores.
func (t *Tracker[K, C]) Insert(observation *Observation, key K, candidate C) {
	if len(t.Candidates) >= t.capacity {
		observation.Network.EvictedCount += t.evictHalf(observation.Start)
	}
	t.latestIndexes.Set(maphash.Comparable(keySeed, key), len(t.Candidates))
	t.Candidates = append(t.Candidates, candidate)
}

// evictHalf returns the number of reportable candidates that it evicted. The
// score of a candidate that is not reportable decays while it is idle.
func (t *Tracker[K, C]) evictHalf(now int64) (reportableCount int) {
	priorities := make([]float64, len(t.Candidates))
	for i, candidate := range t.Candidates {
		priorities[i] = t.score(candidate)
		if priorities[i] < 1 {
			priorities[i] /= 1 + max(0, candidate.TimeSpan().IdleHours(now))
		}
	}
	median := slices.Sorted(slices.Values(priorities))[len(priorities)/2]
	newIndexes := make([]int, len(t.Candidates))
	retained := t.Candidates[:0]
	for i, candidate := range t.Candidates {
		if priorities[i] > median {
			newIndexes[i] = len(retained)
			retained = append(retained, candidate)
		} else if priorities[i] >= 1 {
			reportableCount++
		}
	}
	clear(t.Candidates[len(retained):])
	t.Candidates = retained
	var latestIndexes hashtable.Table[uint64, int]
	for keyHash, index := range t.latestIndexes.All() {
		if priorities[index] > median {
			latestIndexes.Set(keyHash, newIndexes[index])
		}
	}
	t.latestIndexes = latestIndexes
	return reportableCount
}

// ListReportable returns the candidates whose score is at least 1.
func (t *Tracker[K, C]) ListReportable() []C {
	return Filter(t.Candidates, func(candidate C) bool { return t.score(candidate) >= 1 })
}

// Clone returns a deep copy.
func (t *Tracker[K, C]) Clone() Tracker[K, C] {
	clone := *t
	clone.latestIndexes = t.latestIndexes.Clone()
	clone.Candidates = Map(t.Candidates, C.Clone)
	return clone
}
