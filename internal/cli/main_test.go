package cli_test

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/flowsieve/flowsieve/internal/cli"
)

var updateScripts = flag.Bool("update", false, "update the golden files in the scripts")

// TestMain adds flowsieve to PATH, so that tests can run it as a subprocess.
func TestMain(m *testing.M) {
	testscript.Main(chromiumStopper{m}, map[string]func(){
		"flowsieve":   func() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) },
		"nats-server": runNATSServer,
	})
}

// TestScripts runs the scripts in testdata/script. It adds the command "exits STATUS PROGRAM
// ARG..." to those of testscript.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		UpdateScripts:       *updateScripts,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": checkExitStatus},
	})
}

func checkExitStatus(script *testscript.TestScript, isNegated bool, args []string) {
	if isNegated || len(args) < 2 {
		script.Fatalf("usage: exits STATUS PROGRAM ARG...")
	}
	status, err := getExitStatus(script.Exec(args[1], args[2:]...))
	script.Check(err)
	if strconv.Itoa(status) != args[0] {
		script.Fatalf("exit status %d, expected %s", status, args[0])
	}
}

// getExitStatus extracts the exit status from the error of a command. It returns an error only
// if the command could not be run.
func getExitStatus(err error) (int, error) {
	if exitErr, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitErr.ExitCode(), nil
	}
	return 0, err
}

// findBinary returns the path of the flowsieve executable.
func findBinary() string { return exec.Command("flowsieve").Path }

// commandResult holds the output and exit status of a command.
type commandResult struct {
	stdout, stderr string
	status         int
}

// runCommand runs flowsieve with args and waits for it to exit.
func runCommand(t *testing.T, args ...string) commandResult {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), findBinary(), args...)
	command.Stdout = &stdout
	command.Stderr = &stderr
	status, err := getExitStatus(command.Run())
	if err != nil {
		t.Fatal(err)
	}
	return commandResult{stdout.String(), stderr.String(), status}
}

// mustRunCommand runs flowsieve with args and returns its standard output. A nonzero exit status
// fails the test.
func mustRunCommand(t *testing.T, args ...string) string {
	t.Helper()
	actual := runCommand(t, args...)
	if actual.status != 0 {
		t.Fatalf("flowsieve %q: exit status %d\n%s", args, actual.status, actual.stderr)
	}
	return actual.stdout
}
