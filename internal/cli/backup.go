package cli

import (
	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/atomicfile"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func newBackupCommand(term *terminal) *cobra.Command {
	var dataDir, outputPath string
	command := &cobra.Command{
		Use:   "backup -o FILE",
		Short: "Copy the store of serve, also while it runs",
		Long: "Backup writes a consistent copy of the store, with its incidents, models and read positions.\n" +
			"To restore it, copy the file to " + store.FileName + " in an empty data directory.",
		Example: "  flowsieve backup --data /var/lib/flowsieve -o /backup/flowsieve.db",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if isStdout(outputPath) {
				return usageErrorf("-o is required: the path of the backup file")
			}
			if err := checkOutputs([]string{dataDir}, outputPath); err != nil {
				return err
			}
			file, err := atomicfile.Create(outputPath, privateFileMode)
			if err != nil {
				return err
			}
			defer file.Discard()
			if err := store.Backup(command.Context(), dataDir, file.TempPath()); err != nil {
				return err
			}
			if err := file.Commit(); err != nil {
				return err
			}
			term.printMessage("Wrote %s", outputPath)
			return nil
		},
	}
	command.Flags().StringVar(&dataDir, "data", defaultDataDir, "data `directory` of serve")
	command.Flags().StringVarP(&outputPath, "output", "o", "", "output `file`")
	return command
}
