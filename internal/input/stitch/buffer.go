package stitch

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

const (
	// defaultMaxInMemoryLegs is the number of legs matched in memory, at 160 bytes each.
	defaultMaxInMemoryLegs = 1 << 18
	// Above that, legs are spooled within spillMemoryBudget bytes and matched in spillPartitionCount
	// partitions.
	spillMemoryBudget   = 16 << 20
	spillPartitionCount = 64
	// spillBatchSize is the number of legs that are copied to a spool at a time.
	spillBatchSize = 1024
)

// spillBuffer holds a window's legs: in memory up to limit, and otherwise all in a spool. After
// an error, which is kept in err, its content is incomplete.
type spillBuffer struct {
	limit, count int
	legs         []leg
	store        *spool.Store
	spooled      *spool.List[leg]
	matcher      legMatcher
	err          error
}

func (p *spillBuffer) add(candidate *leg) {
	p.count++
	if p.spooled != nil {
		p.recordError(p.spooled.Add([]leg{*candidate}))
		return
	}
	p.legs = append(p.legs, *candidate)
	if p.count > p.limit {
		p.store = spool.NewStore(spillMemoryBudget)
		p.spooled = spool.NewList[leg](p.store)
		for chunk := range slices.Chunk(p.legs, spillBatchSize) {
			p.recordError(p.spooled.Add(chunk))
		}
		p.legs = nil
	}
}

func (p *spillBuffer) recordError(err error) { p.err = cmp.Or(p.err, err) }

// forEach calls visit with each unmerged leg. visit must not modify the leg.
func (p *spillBuffer) forEach(visit func(*leg)) {
	visitAll := func(legs []leg) error {
		for i := range legs {
			if !legs[i].merged {
				visit(&legs[i])
			}
		}
		return p.err
	}
	if p.spooled == nil {
		p.recordError(visitAll(p.legs))
		return
	}
	p.recordError(p.spooled.ForEach(visitAll))
}

// replace discards the buffer's legs and takes those of next.
func (p *spillBuffer) replace(next *spillBuffer) {
	if p.store != nil {
		_ = p.store.Close() // the content is being discarded
	}
	next.recordError(p.err)
	if len(next.legs) < cap(p.legs) {
		next.legs = append(p.legs[:0], next.legs...)
	}
	next.matcher = p.matcher
	*p = *next
}

// matchPairs calls onMatch with each matching pair of legs. onMatch may modify them.
func (p *spillBuffer) matchPairs(spec joinSpec, onMatch func(legPair)) {
	if p.spooled == nil {
		p.matcher.matchLegs(p.legs, spec, onMatch)
		return
	}
	partitionOf := p.buildPartitioner(spec)
	if partitionOf == nil {
		return
	}
	store := spool.NewStore(spillMemoryBudget)
	defer store.Close()
	var partitions [spillPartitionCount]*spool.List[leg]
	for i := range partitions {
		partitions[i] = spool.NewList[leg](store)
	}
	partitionIndexes := make([]int8, 0, p.count)
	p.forEach(func(candidate *leg) {
		index := -1
		if spec.isPrimary(candidate) || spec.isDuplicate(candidate) {
			index = partitionOf(candidate)
		}
		partitionIndexes = append(partitionIndexes, int8(index))
		if index >= 0 {
			p.recordError(partitions[index].Add([]leg{*candidate}))
		}
	})
	var cursors [spillPartitionCount]*spool.Cursor[leg]
	var legs []leg
	for i, partition := range &partitions {
		var err error
		legs, err = partition.AppendTo(legs[:0])
		p.recordError(err)
		p.matcher.matchLegs(legs, spec, onMatch)
		partition.Clear()
		for chunk := range slices.Chunk(legs, spillBatchSize) {
			p.recordError(partition.Add(chunk))
		}
		cursors[i] = partition.NewCursor()
	}
	p.mergePartitions(partitionIndexes, &cursors)
}

// mergePartitions replaces each leg whose element of partitionIndexes is not negative with the next
// of that partition. The order of the legs breaks ties, so it must be the same as in memory.
func (p *spillBuffer) mergePartitions(partitionIndexes []int8, cursors *[spillPartitionCount]*spool.Cursor[leg]) {
	next := spillBuffer{limit: p.limit}
	p.forEach(func(candidate *leg) {
		if p.err != nil {
			return
		}
		if index := partitionIndexes[0]; index >= 0 {
			candidate, p.err = cursors[index].ReadNext()
		}
		partitionIndexes = partitionIndexes[1:]
		if p.err == nil && !candidate.merged {
			next.add(candidate)
		}
	})
	p.replace(&next)
}

// buildPartitioner returns a function that maps matching legs to the same partition, and most
// legs without a match to -1. It returns nil if no leg can match.
func (p *spillBuffer) buildPartitioner(spec joinSpec) func(*leg) int {
	const hasPrimary, hasDuplicate, hasBoth, maxSlotCount = 1, 2, 3, 1 << 24
	slots := make([]uint8, min(maxSlotCount, 4<<bits.Len(uint(p.count))))
	hasCandidates := false
	slotOf := func(candidate *leg) int {
		key := spec.keyOf(candidate)
		return int(key.hashStableFields() & uint64(len(slots)-1))
	}
	p.forEach(func(candidate *leg) {
		roles := uint8(hasPrimary*boolToInt(spec.isPrimary(candidate)) | hasDuplicate*boolToInt(spec.isDuplicate(candidate)))
		if roles != 0 {
			slotRoles := &slots[slotOf(candidate)]
			*slotRoles |= roles
			hasCandidates = hasCandidates || *slotRoles == hasBoth
		}
	})
	if !hasCandidates {
		return nil
	}
	return func(candidate *leg) int {
		if slotIndex := slotOf(candidate); slots[slotIndex] == hasBoth {
			return slotIndex % spillPartitionCount
		}
		return -1
	}
}
