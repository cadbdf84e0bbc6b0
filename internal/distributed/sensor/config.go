package sensor

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// activeConfig is a decoded protocol.SensorConfig. A micro-batch uses the one that is current when it
// is digested, so a model change skips no flow.
type activeConfig struct {
	id string
	pipeline.DigestOptions
}

// getDigestOptions returns the options of the current configuration, with the current lists and rules.
func (s *Sensor) getDigestOptions() pipeline.DigestOptions {
	options := s.config.Load().DigestOptions
	options.Inventory = s.Inventory
	options.Signatures = s.Signatures.Current()
	return options
}

// reloadFiles polls the watched files, and returns their errors. After one, the previous version stays in use.
func (s *Sensor) reloadFiles() (err error) {
	for _, watcher := range s.Watchers {
		if hasChanged, loadErr := watcher.Poll(); hasChanged && loadErr == nil {
			s.Log.Info("reloaded", "files", watcher.Paths())
		}
		err = errors.Join(err, watcher.Err())
	}
	return err
}

// loadConfig decodes body, and activates its lists and rules.
func (s *Sensor) loadConfig(body []byte) (*activeConfig, error) {
	receivedConfig, err := protocol.Decode[protocol.SensorConfig](body)
	if err != nil {
		return nil, err
	}
	config := &activeConfig{id: protocol.ComputeConfigID(body)}
	config.Home = flow.NewHomeNetworks(receivedConfig.Home)
	if len(receivedConfig.Model) > 0 {
		config.ModelHash = receivedConfig.ModelHash
		config.Model, err = model.Read(bytes.NewReader(receivedConfig.Model), methods.All())
		if err != nil {
			return nil, fmt.Errorf("decoding the coordinator's model: %w", err)
		}
	}
	// A rule that only a newer coordinator understands must not stop the sensor.
	s.recordOutcome("lists and rules", s.Signatures.SetShared(receivedConfig.Signatures, s.Now().UTC()))
	return config, nil
}

// loadStoredConfig activates the configuration of the previous run, if there is one.
func (s *Sensor) loadStoredConfig(ctx context.Context) error {
	body, err := s.loadState(ctx, configKey, "the configuration is fetched again")
	if body == nil {
		return err
	}
	config, err := s.loadConfig(body)
	s.config.Store(config)
	return err
}

// refreshConfig fetches the coordinator's configuration, and activates and stores it if it has
// changed.
func (s *Sensor) refreshConfig(ctx context.Context) error {
	var currentID string
	if config := s.config.Load(); config != nil {
		currentID = config.id
	}
	id, body, err := s.link.FetchConfig(ctx, currentID)
	s.connected.Store(err == nil)
	if err != nil || id == currentID {
		return err
	}
	config, err := s.loadConfig(body)
	if err != nil {
		return err
	}
	s.config.Store(config)
	if config.Model == nil {
		s.Log.Info("the coordinator has no model yet, so flows are not scored")
	} else {
		s.Log.Info("using the coordinator's model", "hash", config.ModelHash)
	}
	return s.store.Update(ctx, func(tx *store.Tx) error {
		tx.SetState(configKey, body)
		return nil
	})
}
