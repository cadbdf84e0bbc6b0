package training

import (
	"testing"

	"pgregory.net/rapid"
)

// Scores and joins are added in random order, with small pages that spill to disk.
func TestScoreSorterResolvesJoinChains(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		indexes := make([]int64, rapid.IntRange(1, 60).Draw(t, "records"))
		for i := range indexes {
			indexes[i] = int64(i)
		}
		indexes = rapid.Permutation(indexes).Draw(t, "order")
		m := newScoreSorter(rapid.Int64Range(1, 20).Draw(t, "page"), 256)
		defer m.close()
		expected := make(map[int64]float32)
		var joins []recordJoin
		for i, index := range indexes {
			if parent := rapid.IntRange(-3, i-1).Draw(t, "whole"); parent >= 0 {
				expected[index] = expected[indexes[parent]]
				joins = append(joins, recordJoin{index, indexes[parent]})
			} else if expected[index] = float32(i); m.add([]recordScore{{recordIndex: index, score: float32(i), isSet: true}}) != nil {
				t.Fatal("a mark was not stored")
			}
		}
		for _, l := range rapid.Permutation(joins).Draw(t, "links") {
			m.addJoin(l.child, l.parent)
		}
		if err := m.resolveJoins(t.Context()); err != nil {
			t.Fatal(err)
		}
		for index, score := range expected {
			page, err := m.loadPage(nil, index/m.pageSize)
			if actual := page[index%m.pageSize]; err != nil || !actual.isSet || actual.score != score {
				t.Fatalf("record %d has %+v (%v), want score %g", index, actual, err, score)
			}
		}
	})
}
