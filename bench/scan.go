package main

import (
	"context"
	"fmt"
	"path/filepath"
)

const (
	scanLearning  = "scan, learning included"
	scanWithModel = "scan with a model"
)

// scanSuite times the whole scan command on a simulated day with attacks. The
// model is from the day before.
var scanSuite = suite{
	name:        "scan",
	description: "the scan command on a Zeek log, beside Polars only reading the file",
	tasks:       []task{{scanLearning, "flows/s", 1.0 / 6}, {scanWithModel, "flows/s", 1.0 / 3}},
	prepare: func(ctx context.Context, config settings) ([]trial, error) {
		const flows = 2_000_000
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return nil, err
		}
		baseline := filepath.Join(config.tempDirectory, "baseline.log")
		input := filepath.Join(config.tempDirectory, "conn.log")
		model := filepath.Join(config.tempDirectory, "model")
		simulate := func(additional ...string) []string {
			return append([]string{"simulate", "--format", "zeek", "--labels=false", "--hosts", "1000", "--flows", fmt.Sprint(flows)}, additional...)
		}
		return []trial{
			config.newCommandTrial(scanLearning, productName, flows, binary, "scan", input),
			config.newCommandTrial(scanWithModel, productName, flows, binary, "scan", input, "--model", model),
			config.newPythonTrial("load.py", "zeek", input, scanLearning, scanWithModel),
		}, config.runSetup(ctx, binary, simulate("--attacks", "none", "-o", baseline), simulate("--start", "2026-01-06", "-o", input), []string{"train", baseline, "-o", model})
	},
}
