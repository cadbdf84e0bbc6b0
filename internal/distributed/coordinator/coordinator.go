// Package coordinator connects serve to its sensors. It applies each sensor message exactly
// once, publishes the model and the pool's work items, and tracks each sensor's status.
//
// Its persistent state is stored as checkpoint updates, in the same transaction as the message
// that changed it. A message is purged from the broker only after that transaction is synced.
package coordinator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// Service is the part of the detection service that a Coordinator uses.
type Service interface {
	// Apply stores encoded digests, which may be nil, and updates atomically. They are durable once
	// Sync has returned.
	Apply(ctx context.Context, message []byte, updates []stream.CheckpointUpdate) error
	Sync(ctx context.Context) error
	ListPositions(ctx context.Context) (map[string][]byte, error)
	// Model returns the file and hash of the active model, or zero values.
	Model() (file []byte, hash string)
	Notify(ctx context.Context, event notify.Event) error
}

// Options holds the dependencies of a Coordinator.
type Options struct {
	// DataDirectory is the value of serve's --data flag.
	DataDirectory string
	Service       Service
	Home          flow.HomeNetworks
	// Signatures, if set, is published to the sensors.
	Signatures *signature.Library
	// Pool lists the files in Settings.PoolSources. It is nil without a pool.
	Pool *stream.Set
	Log  *slog.Logger
}

const (
	// pollInterval is the delay between reads of an empty message stream. maintenanceInterval is the
	// delay between checks of the registry and the model, and between acknowledgements to the
	// broker.
	pollInterval        = 100 * time.Millisecond
	maintenanceInterval = 500 * time.Millisecond
)

// Coordinator serves the sensors of one serve process.
type Coordinator struct {
	Options
	settings    Settings
	registry    *transport.SensorRegistry
	broker      *transport.Broker // nil with an external cluster
	client      *transport.CoordinatorClient
	reloadMutex sync.Mutex

	sequences *sequenceTracker
	pool      *workPool
	claims    *claimTable
	statuses  *statusTable
	// brokerError is the current broker failure, or nil.
	brokerError atomic.Pointer[string]
}

// Open starts the embedded broker, or starts connecting to an external cluster.
func Open(ctx context.Context, settings Settings, options Options) (*Coordinator, error) {
	coordinator := &Coordinator{Options: options, settings: settings.WithDefaults()}
	if err := coordinator.initialize(ctx); err != nil {
		coordinator.Close()
		return nil, err
	}
	return coordinator, nil
}

func (c *Coordinator) initialize(ctx context.Context) error {
	positions, err := c.Service.ListPositions(ctx)
	if err != nil {
		return err
	}
	c.sequences, err = loadSequenceTracker(positions)
	if err != nil {
		return err
	}
	c.pool = loadWorkPool(positions)
	c.claims = loadClaimTable(positions)
	c.registry, err = transport.OpenSensorRegistry(c.DataDirectory)
	if err != nil {
		return err
	}
	endpoint := transport.Endpoint{URLs: c.settings.URL, CAFile: c.settings.CAFile}
	if c.settings.ListenAddress != "" {
		c.broker, err = transport.StartBroker(c.settings.ListenAddress, c.registry, c.Log)
		if err != nil {
			return fmt.Errorf("--nats-listen: %w", err)
		}
		endpoint = c.broker.Endpoint()
		c.Log.Info("listening for sensors", "nats", c.broker.Address())
	}
	c.statuses = newStatusTable(c.settings.IdleTimeout, time.Now)
	if err := c.reloadRegistry(); err != nil {
		return err
	}
	c.client, err = transport.OpenCoordinatorClient(endpoint, c.registry.CoordinatorCredentials(), c.statuses.recordStatus)
	return err
}

// Close disconnects, and stops the embedded broker.
func (c *Coordinator) Close() {
	if c.client != nil {
		c.client.Close()
	}
	if c.broker != nil {
		c.broker.Close()
	}
}

// Run serves sensors until ctx is canceled. It retries after any broker failure.
func (c *Coordinator) Run(ctx context.Context) error {
	group, groupContext := errgroup.WithContext(ctx)
	group.Go(func() error {
		for isActive := true; isActive; isActive = wait.Sleep(groupContext, maintenanceInterval) {
			c.setBrokerError(c.runSession(groupContext))
		}
		return nil
	})
	group.Go(func() error { c.monitorSensors(groupContext); return nil })
	if c.Pool != nil {
		group.Go(func() error { return c.discoverFiles(groupContext) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (c *Coordinator) setBrokerError(err error) {
	switch previous := c.brokerError.Load(); {
	case errors.Is(err, context.Canceled):
	case err == nil && previous != nil:
		c.brokerError.Store(nil)
		c.Log.Info("broker is available again")
	case err != nil && (previous == nil || *previous != err.Error()):
		c.brokerError.Store(new(err.Error()))
		c.Log.Warn("broker session failed; retrying", "error", err)
	}
}

// runSession opens a broker session and processes messages until an error occurs.
func (c *Coordinator) runSession(ctx context.Context) error {
	session, err := c.client.OpenSession(ctx, transport.StreamOptions{
		ReplicaCount:  c.settings.ReplicaCount,
		MaxQueueBytes: c.settings.MaxQueueBytes,
		LeaseDuration: c.settings.LeaseDuration,
	})
	if err != nil {
		return err
	}
	c.pool.resetPublishTimes()
	var publishedHash *string
	var publishedSet *signature.Set
	for {
		set := c.Signatures.Current()
		if file, hash := c.Service.Model(); publishedHash == nil || *publishedHash != hash || set != publishedSet {
			if err := c.publishConfig(ctx, session, file, hash, set); err != nil {
				return err
			}
			publishedSet = set
			publishedHash = &hash
		}
		isDrained, err := c.receiveMessages(ctx, session, time.Now().Add(maintenanceInterval))
		if err != nil {
			return err
		}
		if err := c.pool.publishItems(ctx, session, isDrained); err != nil {
			return err
		}
		c.setBrokerError(nil)
	}
}

// publishConfig publishes the model without its baseline, which would disclose every sensor's
// hosts to the others.
func (c *Coordinator) publishConfig(ctx context.Context, session *transport.Session, file []byte, hash string, set *signature.Set) error {
	config := &protocol.SensorConfig{ModelHash: hash, Home: c.Home.Networks()}
	if set != nil {
		config.Signatures = set.Files
	}
	if file != nil {
		activeModel, err := model.Read(bytes.NewReader(file), methods.All())
		if err != nil {
			return err
		}
		activeModel.History = nil
		config.Model, err = activeModel.Encode()
		if err != nil {
			return err
		}
	}
	body := protocol.Encode(config)
	return session.PublishConfig(ctx, protocol.ComputeConfigID(body), body)
}

// receiveMessages applies messages until deadline, then syncs and acknowledges them. It reports
// whether the stream was empty at the last read.
func (c *Coordinator) receiveMessages(
	ctx context.Context,
	session *transport.Session,
	deadline time.Time,
) (isDrained bool, err error) {
	for time.Now().Before(deadline) {
		message, err := session.Receive(ctx)
		isDrained = message == nil && err == nil
		if rejection, ok := errors.AsType[*transport.InvalidMessageError](err); ok {
			err = c.recordRejection(ctx, rejection.Sensor, rejection.Cause)
		} else if message != nil {
			err = c.applyMessage(ctx, message)
		} else if isDrained && !wait.Sleep(ctx, pollInterval) {
			err = ctx.Err()
		}
		if err != nil {
			return false, err
		}
	}
	if !session.HasUnacknowledged() {
		return isDrained, nil
	}
	if err := c.Service.Sync(ctx); err != nil {
		return false, err
	}
	return isDrained, session.Acknowledge(ctx)
}

// monitorSensors periodically reloads the registry and sends silence events.
func (c *Coordinator) monitorSensors(ctx context.Context) {
	var wasFailing bool
	for wait.Sleep(ctx, maintenanceInterval) {
		err := c.reloadRegistry()
		if err != nil && !wasFailing {
			c.Log.Warn("cannot reload the sensor registry", "error", err)
		}
		wasFailing = err != nil
		for _, event := range c.statuses.collectSilenceEvents() {
			c.Log.Warn("no data within the idle timeout", "type", event.Type, "name", event.Name)
			if err := c.Service.Notify(ctx, event); err != nil {
				c.Log.Warn("cannot store the notification", "error", err)
			}
		}
	}
}

func (c *Coordinator) reloadRegistry() error {
	c.reloadMutex.Lock()
	defer c.reloadMutex.Unlock()
	sensors, err := c.registry.ListSensors()
	if err != nil {
		return err
	}
	c.statuses.setSensors(sensors)
	if c.broker != nil {
		return c.broker.SetSensors(sensors)
	}
	return nil
}
