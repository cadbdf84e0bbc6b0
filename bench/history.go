package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/history"
)

var (
	historyFlows = flag.Int("history-flows", 5_000_000, "flows in the history suite's 30 days")
	historyData  = flag.String("history-data", "", "directory in which the history suite keeps its flows for later runs")
)

// The tasks of the history suite.
const (
	medianServerTask = "median server"
	medianHostTask   = "median host"
	busiestHostTask  = "busiest host"
	apiTask          = "median host, API"
	sensorTask       = "median host, API and sensor"
	groupingTask     = "top 20 by dst and dport"
	scalingTask      = "the same, per day searched"
	// cpuSuffix turns the name of a task into that of its CPU time.
	cpuSuffix = ", CPU"
)

var historySuite = suite{
	name:        "history",
	description: "searches of 30 days of history, beside DuckDB on the same files; see -history-flows",
	tasks: []task{
		{medianServerTask, "searches/s", 2}, {medianServerTask + cpuSuffix, "searches/CPU-s", 2},
		{medianHostTask, "searches/s", 2}, {medianHostTask + cpuSuffix, "searches/CPU-s", 2},
		{busiestHostTask, "searches/s", 2}, {busiestHostTask + cpuSuffix, "searches/CPU-s", 2},
		{apiTask, "searches/s", 2}, {sensorTask, "searches/s", 2},
		{groupingTask, "searches/s", 0.5}, {groupingTask + cpuSuffix, "searches/CPU-s", 0.5},
		{scalingTask, "days/s", 10.0 / 12},
	},
	prepare: prepareHistory,
}

// historyBenchmark holds what the trials of the history suite share.
type historyBenchmark struct {
	settings
	binary string
	// dataDirectory is the --data of a sensor, and storeDirectory is that sensor's subdirectory.
	dataDirectory, storeDirectory string
	outputPath                    string
}

const historySensorName = "edge"

func prepareHistory(ctx context.Context, config settings) (trials []trial, err error) {
	b := &historyBenchmark{settings: config, dataDirectory: filepath.Join(config.tempDirectory, "stored")}
	if *historyData != "" {
		b.dataDirectory, err = filepath.Abs(*historyData)
		if err != nil {
			return nil, err
		}
	}
	b.storeDirectory = filepath.Join(b.dataDirectory, "sensor-"+historySensorName)
	b.outputPath = filepath.Join(config.tempDirectory, "flows.csv")
	b.binary, err = config.buildBinary(ctx)
	if err != nil {
		return nil, err
	}
	addresses, err := b.loadHistory(ctx)
	if err != nil {
		return nil, err
	}
	return []trial{
		b.newFlowsTrial(medianServerTask, "--host", addresses.medianServer),
		b.newDuckDBTrial(addresses.medianServer, medianServerTask),
		b.newFlowsTrial(medianHostTask, "--host", addresses.medianHost),
		b.newAPITrial(apiTask, addresses.medianHost, b.startServer),
		b.newAPITrial(sensorTask, addresses.medianHost, b.startServerAndSensor),
		b.newDuckDBTrial(addresses.medianHost, medianHostTask, apiTask, sensorTask),
		b.newFlowsTrial(busiestHostTask, "--host", addresses.busiestHost),
		b.newDuckDBTrial(addresses.busiestHost, busiestHostTask),
		b.timeGrouping,
		b.newDuckDBTrial("groups", groupingTask),
	}, nil
}

// newFlowsTrial times the flows command writing a CSV file.
func (b *historyBenchmark) newFlowsTrial(task string, args ...string) trial {
	args = append([]string{"flows", "--data", b.dataDirectory, "-o", b.outputPath}, args...)
	return func(ctx context.Context) ([]timing, error) {
		usage, err := b.execute(ctx, b.binary, args...)
		rowCount, countErr := countRows(b.outputPath)
		return []timing{
			{Task: task, Tool: productName, Rate: 1 / usage.seconds, Memory: usage.peakMemory, Outcome: fmt.Sprint(rowCount, " rows")},
			{Task: task + cpuSuffix, Tool: productName, Rate: 1 / usage.cpuSeconds, Memory: usage.peakMemory},
		}, errors.Join(err, countErr)
	}
}

// countRows returns the number of lines after the header of a CSV file, and deletes it.
func countRows(path string) (rowCount int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	buffer := make([]byte, 1<<20)
	for size := 1; size > 0; {
		size, _ = file.Read(buffer) // a failure shows as missing rows
		rowCount += bytes.Count(buffer[:size], []byte("\n"))
	}
	return rowCount - 1, errors.Join(file.Close(), os.Remove(path))
}

func (b *historyBenchmark) newDuckDBTrial(subject string, tasks ...string) trial {
	args := []string{filepath.Join(b.storeDirectory, history.DirectoryName), subject, b.outputPath}
	return b.newPythonTrial("history.py", append(args, tasks...)...)
}

// timeGrouping groups the whole history, and then its first tenth.
func (b *historyBenchmark) timeGrouping(ctx context.Context) ([]timing, error) {
	const dayCount = historyDays / 10
	args := []string{"--group-by", "dst,dport", "--top", "20"}
	whole, wholeErr := b.newFlowsTrial(groupingTask, args...)(ctx)
	until := historyStart.AddDate(0, 0, dayCount).Format(time.DateOnly)
	tenth, tenthErr := b.newFlowsTrial(scalingTask, append(args, "--until", until)...)(ctx)
	return append(whole,
		timing{Task: scalingTask, Tool: productName, Rate: historyDays * whole[0].Rate, Memory: whole[0].Memory},
		timing{Task: scalingTask, Tool: "a tenth of the days", Rate: dayCount * tenth[0].Rate, Memory: tenth[0].Memory},
	), errors.Join(wholeErr, tenthErr)
}
