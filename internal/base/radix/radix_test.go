package radix

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortEqualsStableComparisonSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		mask := random.Uint64() & random.Uint64() >> random.IntN(64) << random.IntN(64)
		values := make([]int64, random.IntN(4*minRadixLength))
		actual := make([]Entry, len(values))
		for i := range values {
			values[i] = int64(random.Uint64() & mask)
			actual[i] = Entry{SignedKey(values[i]), int32(i)}
		}
		expected := slices.Clone(actual)
		slices.SortStableFunc(expected, func(a, b Entry) int { return cmp.Compare(values[a.Index], values[b.Index]) })
		Sort(actual)
		if !slices.Equal(actual, expected) {
			t.Fatalf("%d keys with mask %#x are in the wrong order", len(values), mask)
		}
	}
}
