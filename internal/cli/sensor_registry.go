package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/atomicfile"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
)

// newRegistryCommands returns the subcommands that manage sensor credentials. They are safe to
// run while the coordinator is running.
func newRegistryCommands(term *terminal) []*cobra.Command {
	var dataDir, outputPath string
	var allowPool bool
	addCommand := &cobra.Command{
		Use:   "add NAME",
		Short: "Register a sensor, and write its credentials",
		Long: "Add registers a sensor with the coordinator whose data directory is --data, and writes the file for\n" +
			"the sensor's --credentials flag. The file is secret, and the coordinator keeps no copy.",
		Example: "  flowsieve sensor add edge-1 --data /var/lib/flowsieve",
		Args:    requireSensorName,
		RunE: func(_ *cobra.Command, args []string) error {
			if outputPath == "" {
				outputPath = args[0] + ".creds"
			}
			return addSensor(term, dataDir, args[0], allowPool, outputPath)
		},
	}
	addCommand.Flags().StringVarP(&outputPath, "output", "o", "",
		"write the credentials to this new `file`, or - for standard output (default NAME.creds)")
	addCommand.Flags().BoolVar(&allowPool, "pool", false, "allow the sensor to read from the pool's work queue")

	removeCommand := &cobra.Command{
		Use:     "remove NAME",
		Short:   "Revoke a sensor's credentials",
		Example: "  flowsieve sensor remove edge-1 --data /var/lib/flowsieve",
		Args:    requireSensorName,
		RunE: func(_ *cobra.Command, args []string) error {
			registry, err := openExistingRegistry(dataDir)
			if err != nil {
				return err
			}
			return registry.Remove(args[0])
		},
	}

	accountsCommand := &cobra.Command{
		Use:   "accounts",
		Short: "Print the account configuration for an external NATS cluster",
		Long: "Accounts prints an entry for the coordinator and for each sensor, to include in the accounts block\n" +
			"of every NATS server's configuration. The entries contain no secrets.",
		Example: "  flowsieve sensor accounts --data /var/lib/flowsieve > accounts.conf",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			registry, err := openExistingRegistry(dataDir)
			if err != nil {
				return err
			}
			members, err := registry.ListSensors()
			if err == nil {
				_, err = fmt.Fprint(term.stdout, registry.FormatAccounts(members))
			}
			return err
		},
	}

	commands := []*cobra.Command{addCommand, removeCommand, accountsCommand}
	for _, command := range commands {
		command.Flags().StringVar(&dataDir, "data", defaultDataDir, "data `directory` of the coordinator")
	}
	return commands
}

func requireSensorName(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("exactly one sensor NAME is required, such as edge-1")
	}
	return transport.ValidateSensorName(args[0])
}

// openExistingRegistry opens the sensor registry in dataDir. It fails if dataDir does not exist,
// so that a typo does not create a new registry.
func openExistingRegistry(dataDir string) (*transport.SensorRegistry, error) {
	if _, err := os.Stat(dataDir); err != nil {
		return nil, fmt.Errorf("--data must be the coordinator's data directory: %w", err)
	}
	return transport.OpenSensorRegistry(dataDir)
}

func addSensor(term *terminal, dataDir, name string, allowPool bool, outputPath string) error {
	registry, err := transport.OpenSensorRegistry(dataDir)
	if err != nil {
		return err
	}
	credentials, err := registry.Add(name, allowPool)
	if err != nil {
		return err
	}
	if outputPath == "-" {
		_, err = term.stdout.Write(credentials.Encode())
	} else {
		err = atomicfile.WriteSecret(outputPath, credentials.Encode())
	}
	if err != nil {
		return errors.Join(err, registry.Remove(name))
	}
	if outputPath != "-" {
		term.printMessage("Registered %s with the coordinator in %s. Copy %s to the sensor, and keep it secret.",
			name, dataDir, outputPath)
	}
	return nil
}
