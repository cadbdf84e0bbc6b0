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

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/output/rows"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

type flowsFlags struct {
	input              inputFlags
	format, outputPath string
	dataDir            string
	search             flowSearchFlags
}

func newFlowsCommand(term *terminal) *cobra.Command {
	var flagValues flowsFlags
	command := &cobra.Command{
		Use:   "flows [PATH...]",
		Short: "Search, group or convert flow records",
		Long: "Flows writes the input as bidirectional flows, with the client as src. A flow must match every\n" +
			"filter flag, and matches a flag if it matches any of its values.",
		Example: "  flowsieve flows logs/ --host 10.0.1.20 --since 2026-01-05T09:00\n" +
			"  flowsieve flows logs/ --where 'direction == \"outbound\"' --group-by src,dport --top 10\n" +
			"  flowsieve flows --data flowsieve-data --host 203.0.113.7 --since 30d\n" +
			"  flowsieve flows traffic.pcap --format cicflowmeter -o features.csv",
		Args: func(command *cobra.Command, paths []string) error {
			if flagValues.dataDir == "" {
				return requirePaths(command, paths)
			}
			if len(paths) > 0 {
				return errors.New("--data and PATH are mutually exclusive")
			}
			return nil
		},
		RunE: func(command *cobra.Command, paths []string) error {
			return flagValues.run(command.Context(), term, paths)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&flagValues.dataDir, "data", "", "search the flow history in this data `directory` of serve or sensor")
	flags.StringVar(&flagValues.format, "format", "csv", "output `format`: "+strings.Join(rows.ListFormatNames(), ", "))
	flags.StringVarP(&flagValues.outputPath, "output", "o", "", "output `file` (default: standard output)")
	flagValues.search.register(flags)
	setCompletionValues(flags, "format", rows.ListFormatNames()...)
	flagValues.input.register(flags)
	return command
}

func (f *flowsFlags) run(ctx context.Context, term *terminal, paths []string) error {
	format, err := rows.LookupFormat(f.format)
	if err != nil {
		return wrapUsageError(err)
	}
	keys, err := aggregate.ParseKeys(f.search.groupBy)
	if err != nil {
		return usageErrorf("--group-by: %w", err)
	}
	if keys != nil && format.WriteGroups == nil {
		return usageErrorf("--group-by: the %s format cannot hold groups", format.Name)
	}
	search, err := f.search.buildSearch(term, time.Now().UTC())
	if err != nil {
		return err
	}
	input, err := f.input.buildInput(term, paths)
	if err != nil {
		return err
	}
	if err := checkOutputs(slices.Concat(paths, f.search.network.listFiles(), f.search.signatures.listFiles()), f.outputPath); err != nil {
		return err
	}
	if isStdout(f.outputPath) && getTerminalWidth(term.stdout) > 0 {
		if format.Binary {
			return usageErrorf("%s is a binary format: write it to a file with -o, or to a pipe", format.Name)
		}
		input.OnProgress = nil // the progress bar would interleave with the rows
	}
	source, err := selectFlowSource(term, f.dataDir, input)
	if err != nil {
		return err
	}
	return term.writeOutput(ctx, f.outputPath, func(w io.Writer) error {
		if keys == nil {
			return writeFlows(ctx, w, format, source, search)
		}
		groups, err := source.groupFlows(ctx, search, keys)
		if !hasOutput(err, int64(len(groups))) {
			return err
		}
		return cmp.Or(format.WriteGroups(w, keys, groups), wrapPartialError(err))
	})
}

func writeFlows(ctx context.Context, w io.Writer, format rows.Format, source flowSource, search pipeline.Search) error {
	names := new(flow.Names)
	writer := format.New(w, names)
	writtenCount := int64(0)
	err := source.readFlows(ctx, search, names, func(batch *flow.Batch) error {
		writtenCount += int64(len(batch.Flows))
		return writer.Write(batch)
	})
	if !hasOutput(err, writtenCount) {
		return err
	}
	return cmp.Or(writer.Close(), wrapPartialError(err))
}
