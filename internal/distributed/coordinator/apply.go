package coordinator

import (
	"context"
	"errors"
	"fmt"

	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/live"
)

// applyMessage passes the digests in message to the service. It ignores a message that was
// already applied, and the result of a work item that is complete.
func (c *Coordinator) applyMessage(ctx context.Context, message *transport.Message) error {
	if !c.statuses.contains(message.Sensor) {
		// An external cluster keeps a removed sensor's account until it is reloaded.
		if err := c.reloadRegistry(); err != nil {
			return err
		}
		if !c.statuses.contains(message.Sensor) {
			c.Log.Warn("discarding a message from a removed sensor", "sensor", message.Sensor, "bytes", len(message.Body))
			return nil
		}
	}
	payload, err := protocol.Decode[protocol.Payload](message.Body)
	if err != nil {
		payload = &protocol.Payload{Problems: []string{"message rejected: " + err.Error()}}
	}
	state := c.sequences.getState(message.Sensor)
	var updates []stream.CheckpointUpdate
	switch {
	case payload.ItemID == "":
		isNew := state.advanceSequence(message, c.statuses.now())
		if !isNew {
			return nil
		}
		if payload.Claim != nil {
			updates = append(updates, c.claims.resolveClaim(message.Sensor, payload.Claim))
		}
	case c.pool.isPending(payload.ItemID):
		// An update without a value deletes the work item.
		updates = append(updates, stream.CheckpointUpdate{Key: itemKeyPrefix + payload.ItemID})
		if payload.HasClaim {
			updates = append(updates, awaitClaim(payload.ItemID))
		}
	default:
		return nil
	}
	for _, problem := range payload.Problems {
		c.Log.Warn("sensor skipped input", "sensor", message.Sensor, "error", problem)
		state.recordError(problem, c.statuses.now())
	}
	err = c.Service.Apply(ctx, payload.Digests, append(updates, state.encodeCheckpoint(message.Sensor)))
	if errors.Is(err, live.ErrInvalid) {
		c.Log.Warn("rejecting an invalid message", "sensor", message.Sensor, "error", err)
		state.recordError("message rejected: "+err.Error(), c.statuses.now())
		err = c.Service.Apply(ctx, nil, append(updates, state.encodeCheckpoint(message.Sensor)))
	}
	if err != nil {
		return fmt.Errorf("storing a message: %w", err)
	}
	c.sequences.setState(message.Sensor, state)
	c.claims.applyUpdates(updates)
	if payload.ItemID != "" {
		c.pool.completeItem(payload.ItemID)
	}
	return nil
}

// recordRejection stores cause as the sensor's last error.
func (c *Coordinator) recordRejection(ctx context.Context, sensor string, cause error) error {
	if !c.statuses.contains(sensor) {
		return nil
	}
	state := c.sequences.getState(sensor)
	state.recordError("message rejected: "+cause.Error(), c.statuses.now())
	if err := c.Service.Apply(ctx, nil, []stream.CheckpointUpdate{state.encodeCheckpoint(sensor)}); err != nil {
		return err
	}
	c.sequences.setState(sensor, state)
	return nil
}
