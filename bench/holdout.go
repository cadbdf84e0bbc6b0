package main

import (
	"context"
	"io"

	"github.com/flowsieve/flowsieve/internal/research/scorecard"
)

var holdoutSuite = suite{
	name:        "holdout",
	description: "what scan finds in a cloud network that was written independently of the detectors; one seed a round",
	measure: func(ctx context.Context, config settings, out io.Writer) error {
		return withScorecard(func(ctx context.Context, card scorecard.Runner, out io.Writer) error {
			for round := range uint64(config.rounds) {
				metrics, failures, err := card.MeasureHoldout(ctx, round+1)
				if err != nil {
					return err
				}
				if err := printFigures(out, metrics, failures); err != nil {
					return err
				}
			}
			return nil
		})(ctx, config, out)
	},
}
