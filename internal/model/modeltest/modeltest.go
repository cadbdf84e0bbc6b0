// Package modeltest supplies tables for model tests: synthetic traffic and the public data sets.
package modeltest

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

// LoadPublic reads the named files or directories of the public data into one table. It skips
// the test if the data is unavailable.
func LoadPublic(tb testing.TB, names ...string) *table.Table {
	tb.Helper()
	var paths []string
	for _, name := range names {
		paths = append(paths, sample.Path(tb, "data/"+name))
	}
	data, err := ReadTable(tb.Context(), paths...)
	requireNoError(tb, err)
	return data
}

// ReadTable reads small files into one table in the form of [table.Table.BenignFirst].
func ReadTable(ctx context.Context, paths ...string) (*table.Table, error) {
	var names flow.Names
	var batches []flow.Batch
	var inputs []feature.Input
	results, err := source.Read(ctx, paths, source.Options{Formats: registry.All(), Names: &names}, func(batch *flow.Batch) error {
		batches = append(batches, flow.Batch{
			Flows:  slices.Clone(batch.Flows),
			Schema: batch.Schema,
			Values: slices.Clone(batch.Values),
			Labels: slices.Clone(batch.Labels),
		})
		for len(inputs) <= int(batch.File) {
			inputs = append(inputs, feature.Input{})
		}
		inputs[batch.File].ObserveBatch(batch)
		return nil
	})
	for _, result := range results {
		err = errors.Join(err, result.Err)
	}
	if err != nil {
		return nil, err
	}
	return joinBatches(batches, inputs, &names)
}

func joinBatches(batches []flow.Batch, inputs []feature.Input, names *flow.Names) (*table.Table, error) {
	schema, err := feature.ChooseSchema(inputs)
	if err != nil {
		return nil, err
	}
	data := &table.Table{Schema: schema, Categories: &names.Categories}
	for id := range names.Labels.Len() {
		data.Classes = append(data.Classes, names.Labels.Get(flow.LabelID(id+1)))
	}
	view := feature.NewView(schema)
	for _, batch := range batches {
		rows, err := view.ProjectRows(&batch)
		if err != nil {
			return nil, err
		}
		data.Values = append(data.Values, rows...)
		for i := range batch.Flows {
			data.Labels = append(data.Labels, int32(batch.Label(i))-1)
			data.Windows = append(data.Windows, int64(batch.Flows[i].Window()))
		}
	}
	if slices.Max(data.Windows) == int64(flow.UntimedWindow) {
		data.Windows = nil
	}
	return data.NormalizeClasses(), nil
}

func requireNoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// FlagAttackRows reports for each row whether its label is an attack.
func FlagAttackRows(data *table.Table) []bool {
	attacks := make([]bool, data.Len())
	for row := range attacks {
		attacks[row] = data.Label(row) > table.Benign
	}
	return attacks
}

// ListSeeds returns the seeds 1 to seedCount if FLOWSIEVE_ALL_SEEDS is set, and otherwise only
// 1.
func ListSeeds(seedCount uint64) []uint64 {
	seeds := []uint64{1}
	for seed := uint64(2); seed <= seedCount && os.Getenv("FLOWSIEVE_ALL_SEEDS") != ""; seed++ {
		seeds = append(seeds, seed)
	}
	return seeds
}
