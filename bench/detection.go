package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"text/tabwriter"

	"github.com/flowsieve/flowsieve/internal/research/scorecard"
)

// seedCount is the number of seeds that a median is taken over.
const seedCount = 5

// These suites measure detection quality instead of speed.
var (
	samplesSuite = suite{
		name:        "samples",
		description: "what scan and score find in the public samples, with their labels removed",
		measure: withScorecard(func(ctx context.Context, card scorecard.Runner, out io.Writer) error {
			logs, err := card.MeasureLogs(ctx)
			if err != nil {
				return err
			}
			tables, err := card.MeasureTables(ctx, seedCount)
			if err != nil {
				return err
			}
			return printFigures(out, append(logs, tables...), nil)
		}),
	}
	overlaySuite = suite{
		name:        "overlay",
		description: "whether the public networks' attacks are still found as one network, and among 400 simulated hosts",
		measure: withScorecard(func(ctx context.Context, card scorecard.Runner, out io.Writer) error {
			figures, failures, err := card.MeasureOverlay(ctx)
			if err != nil {
				return err
			}
			return printFigures(out, figures, failures)
		}),
	}
	diagnosisSuite = suite{
		name:        "diagnosis",
		description: "detection and class accuracy of the unsupervised methods, and their false-positive rate under drift",
		measure: withScorecard(func(ctx context.Context, card scorecard.Runner, out io.Writer) error {
			for _, measure := range []func(context.Context, int) ([]scorecard.Metric, error){
				card.MeasureTables, card.MeasureDrift, card.MeasureAutoencoder,
			} {
				figures, err := measure(ctx, seedCount)
				if err == nil {
					err = printFigures(out, figures, nil)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}),
	}
	simulatedSuite = suite{
		name:        "simulated",
		description: "what scan finds in ten simulated networks, as Zeek and as AWS logs",
		measure: withScorecard(func(ctx context.Context, card scorecard.Runner, out io.Writer) error {
			for _, format := range []string{"zeek", "aws"} {
				figures, failures, err := card.MeasureSimulations(ctx, format, heldOutRuns())
				if err == nil {
					err = printFigures(out, figures, failures)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}),
	}
	invariantsSuite = suite{
		name:        "invariants",
		description: "whether scan finds the same in every format, and beside millions of forged sources",
		measure: withScorecard(func(ctx context.Context, card scorecard.Runner, out io.Writer) error {
			figures, failures, err := card.MeasureFormatAgreement(ctx, heldOutRuns()[1:4])
			if err != nil {
				return err
			}
			for _, sources := range []int{1e6, 1e7} {
				additional, err := card.MeasureSpoofedFlood(ctx, sources)
				if err != nil {
					return err
				}
				figures = append(figures, additional...)
			}
			return printFigures(out, figures, failures)
		}),
	}
)

// heldOutRuns returns one simulated week and nine days. Detectors must not be tuned on these
// seeds; replace them after studying their failures.
func heldOutRuns() []scorecard.Simulation {
	const firstSeed, hosts = 7001, 400
	runs := []scorecard.Simulation{{Seed: firstSeed, HostCount: hosts, DurationHours: 7 * 24}}
	for seed := range uint64(9) {
		runs = append(runs, scorecard.Simulation{Seed: firstSeed + 1 + seed, HostCount: hosts, DurationHours: 24})
	}
	return runs
}

func withScorecard(measure func(context.Context, scorecard.Runner, io.Writer) error) func(context.Context, settings, io.Writer) error {
	return func(ctx context.Context, config settings, out io.Writer) error {
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return err
		}
		return measure(ctx, scorecard.Runner{BinaryPath: binary, DataDirectory: filepath.Join(config.samplesDirectory, "data"), TempDirectory: config.tempDirectory}, out)
	}
}

func printFigures(out io.Writer, figures []scorecard.Metric, notes []string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, figure := range figures {
		fmt.Fprintln(table, figure)
	}
	for _, note := range notes {
		fmt.Fprintln(table, " ", note)
	}
	return table.Flush()
}
