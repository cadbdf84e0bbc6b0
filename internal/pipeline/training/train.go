// Package training fits models to inputs, scores records with them, and
// evaluates them against labels.
package training

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
	"github.com/flowsieve/flowsieve/internal/table"
)

// maxDefaultCells bounds a training table at 640 MB: two million rows of 80 columns.
const maxDefaultCells = 160_000_000

// The memory cost of one table cell. A method holds a few copies of its table; a study also
// holds its splits and each row's flow.
const (
	trainingCellBytes = 11
	studyCellBytes    = 24
)

// maxDefaultRows bounds narrow tables too, because training time is proportional to the row
// count.
const maxDefaultRows = 2_000_000

// Options configures [Train].
type Options struct {
	model.Options
	// Families is short for the grouping [table.ByFamily].
	Families bool
	// MaxRows is the size of the sample taken from a larger input; 0 selects a default.
	MaxRows int
}

// Train fits a model to the input. It fails if a file could not be read completely.
func Train(ctx context.Context, in stage.Input, network stage.Network, options Options) (*model.Model, error) {
	r := stage.NewRun()
	defer r.Close()
	baseline, err := r.LoadComplete(ctx, in)
	if err != nil {
		return nil, err
	}
	if options.UseContextFeatures {
		if err := baseline.AddContextFeatures(ctx); err != nil {
			return nil, err
		}
	}
	m, err := trainLabeled(ctx, r, baseline, baseline.Features, options)
	if err != nil {
		return nil, err
	}
	history, notes, err := detect.LearnBaseline(ctx, baseline.Flows, r.BuildDetectOptions(network))
	if err != nil {
		return nil, err
	}
	m.Report.Notes = append(m.Report.Notes, notes...)
	m.LabelColumn = in.LabelColumn
	m.History, err = history.MarshalBinary()
	return m, err
}

// ReadTable reads the input, or a sample of about maxRows rows, as one labeled table in window
// order. It also returns the input's row count.
func ReadTable(ctx context.Context, in stage.Input, maxRows int) (*table.Table, int64, error) {
	r := stage.NewRun()
	defer r.Close()
	input, err := r.LoadComplete(ctx, in)
	if err != nil {
		return nil, 0, err
	}
	return buildTable(ctx, r, input, input.Features, maxRows)
}

// buildTable samples input on the features that all of files have.
func buildTable(
	ctx context.Context, r *stage.Run, input *stage.SpooledInput, files []feature.Input, maxRows int,
) (*table.Table, int64, error) {
	schema, err := feature.ChooseSchema(files)
	if err != nil {
		return nil, 0, err
	}
	return sampleTable(ctx, r, input.Flows, sampleOptions{
		schema:  schema,
		limit:   cmp.Or(maxRows, computeRowLimit(schema, trainingCellBytes)),
		labeled: true,
	})
}

// computeRowLimit returns the default sample size for schema, within the process's memory limit.
func computeRowLimit(schema *table.Schema, cellBytes int64) int {
	cells := int(min(maxDefaultCells, debug.SetMemoryLimit(-1)/cellBytes))
	return min(maxDefaultRows, cells/schema.Width())
}

func trainLabeled(
	ctx context.Context, r *stage.Run, baseline *stage.SpooledInput, files []feature.Input, options Options,
) (*model.Model, error) {
	t, total, err := buildTable(ctx, r, baseline, files, options.MaxRows)
	if err != nil {
		return nil, err
	}
	if options.Families {
		options.Labelling.Grouping = table.ByFamily
	}
	options.InputRowCount = total
	m, err := methods.Train(ctx, t, options.Options)
	if tooFew, ok := errors.AsType[*model.TooFewRowsError](err); ok && int64(t.Len()) < total {
		return nil, fmt.Errorf("a sample of %d rows has too few %s to learn from; raise --max-rows", t.Len(), tooFew.Kind)
	}
	if err == nil && int64(t.Len()) < total {
		m.Report.Notes = append(m.Report.Notes, fmt.Sprintf(
			"The model was given a sample of %s of the %s flows, with rare classes kept whole; --max-rows changes that.",
			humanize.Comma(int64(t.Len())), humanize.Comma(total)))
	}
	return m, err
}

// TrainTrusted fits a model to a baseline that the user supplied, on the
// features that the baseline and all of targets have in common.
func TrainTrusted(
	ctx context.Context, r *stage.Run, baseline *stage.SpooledInput, targets []feature.Input, options model.Options,
) (*model.Model, error) {
	// maxRows is larger than maxUntrustedRows because the sample also calibrates the density threshold.
	const maxRows = 300_000
	files := slices.Concat(baseline.Features, targets)
	schema, err := feature.ChooseSchema(files)
	if err != nil {
		return nil, err
	}
	limit := min(maxRows, computeRowLimit(schema, trainingCellBytes))
	return trainLabeled(ctx, r, baseline, files, Options{Options: options, MaxRows: limit})
}
