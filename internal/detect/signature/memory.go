package signature

import (
	"maps"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
)

// maxRememberedGroups bounds a Memory at about 40 MB. A group that does not fit is reported again.
const maxRememberedGroups = 1 << 20

// Memory holds what first_seen rules know of the traffic before the evaluated matches. The zero value knows nothing.
type Memory struct {
	// StartTimes has, by rule ID, the time from which the rule was applied, in Unix nanoseconds.
	StartTimes map[string]int64 `json:"start_times,omitempty"`
	// Groups has the hash of each group that has been seen.
	Groups map[uint64]bool `json:"groups,omitempty"`
}

// Clone returns a copy of m, which may be nil.
func (m *Memory) Clone() *Memory {
	if m == nil {
		return new(Memory)
	}
	return &Memory{maps.Clone(m.StartTimes), maps.Clone(m.Groups)}
}

// ObserveStart records that the first_seen rules of matches were applied from start, in Unix nanoseconds.
func (m *Memory) ObserveStart(matches *digest.MatchSet, start int64) {
	for id, definition := range matches.Rules {
		if earlier, isFound := m.StartTimes[id]; definition.LearningPeriod == 0 || isFound && earlier <= start {
			continue
		}
		if m.StartTimes == nil {
			m.StartTimes = make(map[string]int64)
		}
		m.StartTimes[id] = start
	}
}

// Remember adds the group of a match of a first_seen rule.
func (m *Memory) Remember(match *digest.Match) {
	if m.Groups == nil {
		m.Groups = make(map[uint64]bool)
	}
	if len(m.Groups) < maxRememberedGroups {
		m.Groups[getSeriesKey(match).hash()] = true
	}
}

// AddUnlessKnown adds match to matches, which must have the definitions of the first_seen
// rules, unless its group is known to such a rule or appears within the learning period.
func (m *Memory) AddUnlessKnown(matches *digest.MatchSet, match *digest.Match) {
	learningPeriod := matches.Rules[match.Signature].LearningPeriod
	if learningPeriod == 0 || m.isNew(getSeriesKey(match), match.Start, learningPeriod) {
		matches.Add(match)
	} else {
		m.Remember(match)
	}
}

// HasLearned reports whether the learning period of a rule has ended at the given time, in Unix nanoseconds.
func (m *Memory) HasLearned(ruleID string, at int64, learningPeriod time.Duration) bool {
	start, isFound := m.StartTimes[ruleID]
	return isFound && at-int64(learningPeriod) >= start
}

func (m *Memory) isNew(key seriesKey, firstStart int64, learningPeriod time.Duration) bool {
	return m.HasLearned(key.signature, firstStart, learningPeriod) && !m.Groups[key.hash()]
}

// hash is stored, so it must never change.
func (k seriesKey) hash() uint64 {
	return xxh3.HashStringSeed(k.value, xxh3.HashStringSeed(k.signature, uint64(k.host.Scope)))
}
