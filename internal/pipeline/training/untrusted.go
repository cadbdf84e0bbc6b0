package training

import (
	"cmp"
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// maxUntrustedRows is the expected size of a sample of traffic that may contain
	// attacks. It bounds the training time.
	maxUntrustedRows = 80_000
	// maxSetFlows bounds a [Set]. Its margin over maxUntrustedRows covers the variance of the sample size.
	maxSetFlows = maxUntrustedRows * 5 / 4
)

// TrainUntrusted fits a model to the flows of input, except those for which exclude returns true.
func TrainUntrusted(
	ctx context.Context, run *stage.Run, input *stage.SpooledInput, exclude func(*flow.Flow) bool, options model.Options,
) (*model.Model, error) {
	return trainUntrusted(ctx, run, input, sampleOptions{exclude: exclude}, nil, options)
}

// trainUntrusted chooses the training set of both a scan and a service: the
// flows whose sample hash is below maxUntrustedRows divided by the number of
// eligible flows. A [Set] that contains all of those yields the same model as the
// flows that it was sampled from.
func trainUntrusted(
	ctx context.Context, run *stage.Run, input *stage.SpooledInput, sampling sampleOptions, attacks []digest.SampledFlow, options model.Options,
) (*model.Model, error) {
	schema, err := feature.ChooseSchema(input.Features)
	if err != nil {
		return nil, err
	}
	sampling.schema = schema
	sampling.limit = min(maxUntrustedRows, computeRowLimit(schema, trainingCellBytes))
	sampling.sorted = true
	rows, populationSize, err := sampleTable(ctx, run, input.Flows, sampling)
	if err != nil {
		return nil, err
	}
	sampledCount := rows.Len()
	appendLabeledRows(rows, attacks, run.Names)
	options.UntrustedBaseline = true
	// The method derives the sampling rate from this count and the table's length.
	options.InputRowCount = populationSize * int64(rows.Len()) / int64(max(1, sampledCount))
	return methods.Train(ctx, rows, options)
}

// Set collects the training data of a service from the samples of its windows.
// The zero value is empty.
type Set struct {
	// Attacks are flows that an analyst confirmed. Each has its Class.
	Attacks []digest.SampledFlow
	// baseline samples all windows at one rate, because the density model compares their sizes.
	baseline *digest.Sample
}

// Add merges the sample of one window's normal traffic into the set.
func (s *Set) Add(sample digest.Sample) {
	// A rate of 0 would discard the flows of all other windows.
	if sample.Rate == 0 {
		return
	}
	if s.baseline == nil {
		s.baseline = &digest.Sample{Rate: 1}
	}
	s.baseline.PopulationSize += sample.EstimatePopulationSize()
	s.baseline.Rate = min(s.baseline.Rate, sample.Rate)
	for i := range sample.Flows {
		s.baseline.Add(&sample.Flows[i], maxSetFlows)
	}
}

// Retrain fits a model to set, whose strings are in names.
func Retrain(ctx context.Context, set Set, names *flow.Names, options model.Options) (*model.Model, error) {
	run := stage.NewRun()
	defer run.Close()
	run.Names = names
	baseline := cmp.Or(set.baseline, new(digest.Sample))
	baseline.Trim(maxSetFlows)
	if len(baseline.Flows) == 0 {
		return nil, &model.TooFewRowsError{Kind: "flows", MinRowCount: autoencoder.MinRows}
	}
	digest.SortByTime(baseline.Flows)
	input := &stage.SpooledInput{Flows: spool.NewFlows(run.Store)}
	for _, batch := range groupBySchemaAndLayer(baseline.Flows) {
		features := feature.Input{Name: "the traffic"}
		features.ObserveBatch(batch)
		input.Features = append(input.Features, features)
		err := input.Flows.Add(batch)
		if err != nil {
			return nil, err
		}
	}
	return trainUntrusted(ctx, run, input, sampleOptions{populationSize: baseline.PopulationSize}, set.Attacks, options)
}

// groupBySchemaAndLayer returns one batch for each combination of schema and layer. It
// overwrites sampledFlows.
func groupBySchemaAndLayer(sampledFlows []digest.SampledFlow) []*flow.Batch {
	var batches []*flow.Batch
	for len(sampledFlows) > 0 {
		first := sampledFlows[0]
		var matching []digest.SampledFlow
		sampledFlows = slices.DeleteFunc(sampledFlows, func(s digest.SampledFlow) bool {
			same := s.Layer == first.Layer && s.Schema.Equal(first.Schema)
			if same {
				matching = append(matching, s)
			}
			return same
		})
		batches = append(batches, digest.GroupIntoBatches(matching)...)
	}
	return batches
}

// appendLabeledRows labels the rows of t as benign, and appends the attacks that have its
// features.
func appendLabeledRows(t *table.Table, attacks []digest.SampledFlow, names *flow.Names) {
	labels := make([]int32, t.Len())
	classes := []string{table.BenignName}
	view := feature.NewView(t.Schema)
	for i := range attacks {
		row, err := view.ProjectRows(digest.GroupIntoBatches(attacks[i : i+1])[0])
		if err != nil {
			continue
		}
		class := names.Labels.Get(attacks[i].Class)
		if !slices.Contains(classes, class) {
			classes = append(classes, class)
		}
		t.Values, labels = append(t.Values, row...), append(labels, int32(slices.Index(classes, class)))
		if len(t.Windows) > 0 {
			t.Windows = append(t.Windows, t.Windows[len(t.Windows)-1])
		}
	}
	if len(classes) > 1 {
		t.Labels = labels
		t.Classes = classes
	}
}
