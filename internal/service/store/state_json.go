package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/flowsieve/flowsieve/internal/base/schema"
)

// ErrInvalid marks a request that was rejected for its content. The message
// that wraps it is written for the user.
var ErrInvalid = errors.New("invalid request")

// LoadJSON decodes the state stored under key into value. If the key is
// absent, value is left unchanged.
func (r Reader) LoadJSON[T any](ctx context.Context, key string, value *T) error {
	data, err := r.GetState(ctx, key)
	if err != nil || data == nil {
		return err
	}
	if err := schema.DecodeJSON(data, value); err != nil {
		return fmt.Errorf("decoding stored state %q: %w", key, err)
	}
	return nil
}

// SaveJSON stores value as JSON under key.
func (tx *Tx) SaveJSON[T any](key string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encoding state %q: %w", key, err)
	}
	tx.SetState(key, data)
	return nil
}
