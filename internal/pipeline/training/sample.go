package training

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
	"github.com/flowsieve/flowsieve/internal/table"
)

// minRowsPerClass is the row count up to which a label is not subsampled, so that rare classes
// are kept completely.
const minRowsPerClass = 20_000

// sampleOptions selects the flows of a table.
type sampleOptions struct {
	schema *table.Schema
	// limit is the expected number of rows to keep.
	limit int
	// populationSize, if set, is the size of a population of which the spool is a hash sample.
	populationSize int64
	// labeled keeps the labels. Otherwise they are never read.
	labeled bool
	// sorted sorts timestamped rows, so that the table does not depend on the input order.
	sorted bool
	// exclude, if set, omits the flows for which it returns true. It is called concurrently.
	exclude func(*flow.Flow) bool
	// onSampled, if set, receives the flow of each row, in row order unless sorted is set.
	onSampled func([]flow.Flow)
}

func (s *sampleOptions) getLabel(batch *flow.Batch, i int) flow.LabelID {
	if !s.labeled {
		return 0
	}
	return batch.Label(i)
}

func (s *sampleOptions) isExcluded(f *flow.Flow) bool { return s.exclude != nil && s.exclude(f) }

// sampledRows holds the rows sampled from one part.
type sampledRows struct {
	values   []float32
	labels   []flow.LabelID
	sortKeys []sortKey
	flows    []flow.Flow
}

// sortKey orders rows by start time, with the sample hash as tie-breaker.
type sortKey struct {
	window flow.Window
	start  int64
	hash   float64
}

// sampleTable returns a hash sample of flows in window order, and the number of flows that it
// represents.
func sampleTable(ctx context.Context, r *stage.Run, flows *spool.Flows, s sampleOptions) (*table.Table, int64, error) {
	counts, err := s.countByLabel(ctx, flows, r.Names.Labels.Len())
	if err != nil {
		return nil, 0, err
	}
	var total, expected int64
	for _, count := range counts {
		total += count
	}
	total = max(total, s.populationSize)
	rates := make([]float64, len(counts))
	for label, count := range counts {
		rates[label] = min(1, float64(s.limit)/float64(max(1, total)))
		if label != 0 && count > 0 {
			floor := min(minRowsPerClass, s.limit/len(counts))
			rates[label] = min(1, max(rates[label], float64(floor)/float64(count)))
		}
		expected += int64(rates[label] * float64(count))
	}

	width := s.schema.Width()
	t := &table.Table{Schema: s.schema, Categories: &r.Names.Categories}
	t.Values = make([]float32, 0, (int(expected)+4*int(math.Sqrt(float64(expected)))+1)*width)
	var all sampledRows
	views := stage.MakePerWorker(func() *feature.View { return feature.NewView(s.schema) })
	err = stage.MapOrdered(ctx, stage.ListParts(flows), func(worker int, batch *flow.Batch, out *sampledRows) error {
		s.selectFlows(batch, rates, out)
		if s.onSampled != nil {
			out.flows = append(out.flows[:0], batch.Flows...)
		}
		rows, err := views[worker].ProjectRows(batch)
		out.values = append(out.values[:0], rows...)
		return err
	}, func(out *sampledRows) error {
		if s.onSampled != nil {
			s.onSampled(out.flows)
		}
		t.Values = append(t.Values, out.values...)
		all.labels = append(all.labels, out.labels...)
		all.sortKeys = append(all.sortKeys, out.sortKeys...)
		return nil
	})
	setLabels(r, t, all.labels)
	t.Windows = listRowWindows(all.sortKeys)
	if s.sorted && t.Windows != nil {
		t = t.SelectRows(sortIndexesByTime(all.sortKeys))
	}
	return t, total, err
}

// selectFlows reduces batch to the flows whose hash is below their label's rate, and records
// their labels and sort keys in out.
func (s *sampleOptions) selectFlows(batch *flow.Batch, rates []float64, out *sampledRows) {
	out.labels = out.labels[:0]
	out.sortKeys = out.sortKeys[:0]
	batch.Filter(func(i int) bool {
		f := &batch.Flows[i]
		label := s.getLabel(batch, i)
		hash := f.SampleHash()
		if hash >= rates[label] || s.isExcluded(f) {
			return false
		}
		out.labels, out.sortKeys = append(out.labels, label), append(out.sortKeys, sortKey{f.Window(), f.Start, hash})
		return true
	})
}

func sortIndexesByTime(keys []sortKey) []int {
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a := &keys[i]
		b := &keys[j]
		return cmp.Or(cmp.Compare(a.window, b.window), cmp.Compare(a.start, b.start), cmp.Compare(a.hash, b.hash))
	})
	return order
}

// listRowWindows returns each row's window, or nil if no row has a timestamp. Rows without one
// are assigned the window before the first.
func listRowWindows(keys []sortKey) []int64 {
	first := slices.IndexFunc(keys, func(p sortKey) bool { return p.window != flow.UntimedWindow })
	if first < 0 {
		return nil
	}
	windows := make([]int64, len(keys))
	for i, p := range keys {
		windows[i] = int64(max(p.window, keys[first].window-1))
	}
	return windows
}

// countByLabel counts the flows that are not excluded, by label ID.
func (s *sampleOptions) countByLabel(ctx context.Context, flows *spool.Flows, labels int) ([]int64, error) {
	counts := stage.MakePerWorker(func() []int64 { return make([]int64, labels+1) })
	err := spool.ForEachBatch(ctx, stage.ListParts(flows), len(counts), func(worker int, batch *flow.Batch) error {
		for i := range batch.Flows {
			if !s.isExcluded(&batch.Flows[i]) {
				counts[worker][s.getLabel(batch, i)]++
			}
		}
		return nil
	})
	for _, other := range counts[1:] {
		for label, count := range other {
			counts[0][label] += count
		}
	}
	return counts[0], err
}

// setLabels sets the classes of t to the sorted label names, and each row's class index.
func setLabels(r *stage.Run, t *table.Table, labels []flow.LabelID) {
	byName := make(map[string]flow.LabelID)
	classes := map[flow.LabelID]int32{0: table.Unlabeled}
	for _, label := range labels {
		if _, isKnown := classes[label]; !isKnown {
			classes[label], byName[r.Names.Labels.Get(label)] = 0, label
		}
	}
	if len(byName) == 0 {
		return
	}
	t.Classes = slices.Sorted(maps.Keys(byName))
	for class, name := range t.Classes {
		classes[byName[name]] = int32(class)
	}
	t.Labels = make([]int32, len(labels))
	for i, label := range labels {
		t.Labels[i] = classes[label]
	}
}
