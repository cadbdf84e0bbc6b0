package stitch

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/hashtable"
	"github.com/flowsieve/flowsieve/internal/base/radix"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// joinKey holds the fields that are equal in two legs of one connection.
type joinKey struct {
	bytes    [2]uint64
	addr     flow.Addr
	scope    flow.Scope
	observer flow.AssetID
	ports    [2]uint16
	proto    flow.Proto
}

// hashStableFields excludes observer, whose ID varies between runs.
func (k *joinKey) hashStableFields() uint64 {
	return mixHash(hashEndpoint(&k.addr, k.ports[0])+k.bytes[0], mixHash(uint64(k.scope), k.bytes[1])+uint64(k.ports[1]))
}

func (k *joinKey) hash() uint64 {
	return k.hashStableFields() ^ uint64(k.observer)<<8 ^ uint64(k.proto)
}

// joinSpec defines a join: a primary and a duplicate leg can pair if their keys are equal.
type joinSpec struct {
	isPrimary, isDuplicate func(*leg) bool
	keyOf                  func(*leg) joinKey
	// isManyToOne lets a primary pair with several duplicates.
	isManyToOne bool
}

type legPair struct{ primary, duplicate *leg }

// joinSide holds the legs of one side of a join.
type joinSide struct {
	entries []joinEntry
	// order lists the indexes of entries, by start time once it is sorted.
	order []radix.Entry
}

type joinEntry struct {
	leg     *leg
	keyHash uint64
	endTime int64
}

func (s *joinSide) reset() { *s = joinSide{s.entries[:0], s.order[:0]} }

func (s *joinSide) add(candidate *leg, key joinKey) {
	s.order = append(s.order, radix.Entry{Key: radix.SignedKey(candidate.Start), Index: int32(len(s.entries))})
	s.entries = append(s.entries, joinEntry{candidate, key.hash(), candidate.End})
}

// legMatcher holds the reusable buffers of an in-memory join.
type legMatcher struct{ primaries, duplicates joinSide }

// matchLegs pairs each unmerged primary with the earliest unpaired duplicate that has the same key
// and overlaps it in time or, in a many-to-one join, each duplicate with the earliest such primary.
func (m *legMatcher) matchLegs(legs []leg, spec joinSpec, onMatch func(legPair)) {
	m.primaries.reset()
	m.duplicates.reset()
	for i := range legs {
		switch candidate := &legs[i]; {
		case candidate.merged:
		case spec.isPrimary(candidate):
			m.primaries.add(candidate, spec.keyOf(candidate))
		case spec.isDuplicate(candidate):
			m.duplicates.add(candidate, spec.keyOf(candidate))
		}
	}
	if spec.isManyToOne {
		probeLegs(&m.duplicates, &m.primaries, true, func(duplicate, primary *leg) { onMatch(legPair{primary, duplicate}) })
		return
	}
	probeLegs(&m.primaries, &m.duplicates, false, func(primary, duplicate *leg) { onMatch(legPair{primary, duplicate}) })
}

// probeLegs is a hash join in order of start time. reusesTargets lets a target match several probes.
func probeLegs(probes, targets *joinSide, reusesTargets bool, onMatch func(probe, target *leg)) {
	if len(probes.entries) == 0 || len(targets.entries) == 0 {
		return
	}
	radix.Sort(probes.order)
	radix.Sort(targets.order)
	// Targets with the same key form a linked list. Positions in order are 1-based, and 0 ends a list.
	var heads hashtable.Table[uint64, int]
	heads.Grow(len(targets.entries))
	next := make([]int, len(targets.entries)+1)
	for i, position := range slices.Backward(targets.order) {
		keyHash := targets.entries[position.Index].keyHash
		next[i+1] = heads.Get(keyHash)
		heads.Set(keyHash, i+1)
	}
	getTarget := func(position int) *joinEntry { return &targets.entries[targets.order[position-1].Index] }
	for _, position := range probes.order {
		probe := &probes.entries[position.Index]
		head := heads.Find(probe.keyHash)
		if head == nil {
			continue
		}
		for *head != 0 && radix.SignedKey(getTarget(*head).endTime+reportingSkew) < position.Key {
			*head = next[*head]
		}
		if *head != 0 && targets.order[*head-1].Key <= radix.SignedKey(probe.endTime+reportingSkew) {
			onMatch(probe.leg, getTarget(*head).leg)
			if !reusesTargets {
				*head = next[*head]
			}
		}
	}
}
