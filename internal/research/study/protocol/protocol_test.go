package protocol

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

var nan = float32(math.NaN())

// buildDataset returns two-column rows with line numbers from 0. labels has one character per
// row: a, b, or - for benign.
func buildDataset(labels string, values ...float32) Dataset {
	set := Set{Table: &table.Table{
		Schema: &table.Schema{
			Columns: []table.Column{{Name: "x"}, {Name: "y"}},
		},
		Values:  values,
		Classes: []string{"Normal", "a", "b"},
	}}
	for line, label := range labels {
		set.Labels = append(set.Labels, int32(strings.IndexRune("-ab", label)))
		set.Flows = append(set.Flows, &flow.Flow{Line: int64(line)})
	}
	return Dataset{Set: set}.Relabel(func(label string) string { return label })
}

func lineNumbers(flows []*flow.Flow) (lines []int64) {
	for _, record := range flows {
		if record != nil {
			lines = append(lines, record.Line)
		}
	}
	return lines
}

func TestStrictTestsOnTheLatestRowsOfEachClass(t *testing.T) {
	data := buildDataset("----aaaa", 0, 0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 6, 0)
	for i, start := range []int64{40, 10, 20, 30, 1, 2, 3, 4} {
		data.Flows[i].Start = start
		data.Flows[i].Traits = flow.HasTime
	}
	split := data.Split(Strict, SplitOptions{TestFraction: 0.25, IncludeIdentifiers: true}, 1)
	actual := [][]int64{lineNumbers(split.Train.Flows), lineNumbers(split.Tests[0].Flows), lineNumbers(split.RemovedDuplicates)}
	if diff := cmp.Diff([][]int64{{1, 2, 3, 4, 5, 6}, {0}, {7}}, actual); diff != "" {
		t.Errorf("training, test and removed rows: %s", diff)
	}
	asPublished := data.Split(AsPublished, SplitOptions{TestFraction: 0.25, IncludeIdentifiers: true}, 1)
	if split.PreprocessingRows.Len() != 6 || split.PreprocessingRows.Schema.Width() != 2 ||
		asPublished.PreprocessingRows.Len() != 8 ||
		asPublished.PreprocessingRows.Schema.Index("stime") != 2 {
		t.Errorf(
			"strict sees %d rows of %v, and as published %d of %v",
			split.PreprocessingRows.Len(),
			split.PreprocessingRows.Schema.Names(),
			asPublished.PreprocessingRows.Len(),
			asPublished.PreprocessingRows.Schema.Names(),
		)
	}
}

func TestOnlyAsPublishedTestsOnSyntheticRows(t *testing.T) {
	var values []float32
	for i := range 44 {
		values = append(values, float32(i), float32(i*i))
	}
	data := buildDataset(strings.Repeat("-", 40)+"aaaa", values...)
	options := SplitOptions{TestFraction: 0.25, MaxBalancedRows: 1000}
	for procedure, expected := range map[Protocol][]int{AsPublished: {10, 10}, Strict: {10, 1}} {
		split := data.Split(procedure, options, 1)
		if test := split.Tests[0]; !slices.Equal(test.ClassCounts(), expected) ||
			slices.Contains(test.Flows, nil) != (procedure == AsPublished) {
			t.Errorf("%s tests on %v rows, of which %d are real", procedure, test.ClassCounts(), len(lineNumbers(test.Flows)))
		}
		if actual := split.Train.ClassCounts(); !slices.Equal(actual, []int{30, 30}) {
			t.Errorf("%s trains on %v rows", procedure, actual)
		}
	}
}

func TestStrictSplitsAreCompleteAndDisjoint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		labels := rapid.StringMatching(`-a[-ab]{0,40}`).Draw(t, "labels")
		cells := rapid.SliceOfN(rapid.SampledFrom([]float32{0, 1, 2, nan}), 2*len(labels), 2*len(labels)).Draw(t, "cells")
		split := buildDataset(labels, cells...).Split(Strict, SplitOptions{TestFraction: 0.3}, rapid.Uint64().Draw(t, "seed"))
		test := split.Tests[0]
		allRows := slices.Sorted(slices.Values(lineNumbers(slices.Concat(split.Train.Flows, test.Flows, split.RemovedDuplicates))))
		if len(allRows) != len(labels) || len(slices.Compact(allRows)) != len(labels) {
			t.Fatalf("the partitions have lines %v", allRows)
		}
		for i := range test.Len() {
			for j := range split.Train.Len() {
				if slices.Compare(test.Row(i), split.Train.Row(j)) == 0 {
					t.Fatalf("%v is in both the training and the test set", test.Row(i))
				}
			}
		}
	})
}

func TestOfficialTestSetKeepsTrainingClassIndexes(t *testing.T) {
	data := buildDataset("-b", 0, 0, 1, 1)
	data.OfficialTests = []TestSet{{buildDataset("ab-", 0, 0, 1, 1, 2, 2).Set, "file"}}
	test := data.Relabel(strings.ToUpper).OfficialTests[0]
	if !slices.Equal(test.Classes, []string{"benign", "B", "A"}) || !slices.Equal(test.Labels, []int32{2, 1, 0}) {
		t.Errorf("the classes are %v, and the labels %v", test.Classes, test.Labels)
	}
}

func TestAuditCounts(t *testing.T) {
	minusZero := float32(math.Copysign(0, -1))
	audit := buildDataset("----aaab", 0, 7, minusZero, 7, 1, 7, 1, 7, 1, 7, nan, 7, -nan, 7, 3, 7).Audit(1)
	expected := []ClassAudit{
		{RowCount: 4, DuplicateCount: 2, ConflictCount: 2},
		{RowCount: 3, DuplicateCount: 2, ConflictCount: 1, NonFiniteCount: 2},
		{RowCount: 1},
	}
	if diff := cmp.Diff(expected, audit.Classes); diff != "" || !slices.Equal(audit.ConstantColumns, []string{"y"}) {
		t.Errorf("constant: %v\n%s", audit.ConstantColumns, diff)
	}
}

func TestAuditDetectsLabelLeakageByAddress(t *testing.T) {
	data := buildDataset(strings.Repeat("-a", 50), make([]float32, 200)...)
	for i, record := range data.Flows {
		record.Src = flow.AddrFrom4([4]byte{10, 0, 0, byte(i % 2)})
		record.Traits = flow.HasAddrs
	}
	if actual := data.Audit(1).RankedColumns; actual[0] != (ColumnScore{"saddr", true, 1}) || actual[1].Accuracy != 0.5 {
		t.Errorf("the columns are %v", actual)
	}
}
