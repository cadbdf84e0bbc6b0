package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/auto"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/table"
)

// detectorSuite trains on 60% of a sample's benign rows, and scores all its other rows
// as one population.
var detectorSuite = suite{
	name:        "auto",
	description: "the default detector on the CIC samples, beside scikit-learn's isolation forest",
	tasks:       []task{{"cic-ids2018 scoring", "rows/s", 2}, {"cic-ids2017-corrected scoring", "rows/s", 2}},
	prepare: func(ctx context.Context, config settings) (trials []trial, err error) {
		for _, name := range []string{"cic-ids2018", "cic-ids2017-corrected"} {
			all, err := config.readSample(ctx, name)
			if err != nil {
				return nil, err
			}
			all.Windows = nil
			benign := all.BaselineRows()
			baseline, rest := table.SampleRows(benign, len(benign)*6/10, 1)
			rest = append(rest, all.FilterRows(func(label int32) bool { return label > table.Benign })...)
			train := all.SelectRows(baseline)
			test := all.SelectRows(rest)
			values, valuesErr := writeSharedValues(config, name+"-values", slices.Concat(train.Values, test.Values))
			labels, labelsErr := writeSharedValues(config, name+"-labels", slices.Concat(train.Labels, test.Labels))
			if err := errors.Join(valuesErr, labelsErr); err != nil {
				return nil, err
			}
			trials = append(trials,
				func(ctx context.Context) ([]timing, error) {
					return timeMethod(ctx, name, auto.Method, train, test, config.duration, describeDetectedAttacks)
				},
				config.newPythonTrial("detector.py", fmt.Sprint(config.duration.Seconds()), name, values, labels, fmt.Sprint(train.Len())))
		}
		return trials, nil
	},
}

func describeDetectedAttacks(test *table.Table, scores *model.Scores) string {
	attacks := modeltest.FlagAttackRows(test)
	var alerts metrics.BinaryCounts
	for row, verdict := range scores.Predictions {
		alerts.Add(attacks[row], verdict.Alert)
	}
	return fmt.Sprintf("%.1f%% of attacks rank above the top 0.1%% of benign rows; alerts on %.1f%% of attacks and %.2f%% of benign rows",
		100*metrics.NewRanking(scores.Values(), attacks).RecallAtFPR(0.001), 100*alerts.Recall(), 100*alerts.FPR())
}
