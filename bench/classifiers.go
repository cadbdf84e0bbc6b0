package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/model/rbf"
	"github.com/flowsieve/flowsieve/internal/table"
)

var (
	forestSuite = newClassifierSuite(forest.Method, "the tree ensemble on NSL-KDD, beside scikit-learn and LightGBM")
	rbfSuite    = newClassifierSuite(rbf.Published.Method(), "the published RBF network on NSL-KDD, beside scikit-learn")
)

// newClassifierSuite trains on 80% of KDDTrain+, in five classes, and scores the
// rest. The method has peers of the same name in peers/classifiers.py.
func newClassifierSuite(method model.Method, description string) suite {
	return suite{
		name:        method.Name,
		description: description,
		tasks:       []task{{method.Name + " training", "rows/s", 2}, {method.Name + " scoring", "rows/s", 2}},
		prepare: func(ctx context.Context, config settings) ([]trial, error) {
			all, err := config.readSample(ctx, "nsl-kdd/KDDTrain+.txt.gz")
			if err != nil {
				return nil, err
			}
			all = all.Relabel(table.AttackFamily).NormalizeClasses()
			trainRows, testRows := all.Split(0.2, 1)
			orderedTable := all.SelectRows(append(trainRows, testRows...))
			values, valuesErr := writeSharedValues(config, "values", orderedTable.Values)
			labels, labelsErr := writeSharedValues(config, "labels", orderedTable.Labels)
			var categorical []string
			for j, column := range all.Schema.Columns {
				if column.Kind == table.Categorical {
					categorical = append(categorical, fmt.Sprint(j))
				}
			}
			train := all.SelectRows(trainRows)
			test := all.SelectRows(testRows)
			return []trial{
				func(ctx context.Context) ([]timing, error) {
					return timeMethod(ctx, method.Name, method, train, test, config.duration, describeClassAccuracy)
				},
				config.newPythonTrial("classifiers.py", fmt.Sprint(config.duration.Seconds()), method.Name, values, labels,
					fmt.Sprint(train.Len()), strings.Join(categorical, ",")),
			}, errors.Join(valuesErr, labelsErr)
		},
	}
}

// timeMethod times training and scoring as the tasks "NAME training" and "NAME
// scoring". outcome describes the test rows' scores.
func timeMethod(ctx context.Context, name string, method model.Method, train, test *table.Table, duration time.Duration,
	describeOutcome func(*table.Table, *model.Scores) string,
) ([]timing, error) {
	start := time.Now()
	trainedModel, err := method.Train(ctx, train, model.Options{Seed: 1})
	if err != nil {
		return nil, err
	}
	training := float64(train.Len()) / time.Since(start).Seconds()

	var scores *model.Scores
	rows := 0
	for start = time.Now(); rows == 0 || time.Since(start) < duration; rows += test.Len() {
		scores, err = trainedModel.ScoreTable(ctx, test)
		if err != nil {
			return nil, err
		}
	}
	scoring := float64(rows) / time.Since(start).Seconds()
	return []timing{
		{Task: name + " training", Tool: productName, Rate: training},
		{Task: name + " scoring", Tool: productName, Rate: scoring, Outcome: describeOutcome(test, scores)},
	}, nil
}

func describeClassAccuracy(test *table.Table, scores *model.Scores) string {
	confusion := metrics.NewConfusion(len(test.Classes))
	for i, verdict := range scores.Predictions {
		confusion.Add(int(test.Labels[i]), int(verdict.Class))
	}
	return fmt.Sprintf("accuracy %.4f, macro F1 %.3f", confusion.Accuracy(), confusion.MacroF1())
}

// readSample reads a file or directory of the public data sets.
func (config settings) readSample(ctx context.Context, name string) (*table.Table, error) {
	if config.samplesDirectory == "" {
		return nil, errors.New("-samples must name a directory that holds data/" + name)
	}
	return modeltest.ReadTable(ctx, filepath.Join(config.samplesDirectory, "data", name))
}
