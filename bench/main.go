// Command bench times flowsieve beside other tools, in turn and on the same
// cores, and prints the median rates and their ratios.
//
//	go run ./bench [flags] [SUITE...]
//
// With no suite named, it runs those of the table in docs/performance.md. Python
// peers need the packages in peers/requirements.txt.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// defaultSuites lists the suites that run by default.
var defaultSuites = []suite{
	networksSuite, forestSuite, denseDBSCANSuite, scoreSuite, scanSuite, capturesSuite,
	parquetSuite, serveOnceSuite, historySuite, signaturesSuite,
}

// suites lists every suite.
var suites = append(slices.Clip(defaultSuites),
	scaleSuite,
	coresSuite,
	apiSuite,
	wideDBSCANSuite,
	rbfSuite,
	detectorSuite,
	samplesSuite,
	overlaySuite,
	holdoutSuite,
	diagnosisSuite,
	simulatedSuite,
	invariantsSuite,
	readersSuite,
	serveSuite,
	churnSuite,
	sensorsSuite,
	sequencesSuite,
	consoleSuite,
)

// settings are the flags, which every suite obeys.
type settings struct {
	python           string
	samplesDirectory string
	binary           string
	threads          int
	rounds           int
	duration         time.Duration // of one timing of repeatable work
	tempDirectory    string        // an empty directory for the suite's files
}

func main() {
	var config settings
	flag.StringVar(&config.python, "python", cmp.Or(os.Getenv("FLOWSIEVE_PYTHON"), "python3"), "interpreter for the Python peers; also $FLOWSIEVE_PYTHON")
	flag.StringVar(&config.samplesDirectory, "samples", os.Getenv("FLOWSIEVE_SAMPLES"), "directory of the public data sets; also $FLOWSIEVE_SAMPLES")
	flag.StringVar(&config.binary, "binary", "", "the flowsieve executable to time (default: built from this checkout)")
	flag.IntVar(&config.threads, "threads", runtime.GOMAXPROCS(0), "threads for every tool")
	flag.IntVar(&config.rounds, "rounds", 3, "trials for each tool")
	flag.DurationVar(&config.duration, "duration", time.Second, "length of one timing")
	flag.Usage = printUsage
	flag.Parse()
	selectedSuites, ok := selectSuites(flag.Args())
	if !ok || config.threads < 1 || config.rounds < 1 || config.duration <= 0 {
		printUsage()
		os.Exit(2)
	}
	if err := runSuites(selectedSuites, config, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func printUsage() {
	out := flag.CommandLine.Output()
	fmt.Fprintf(out, "usage: go run ./bench [flags] [SUITE...]\n\nSuites, of which the first %d run by default:\n", len(defaultSuites))
	for _, candidate := range suites {
		fmt.Fprintf(out, "  %-10s %s\n", candidate.name, candidate.description)
	}
	fmt.Fprint(out, "\nFlags:\n")
	flag.PrintDefaults()
}

func selectSuites(names []string) (selectedSuites []suite, ok bool) {
	if len(names) == 0 {
		return defaultSuites, true
	}
	for _, name := range names {
		i := slices.IndexFunc(suites, func(candidate suite) bool { return candidate.name == name })
		if i < 0 {
			return nil, false
		}
		selectedSuites = append(selectedSuites, suites[i])
	}
	return selectedSuites, true
}

func runSuites(selectedSuites []suite, config settings, out io.Writer) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	runtime.GOMAXPROCS(config.threads)
	fmt.Fprintf(out, "%s, %s kernels, %d threads, medians of %d rounds\n", runtime.Version(), kernel.Path(), config.threads, config.rounds)
	for _, suite := range selectedSuites {
		fmt.Fprintln(out)
		if err := suite.run(ctx, config, out); err != nil {
			return fmt.Errorf("%s: %w", suite.name, err)
		}
	}
	return nil
}
