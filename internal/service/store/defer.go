package store

import (
	"context"
	"maps"
	"slices"
)

// Defer runs apply at the end of the transaction, which fails if apply does. It replaces an
// earlier function with the same key.
func (tx *Tx) Defer(key string, apply func(context.Context) error) {
	if tx.deferred == nil {
		tx.deferred = make(map[string]func(context.Context) error)
	}
	tx.deferred[key] = apply
}

func (tx *Tx) runDeferred() error {
	for _, key := range slices.Sorted(maps.Keys(tx.deferred)) {
		if tx.err == nil {
			tx.recordError(tx.deferred[key](tx.ctx))
		}
	}
	return tx.err
}
