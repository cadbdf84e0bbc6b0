// Package cli implements the command line. Each command has one file, which converts its flags
// into a call to another package.
//
// Results go to standard output. Progress, warnings and the read summary go to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
)

// Process exit statuses.
const (
	exitSuccess     = 0
	exitFailure     = 1
	exitUsage       = 2
	exitIncident    = 3
	exitInterrupted = 130
	exitBrokenPipe  = 141 // 128 + SIGPIPE
)

func newRootCommand(term *terminal) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "flowsieve",
		Short: "Find intrusions in network flow records",
		Long: "flowsieve reads a network's flow records, learns a baseline without labels,\n" +
			"and reports incidents with their evidence.",
		Example:       "  flowsieve demo\n  flowsieve scan /var/log/zeek/",
		Version:       getVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newDemoCommand(term),
		newScanCommand(term),
		newInspectCommand(term),
		newFlowsCommand(term),
		newRulesCommand(term),
		newContainCommand(term),
		newTrainCommand(term),
		newScoreCommand(term),
		newEvalCommand(term),
		newExportCommand(term),
		newReproduceCommand(term),
		newSimulateCommand(term),
		newServeCommand(term),
		newSensorCommand(term),
		newUserCommand(term),
		newNotifyCommand(term),
		newBackupCommand(term),
	)
	configureHelpWrapping(root, getTerminalWidth(term.stdout))
	registerCompletions(root)
	return root
}

// Main runs a command line and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	_, _ = memlimit.Set() // sets GOMEMLIMIT from the cgroup limit; fails harmlessly without cgroups
	ctx, stop := newSignalContext()
	defer stop()

	term := &terminal{stdin: stdin, stdout: stdout, stderr: stderr}
	root := newRootCommand(term)
	isStarted := false // an error before the command starts is a usage error
	for _, subcommand := range root.Commands() {
		for _, command := range append([]*cobra.Command{subcommand}, subcommand.Commands()...) {
			run := command.RunE
			command.RunE = func(command *cobra.Command, args []string) error {
				isStarted = true
				return run(command, args)
			}
		}
	}
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	term.endProgress()
	if err != nil && !isStarted {
		if command == root && len(args) > 0 {
			if _, statErr := os.Stat(args[0]); statErr == nil {
				err = fmt.Errorf("%s is a path, expected a command; try: flowsieve scan %[1]s", args[0])
			}
		}
		err = usageError{err}
	}
	return term.reportError(ctx, command, err)
}

// newSignalContext returns a context that the first termination signal cancels. A second signal
// terminates the process.
func newSignalContext() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it
		signals = append(signals, syscall.SIGHUP)
	}
	// Handling SIGPIPE turns it into a write error, so temporary files are still removed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func (t *terminal) reportError(ctx context.Context, command *cobra.Command, err error) int {
	switch {
	case err == nil:
		return exitSuccess
	case ctx.Err() != nil:
		t.printMessage("flowsieve: interrupted")
		return exitInterrupted
	case isBrokenPipe(err):
		return exitBrokenPipe
	}
	for line := range strings.Lines(strings.TrimSpace(err.Error())) {
		fmt.Fprintln(t.stderr, textfmt.Wrap("flowsieve: ", strings.TrimSpace(line), getTerminalWidth(t.stderr)))
	}
	switch {
	case errors.As(err, new(usageError)):
		t.printMessage("Run '%s --help' for usage.", command.CommandPath())
		return exitUsage
	case errors.Is(err, errIncident):
		return exitIncident
	}
	return exitFailure
}

// isBrokenPipe reports whether err is EPIPE on a file, as when output is piped to head. EPIPE on
// a network connection does not match.
func isBrokenPipe(err error) bool {
	pathErr, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(pathErr, syscall.EPIPE)
}

// usageError is an error in the command-line arguments.
type usageError struct{ error }

// wrapUsageError wraps err in a usageError. It returns nil if err is nil.
func wrapUsageError(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

func usageErrorf(format string, args ...any) error {
	return wrapUsageError(fmt.Errorf(format, args...))
}

// requirePaths validates that at least one input path is given.
func requirePaths(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("at least one PATH is required: a file, a directory, a bucket URL, or - for standard input")
	}
	return nil
}

func getVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
