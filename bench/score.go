package main

import (
	"context"
	"fmt"
	"path/filepath"
)

// scoreSuite times the whole score command, from a CSV file to a CSV file.
var scoreSuite = suite{
	name:        "score",
	description: "the score command on an 80-column CSV, beside Polars only reading the file",
	tasks:       []task{{"score with autoencoder", "rows/s", 2}, {"score with forest", "rows/s", 1.5}, {"score with auto", "rows/s", 1}},
	prepare: func(ctx context.Context, config settings) ([]trial, error) {
		const rows = 1_000_000
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return nil, err
		}
		baseline := filepath.Join(config.tempDirectory, "baseline.csv")
		input := filepath.Join(config.tempDirectory, "input.csv")
		setUp := [][]string{
			{"simulate", "--format", "cicflowmeter", "--flows", "100000", "--seed", "1", "-o", baseline},
			{"simulate", "--format", "cicflowmeter", "--flows", fmt.Sprint(rows), "--seed", "1", "--start", "2026-01-06", "-o", input},
		}
		var trials []trial
		peer := []string{"csv", input}
		for _, method := range []string{"autoencoder", "forest", "auto"} {
			task := "score with " + method
			model := filepath.Join(config.tempDirectory, method+".model")
			setUp = append(setUp, []string{"train", baseline, "--method", method, "-o", model})
			peer = append(peer, task)
			trials = append(trials, config.newCommandTrial(task, productName, rows, binary, "score", input, "--model", model))
		}
		return append(trials, config.newPythonTrial("load.py", peer...)), config.runSetup(ctx, binary, setUp...)
	},
}
