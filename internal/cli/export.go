package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/model/methods"
)

func newExportCommand(term *terminal) *cobra.Command {
	var outputPath string
	command := &cobra.Command{
		Use:   "export FILE -o FILE.onnx",
		Short: "Export a neural model in ONNX format",
		Long: "Export writes an autoencoder, cnn, mlstm or rbf model as ONNX, including its preprocessing.\n\n" +
			"The inputs are raw columns: \"numbers\" (float32, NaN if missing) and \"categories\" (strings). The\n" +
			"file's metadata lists the columns of each under the same names, as JSON. The outputs score, alert\n" +
			"and class match those of the score command.",
		Example: "  flowsieve export kdd.model -o kdd.onnx",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("exactly one FILE is required: a model written by train")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			if outputPath == "" {
				return usageErrorf("-o is required: the path of the ONNX file")
			}
			if err := checkOutputs(args, outputPath); err != nil {
				return err
			}
			trainedModel, err := methods.Load(args[0])
			if err != nil {
				return err
			}
			encodedBytes, err := trainedModel.ExportONNX()
			if err != nil {
				return err
			}
			return term.writeOutput(command.Context(), outputPath, func(w io.Writer) error {
				_, err := w.Write(encodedBytes)
				return err
			})
		},
	}
	command.Flags().StringVarP(&outputPath, "output", "o", "", "output `file`")
	return command
}
