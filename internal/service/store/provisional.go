package store

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// DigestPart describes one provisional digest of a window.
type DigestPart struct {
	ID int64
	// Records are the window's records that it covers, and RecordBytes is their size.
	Records     RecordRange
	RecordBytes int64
}

// ListDigestParts returns the provisional digests of a window, in the order of their records.
func (r Reader) ListDigestParts(ctx context.Context, window flow.Window) ([]DigestPart, error) {
	return queryRows(ctx, r, func(part *DigestPart) []any {
		return []any{&part.ID, &part.Records.After, &part.Records.Last, &part.RecordBytes}
	}, `SELECT id, after_record_id, last_record_id,
		(SELECT coalesce(sum(size), 0) FROM records WHERE hour = d.hour AND id > after_record_id AND id <= last_record_id)
		FROM digests AS d WHERE hour = ? AND draft ORDER BY last_record_id`, window)
}

// ReplaceDigestParts replaces provisional digests of a window with one that covers records. It
// returns [ErrNotFound] if one of replacedParts is no longer provisional.
func (tx *Tx) ReplaceDigestParts(window flow.Window, replacedParts []DigestPart, records RecordRange, data []byte) error {
	for _, part := range replacedParts {
		if err := tx.queryRow(tx.ctx, `DELETE FROM digests WHERE id = ? AND draft RETURNING id`, []any{part.ID}, &part.ID); err != nil {
			return err
		}
	}
	tx.exec(`INSERT INTO digests VALUES (NULL, ?, 1, ?, ?, ?, ?, ?)`, window, len(data), data, computeChecksum(data), records.After, records.Last)
	return nil
}

// MarkDigested records that a new provisional digest of a window covers records. It assigns the
// segments that the transaction has added to that digest.
func (tx *Tx) MarkDigested(window flow.Window, records RecordRange) {
	tx.exec(`UPDATE segments SET last_record_id = ? WHERE hour = ? AND provisional AND last_record_id IS NULL`, records.Last, window)
	tx.exec(`UPDATE hours SET digested = max(digested, ?1), rebuilt = iif(?2 = 0, ?1, rebuilt), revision = revision + 1 WHERE hour = ?3`,
		records.Last, records.After, window)
}

// GetLastDigestedID returns [Hour.LastDigestedID], or [ErrNotFound].
func (r Reader) GetLastDigestedID(ctx context.Context, window flow.Window) (id int64, err error) {
	err = r.queryRow(ctx, `SELECT digested FROM hours WHERE hour = ?`, []any{window}, &id)
	return id, err
}
