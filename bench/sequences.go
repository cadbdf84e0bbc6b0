package main

import (
	"context"
	"flag"
	"io"

	"github.com/flowsieve/flowsieve/internal/research/scorecard"
)

var (
	sequenceSeed  = flag.Uint64("sequence-seed", 1, "first of the ten seeds of the sequences suite")
	sequenceHosts = flag.Int("sequence-hosts", 100, "hosts in each of its networks")
)

var sequencesSuite = suite{
	name:        "sequences",
	description: "whether each intrusion is one sequence with its true entry, in ten simulated networks and in apt29-day1",
	measure: func(ctx context.Context, config settings, out io.Writer) error {
		return withScorecard(func(ctx context.Context, card scorecard.Runner, out io.Writer) error {
			var simulations []scorecard.Simulation
			for i := range uint64(10) {
				simulations = append(simulations, scorecard.Simulation{Seed: *sequenceSeed + i, HostCount: *sequenceHosts, DurationHours: 24})
			}
			for _, format := range []string{"zeek", "aws"} {
				figures, failures, err := card.MeasureSequences(ctx, format, simulations)
				if err == nil {
					err = printFigures(out, figures, failures)
				}
				if err != nil {
					return err
				}
			}
			if config.samplesDirectory == "" {
				return nil
			}
			figures, narratives, err := card.MeasureAPT29Sequence(ctx)
			if err != nil {
				return err
			}
			return printFigures(out, figures, narratives)
		})(ctx, config, out)
	},
}
