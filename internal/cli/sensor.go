package cli

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/reload"
	"github.com/flowsieve/flowsieve/internal/distributed/sensor"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

type sensorFlags struct {
	streamFlags
	signatures                          signatureFlags
	network                             networkFlags
	endpoint                            transport.Endpoint
	credentialsPath, dataDir, spoolSize string
	historyRetention, maxDisk           string
	pools                               []string
	interval                            time.Duration
}

func newSensorCommand(term *terminal) *cobra.Command {
	var flagValues sensorFlags
	command := &cobra.Command{
		Use:   "sensor",
		Short: "Score flows near their source, and send digests to a coordinator",
		Long: "A sensor reads streaming inputs, scores them with the coordinator's model, and sends digests\n" +
			"through NATS. The coordinator is a serve process with --nats-listen or --nats.",
		Example: "  flowsieve serve --nats-listen :4222      # at the centre\n" +
			"  flowsieve sensor add edge-1              # at the centre: writes edge-1.creds\n" +
			"  flowsieve sensor --nats nats://centre:4222 --credentials edge-1.creds --watch /var/log/zeek/",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return flagValues.runSensor(command.Context(), term) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&flagValues.endpoint.URLs, "nats", "", "NATS server `URL`, or the comma-separated URLs of a cluster")
	flags.StringVar(&flagValues.credentialsPath, "credentials", os.Getenv("FLOWSIEVE_CREDENTIALS"),
		"credentials `file` from 'flowsieve sensor add'; also $FLOWSIEVE_CREDENTIALS")
	flags.StringVar(&flagValues.endpoint.CAFile, "nats-ca", "",
		"PEM `file` of CA certificates for the cluster (default: the system's)")
	flags.StringVar(&flagValues.dataDir, "data", defaultDataDir, "`directory` for the spool, the flow history and the input checkpoints")
	flags.StringArrayVar(&flagValues.pools, "pool", nil,
		"read files from this `path`, the coordinator's --pool, together with other sensors (repeatable)")
	flags.DurationVar(&flagValues.interval, "interval", sensor.DefaultInterval,
		"minimum `duration` between messages; a longer one sends fewer bytes")
	flags.StringVar(&flagValues.spoolSize, "spool", humanize.IBytes(sensor.DefaultMaxSpoolBytes),
		"maximum `size` of unsent messages on disk while the coordinator is unreachable")
	flagValues.signatures.register(flags)
	flagValues.network.registerFiles(flags)
	registerHistoryFlag(flags, &flagValues.historyRetention)
	flags.StringVar(&flagValues.maxDisk, "max-disk", humanize.IBytes(sensor.DefaultMaxHistoryBytes), "maximum `size` of the flow history")
	flagValues.register(flags)
	command.AddCommand(newRegistryCommands(term)...)
	return command
}

func (f *sensorFlags) buildOptions(settings stream.Settings) (options sensor.Options, err error) {
	switch {
	case f.endpoint.URLs == "":
		return options, errors.New("--nats is required: the URL of the coordinator's NATS server")
	case f.credentialsPath == "":
		return options, errors.New("--credentials is required: create the file on the coordinator with 'flowsieve sensor add NAME'")
	case settings.IsEmpty() && f.pools == nil:
		return options, errors.New("an input is required: --watch, --netflow, --interface or --pool")
	case settings.Once && f.pools != nil:
		return options, errors.New("--once cannot be used with --pool")
	case f.interval <= 0:
		return options, errors.New("--interval must be positive")
	}
	options = sensor.Options{Interval: f.interval, Version: getVersion(), Names: new(flow.Names)}
	options.MaxSpoolBytes, err = parseSize("--spool", f.spoolSize)
	if err != nil {
		return options, err
	}
	options.MaxHistoryBytes, err = parseSize("--max-disk", f.maxDisk)
	if err != nil {
		return options, err
	}
	options.HistoryRetention, err = parsePositiveDuration("--history", f.historyRetention)
	if err != nil {
		return options, err
	}
	options.Pools, err = resolvePoolPaths(f.pools)
	return options, errors.Join(err, f.endpoint.Validate())
}

func parseSize(flag, text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64 {
		return 0, usageErrorf("%s: %q is not a size such as 500MB or 10GiB", flag, text)
	}
	return int64(size), nil
}

// resolvePoolPaths makes directory paths absolute, so that the coordinator and its sensors use
// identical names.
func resolvePoolPaths(paths []string) (pools []string, err error) {
	for _, path := range paths {
		if path == "-" {
			return nil, errors.New("--pool must be a directory or a bucket URL, not standard input")
		}
		if !strings.Contains(path, "://") {
			path, err = filepath.Abs(path)
			if err != nil {
				return nil, err
			}
		}
		pools = append(pools, path)
	}
	return pools, nil
}

// loadWatchedFiles loads the lists, the rules and the inventory into options, with the watchers that reload them.
func (f *sensorFlags) loadWatchedFiles(term *terminal, options *sensor.Options) error {
	library, signatureWatcher, err := f.signatures.loadLibrary(term)
	if err != nil {
		return err
	}
	reloadInventory := func() error { return options.Inventory.Reload(f.network.inventories...) }
	options.Watchers = []*reload.Watcher{signatureWatcher, reload.NewWatcher(f.network.inventories, reloadInventory)}
	options.Signatures = library
	network, err := f.network.loadNetwork(term)
	options.Inventory = network.Inventory
	return err
}

func (f *sensorFlags) runSensor(ctx context.Context, term *terminal) error {
	settings := f.streamSettings
	options, err := f.buildOptions(settings)
	if err != nil {
		return wrapUsageError(err)
	}
	input, err := f.buildInput(term, nil)
	if err != nil {
		return err
	}
	credentials, err := transport.ReadCredentials(f.credentialsPath)
	if err != nil {
		return err
	}
	if f.pools != nil && !credentials.InPool {
		return usageErrorf("sensor %s has no pool permission: register it with 'flowsieve sensor add --pool'", credentials.Name)
	}
	if err := f.loadWatchedFiles(term, &options); err != nil {
		return err
	}
	options.ReadOptions = input.Options
	options.Log = slog.New(slog.NewTextHandler(term.stderr, nil)).With("sensor", credentials.Name)
	// A subdirectory for each sensor allows sharing --data with a coordinator and other sensors.
	sensorDirectory := filepath.Join(f.dataDir, sensorDirectoryPrefix+credentials.Name)
	settings.FingerprintDirectory = filepath.Join(sensorDirectory, fingerprintDirectoryName)
	if !settings.IsEmpty() {
		options.Feeds, err = f.openStreams(term, settings, options.Names, options.Log)
		if err != nil {
			return err
		}
		defer options.Feeds.Close()
	}
	database, err := store.Open(ctx, sensorDirectory)
	if err != nil {
		return err
	}
	defer database.Close()
	link, err := transport.OpenSensorClient(f.endpoint, credentials)
	if err != nil {
		return err
	}
	defer link.Close()
	options.Once = settings.Once
	runner, err := sensor.New(ctx, database, link, options)
	if err != nil {
		return err
	}
	if err := runner.Run(ctx); err != nil || !settings.Once {
		return err
	}
	return ctx.Err()
}
