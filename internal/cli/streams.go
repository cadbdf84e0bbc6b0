package cli

import (
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
)

// fingerprintDirectoryName is the directory of the record fingerprints, beside the store.
const fingerprintDirectoryName = "fingerprints"

// streamFlags holds the flags for the streaming inputs of serve and sensor.
type streamFlags struct {
	inputFlags
	streamSettings stream.Settings
	exporters      []string
}

func (f *streamFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.streamSettings.Watch, "watch", nil,
		"follow this `path`: a directory, a growing or rotated file, a bucket URL or - (repeatable)")
	flags.StringArrayVar(&f.streamSettings.Netflow, "netflow", nil,
		"receive NetFlow, IPFIX and sFlow on this UDP `address`, such as 10.0.0.5:2055 (repeatable)")
	flags.StringSliceVar(&f.exporters, "exporter", nil,
		"accept --netflow datagrams only from these `networks`, as ADDRESS or CIDR,...")
	flags.StringArrayVar(&f.streamSettings.Interfaces, "interface", nil,
		"capture packets on the Linux interface with this `name` (repeatable)")
	flags.BoolVar(&f.streamSettings.Once, "once", false, "read the current contents of --watch, then exit")
	defaults := stream.Settings{}.WithDefaults()
	flags.DurationVar(&f.streamSettings.PollInterval, "poll", defaults.PollInterval,
		"polling `interval` for files and directories")
	flags.DurationVar(&f.streamSettings.BucketPollInterval, "bucket-poll", defaults.BucketPollInterval,
		"polling `interval` for buckets")
	flags.DurationVar(&f.streamSettings.FileIdleTimeout, "settle", defaults.FileIdleTimeout,
		"treat a file as complete after this `duration` without a change")
	flags.DurationVar(&f.streamSettings.StaleTimeout, "silence", defaults.StaleTimeout,
		"report an input as stale after this `duration` without a record")
	f.inputFlags.register(flags)
}

// openStreams opens the inputs in settings, of which there may be none. Strings in the flows are
// interned in names.
func (f *streamFlags) openStreams(
	term *terminal, settings stream.Settings, names *flow.Names, log *slog.Logger,
) (*stream.Set, error) {
	input, err := f.buildInput(term, nil)
	if err != nil {
		return nil, err
	}
	if len(settings.Netflow) > 0 {
		settings.Exporters, err = parseNetworks("--exporter", f.exporters)
		if err != nil {
			return nil, err
		}
	}
	if err := settings.Validate(); err != nil {
		return nil, wrapUsageError(err)
	}
	input.Names = names
	settings.Logger = log
	settings.Since = f.since
	streams, err := stream.Open(settings, input.Options)
	if err != nil {
		return nil, err
	}
	for _, health := range streams.Health() {
		if health.Kind == stream.KindNetflow {
			log.Info("listening for NetFlow, IPFIX and sFlow", "address", health.Address)
		}
	}
	return streams, nil
}
