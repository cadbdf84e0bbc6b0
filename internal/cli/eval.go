package cli

import (
	"cmp"
	"io"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/output/evaluation"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
	"github.com/flowsieve/flowsieve/internal/table"
)

func newEvalCommand(term *terminal) *cobra.Command {
	var inputConfig inputFlags
	var labeling table.LabelMapping
	var modelPath, reportPath string
	var asJSON bool
	command := &cobra.Command{
		Use:   "eval PATH... --model FILE",
		Short: "Evaluate a model on labelled flows",
		Long: "Eval scores labelled flows, and prints the confusion matrix, per-class metrics, AUROC,\n" +
			"average precision, and recall at fixed false-positive rates. Use flows that were not in the training data.",
		Example: "  flowsieve eval KDDTest+.txt --model kdd.model --report kdd.html\n" +
			"  flowsieve eval KDDTest+.txt --model kdd.model --classes binary --json",
		Args: requirePaths,
		RunE: func(command *cobra.Command, paths []string) error {
			input, err := inputConfig.buildInput(term, paths)
			switch {
			case err != nil:
				return err
			case modelPath == "":
				return errNoModel
			}
			if err := labeling.Grouping.Validate(); err != nil {
				return wrapUsageError(err)
			}
			if err := cmp.Or(requireFilePaths("--report", reportPath),
				checkOutputs(append(paths, modelPath), reportPath)); err != nil {
				return err
			}
			trainedModel, err := methods.Load(modelPath)
			if err != nil {
				return err
			}
			result, err := training.Evaluate(command.Context(), input, trainedModel, labeling)
			if err != nil {
				return err
			}
			term.endProgress()
			result.ModelPath = modelPath
			err = term.writeOptionalOutput(command.Context(), reportPath, func(w io.Writer) error {
				return evaluation.WriteHTML(w, result, getVersion())
			})
			if asJSON {
				return cmp.Or(err, evaluation.WriteJSON(term.stdout, result))
			}
			return cmp.Or(err, evaluation.WriteText(term.stdout, result, getTerminalWidth(term.stdout)))
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&modelPath, "model", "", "model `file` written by train")
	flags.BoolVar(&asJSON, "json", false, "write one JSON object, with metrics as fractions")
	flags.StringVar(&reportPath, "report", "", "also write an HTML report with the curves to this `file`")
	registerLabelingFlags(flags, &labeling, "the model's setting")
	inputConfig.register(flags)
	return command
}
