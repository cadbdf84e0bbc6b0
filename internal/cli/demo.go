package cli

import (
	"cmp"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
	"github.com/flowsieve/flowsieve/internal/service/web/server"
)

// demoHostCount is small enough for the demo to finish in a few seconds.
const demoHostCount = 150

func newDemoCommand(term *terminal) *cobra.Command {
	var outputFlags scanOutputFlags
	var serve bool
	var logPath string
	var serverSettings server.Settings
	settings := simulate.Settings{HostCount: demoHostCount, Attacks: "intrusion,brute-force,flood"}
	command := &cobra.Command{
		Use:     "demo",
		Short:   "Scan a simulated day of VPC flow logs",
		Long:    "Demo simulates one day of AWS VPC flow logs that contain several attacks, and scans them.",
		Example: "  flowsieve demo\n  flowsieve demo --seed 2 --report demo.html --logs demo.log\n  flowsieve demo --serve",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			if serve {
				if err := serverSettings.Validate(); err != nil {
					return wrapUsageError(err)
				}
				settings.Start = time.Now().Add(-24 * time.Hour)
			}
			scenario, err := simulate.New(ctx, settings)
			if err != nil {
				return err
			}
			term.printMessage("Scanning simulated traffic: one day of VPC flow logs from %d hosts, with %s.",
				demoHostCount, textfmt.FormatCount(len(scenario.GroundTruth()), "attack"))
			writeLogs := func(w io.Writer) error {
				return scenario.Write(ctx, w, simulate.OutputOptions{Format: simulate.AWS, FullFields: true})
			}
			input := pipeline.Input{Paths: []string{"-"}, OnReadResults: term.printReadSummary}
			input.OnProgress = term.showReadProgress
			scanOptions := pipeline.ScanOptions{Training: model.Options{Seed: model.DefaultSeed}}
			if logPath != "" {
				err = cmp.Or(requireFilePaths("--logs", logPath), checkOutputs(nil, logPath, outputFlags.evidencePath, outputFlags.reportPath))
				if err != nil {
					return err
				}
				err = term.writeOutput(ctx, logPath, writeLogs)
				if err != nil {
					return err
				}
				input.Paths = []string{logPath}
				scanOptions.Command = newHostSearchFormatter(input.Paths, nil)
				return outputFlags.scanAndReport(ctx, term, input, scanOptions)
			}
			logReader, logWriter := io.Pipe()
			defer logReader.Close()
			go func() { logWriter.CloseWithError(writeLogs(logWriter)) }()
			if serve {
				return serveDemo(ctx, term, scenario, logReader, serverSettings)
			}
			input.Stdin = logReader
			return outputFlags.scanAndReport(ctx, term, input, scanOptions)
		},
	}
	command.Flags().SortFlags = false
	outputFlags.register(command.Flags())
	command.Flags().Uint64Var(&settings.Seed, "seed", 1, "random `seed` of the simulation")
	command.Flags().StringVar(&logPath, "logs", "", "keep the simulated logs in this `file`, for commands such as flows and contain")
	command.Flags().BoolVar(&serve, "serve", false, "show the results in the web console")
	registerListenFlag(command.Flags(), &serverSettings)
	for _, flagName := range []string{"format", "all", "evidence", "report", "fail-on", "logs"} {
		command.MarkFlagsMutuallyExclusive("serve", flagName)
	}
	return command
}
