package behavior

import (
	"cmp"
	"slices"
)

// GroupCandidates returns the connected groups of candidates that share a key
// and are at most maxGapHours apart. Groups and their members are in time order.
func GroupCandidates[C Candidate[C]](candidates []C, maxGapHours float64, listKeys func(C) []uint64) [][]C {
	candidates = slices.Clone(candidates)
	slices.SortStableFunc(candidates, func(a, b C) int { return cmp.Compare(a.TimeSpan().FirstStart, b.TimeSpan().FirstStart) })
	// parents is a union-find forest whose roots are the earliest members.
	parents := make([]int, len(candidates))
	findRoot := func(index int) int {
		for parents[index] != index {
			parent := parents[index]
			parents[index] = parents[parent]
			index = parent
		}
		return index
	}
	lastToEnd := make(map[uint64]int)
	for i, candidate := range candidates {
		parents[i] = i
		span := candidate.TimeSpan()
		for _, key := range listKeys(candidate) {
			previous, exists := lastToEnd[key]
			if exists && candidates[previous].TimeSpan().IdleHours(span.FirstStart) <= maxGapHours {
				root := findRoot(i)
				previousRoot := findRoot(previous)
				parents[max(root, previousRoot)] = min(root, previousRoot)
			}
			if !exists || span.End > candidates[previous].TimeSpan().End {
				lastToEnd[key] = i
			}
		}
	}
	groups := make([][]C, len(candidates))
	for i, candidate := range candidates {
		root := findRoot(i)
		groups[root] = append(groups[root], candidate)
	}
	return Filter(groups, func(group []C) bool { return len(group) > 0 })
}

// DropBackgroundScanners removes the groups of external scanners that resemble
// many others. measure returns a candidate's number of targets, and whether it
// must be reported regardless.
func DropBackgroundScanners[C Candidate[C]](network *Network, groups [][]C, measure func(C) (targetCount float64, isExempt bool)) [][]C {
	// With more external scanners a day than this, scanning is background traffic.
	const maxScannersPerDay = 5
	measureGroup := func(group []C) (maxTargetCount float64, anyExempt bool) {
		for _, candidate := range group {
			targetCount, isExempt := measure(candidate)
			maxTargetCount = max(maxTargetCount, targetCount)
			anyExempt = anyExempt || isExempt
		}
		return maxTargetCount, anyExempt
	}
	var targetCounts []float64
	var exposure Span
	for _, group := range groups {
		targetCount, isExempt := measureGroup(group)
		if !isExempt {
			targetCounts = append(targetCounts, targetCount)
			exposure.Extend(group[0].TimeSpan())
		}
	}
	hourCount := network.Observed.HourCount()
	if exposure.WindowCount() > DayHours {
		hourCount = min(hourCount, exposure.WindowCount()) // the hosts were exposed for only part of the input
	}
	maxScanners := maxScannersPerDay * (1 + hourCount/DayHours)
	if len(targetCounts) <= maxScanners {
		return groups
	}
	slices.Sort(targetCounts)
	threshold := 2 * targetCounts[len(targetCounts)-1-maxScanners]
	return Filter(groups, func(group []C) bool {
		targetCount, isExempt := measureGroup(group)
		return isExempt || targetCount >= threshold
	})
}

// MaxBy returns the first item with the highest score. items must not be empty.
func MaxBy[T any](items []T, score func(T) float64) T {
	return slices.MaxFunc(items, func(a, b T) int { return cmp.Compare(score(a), score(b)) })
}

// Filter returns a new slice of the items that satisfy keep.
func Filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Map returns the result of convert for each item.
func Map[T, R any](items []T, convert func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}

// GroupBy groups items by key, and keeps their order within each group.
func GroupBy[K comparable, T any](items []T, getKey func(T) K) map[K][]T {
	groups := make(map[K][]T)
	for _, item := range items {
		key := getKey(item)
		groups[key] = append(groups[key], item)
	}
	return groups
}
