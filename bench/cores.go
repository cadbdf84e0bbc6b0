package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strings"
	"text/tabwriter"
)

// coresSuite needs Linux, because it restricts each process with taskset.
var coresSuite = suite{
	name:        "cores",
	description: "scan and serve --once on 2, 4, 8 and more cores, up to -threads",
	measure:     measureCores,
}

func measureCores(ctx context.Context, config settings, out io.Writer) error {
	binary, err := config.buildBinary(ctx)
	if err != nil {
		return err
	}
	maxCoreCount := min(config.threads, runtime.NumCPU())
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "input\tcommand\tcores\ttime\tCPU\tmemory\tspeedup")
	for _, format := range []string{"zeek", "aws"} {
		input := filepath.Join(config.tempDirectory, format+".log")
		simulation := []string{"simulate", "--format", format, "--labels=false", "--hosts", "4000", "-o", input}
		if err := config.runSetup(ctx, binary, simulation); err != nil {
			return err
		}
		for _, args := range [][]string{{"scan", input}, {"serve", "--once", "--watch", input, "--data", "data", "--listen", "127.0.0.1:0"}} {
			var baseSeconds float64
			for coreCount := min(2, maxCoreCount); coreCount <= maxCoreCount; coreCount *= 2 {
				usage, err := config.executeOnCores(ctx, coreCount, binary, args)
				if err != nil {
					return err
				}
				if baseSeconds == 0 {
					baseSeconds = usage.seconds
				}
				fmt.Fprintln(table, strings.Join([]string{
					format, args[0], fmt.Sprint(coreCount), formatSeconds(usage.seconds), formatSeconds(usage.cpuSeconds),
					formatMegabytes(usage.peakMemory), fmt.Sprintf("%.2f×", baseSeconds/usage.seconds),
				}, "\t"))
			}
		}
	}
	return table.Flush()
}

// executeOnCores returns the median usage of -rounds runs on the first coreCount cores.
func (config settings) executeOnCores(ctx context.Context, coreCount int, program string, args []string) (resourceUsage, error) {
	config.threads = coreCount
	var seconds, cpuSeconds, peakMemory []float64
	for range config.rounds {
		usage, err := config.execute(ctx, "taskset", append([]string{"--cpu-list", fmt.Sprint("0-", coreCount-1), program}, args...)...)
		if err != nil {
			return resourceUsage{}, err
		}
		seconds = append(seconds, usage.seconds)
		cpuSeconds = append(cpuSeconds, usage.cpuSeconds)
		peakMemory = append(peakMemory, usage.peakMemory)
	}
	return resourceUsage{median(seconds), median(cpuSeconds), median(peakMemory)}, nil
}
