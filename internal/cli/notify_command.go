package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/service/notify"
)

func newNotifyCommand(term *terminal) *cobra.Command {
	// The config file may set any flag of serve, but only some are offered on the command line.
	var flagValues serveFlags
	allFlags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flagValues.register(allFlags)
	testCommand := &cobra.Command{
		Use:   "test",
		Short: "Send a test event to each notification destination",
		Long: "Test takes the notification settings of serve, and sends one event to each destination.\n" +
			"It exits with status 1 if any of them fails.",
		Example: "  flowsieve notify test --config /etc/flowsieve/flowsieve.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, err := flagValues.loadNotifySettings(allFlags)
			if err != nil {
				return err
			}
			if err := flagValues.server.Validate(); err != nil {
				return wrapUsageError(err)
			}
			return sendTestEvent(command.Context(), term, settings, flagValues.server.ConsoleURL())
		},
	}
	allFlags.VisitAll(func(flag *pflag.Flag) {
		if isNotifyFlag(flag) && flag.Name != "notify-severity" || flag.Name == "config" || flag.Name == "public-url" {
			testCommand.Flags().AddFlag(flag)
		}
	})
	command := &cobra.Command{
		Use:     "notify",
		Short:   "Check the notification destinations of serve",
		Example: testCommand.Example,
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return usageErrorf("a subcommand is required: test") },
	}
	command.AddCommand(testCommand)
	return command
}

func isNotifyFlag(flag *pflag.Flag) bool {
	return strings.HasPrefix(flag.Name, "webhook") || strings.HasPrefix(flag.Name, "notify")
}

// loadNotifySettings applies the config file to flags, and returns the destinations of both.
func (f *serveFlags) loadNotifySettings(flags *pflag.FlagSet) (notify.Settings, error) {
	settings, err := readConfig(f.configPath, flags)
	if err != nil {
		return settings, err
	}
	return f.notify.applyTo(settings)
}

func sendTestEvent(ctx context.Context, term *terminal, settings notify.Settings, consoleURL string) error {
	if len(settings.Destinations) == 0 {
		return usageErrorf("no destination is configured: set --config, --webhook, --notify-syslog or --notify-file")
	}
	notifier, err := notify.New(settings, notify.Options{Version: getVersion(), GetConsoleURL: func() string { return consoleURL }})
	if err != nil {
		return err
	}
	failureCount := 0
	for _, result := range notifier.SendTestEvent(ctx) {
		outcome := "sent"
		if result.Err != nil {
			outcome = "failed: " + result.Err.Error()
			failureCount++
		}
		fmt.Fprintf(term.stdout, "%s (%s): %s\n", result.Name, result.Format, outcome)
	}
	if failureCount > 0 {
		return fmt.Errorf("%d of %d destinations failed", failureCount, len(settings.Destinations))
	}
	return nil
}
