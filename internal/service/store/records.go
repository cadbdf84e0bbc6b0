package store

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// RecordRange is the record IDs in (After, Last].
type RecordRange struct{ After, Last int64 }

// AllRecords contains every record ID.
var AllRecords = RecordRange{Last: math.MaxInt64}

// Records are the encoded records of one window.
type Records struct {
	Window flow.Window
	Data   []byte
	// NeedsStitching is set for unidirectional or partial records, and LastEnd is then their latest end.
	NeedsStitching bool
	LastEnd        int64
	// HasNames is set for DNS, TLS and HTTP records.
	HasNames bool
}

// The values of the column last_end for batches that need no stitching.
const (
	nameBatchEnd     = math.MinInt64
	completeBatchEnd = math.MinInt64 + 1
)

// AddRecords stores a batch of records.
func (tx *Tx) AddRecords(records Records, now time.Time) {
	lastEnd := int64(completeBatchEnd)
	switch {
	case records.HasNames:
		lastEnd = nameBatchEnd
	case records.NeedsStitching:
		lastEnd = max(lastEnd, records.LastEnd)
	}
	size := len(records.Data)
	id := tx.exec(`INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?)`, records.Window, size, records.Data, computeChecksum(records.Data), lastEnd)
	tx.exec(`INSERT INTO hours (hour, received, halves, last_name_id, record_bytes, touched) VALUES (?1, ?2, ?2 * ?3, ?2 * ?4, ?5, ?6)
		ON CONFLICT DO UPDATE SET received = ?2, halves = max(halves, ?2 * ?3), last_name_id = max(last_name_id, ?2 * ?4),
			record_bytes = record_bytes + ?5, touched = ?6`,
		records.Window, id, records.NeedsStitching, records.HasNames, size, toUnixNanos(now))
}

// ListRecordIDs returns the IDs of a window's batches in ids, in order.
func (r Reader) ListRecordIDs(ctx context.Context, window flow.Window, ids RecordRange) ([]int64, error) {
	return r.queryRecordIDs(ctx, window, ids, nameBatchEnd, math.MaxInt64)
}

// ListNameRecordIDs is [Reader.ListRecordIDs] for the batches that may have name records.
func (r Reader) ListNameRecordIDs(ctx context.Context, window flow.Window, ids RecordRange) ([]int64, error) {
	return r.queryRecordIDs(ctx, window, ids, nameBatchEnd, nameBatchEnd)
}

// ListStitchedRecordIDs is [Reader.ListRecordIDs] for the batches that may have a record that needs
// stitching and ends at or after minEnd.
func (r Reader) ListStitchedRecordIDs(ctx context.Context, window flow.Window, ids RecordRange, minEnd int64) ([]int64, error) {
	return r.queryRecordIDs(ctx, window, ids, max(minEnd, completeBatchEnd+1), math.MaxInt64)
}

func (r Reader) queryRecordIDs(ctx context.Context, window flow.Window, ids RecordRange, minEnd, maxEnd int64) ([]int64, error) {
	return queryRows(ctx, r, func(id *int64) []any { return []any{id} },
		`SELECT id FROM records WHERE hour = ? AND id > ? AND id <= ? AND (last_end IS NULL OR last_end BETWEEN ? AND ?) ORDER BY id`,
		window, ids.After, ids.Last, minEnd, maxEnd)
}

// GetRecords returns a batch of records, or [ErrNotFound].
func (r Reader) GetRecords(ctx context.Context, id int64) (Blob, error) {
	blobs, err := r.queryBlobs(ctx, `SELECT 'records', id, hour, 0, data, checksum FROM records WHERE id = ?`, id)
	if err != nil || len(blobs) == 0 {
		return Blob{}, cmp.Or(err, ErrNotFound)
	}
	return blobs[0], nil
}
