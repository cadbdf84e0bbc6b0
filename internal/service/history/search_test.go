package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/output/rows"
	"github.com/flowsieve/flowsieve/internal/service/history/segment"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// fakeSensors has one sensor that answers from a history, one that is unreachable, and one that fails while answering.
type fakeSensors struct {
	history        *History
	duplicateFiles []uint64
}

func (fakeSensors) ListSensorNames() []string {
	return []string{"healthy", "interrupted", "unreachable"}
}

func (s fakeSensors) ListDuplicateFiles(string) []uint64 { return s.duplicateFiles }

func (s fakeSensors) OpenSearch(ctx context.Context, sensor string, request []byte) (io.ReadCloser, error) {
	switch sensor {
	case "unreachable":
		return nil, errors.New("timeout")
	case "interrupted":
		return io.NopCloser(iotest.ErrReader(errors.New("timeout"))), nil
	}
	var answer bytes.Buffer
	return io.NopCloser(&answer), s.history.AnswerSearch(ctx, request, &answer)
}

// newDistributedSearcher returns a searcher of flows, which are divided between a coordinator and a sensor.
func newDistributedSearcher(t *testing.T, flows []flow.Flow, names *flow.Names) *Searcher {
	t.Helper()
	fixtures := []*fixture{newFixture(t), newFixture(t)}
	parts := make([][]flow.Flow, len(fixtures))
	for i, f := range flows {
		parts[i%len(parts)] = append(parts[i%len(parts)], f)
	}
	for i, f := range fixtures {
		f.names = names
		f.addFlows(parts[i])
	}
	searcher := fixtures[0].NewSearcher(flow.HomeNetworks{})
	searcher.Sensors = fakeSensors{history: fixtures[1].History}
	return searcher
}

func checkMissingSensors(t *testing.T, actual []string) {
	t.Helper()
	if expected := []string{"interrupted", "unreachable"}; !slices.Equal(actual, expected) {
		t.Errorf("the missing sensors are %q, expected %q", actual, expected)
	}
}

func TestPagesHoldEachFlowOnceInOrder(t *testing.T) {
	names := new(flow.Names)
	flows := generateFlows(1, names, 150, firstDay, 3*dayLength)
	flows = slices.Insert(flows, 70, slices.Repeat(flows[70:71], 40)...) // identical flows span several pages
	searcher := newDistributedSearcher(t, flows, names)
	var actual []string
	var starts []int64
	for cursor, isFirst := "", true; isFirst || cursor != ""; isFirst = false {
		page, err := searcher.SearchFlows(t.Context(), Query{Since: time.Unix(0, flows[10].Start)}, 17, cursor)
		requireNoError(t, err)
		checkMissingSensors(t, page.MissingSensors)
		actual = append(actual, formatRows(t, page.Flows, page.Names)...)
		for _, f := range page.Flows {
			starts = append(starts, f.Start)
		}
		cursor = page.NextCursor
	}
	slices.Sort(actual)
	if !slices.Equal(actual, formatRows(t, flows[10:], names)) {
		t.Errorf("the pages have %d flows, which differ from the %d expected", len(actual), len(flows[10:]))
	}
	if !slices.IsSortedFunc(starts, func(a, b int64) int { return cmp.Compare(b, a) }) {
		t.Error("the flows are not in descending order of start time")
	}
	if _, err := searcher.SearchFlows(t.Context(), Query{}, 1, "abc"); !errors.Is(err, store.ErrInvalid) {
		t.Errorf("a malformed cursor returned %v", err)
	}
}

func TestOverlappingSegmentsAreVisitedInTimeOrder(t *testing.T) {
	names := new(flow.Names)
	var directories []string
	var expected []flow.Flow
	for i := range 2 {
		f := newFixture(t)
		f.names = names
		directories = append(directories, f.directory)
		for j := range 4 {
			flows := generateFlows(uint64(j), names, 300, firstDay.Add(time.Duration(i+7*j)*time.Hour), 20*time.Hour)
			f.addFlows(flows)
			expected = append(expected, flows...)
		}
	}
	var actual []flow.Flow
	requireNoError(t, (&Searcher{Directories: directories}).VisitLocalFlowsInOrder(t.Context(), Query{}, names, func(batch *flow.Batch) error {
		actual = append(actual, batch.Flows...)
		return nil
	}))
	if !slices.IsSortedFunc(actual, func(a, b flow.Flow) int { return cmp.Compare(a.Start, b.Start) }) {
		t.Error("the flows are not in order of start time")
	}
	if !slices.Equal(formatRows(t, actual, names), formatRows(t, expected, names)) {
		t.Errorf("visited %d flows, which differ from the %d expected", len(actual), len(expected))
	}
}

func TestSensorsDoNotChangeResults(t *testing.T) {
	single := newFixture(t)
	flows := generateFlows(2, single.names, 2000, firstDay, 2*dayLength)
	single.addFlows(flows)
	searcher := newDistributedSearcher(t, flows, single.names)
	where, err := filter.Parse(`start > "30h" && vpc != "vpc-a"`, firstDay.Add(2*dayLength))
	requireNoError(t, err)
	keys, err := aggregate.ParseKeys([]string{"dst", "dport", "domain", "hour"})
	requireNoError(t, err)
	expected, err := single.NewSearcher(flow.HomeNetworks{}).GroupFlows(t.Context(), Query{Where: where}, keys, aggregate.ByBytes, 0)
	requireNoError(t, err)
	actual, err := searcher.GroupFlows(t.Context(), Query{Where: where}, keys, aggregate.ByBytes, 0)
	requireNoError(t, err)
	checkMissingSensors(t, actual.MissingSensors)
	if len(expected.Groups) == 0 || !reflect.DeepEqual(actual.Groups, expected.Groups) {
		t.Errorf("%d groups differ from the %d expected", len(actual.Groups), len(expected.Groups))
	}
	visitedCount := 0
	missingSensors, err := searcher.VisitFlows(t.Context(), Query{}, new(flow.Names), func(batch *flow.Batch) error {
		visitedCount += len(batch.Flows)
		return nil
	})
	requireNoError(t, err)
	checkMissingSensors(t, missingSensors)
	if visitedCount != len(flows) {
		t.Errorf("visited %d flows, expected %d", visitedCount, len(flows))
	}
}

func TestSensorOmitsFilesThatAnotherHistoryHas(t *testing.T) {
	owner := newFixture(t)
	sensor := newFixture(t)
	sensor.names = owner.names
	flows := generateFlows(1, owner.names, 100, firstDay, time.Hour)
	sensor.addFlows(flows)
	owner.addFlows(slices.DeleteFunc(slices.Clone(flows), func(f flow.Flow) bool { return f.File != 1 }))
	searcher := owner.NewSearcher(flow.HomeNetworks{})
	searcher.Sensors = fakeSensors{sensor.History, HashFileNames(owner.names)[:1]}
	page, err := searcher.SearchFlows(t.Context(), Query{}, MaxPageSize, "")
	requireNoError(t, err)
	if !slices.Equal(formatRows(t, page.Flows, page.Names), formatRows(t, flows, owner.names)) {
		t.Errorf("found %d flows, which differ from the %d expected", len(page.Flows), len(flows))
	}
}

func TestBlockedSearchStallsNothingAndCanBeCanceled(t *testing.T) {
	f := newFixture(t)
	flows := generateFlows(3, f.names, 100, firstDay, 10*dayLength)
	f.addFlows(flows[:90])
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	isVisiting := make(chan struct{}, len(flows))
	result := make(chan error)
	go func() {
		_, err := f.NewSearcher(flow.HomeNetworks{}).VisitFlows(ctx, Query{}, new(flow.Names), func(*flow.Batch) error {
			isVisiting <- struct{}{}
			<-ctx.Done()
			return nil
		})
		result <- err
	}()
	<-isVisiting
	f.addFlows(flows[90:])
	f.checkContent(flows)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("the canceled search returned %v", err)
	}
}

func TestSearchForOneAddressSkipsMostBlocks(t *testing.T) {
	f := newFixture(t)
	flows := generateFlows(4, f.names, 6*segment.RowsPerBlock, firstDay, time.Hour)
	flows[5].Dst = flow.AddrFrom4([4]byte{10, 5, 5, 5})
	f.addFlows(flows)
	openedSegment, err := segment.Open(f.listFiles()[0])
	requireNoError(t, err)
	defer openedSegment.Close()
	for text, expectedCount := range map[string]int{
		`host == "10.5.5.5"`: 1, `host == "10.5.5.6"`: 0, `dport == 23`: 0, `hour > "2026-01-06"`: 0, `dport == 22`: 6,
	} {
		where, err := filter.Parse(text, firstDay)
		requireNoError(t, err)
		blockCount := 0
		for _, plannedTask := range f.NewSearcher(flow.HomeNetworks{}).newScan(Query{Where: where}).planTasks(openedSegment) {
			blockCount += len(plannedTask.blockIndexes)
		}
		if blockCount != expectedCount {
			t.Errorf("%s reads %d blocks, expected %d", text, blockCount, expectedCount)
		}
	}
}

// recordedSensor is a sensor that gives one answer to every search.
type recordedSensor struct{ answer []byte }

func (recordedSensor) ListSensorNames() []string { return []string{"recorded"} }

func (recordedSensor) ListDuplicateFiles(string) []uint64 { return nil }

func (s recordedSensor) OpenSearch(context.Context, string, []byte) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(s.answer)), nil
}

// FuzzSensorAnswer checks that no answer fails a search, and that whatever is accepted can be written.
func FuzzSensorAnswer(f *testing.F) {
	keys, err := aggregate.ParseKeys([]string{"dst", "dport", "domain", "hour", "duration"})
	requireNoError(f, err)
	names := new(flow.Names)
	flows := generateFlows(1, names, 5, firstDay, time.Hour)
	grouper := aggregate.NewGrouper(keys, names)
	requireNoError(f, grouper.Add(column.Record{Flow: &flows[0]}))
	var flowAnswer, groupAnswer bytes.Buffer
	requireNoError(f, errors.Join(writeFlows(&flowAnswer, flows, names), writeGroups(&groupAnswer, grouper)))
	f.Add(flowAnswer.Bytes())
	f.Add(groupAnswer.Bytes())
	f.Fuzz(func(t *testing.T, answer []byte) {
		searcher := &Searcher{Sensors: recordedSensor{answer}}
		page, err := searcher.SearchFlows(t.Context(), Query{}, 10, "")
		requireNoError(t, err)
		formatRows(t, page.Flows, page.Names)
		grouping, err := searcher.GroupFlows(t.Context(), Query{}, keys, aggregate.ByBytes, 0)
		requireNoError(t, err)
		requireNoError(t, rows.ListFormats()[0].WriteGroups(io.Discard, keys, grouping.Groups))
	})
}
