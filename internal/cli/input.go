package cli

import (
	"cmp"
	"strings"
	"time"
	_ "time/tzdata" // --time-zone must work in a bare container

	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/input/bucket"
	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

// inputFlags holds the flags shared by all commands that read flows.
type inputFlags struct {
	options            source.Options
	zone, since, until string
	// parserFlags is the subset of flags that affects how files are parsed.
	parserFlags *pflag.FlagSet
}

func (f *inputFlags) register(flags *pflag.FlagSet) {
	names := (&source.Options{Formats: registry.All()}).FormatNames()
	f.parserFlags = pflag.NewFlagSet("", pflag.ContinueOnError)
	f.parserFlags.StringVar(&f.options.FormatName, "input", "", "parse every file as this `format`: "+strings.Join(names, ", "))
	f.parserFlags.StringVar(&f.options.AWSFormat, "aws-format", "", "`fields` of VPC flow logs that have no header line")
	f.parserFlags.StringToStringVar(&f.options.Columns, "columns", nil,
		"map flow fields to table `columns`, as src=NAME,dst=NAME")
	f.parserFlags.StringVar((*string)(&f.options.DateOrder), "date-order", "",
		"`order` of ambiguous dates such as 01/02/2026: dmy or mdy")
	f.parserFlags.StringVar(&f.zone, "time-zone", "",
		"time `zone` of timestamps without an offset, such as Europe/Paris (default UTC)")
	f.parserFlags.Uint32Var(&f.options.SamplingRate, "sampling", 0,
		"override the sampling rate that NetFlow, IPFIX and collectors' logs report with 1 in `N`")
	setCompletionValues(f.parserFlags, "input", names...)
	setCompletionValues(f.parserFlags, "date-order", "dmy", "mdy")
	flags.AddFlagSet(f.parserFlags)
	flags.StringVar(&f.options.LabelColumn, "label", "", "name of the label `column`")
	flags.StringVar(&f.since, "since", "",
		"skip flows before this `time`: 2026-01-05, 2026-01-05T09:00:00Z, yesterday, or 6h or 7d ago")
	flags.StringVar(&f.until, "until", "", "skip flows at or after this `time`")
}

// buildInput returns the pipeline input for paths. Progress and the read summary go to term.
func (f *inputFlags) buildInput(term *terminal, paths []string) (pipeline.Input, error) {
	input := pipeline.Input{Options: f.options, OnReadResults: term.printReadSummary}
	input.Stdin = term.stdin
	input.OnProgress = term.showReadProgress
	input.Paths, input.ListBucket = bucket.RedactPaths(paths)
	var err error
	input.TimeZone, err = time.LoadLocation(f.zone)
	if err != nil {
		return input, usageErrorf("--time-zone: %w; use a name such as Europe/Paris, UTC or Local", err)
	}
	now := time.Now().In(input.TimeZone)
	input.Since, err = configfile.ParseTime(f.since, now)
	if err != nil {
		return input, usageErrorf("--since: %w", err)
	}
	input.Until, err = configfile.ParseTime(f.until, now)
	if err != nil {
		return input, usageErrorf("--until: %w", err)
	}
	return input, wrapUsageError(cmp.Or(input.Check(), tabular.ValidateColumns(input.Columns)))
}

// formatParserArguments returns the parser flags that were set, as command-line arguments.
func (f *inputFlags) formatParserArguments() []string {
	var arguments []string
	f.parserFlags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			arguments = append(arguments, "--"+flag.Name, strings.Trim(flag.Value.String(), "[]"))
		}
	})
	return arguments
}
