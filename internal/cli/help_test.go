package cli_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/cli"
)

// listCommands returns command and all its descendants.
func listCommands(command *cobra.Command) []*cobra.Command {
	commands := []*cobra.Command{command}
	for _, child := range command.Commands() {
		commands = append(commands, listCommands(child)...)
	}
	return commands
}

func TestAllCommandsHaveHelpExample(t *testing.T) {
	for _, command := range listCommands(cli.NewRootCommand()) {
		path := command.CommandPath()
		_, examples, _ := strings.Cut(mustRunCommand(t, append(strings.Fields(path)[1:], "--help")...), "Examples:")
		if !strings.Contains(examples, path) {
			t.Errorf("%s --help has no example", path)
		}
	}
}

func TestShellCompletesFlagValues(t *testing.T) {
	t.Parallel()
	for expected, line := range map[string]string{
		"ocsf": "scan --format", "high": "demo --fail-on", "parquet": "flows --format", "zeek": "inspect --input",
		"dmy":   "score --date-order",
		"mlstm": "train --method", "smote": "train --balance", "family": "eval --classes",
		"pcap": "simulate --format", "rbf": "reproduce",
	} {
		actual := strings.Fields(mustRunCommand(t, slices.Concat([]string{"__complete"}, strings.Fields(line), []string{""})...))
		if !slices.Contains(actual, expected) || len(slices.Compact(slices.Clone(actual))) < len(actual) {
			t.Errorf("completions of %s = %q, expected %s and no duplicates", line, actual, expected)
		}
	}
}
