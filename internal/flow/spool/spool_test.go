package spool_test

import (
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/table"
)

// testRow is a flow's line number with the feature value and label that belong to it.
type testRow struct {
	Line  int64
	Cell  float32
	Label flow.LabelID
}

func TestFlowsRoundTripByWindowForAnyBudget(t *testing.T) {
	tempDirectory := t.TempDir()
	t.Setenv("TMPDIR", tempDirectory)
	schema := &table.Schema{Columns: []table.Column{{Name: "cell"}}}
	rapid.Check(t, func(t *rapid.T) {
		store := spool.NewStore(rapid.SampledFrom([]int{0, 5000, 1 << 30}).Draw(t, "budget"))
		defer store.Close()
		flows := spool.NewFlows(store)
		expected := make(map[flow.Window][]testRow)
		var line int64
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 70, 5000}), 0, 4).Draw(t, "batches") {
			batch := flow.Batch{Schema: schema}
			windowCount := rapid.Int64Range(1, 3).Draw(t, "windows")
			for range size {
				line++
				window := flow.Window(line/50%windowCount - 1)
				row := testRow{line, float32(line), flow.LabelID(line % 3)}
				batch.Flows = append(batch.Flows, flow.Flow{Start: window.Start() + 5, Line: line, Traits: flow.HasTime})
				batch.Values = append(batch.Values, row.Cell)
				batch.Labels = append(batch.Labels, row.Label)
				expected[window] = append(expected[window], row)
			}
			if err := flows.Add(&batch); err != nil {
				t.Fatal(err)
			}
		}
		actual := make(map[flow.Window][]testRow)
		err := spool.ForEachBatch(t.Context(), flows.Parts(flows.Windows()...), 1, func(_ int, batch *flow.Batch) error {
			for i, record := range batch.Flows {
				actual[record.Window()] = append(actual[record.Window()], testRow{record.Line, batch.Row(i)[0], batch.Label(i)})
			}
			return nil
		})
		if err != nil || flows.Len() != line || !cmp.Equal(expected, actual, cmp.Comparer(slices.Equal[[]testRow])) {
			t.Fatalf("the flows read differ from the %d flows added (error: %v)", line, err)
		}
	})
	if remainingFiles, _ := os.ReadDir(tempDirectory); len(remainingFiles) > 0 {
		t.Errorf("temporary files remain: %v", remainingFiles)
	}
}

func TestListPreservesOrderAfterSpill(t *testing.T) {
	store := spool.NewStore(100_000)
	defer store.Close()
	list := spool.NewList[int64](store)
	var expected, actual []int64
	for value := range int64(40) {
		values := slices.Repeat([]int64{value}, 10_000)
		expected = append(expected, values...)
		if list.Add(values) != nil {
			t.Fatal("List.Add failed")
		}
	}
	err := list.ForEach(func(values []int64) error {
		actual = append(actual, values...)
		return nil
	})
	if err != nil || !slices.Equal(expected, actual) {
		t.Fatalf("actual %d values of %d, or in another order (error: %v)", len(actual), len(expected), err)
	}
}
