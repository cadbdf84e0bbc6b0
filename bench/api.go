package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
)

var (
	allMethods = []string{"auto", "autoencoder", "forest", "rbf", "cnn", "mlstm"}
	apiBatches = []struct {
		name string
		rows int
	}{{", a row at a time", 1}, {", 1,000 at a time", 1000}}
	apiScanSizes = []int{1000, 1_000_000}
)

// apiSuite times a [flowsieve.Scorer] on one goroutine, and [flowsieve.Scan].
var apiSuite = suite{
	name:        "api",
	description: "the Go API scoring rows in memory with each method, singly and in batches, and scanning files",
	tasks: func() (tasks []task) {
		for _, method := range allMethods {
			for _, batch := range apiBatches {
				tasks = append(tasks, task{name: method + batch.name, unit: "rows/s"})
			}
		}
		for _, flowCount := range apiScanSizes {
			tasks = append(tasks, task{name: formatScanTask(flowCount), unit: "flows/s"})
		}
		return tasks
	}(),
	prepare: func(ctx context.Context, config settings) (trials []trial, err error) {
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return nil, err
		}
		path := filepath.Join(config.tempDirectory, "flows.csv")
		if err := config.runSetup(ctx, binary, []string{"simulate", "--format", "cicflowmeter", "--flows", "20000", "-o", path}); err != nil {
			return nil, err
		}
		t, err := modeltest.ReadTable(ctx, path)
		if err != nil {
			return nil, err
		}
		for _, method := range allMethods {
			options := flowsieve.TrainOptions{Method: method}
			if method != "forest" { // For the forest, epochs are trees.
				options.Epochs = 1
			}
			trained, err := flowsieve.Train(ctx, flowsieve.Input{Paths: []string{path}}, options)
			if err != nil {
				return nil, err
			}
			var rows []float32
			features := trained.Features()
			for row := range slices.Chunk(t.Values, t.Schema.Width()) {
				for _, name := range features {
					rows = append(rows, row[t.Schema.Index(name)])
				}
			}
			for _, batch := range apiBatches {
				trials = append(trials, func(context.Context) ([]timing, error) {
					rate, err := measureScorerRate(trained.NewScorer(), rows, batch.rows*len(features), config.duration)
					return []timing{{Task: method + batch.name, Tool: productName, Rate: rate}}, err
				})
			}
		}
		for _, flowCount := range apiScanSizes {
			logPath := filepath.Join(config.tempDirectory, fmt.Sprint(flowCount))
			if err := config.runSetup(ctx, binary, []string{"simulate", "--flows", fmt.Sprint(flowCount), "-o", logPath}); err != nil {
				return nil, err
			}
			trials = append(trials, func(ctx context.Context) ([]timing, error) {
				start := time.Now()
				_, err := flowsieve.Scan(ctx, flowsieve.Input{Paths: []string{logPath}}, flowsieve.ScanOptions{})
				rate := float64(flowCount) / time.Since(start).Seconds()
				return []timing{{Task: formatScanTask(flowCount), Tool: productName, Rate: rate}}, err
			})
		}
		return trials, nil
	},
}

func formatScanTask(flowCount int) string { return fmt.Sprintf("Scan of %d AWS flows", flowCount) }

// measureScorerRate scores rows repeatedly for duration, with cells values in each call, and
// returns rows per second.
func measureScorerRate(scorer *flowsieve.Scorer, rows []float32, cells int, duration time.Duration) (_ float64, err error) {
	var scores []flowsieve.Score
	scored := 0
	start := time.Now()
	for time.Since(start) < duration {
		for batch := range slices.Chunk(rows, cells) {
			scores, err = scorer.Append(scores[:0], batch)
			if err != nil {
				return 0, err
			}
			scored += len(scores)
		}
	}
	return float64(scored) / time.Since(start).Seconds(), nil
}
