package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/detect/rule"
)

var (
	scaleSize = flag.Int("scale-size", 200_000, "flows in the scale suite's smaller inputs")
	scaleOnly = flag.String("scale-only", "", "a regular expression for the scale suite's rows, as in '^aws: scan'")
)

// growthLimit is the most that ten times the input may multiply the time by.
const growthLimit = 12

// A workload is an input and the command lines that are timed on it. In those,
// IN is the input, N its size, RULES the example rules, and @METHOD a model trained on the smaller input.
type workload struct {
	name string
	// sizeDivisor reduces the input size for formats whose records are expensive.
	sizeDivisor int
	write       inputGenerator
	commands    []string
}

var (
	logCommands   = []string{"scan IN", "inspect IN", "flows IN", "score IN --model @auto"}
	tableCommands = []string{"scan IN", "train IN -o model", "score IN --model @auto", "train IN --method forest -o model", "score IN --model @forest"}
)

var workloads = []workload{
	{"zeek", 1, newSimulatedInput("zeek"), slices.Concat(logCommands, []string{
		"scan IN --model @auto", "scan IN --baseline IN", "scan IN --evidence flows.csv", "scan IN --report report.html",
		"train IN -o model", "serve --once --watch IN --data data --listen 127.0.0.1:0",
		"simulate --format zeek --flows N", "flows IN --where dport==443 --top 10", "flows IN --group-by src,dst,dport",
		"scan IN --rules RULES", "rules test RULES IN",
	}, formatEach("scan IN --format %s", "json", "ocsf", "eve"), formatEach("flows IN --format %s", "json", "parquet"))},
	{"aws", 1, newSimulatedInput("aws"), slices.Concat(logCommands, []string{"serve --once --watch IN --data data --listen 127.0.0.1:0"})},
	{"parquet", 1, writeParquetInput, slices.Concat(logCommands, []string{"flows IN --host 10.0.0.1"})},
	{"names", 1, writeNamedInput, logCommands},
	{"pcap", 20, newSimulatedInput("pcap"), slices.Concat(logCommands, []string{"flows IN --format cicflowmeter"})},
	{"labelled", 20, newSimulatedInput("cicflowmeter", "--labels"), slices.Concat(
		formatEach("train IN --method %s --epochs 2 -o model", allMethods...),
		formatEach("score IN --model @%s", allMethods...),
		formatEach("eval IN --model @%s", allMethods...),
		formatEach("reproduce %s IN --repeats 1 --epochs 1", "autoencoder", "rbf", "mlstm"))},
	{"tiny files", 10, writeTinyFiles, logCommands},
	{"one host's peers", 1, newAWSInput(singleSourceConnection), logCommands},
	{"many hosts", 1, newAWSInput(distinctSourceConnection), logCommands},
	{"identical flows", 1, newAWSInput(identicalConnection), logCommands},
	{"half anomalous", 1, newAWSInput(halfAnomalousConnection), slices.Concat(logCommands, []string{"scan IN --model @auto"})},
	{"wide table", 100, newCSVInput(1000, numericCell), tableCommands},
	{"many categories", 4, newCSVInput(12, categoricalCell), tableCommands},
	{"identical rows", 4, newCSVInput(40, constantCell), tableCommands},
}

func formatEach(format string, values ...string) (lines []string) {
	for _, value := range values {
		lines = append(lines, fmt.Sprintf(format, value))
	}
	return lines
}

// scaleSuite runs each command once on each size, whatever -rounds says.
var scaleSuite = suite{
	name:        "scale",
	description: "every command on an input and on ten times as much, in usual and awkward shapes; see -scale-size",
	measure: func(ctx context.Context, config settings, out io.Writer) error {
		filter, err := regexp.Compile(*scaleOnly)
		if err != nil {
			return err
		}
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, scaleRowFormat, "input: command", "size", "time", "memory", "10×: time", "CPU", "memory", "growth")
		for _, w := range workloads {
			w.commands = slices.DeleteFunc(slices.Clone(w.commands), func(line string) bool { return !filter.MatchString(w.name + ": " + line) })
			if len(w.commands) == 0 {
				continue
			}
			if err := w.measure(ctx, config, binary, out); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
		return nil
	},
}

// scaleRowFormat has fixed widths, so that each row can be printed as it is measured.
const scaleRowFormat = "%-64s %6s %8s %8s %10s %8s %8s  %s\n"

func (w workload) measure(ctx context.Context, config settings, binary string, out io.Writer) (err error) {
	config.tempDirectory, err = os.MkdirTemp(config.tempDirectory, "inputs")
	if err != nil {
		return err
	}
	defer os.RemoveAll(config.tempDirectory)
	run := func(args ...string) error { return config.runSetup(ctx, binary, args) }
	input := func(size int) string { return filepath.Join(config.tempDirectory, fmt.Sprint(size)) }
	size := *scaleSize / w.sizeDivisor
	if err := cmp.Or(w.write(run, input(size), size), w.write(run, input(10*size), 10*size)); err != nil {
		return err
	}
	execute := func(line string, n int) (resourceUsage, error) {
		args := strings.Fields(line)
		for i, arg := range args {
			switch method, isModel := strings.CutPrefix(arg, "@"); {
			case arg == "IN":
				args[i] = input(n)
			case arg == "RULES":
				args[i] = filepath.Join(config.tempDirectory, "rules.yaml")
				if err := os.WriteFile(args[i], []byte(rule.Examples), 0o600); err != nil {
					return resourceUsage{}, err
				}
			case arg == "N":
				args[i] = fmt.Sprint(n)
			case isModel:
				args[i] = filepath.Join(config.tempDirectory, method)
				if _, err := os.Stat(args[i]); err == nil {
					continue
				}
				if err := run("train", input(size), "--method", method, "--epochs", "2", "-o", args[i]); err != nil {
					return resourceUsage{}, err
				}
			}
		}
		return config.execute(ctx, binary, args...)
	}
	for _, line := range w.commands {
		small, smallErr := execute(line, size)
		large, largeErr := execute(line, 10*size)
		if err := cmp.Or(smallErr, largeErr); err != nil {
			return err
		}
		growth := fmt.Sprintf("%.1f×", large.seconds/small.seconds)
		if large.seconds > growthLimit*small.seconds {
			growth += " missed"
		}
		fmt.Fprintf(out, scaleRowFormat, w.name+": "+line, formatRate(float64(size)), formatSeconds(small.seconds), formatMegabytes(small.peakMemory),
			formatSeconds(large.seconds), formatSeconds(large.cpuSeconds), formatMegabytes(large.peakMemory), growth)
	}
	return nil
}

func formatSeconds(value float64) string { return fmt.Sprintf("%.2f s", value) }
