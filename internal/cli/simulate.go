package cli

import (
	"cmp"
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/research/simulate"
)

type simulateFlags struct {
	simulate.Settings
	labels                               bool
	format, awsFields, duration, start   string
	outputPath, truthPath, inventoryPath string
}

func newSimulateCommand(term *terminal) *cobra.Command {
	var flagValues simulateFlags
	command := &cobra.Command{
		Use:   "simulate",
		Short: "Generate reproducible, labelled traffic",
		Long:  "Simulate writes the traffic of a synthetic cloud network, with attacks. It sends no packets.",
		Example: "  flowsieve simulate --format zeek --attacks all --truth attacks.json -o conn.log\n" +
			"  flowsieve simulate --flows 100000 | flowsieve scan -",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if strings.EqualFold(flagValues.format, string(simulate.AWS)) && !command.Flags().Changed("labels") {
				flagValues.labels = false // the AWS format has no label field, so other tools would reject the log
			}
			output, err := flagValues.buildOutput(term)
			if err != nil {
				return err
			}
			scenario, err := simulate.New(command.Context(), flagValues.Settings)
			if err != nil {
				return wrapUsageError(err)
			}
			ctx := command.Context()
			err = cmp.Or(
				term.writeOptionalOutput(ctx, flagValues.truthPath, func(w io.Writer) error {
					return cmp.Or(writeJSONLines(w, scenario.GroundTruth()), writeJSONLines(w, scenario.ListLookAlikes()))
				}),
				term.writeOptionalOutput(ctx, flagValues.inventoryPath, scenario.WriteInventory))
			if err != nil {
				return err
			}
			return term.writeOutput(ctx, flagValues.outputPath, func(w io.Writer) error { return scenario.Write(ctx, w, output) })
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&flagValues.format, "format", string(simulate.AWS), "output `format`: aws, zeek, cicflowmeter or pcap")
	flags.StringVarP(&flagValues.outputPath, "output", "o", "", "output `file` (default: standard output)")
	flags.Uint64Var(&flagValues.Seed, "seed", 1, "random `seed` of the network and its traffic")
	flags.IntVar(&flagValues.HostCount, "hosts", simulate.DefaultHostCount, "simulate `N` concurrent hosts")
	flags.StringVar(&flagValues.duration, "duration", "1d", "`duration` of the traffic, such as 6h or 7d")
	flags.StringVar(&flagValues.start, "start", "2026-01-05", "start `time` of the traffic")
	flags.Int64Var(&flagValues.FlowCount, "flows", 0,
		"write exactly `N` connections (default: determined by --hosts and --duration)")
	flags.StringVar(&flagValues.Attacks, "attacks", "default",
		"daily `attacks`: default, all, none, intrusion, extended, or kinds such as sweep,flood:quiet")
	flags.StringVar(&flagValues.LookAlikes, "look-alikes", "none",
		"benign `activities` that resemble attacks: none, all, or a list such as rollout,webhooks")
	flags.BoolVar(&flagValues.Topology.TransitGateway, "transit-gateway", false, "put the hosts in three VPCs that a transit gateway connects")
	flags.BoolVar(&flagValues.Topology.CentralEgress, "central-egress", false, "put the NAT gateways in an egress VPC behind a transit gateway")
	flags.BoolVar(&flagValues.Topology.DualStack, "dual-stack", false, "use IPv6 in every second subnet (aws and zeek only)")
	flags.BoolVar(&flagValues.labels, "labels", true, "add a label column; off by default for aws")
	flags.StringVar(&flagValues.awsFields, "aws-fields", "default", "`fields` of AWS records: default or full")
	flags.StringVar(&flagValues.truthPath, "truth", "", "write the ground truth of the attacks to this `file`, as JSON lines")
	flags.StringVar(&flagValues.inventoryPath, "inventory", "", "write the host inventory to this CSV `file`")
	setCompletionValues(flags, "format", string(simulate.AWS), string(simulate.Zeek), string(simulate.CICFlowMeter),
		string(simulate.Pcap))
	setCompletionValues(flags, "aws-fields", "default", "full")
	return command
}

func (f *simulateFlags) buildOutput(term *terminal) (output simulate.OutputOptions, err error) {
	output = simulate.OutputOptions{
		Format: simulate.Format(strings.ToLower(f.format)), IncludeLabels: f.labels, FullFields: f.awsFields == "full",
	}
	switch output.Format {
	case simulate.AWS, simulate.Zeek, simulate.CICFlowMeter, simulate.Pcap:
	default:
		return output, usageErrorf("--format: unknown format %q; expected aws, zeek, cicflowmeter or pcap", f.format)
	}
	if !output.FullFields && f.awsFields != "default" {
		return output, usageErrorf("--aws-fields: unknown value %q; expected default or full", f.awsFields)
	}
	if output.Format == simulate.Pcap && isStdout(f.outputPath) && getTerminalWidth(term.stdout) > 0 {
		return output, usageErrorf("pcap is a binary format: write it to a file with -o, or to a pipe")
	}
	f.Duration, err = configfile.ParseDuration(f.duration)
	if err != nil {
		return output, usageErrorf("--duration: %w", err)
	}
	f.Start, err = configfile.ParseTime(f.start, time.Now().UTC())
	if err != nil {
		return output, usageErrorf("--start: %w", err)
	}
	if isStdout(f.outputPath) {
		if err := requireFilePaths("--truth and --inventory", f.truthPath, f.inventoryPath); err != nil {
			return output, err
		}
	}
	return output, checkOutputs(nil, f.outputPath, f.truthPath, f.inventoryPath)
}

// writeJSONLines writes each of values as one line of JSON.
func writeJSONLines[T any](w io.Writer, values []T) error {
	encoder := json.NewEncoder(w)
	for i := range values {
		if err := encoder.Encode(&values[i]); err != nil {
			return err
		}
	}
	return nil
}
