package cli

import (
	"context"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/distributed/coordinator"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/web/server"
)

// coordinatorFlags holds the flags of serve that configure sensors and NATS.
type coordinatorFlags struct {
	coordinator.Settings
	queueSize string
}

func (f *coordinatorFlags) register(flags *pflag.FlagSet) {
	defaults := f.WithDefaults()
	flags.StringVar(&f.ListenAddress, "nats-listen", "",
		"run an embedded NATS server for sensors on this `address`, such as :4222")
	flags.StringVar(&f.URL, "nats", "", "comma-separated `URLs` of an external NATS cluster for sensors")
	flags.StringVar(&f.CAFile, "nats-ca", "", "PEM `file` of CA certificates for the cluster (default: the system's)")
	flags.IntVar(&f.ReplicaCount, "nats-replicas", 0, "keep `N` replicas of each stream (default 3, or 1 on a single server)")
	flags.StringVar(&f.queueSize, "nats-queue", humanize.IBytes(uint64(defaults.MaxQueueBytes)),
		"maximum `size` of the messages queued in NATS")
	flags.StringArrayVar(&f.PoolSources, "pool", nil,
		"distribute the files under this `path`, a directory or a bucket URL, among sensors (repeatable)")
	flags.DurationVar(&f.LeaseDuration, "pool-lease", defaults.LeaseDuration,
		"reassign an unresponsive sensor's work after this `duration`")
	flags.DurationVar(&f.IdleTimeout, "sensor-silence", defaults.IdleTimeout,
		"report a sensor as stale after this `duration` without contact")
}

func (f *coordinatorFlags) validate(once bool) (err error) {
	if f.Enabled() && once {
		return usageErrorf("--once cannot be used with --nats-listen or --nats")
	}
	f.MaxQueueBytes, err = parseSize("--nats-queue", f.queueSize)
	if err != nil {
		return err
	}
	f.PoolSources, err = resolvePoolPaths(f.PoolSources)
	if err != nil {
		return wrapUsageError(err)
	}
	return wrapUsageError(f.Validate())
}

// openCoordinator opens the component of serve that receives data from sensors.
func (f *serveFlags) openCoordinator(
	ctx context.Context, term *terminal, service *live.Service, options live.Options,
) (*coordinator.Coordinator, error) {
	coordinatorOptions := coordinator.Options{DataDirectory: f.dataDir, Service: service, Home: options.Home, Log: options.Log}
	coordinatorOptions.Signatures = options.Signatures
	if streamSettings := f.streams.streamSettings; len(f.coordinator.PoolSources) > 0 {
		poolSettings := stream.Settings{
			Watch: f.coordinator.PoolSources, PollInterval: streamSettings.PollInterval,
			BucketPollInterval: streamSettings.BucketPollInterval, FileIdleTimeout: streamSettings.FileIdleTimeout,
			StaleTimeout: streamSettings.StaleTimeout,
		}
		var err error
		coordinatorOptions.Pool, err = f.streams.openStreams(term, poolSettings, options.Names, options.Log)
		if err != nil {
			return nil, err
		}
	}
	sensorCoordinator, err := coordinator.Open(ctx, f.coordinator.Settings, coordinatorOptions)
	if err == nil {
		service.AddHealthCheck(sensorCoordinator.Problems)
	}
	return sensorCoordinator, err
}

// newSensorLister returns a function that lists the sensors of coord for the console, the API
// and the metrics.
func newSensorLister(sensorCoordinator *coordinator.Coordinator) func() []server.Sensor {
	return func() (sensors []server.Sensor) {
		for _, status := range sensorCoordinator.Sensors() {
			sensors = append(sensors, server.Sensor{
				Name: status.Name, Version: status.Version, Model: status.ModelHash, ModelCurrent: status.ModelCurrent,
				LastContact: status.LastContact.UTC(), Stale: status.Silent, RecordsPerSecond: status.Rate, Lag: status.Lag,
				RecordCount: status.Records, DroppedCount: status.Dropped, BytesSent: status.BytesSent,
				SpooledBytes: status.SpoolBytes,
				Error:        strings.Join(status.Problems, "; "), Inputs: status.Feeds,
			})
		}
		return sensors
	}
}
