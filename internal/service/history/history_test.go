package history

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/history/segment"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

var firstWindow = flow.WindowAt(firstDay.UnixNano())

// stageProvisional returns an uncommitted writer that has staged flows, in parts of partSize.
func (f *fixture) stageProvisional(flows []flow.Flow, partSize int) *Writer {
	f.t.Helper()
	writer, err := f.NewProvisionalWriter(f.t.Context(), firstWindow, store.AllRecords, f.names, nil)
	requireNoError(f.t, err)
	for start := 0; start < len(flows); start += partSize {
		requireNoError(f.t, writer.Add(flows[start:min(len(flows), start+partSize)]))
		requireNoError(f.t, writer.stageBuffer(start+partSize < len(flows)))
	}
	return writer
}

func TestEveryFieldSurvivesSeveralRowGroups(t *testing.T) {
	f := newFixture(t)
	flows := generateFlows(1, f.names, segment.RowsPerBlock*(segment.BlocksPerRowGroup+1)+5, firstDay, time.Hour)
	f.addFlows(append(slices.Clone(flows), flow.Flow{Traits: flow.HasAddrs}))
	f.checkContent(flows)
}

func TestCrashAtEachStepKeepsOldOrNewFlows(t *testing.T) {
	const stepCount = 4 // two renames and two removals
	for completedCount := -1; completedCount <= stepCount; completedCount++ {
		f := newFixture(t)
		flows := generateFlows(2, f.names, 100, firstDay, time.Hour)
		requireNoError(t, f.stageProvisional(flows[:60], 30).Commit(t.Context(), commitNothing))
		writer := f.stageProvisional(flows, 50)
		publishedFlows := flows[:60]
		recoveredFlows := publishedFlows
		if completedCount >= 0 {
			f.pendingChanges = []func() error{func() error { return errors.New("blocked") }}
			requireNoError(t, writer.Commit(t.Context(), commitNothing))
			for _, change := range f.pendingChanges[1:][:completedCount] {
				requireNoError(t, change())
			}
			recoveredFlows = flows
		}
		if completedCount >= 2 {
			publishedFlows = flows
		}
		f.checkContent(publishedFlows)
		f.reopen()
		f.checkContent(recoveredFlows)
		if files := f.listFiles(); len(files) != 2 {
			t.Errorf("after %d steps and recovery, the files are %q, expected 2", completedCount, files)
		}
	}
}

func TestLateFlowsAreAddedToAFinalHour(t *testing.T) {
	f := newFixture(t)
	flows := generateFlows(3, f.names, 100, firstDay, time.Hour)
	requireNoError(t, f.stageProvisional(flows[:60], 60).Commit(t.Context(), func(tx *store.Tx) error {
		tx.AddRecords(store.Records{Window: firstWindow, Data: []byte{0}}, f.now)
		tx.MarkDigested(firstWindow, store.RecordRange{Last: 1})
		tx.FinalizeDigest(firstWindow)
		return nil
	}))
	requireNoError(t, f.stageProvisional(flows[60:80], 60).Commit(t.Context(), commitNothing))
	requireNoError(t, f.stageProvisional(flows[60:], 60).Commit(t.Context(), commitNothing))
	f.checkContent(flows)
}

func TestSegmentsUnknownToTheStoreAreMovedOut(t *testing.T) {
	f := newFixture(t)
	f.addFlows(generateFlows(4, f.names, 10, firstDay, time.Hour))
	requireNoError(t, f.store.Update(t.Context(), func(tx *store.Tx) error { return tx.DeleteSegment(1) }))
	f.reopen()
	f.checkContent(nil)
	if moved, _ := filepath.Glob(f.directory + "-unlisted/*/date=2026-01-05/*.parquet"); len(moved) != 1 {
		t.Errorf("moved %q, expected one file", moved)
	}
}

func TestSearchesDuringCompactionSeeEachFlowOnce(t *testing.T) {
	f := newFixture(t)
	flows := generateFlows(5, f.names, 480, firstDay, 48*time.Hour)
	for chunk := range slices.Chunk(flows, 20) {
		f.addFlows(chunk)
	}
	result := make(chan error, 1)
	go func() { result <- f.Compact(t.Context()) }()
	for len(result) == 0 {
		f.checkContent(flows)
	}
	requireNoError(t, <-result)
	f.checkContent(flows)
	if files := f.listFiles(); len(files) != 2 {
		t.Errorf("the files are %q, expected one for each day", files)
	}
}

func TestPlanMerges(t *testing.T) {
	for _, test := range []struct {
		name          string
		flowCounts    []int64
		age           time.Duration
		expectedSizes []int
	}{
		{"an active day waits for a full tier", []int64{10, 10, 10, 5000}, 0, nil},
		{"an active day leaves larger tiers alone", []int64{10, 10, 10, 10, 5000, 10, 10, 10, 10}, 0, []int{8}},
		{"an idle day merges all sizes", []int64{10, 5000}, idleDayTimeout, []int{2}},
		{"merges stay within the limit", slices.Repeat([]int64{1e5}, 13), idleDayTimeout, []int{10, 3}},
		{"large segments are not rewritten", []int64{2e5, 10, 2e5}, idleDayTimeout, nil},
	} {
		var day []store.Segment
		for _, flowCount := range test.flowCounts {
			day = append(day, store.Segment{FlowCount: flowCount, StoreTime: firstDay})
		}
		var sizes []int
		for _, inputs := range planMerges(day, firstDay.Add(test.age)) {
			sizes = append(sizes, len(inputs))
		}
		if !slices.Equal(sizes, test.expectedSizes) {
			t.Errorf("%s: merged %v segments, expected %v", test.name, sizes, test.expectedSizes)
		}
	}
}

func TestRetentionDeletesByAgeAndThenBySize(t *testing.T) {
	f := newFixture(t)
	flows := generateFlows(6, f.names, 300, firstDay, 3*dayLength)
	for chunk := range slices.Chunk(flows, 100) {
		f.addFlows(chunk)
		f.now = f.now.Add(dayLength)
	}
	totalBytes, err := f.EnforceRetention(t.Context(), 2*dayLength, 1<<30)
	requireNoError(t, err)
	f.checkContent(flows[100:])
	_, err = f.EnforceRetention(t.Context(), 2*dayLength, totalBytes-1)
	requireNoError(t, err)
	f.checkContent(flows[200:])
	status, err := f.GetStatus(t.Context())
	requireNoError(t, err)
	if days, _ := listDays(f.directory); len(days) != 1 || status.Flows != 100 || !status.Oldest.Equal(firstDay.Add(2*dayLength)) {
		t.Errorf("%d day directories and status %+v, expected only the last day", len(days), status)
	}
}

func TestCorruptSegmentIsNamedAndCanBeDeleted(t *testing.T) {
	f := newFixture(t)
	flows := generateFlows(7, f.names, 2000, firstDay, 2*dayLength)
	f.addFlows(flows)
	path := f.listFiles()[0]
	content, err := os.ReadFile(path)
	requireNoError(t, err)
	content[500] ^= 1
	requireNoError(t, os.WriteFile(path, content, 0o600))
	_, err = f.NewSearcher(flow.HomeNetworks{}).SearchFlows(t.Context(), Query{}, MaxPageSize, "")
	if err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("the error is %v, expected it to name %s", err, path)
	}
	requireNoError(t, os.Remove(path))
	requireNoError(t, f.Compact(t.Context()))
	f.checkContent(flows[1000:])
	if status, _ := f.GetStatus(t.Context()); status.Flows != 1000 {
		t.Errorf("the status counts %d flows, expected 1000", status.Flows)
	}
}
