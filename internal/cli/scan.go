package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/output/report"
	"github.com/flowsieve/flowsieve/internal/output/rows"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

var errIncident = errors.New("an incident has at least the --fail-on severity")

type scanFlags struct {
	input      inputFlags
	network    networkFlags
	training   modelFlags
	density    densityFlags
	output     scanOutputFlags
	signatures signatureFlags

	baselines               []string
	modelPath, suppressPath string
}

func newScanCommand(term *terminal) *cobra.Command {
	var flagValues scanFlags
	command := &cobra.Command{
		Use:   "scan PATH...",
		Short: "Find incidents in flow records",
		Long: "Scan reads flow records and lists incidents, the most severe first. A PATH is a file, a directory,\n" +
			"a bucket URL or - for standard input, plain or compressed, in any supported format.\n\n" +
			"The baseline comes from --model or --baseline. Without either, scan learns it from the input.\n" +
			"The exit status is 0 on success, 1 on failure, 2 for a usage error and 3 for --fail-on.",
		Example: "  flowsieve scan conn.log.gz\n" +
			"  flowsieve scan s3://my-logs/AWSLogs/ --since yesterday --report incidents.html\n" +
			"  flowsieve scan today/ --baseline last-week/ --format json --fail-on high",
		Args: requirePaths,
		RunE: func(command *cobra.Command, paths []string) error {
			defer limitHeapGrowth()()
			input, err := flagValues.input.buildInput(term, paths)
			if err != nil {
				return err
			}
			scanOptions, err := flagValues.buildScanOptions(term, input)
			if err != nil {
				return err
			}
			configPaths := slices.Concat([]string{flagValues.modelPath, flagValues.suppressPath},
				flagValues.network.listFiles(), flagValues.signatures.listFiles())
			return flagValues.output.scanAndReport(command.Context(), term, input, scanOptions, configPaths...)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flagValues.output.register(flags)
	flagValues.registerDetectionFlags(command)
	return command
}

// registerDetectionFlags registers the flags that decide which incidents a scan finds.
func (f *scanFlags) registerDetectionFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.baselines, "baseline", nil, "`path` of normal traffic to train on (repeatable)")
	flags.StringVar(&f.modelPath, "model", "", "model `file` written by train")
	flags.StringVar(&f.suppressPath, "suppress", "", "`file` of suppression rules")
	f.signatures.register(flags)
	f.network.register(flags)
	f.training.register(flags)
	f.training.registerContextFeatures(flags)
	f.density.register(flags)
	f.input.register(flags)
	for _, flagName := range []string{"baseline", "method", "fpr", "epochs", "context-features"} {
		command.MarkFlagsMutuallyExclusive("model", flagName)
	}
}

func (f *scanFlags) buildScanOptions(term *terminal, input pipeline.Input) (options pipeline.ScanOptions, err error) {
	modelOptions, method, err := f.training.buildOptions(term)
	if err != nil {
		return options, err
	}
	if method.Supervised && len(f.baselines) == 0 {
		return options, usageErrorf("method %s requires labels: specify labelled flows with --baseline, or use --model",
			method.Name)
	}
	if slices.Contains(input.Paths, "-") && slices.Contains(f.baselines, "-") {
		return options, usageErrorf("standard input cannot be both the input and the baseline")
	}
	options.Training = modelOptions
	options.Command = newHostSearchFormatter(input.Paths, f.input.formatParserArguments())
	options.Baseline = buildBaselineInput(term, input, f.baselines)
	options.Density, err = f.density.buildDensity()
	if err != nil {
		return options, err
	}
	options.Network, err = f.network.loadNetwork(term)
	if err != nil {
		return options, err
	}
	options.Signatures, err = f.signatures.loadSet(term)
	if err != nil {
		return options, err
	}
	options.Rules, err = suppress.Load(f.suppressPath, time.Now())
	if err != nil {
		return options, err
	}
	for _, warning := range options.Rules.Warnings() {
		term.printMessage("%s", warning)
	}
	if f.modelPath != "" {
		options.Model, err = methods.Load(f.modelPath)
	}
	return options, err
}

// buildBaselineInput returns an input that reads paths with the parser settings of input, at any time.
func buildBaselineInput(term *terminal, input pipeline.Input, paths []string) pipeline.Input {
	input.Paths = paths
	input.Since = time.Time{}
	input.Until = time.Time{}
	input.OnReadResults = func(readResults []source.ReadResult) {
		term.printMessage("Baseline input:")
		term.printReadSummary(readResults)
	}
	return input
}

// scanOutputFlags holds the flags that select the outputs of a scan.
type scanOutputFlags struct {
	format, evidencePath, reportPath, failOn string
	showAll                                  bool
}

func (f *scanOutputFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.format, "format", "text", "output `format`: "+strings.Join(report.ListFormatNames(), ", "))
	flags.BoolVar(&f.showAll, "all", false, "show the details of every incident, without truncation")
	flags.StringVar(&f.evidencePath, "evidence", "", "write every flow of every incident to this CSV `file`")
	flags.StringVar(&f.reportPath, "report", "", "write a report to this HTML `file`")
	flags.StringVar(&f.failOn, "fail-on", "",
		"exit with status 3 if an incident has at least this `severity`: low, medium, high or critical")
	setCompletionValues(flags, "format", report.ListFormatNames()...)
	setCompletionValues(flags, "fail-on", "low", "medium", "high", "critical")
}

// scanAndReport runs a scan and writes its outputs, none of which may overwrite an input or one
// of configPaths.
func (f *scanOutputFlags) scanAndReport(
	ctx context.Context, term *terminal, input pipeline.Input, scanOptions pipeline.ScanOptions, configPaths ...string,
) error {
	format, err := report.LookupFormat(f.format)
	if err != nil {
		return wrapUsageError(err)
	}
	var failOn finding.Severity
	if f.failOn != "" {
		if err := failOn.UnmarshalText([]byte(f.failOn)); err != nil {
			return usageErrorf("--fail-on: %w", err)
		}
	}
	inputs := slices.Concat(input.Paths, scanOptions.Baseline.Paths, configPaths)
	err = requireFilePaths("--evidence and --report", f.evidencePath, f.reportPath)
	if err != nil {
		return err
	}
	err = checkOutputs(inputs, f.evidencePath, f.reportPath)
	if err != nil {
		return err
	}
	scanOptions.Map = f.reportPath != ""
	result, runErr := f.scanWithEvidence(ctx, term, input, scanOptions)
	if result == nil {
		return runErr
	}

	term.endProgress()
	options := report.Options{
		Width: getTerminalWidth(term.stdout), UseColor: term.supportsColor(), ShowAll: f.showAll,
		Version: getVersion(), Home: result.Home, Now: time.Now(),
	}
	if format.Name != "text" {
		term.printWarnings(result)
	}
	err = cmp.Or( // write the file first, because standard output may be a closed pipe
		term.writeOptionalOutput(ctx, f.reportPath, func(w io.Writer) error { return report.WriteHTML(w, result, options) }),
		term.writeStdout(ctx, func(w io.Writer) error { return format.Write(w, result, options) }),
		runErr)
	if err != nil {
		return err
	}
	if failOn != 0 && len(result.Incidents) > 0 && result.Incidents[0].Severity >= failOn {
		return errIncident
	}
	return nil
}

// scanWithEvidence runs the scan, and writes the evidence file if --evidence is set.
func (f *scanOutputFlags) scanWithEvidence(
	ctx context.Context, term *terminal, input pipeline.Input, scanOptions pipeline.ScanOptions,
) (*incident.Result, error) {
	if f.evidencePath == "" {
		return pipeline.Scan(ctx, input, scanOptions)
	}
	var result *incident.Result
	scanOptions.EvidenceNames = new(flow.Names)
	err := term.writeOutput(ctx, f.evidencePath, func(w io.Writer) (err error) {
		evidence := rows.NewEvidenceWriter(w, scanOptions.EvidenceNames)
		scanOptions.Evidence = evidence.Write
		result, err = pipeline.Scan(ctx, input, scanOptions)
		if result == nil {
			return err
		}
		return cmp.Or(evidence.Close(), wrapPartialError(err))
	})
	return result, err
}

// printWarnings prints to standard error the coverage warnings that machine-readable formats
// omit.
func (t *terminal) printWarnings(result *incident.Result) {
	for _, line := range report.FormatWarnings(result) {
		t.printMessage("%s", line)
	}
}
