package store

import (
	"context"
	"fmt"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// quarantineAlertDuration is how long a quarantined block is listed as a problem.
	quarantineAlertDuration = 24 * time.Hour
	// maxListedBlocks bounds the quarantined blocks that are listed as problems.
	maxListedBlocks = 10
)

// Quarantine moves a corrupt block to the table quarantine, and returns its
// description. consequence says what was lost, and losesFlows is set if that
// includes flows of the block's window.
func (tx *Tx) Quarantine(corrupt *CorruptError, consequence string, losesFlows bool, now time.Time) string {
	column := "data"
	switch corrupt.Kind {
	case StateBlock:
		column = "value"
	case ModelBlock:
		column = "file"
	}
	var window *flow.Window
	if losesFlows {
		window = &corrupt.Window
	}
	description := fmt.Sprintf("Quarantined %s, which is corrupt (%v): %s.", corrupt.Block, corrupt.Err, consequence)
	row := ` FROM ` + string(corrupt.Kind) + ` WHERE rowid = ?`
	tx.exec(`INSERT INTO quarantine SELECT NULL, ?, ?, ?, ?, `+column+row, toUnixNanos(now), string(corrupt.Kind), description, window, corrupt.ID)
	tx.exec(`DELETE`+row, corrupt.ID)
	switch {
	case corrupt.Kind == RecordsBlock:
		tx.exec(`UPDATE hours SET record_bytes = (SELECT coalesce(sum(size), 0) FROM records WHERE hour = ?1) WHERE hour = ?1`, corrupt.Window)
	case corrupt.IsProvisional:
		tx.exec(`UPDATE hours SET digested = 0, rebuilt = 0 WHERE hour = ?`, corrupt.Window)
	case corrupt.Kind == DigestBlock:
		tx.exec(`UPDATE hours SET revision = revision + 1 WHERE hour = ?`, corrupt.Window)
	}
	return description
}

// ListQuarantineProblems describes the latest blocks that were quarantined in the day before now.
func (r Reader) ListQuarantineProblems(ctx context.Context, now time.Time) ([]string, error) {
	return queryRows(ctx, r, func(description *string) []any { return []any{description} },
		`SELECT description FROM quarantine WHERE time > ? ORDER BY id DESC LIMIT ?`, toUnixNanos(now.Add(-quarantineAlertDuration)), maxListedBlocks)
}

// ListIncompleteWindows returns the windows that have lost flows to a quarantine since the given time.
func (r Reader) ListIncompleteWindows(ctx context.Context, since time.Time) ([]flow.Window, error) {
	return queryRows(ctx, r, func(window *flow.Window) []any { return []any{window} },
		`SELECT DISTINCT hour FROM quarantine WHERE hour IS NOT NULL AND time >= ? ORDER BY hour`, toUnixNanos(since))
}

// DeleteQuarantinedBefore deletes the blocks that were quarantined before a time, except those of stored hours.
func (tx *Tx) DeleteQuarantinedBefore(before time.Time) {
	tx.exec(`DELETE FROM quarantine WHERE time < ? AND NOT EXISTS (SELECT 1 FROM hours WHERE hour = quarantine.hour)`, toUnixNanos(before))
}
