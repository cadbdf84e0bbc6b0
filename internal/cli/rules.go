package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/output/report"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

// maxShownIncidents is the number of incidents that rules test shows for each rule without --all.
const maxShownIncidents = 5

type rulesTestFlags struct {
	signatures signatureFlags
	input      inputFlags
	network    networkFlags
	baselines  []string
	format     string
	showAll    bool
}

func newRulesCommand(term *terminal) *cobra.Command {
	command := &cobra.Command{
		Use:     "rules",
		Short:   "Test detection rules, or print examples",
		Example: "  flowsieve rules examples > rules.yaml\n  flowsieve rules test rules.yaml logs/",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newRulesTestCommand(term), &cobra.Command{
		Use:     "examples",
		Short:   "Print a rule file with commented examples",
		Example: "  flowsieve rules examples > rules.yaml",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(term.stdout, rule.Examples)
			return err
		},
	})
	return command
}

func newRulesTestCommand(term *terminal) *cobra.Command {
	var flagValues rulesTestFlags
	command := &cobra.Command{
		Use:   "test RULES [PATH...]",
		Short: "Show what a rule file would have matched",
		Long: "Test lists the incidents that each rule in the file RULES raises on the flow records in PATH.\n" +
			"Without a PATH, it only checks the file.",
		Example: "  flowsieve rules test rules.yaml logs/ --inventory hosts.csv",
		RunE: func(command *cobra.Command, paths []string) error {
			if flagValues.signatures.rulePaths == nil {
				if len(paths) == 0 {
					return usageErrorf("specify a rule file")
				}
				flagValues.signatures.rulePaths = paths[:1]
				paths = paths[1:]
			}
			return flagValues.run(command.Context(), term, paths)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&flagValues.signatures.rulePaths, "rules", nil, "rule `file`, in place of the argument RULES (repeatable)")
	flags.StringVar(&flagValues.format, "format", "text", "output `format`: text, or one of scan's")
	flags.BoolVar(&flagValues.showAll, "all", false, "show every incident of each rule")
	flags.StringArrayVar(&flagValues.baselines, "baseline", nil, "`path` of the traffic that first_seen rules know (repeatable)")
	flagValues.network.register(flags)
	flagValues.input.register(flags)
	return command
}

func (f *rulesTestFlags) run(ctx context.Context, term *terminal, paths []string) error {
	format, err := report.LookupFormat(f.format)
	if err != nil {
		return wrapUsageError(err)
	}
	var options pipeline.ScanOptions
	options.Signatures, err = f.signatures.loadSet(term)
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		term.printMessage("Checked %s.", textfmt.FormatCount(len(options.Signatures.Rules), "rule"))
		return nil
	}
	options.Network, err = f.network.loadNetwork(term)
	if err != nil {
		return err
	}
	input, err := f.input.buildInput(term, paths)
	if err != nil {
		return err
	}
	options.Baseline = buildBaselineInput(term, input, f.baselines)
	result, err := pipeline.MatchSignatures(ctx, input, options)
	if err != nil {
		return err
	}
	term.endProgress()
	for _, warning := range result.Limits {
		term.printMessage("%s", warning)
	}
	return term.writeStdout(ctx, func(w io.Writer) error {
		if format.Name != "text" {
			return format.Write(w, result, report.Options{Version: getVersion(), Home: result.Home, Now: time.Now()})
		}
		for _, testedRule := range options.Signatures.Rules {
			f.writeRuleResult(w, testedRule, result.Incidents, getTerminalWidth(term.stdout))
		}
		return nil
	})
}

func (f *rulesTestFlags) writeRuleResult(w io.Writer, testedRule *rule.Rule, all []incident.Incident, width int) {
	incidents := slices.DeleteFunc(slices.Clone(all), func(in incident.Incident) bool { return in.Rule != testedRule.Name })
	var flowCount int64
	for i := range incidents {
		flowCount += incidents[i].Flows
	}
	fmt.Fprintf(w, "%s (%s): %s, %s\n", textfmt.EscapeNonPrintable(testedRule.Name), testedRule.Severity,
		textfmt.FormatCount(len(incidents), "incident"), textfmt.FormatCount(flowCount, "flow"))
	for i := range incidents {
		if i == maxShownIncidents && !f.showAll {
			fmt.Fprintf(w, "  and %d more; --all shows them\n", len(incidents)-i)
			break
		}
		in := &incidents[i]
		text := fmt.Sprintf("%s (%s) %s", textfmt.FormatTimeRange(in.FirstSeen, in.LastSeen), textfmt.FormatCount(in.Flows, "flow"), in.Summary)
		fmt.Fprintln(w, textfmt.Wrap("  - ", text, width))
	}
}
