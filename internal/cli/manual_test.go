package cli_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/cli"
)

var (
	codeBlockPattern = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpanPattern  = regexp.MustCompile("`([^`]+)`")
	// invocationPattern matches a flowsieve command in a shell script, and captures its arguments.
	invocationPattern = regexp.MustCompile(`(?m)(?:^|[|&;]) *(?:\$ |sudo (?:-u \S+ )?|\w+=\S+ )*(?:\./|go run \./cmd/)?flowsieve +((?:'[^'\n]*'|[^|&;<>\n])+)`)
	flagNamePattern   = regexp.MustCompile(`^--([a-z][a-z-]*)`)
	// unrunnableArgPattern matches arguments that need a bucket, a running service, an incident or a public
	// dataset.
	unrunnableArgPattern = regexp.MustCompile(`://|^(serve|sensor|user|notify|backup|--serve|reproduce|netflow|INCIDENT_ID)$`)
)

// readManualPages returns the text of each documentation page, keyed by file name.
func readManualPages(t *testing.T) map[string]string {
	t.Helper()
	pages := make(map[string]string)
	for _, pattern := range []string{"*.md", "docs/*.md", "deploy/*.md"} {
		names, _ := filepath.Glob("../../" + pattern)
		for _, name := range names {
			text, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			pages[filepath.Base(name)] += string(text)
		}
	}
	return pages
}

// parseCommandLine returns the command that args selects, with its flags parsed.
func parseCommandLine(args []string) (*cobra.Command, error) {
	root := cli.NewRootCommand()
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	command, remainingArgs, err := root.Find(args)
	if err != nil {
		return nil, err
	}
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	err = command.ParseFlags(remainingArgs)
	command.Flags().Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		values := flag.Annotations[cli.ValuesAnnotation]
		if values != nil && value != strings.ToUpper(value) && !slices.Contains(values, value) {
			err = fmt.Errorf("--%s: invalid value %q", flag.Name, value)
		}
	})
	return command, err
}

func TestManualReferencesExistingFlags(t *testing.T) {
	commands := listCommands(cli.NewRootCommand())
	for page, text := range readManualPages(t) {
		for _, span := range codeSpanPattern.FindAllStringSubmatch(codeBlockPattern.ReplaceAllString(text, ""), -1) {
			if name := flagNamePattern.FindStringSubmatch(span[1]); name != nil && name[1] != "help" && name[1] != "version" &&
				!slices.ContainsFunc(commands, func(command *cobra.Command) bool { return command.Flag(name[1]) != nil }) {
				t.Errorf("%s: unknown flag %s", page, name[0])
			}
			if line := invocationPattern.FindStringSubmatch(strings.ReplaceAll(span[1], "\n", " ")); line != nil && line[1] != "model" {
				args, err := shlex.Split(line[1])
				if err == nil {
					_, err = parseCommandLine(args)
				}
				if err != nil {
					t.Errorf("%s: %s: %v", page, span[0], err)
				}
			}
		}
	}
}

// TestManualCommandsRun runs the commands in the documentation's shell blocks and in the help
// examples.
func TestManualCommandsRun(t *testing.T) {
	pages := readManualPages(t)
	scripts := make(map[string]string)
	for page, text := range pages {
		for _, block := range codeBlockPattern.FindAllStringSubmatch(text, -1) {
			if slices.Contains([]string{"sh", "bash", "shell", "console"}, block[1]) {
				scripts[page] += strings.ReplaceAll(block[2], "\\\n", " ")
			}
		}
	}
	for _, command := range listCommands(cli.NewRootCommand()) {
		scripts[command.CommandPath()+" --help"] = command.Example
	}
	fixtures := newManualFixtures(t, pages)
	seenSet := make(map[string]bool)
	runCount := 0
	for location, script := range scripts {
		for _, line := range invocationPattern.FindAllStringSubmatch(script, -1) {
			args, err := shlex.Split(line[1])
			var command *cobra.Command
			if err == nil {
				command, err = parseCommandLine(args)
			}
			if err == nil && !command.Flag("help").Changed {
				err = cmp.Or(command.ValidateArgs(command.Flags().Args()), command.ValidateFlagGroups())
			}
			if key := strings.Join(args, " "); err == nil && !seenSet[key] && isRunnable(command, args) {
				seenSet[key] = true
				runCount++
				err = fixtures.runInTempDir(t, command, args)
			}
			if err != nil {
				t.Errorf("%s: flowsieve %s: %v", location, line[1], err)
			}
		}
	}
	if runCount < 20 {
		t.Errorf("ran %d commands, expected at least 20", runCount)
	}
}

// isRunnable reports whether the fixtures suffice to run command. Other commands are only parsed.
func isRunnable(command *cobra.Command, args []string) bool {
	// flows --data reads the data directory of a running service.
	readsHistory := command.Name() == "flows" && command.Flags().Changed("data")
	return !readsHistory && !slices.ContainsFunc(args, unrunnableArgPattern.MatchString)
}

// manualFixtures holds the contents of the input files that the documented commands read.
type manualFixtures struct{ log, capture, modelPath, inventory, suppressions, indicators, rules []byte }

var smallNetworkArgs = []string{"--hosts", "25", "--duration", "1h"}

func newManualFixtures(t *testing.T, pages map[string]string) *manualFixtures {
	t.Helper()
	fixtures := &manualFixtures{
		log: []byte(mustRunCommand(t, append([]string{"simulate", "--format", "zeek",
			"--attacks", "sweep:quiet", "--flows", "1000"}, smallNetworkArgs...)...)),
		capture: []byte(mustRunCommand(t, append([]string{"simulate", "--format", "pcap",
			"--attacks", "none", "--flows", "200"}, smallNetworkArgs...)...)),
		indicators: []byte("indicator,description\n203.0.113.7,command and control\n"),
		rules:      []byte(mustRunCommand(t, "rules", "examples")),
	}
	for _, block := range codeBlockPattern.FindAllStringSubmatch(pages["triage.md"], -1) {
		switch block[1] {
		case "csv":
			fixtures.inventory = []byte(block[2])
		case "yaml":
			fixtures.suppressions = []byte(block[2])
		}
	}
	log := filepath.Join(t.TempDir(), "log")
	model := filepath.Join(t.TempDir(), "model")
	err := os.WriteFile(log, fixtures.log, 0o600)
	if err == nil {
		mustRunCommand(t, "train", log, "--method", "autoencoder", "--epochs", "1", "-o", model)
		fixtures.modelPath, err = os.ReadFile(model)
	}
	if err != nil {
		t.Fatal(err)
	}
	return fixtures
}

// listInputFiles maps each path that command reads to its fixture content.
func (f *manualFixtures) listInputFiles(command *cobra.Command) map[string][]byte {
	files := make(map[string][]byte)
	for i, path := range command.Flags().Args() {
		switch {
		case i == 0 && command.CommandPath() == "flowsieve rules test":
			files[path] = f.rules
		case command.Name() == "export":
			files[path] = f.modelPath
		case strings.Contains(path, ".pcap"):
			files[path] = f.capture
		case path != "-":
			files[path] = f.log
		}
	}
	contentByFlag := map[string][]byte{
		"baseline":   f.log,
		"model":      f.modelPath,
		"inventory":  f.inventory,
		"suppress":   f.suppressions,
		"indicators": f.indicators,
		"rules":      f.rules,
	}
	for name, content := range contentByFlag {
		if flag := command.Flag(name); flag != nil && flag.Changed {
			for path := range strings.SplitSeq(strings.Trim(flag.Value.String(), "[]"), ",") {
				files[path] = content
			}
		}
	}
	return files
}

// runInTempDir runs command in a new temporary directory. Absolute paths in args are made
// relative to that directory.
func (f *manualFixtures) runInTempDir(t *testing.T, command *cobra.Command, args []string) error {
	dir := t.TempDir()
	for path, content := range f.listInputFiles(command) {
		if strings.HasSuffix(path, "/") {
			path += "conn.log"
		}
		path = filepath.Join(dir, path)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
	for i, arg := range args {
		if strings.HasPrefix(arg, "/") {
			args[i] = "." + arg
		}
	}
	if command.Name() == "simulate" {
		args = append(args, smallNetworkArgs...)
	}
	var stderr bytes.Buffer
	process := exec.CommandContext(t.Context(), findBinary(), args...)
	process.Dir = dir
	process.Stdin = bytes.NewReader(f.log)
	process.Stderr = &stderr
	status, err := getExitStatus(process.Run())
	if err == nil && status != 0 && status != 3 {
		err = fmt.Errorf("exit status %d\n%s", status, &stderr)
	}
	return err
}
