package pipeline

import (
	"context"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// Inspection describes the format and content of one file.
type Inspection struct {
	source.ReadResult
	// FlowCount counts the stitched flows whose first record is in the file.
	FlowCount int64
	// First and Last bound the records' times. They are zero for a file without timestamps.
	First, Last time.Time
	// Features are the columns that a model would read.
	Features []string
	// Labels counts the records by label.
	Labels map[string]int64
	// Behaviors reports which detectors have the fields that they require.
	Behaviors []detect.Availability
}

type fileTotals struct {
	flowCount   int64
	first, last int64
	labels      map[flow.LabelID]int64
}

// Inspect describes each file of the input. If the error is a [ReadError], the list is still
// complete.
func Inspect(ctx context.Context, in Input) ([]Inspection, error) {
	r := stage.NewRun()
	defer r.Close()
	totals := make(map[flow.FileID]*fileTotals)
	reader := stage.Reader{Run: r, OnRecords: func(batch *flow.Batch) error {
		if totals[batch.File] == nil {
			totals[batch.File] = &fileTotals{labels: make(map[flow.LabelID]int64)}
		}
		totals[batch.File].observe(batch)
		return nil
	}}
	err := reader.Read(ctx, in, func(batch *flow.Batch) error {
		for i := range batch.Flows {
			totals[batch.Flows[i].File].flowCount++
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	features := make(map[string][]string)
	for _, file := range reader.Features {
		if schema, err := feature.ChooseSchema([]feature.Input{file}); err == nil {
			features[file.Name] = schema.Names()
		}
	}
	inspections := make([]Inspection, len(reader.ReadResults))
	for i, readResult := range reader.ReadResults {
		inspections[i] = Inspection{
			ReadResult: readResult,
			Features:   features[readResult.File],
			Behaviors:  detect.CheckAvailability(readResult.Traits),
		}
		if file := totals[readResult.ID]; file != nil {
			file.fillInspection(&inspections[i], r.Names)
		}
	}
	return inspections, reader.CheckComplete()
}

func (t *fileTotals) observe(batch *flow.Batch) {
	for i := range batch.Flows {
		if f := &batch.Flows[i]; f.HasTraits(flow.HasTime) {
			if t.last == 0 || f.Start < t.first {
				t.first = f.Start
			}
			t.last = max(t.last, f.End)
		}
	}
	for _, label := range batch.Labels {
		t.labels[label]++
	}
}

func (t *fileTotals) fillInspection(file *Inspection, names *flow.Names) {
	file.FlowCount = t.flowCount
	if t.last != 0 {
		file.First, file.Last = time.Unix(0, t.first).UTC(), time.Unix(0, t.last).UTC()
	}
	file.Labels = make(map[string]int64)
	for label, count := range t.labels {
		if label != 0 {
			file.Labels[names.Labels.Get(label)] = count
		}
	}
}
