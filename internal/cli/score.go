package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/output/rows"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
)

var errNoModel = usageErrorf("--model is required; create a model with the train command")

func newScoreCommand(term *terminal) *cobra.Command {
	var inputConfig inputFlags
	var density densityFlags
	var modelPath, outputPath, clustersPath string
	command := &cobra.Command{
		Use:   "score PATH... --model FILE",
		Short: "Write a model's score for every record",
		Long: "Score writes a CSV row for each record, in input order: file,line,score,alert,class,cluster.\n" +
			"A higher score is more suspicious. A skipped record has empty values.",
		Example: "  flowsieve score today.csv --model network.model -o scores.csv",
		Args:    requirePaths,
		RunE: func(command *cobra.Command, paths []string) error {
			input, err := inputConfig.buildInput(term, paths)
			if err != nil {
				return err
			}
			scoreOptions := training.ScoreOptions{Names: new(flow.Names)}
			scoreOptions.Density, err = density.buildDensity()
			if err != nil {
				return err
			}
			if modelPath == "" {
				return errNoModel
			}
			if err := checkOutputs(append(paths, modelPath), outputPath, clustersPath); err != nil {
				return err
			}
			if clustersPath != "" {
				if isStdout(clustersPath) && isStdout(outputPath) {
					return usageErrorf("--clusters and --output cannot both be standard output")
				}
				scoreOptions.Clusters = new([]incident.Cluster)
			}
			scoreOptions.Model, err = methods.Load(modelPath)
			if err != nil {
				return err
			}
			return term.writeOutput(command.Context(), outputPath, func(w io.Writer) error {
				scoreWriter := rows.NewScoreWriter(w, scoreOptions.Names)
				var scoredCount, alertCount int64
				err := training.Score(command.Context(), input, scoreOptions, func(record *training.ScoredRecord) error {
					if record.Skipped {
						return scoreWriter.WriteSkipped(record.File, record.Line)
					}
					scoredCount++
					if record.Alert {
						alertCount++
					}
					return scoreWriter.Write(record.File, record.Line, rows.Score{
						Value: record.Value, Alert: record.Alert, Class: record.Class, Cluster: record.Cluster,
					})
				})
				if !hasOutput(err, scoredCount) {
					return err
				}
				term.printMessage("Flagged %s: %s.",
					textfmt.FormatCount(alertCount, "record"),
					textfmt.FormatPercent(float64(alertCount)/float64(max(1, scoredCount))))
				closeErr := scoreWriter.Close()
				if closeErr == nil && clustersPath != "" {
					closeErr = term.writeOutput(command.Context(), clustersPath, func(w io.Writer) error {
						return writeClusters(w, *scoreOptions.Clusters)
					})
				}
				return cmp.Or(closeErr, wrapPartialError(err))
			})
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&modelPath, "model", "", "model `file` written by train")
	flags.StringVarP(&outputPath, "output", "o", "", "output `file` (default: standard output)")
	flags.StringVar(&clustersPath, "clusters", "", "write each cluster's prototype flow and distinguishing features to `file`, as JSON lines")
	density.register(flags)
	inputConfig.register(flags)
	return command
}

func writeClusters(w io.Writer, clusters []incident.Cluster) error {
	encoder := json.NewEncoder(w)
	for _, cluster := range clusters {
		err := encoder.Encode(cluster)
		if err != nil {
			return err
		}
	}
	return nil
}

// hasOutput reports whether the output should be finalized: err is nil, or it is a read error
// and rowCount is positive.
func hasOutput(err error, rowCount int64) bool {
	return err == nil || rowCount > 0 && errors.As(err, new(*pipeline.ReadError))
}
