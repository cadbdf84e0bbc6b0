package store

import (
	"context"
	"time"
)

// OutboxEntry is a notification event queued for one destination.
type OutboxEntry struct {
	// Sequence increases in insertion order.
	Sequence int64
	// Event is the JSON encoding of the value passed to [Tx.EnqueueEvent].
	Event []byte
}

// EnqueueEvent adds event to the outbox once per destination. It must encode as a JSON object
// with a "time" member, which [Tx.DeleteOrphanedEvents] reads.
func (tx *Tx) EnqueueEvent(event any, destinations []string) {
	for _, destination := range destinations {
		tx.exec(`INSERT INTO outbox VALUES (NULL, ?, ?)`, destination, jsonColumn{event})
	}
}

// Pending returns up to limit of the destination's oldest entries, in order, and the total
// number queued for it.
func (s *Store) Pending(ctx context.Context, destination string, limit int) (entries []OutboxEntry, pendingCount int, err error) {
	columns := func(entry *OutboxEntry) []any { return []any{&entry.Sequence, &entry.Event} }
	entries, err = queryRows(ctx, s.Reader, columns,
		`SELECT sequence, event FROM outbox WHERE destination = ? ORDER BY sequence LIMIT ?`, destination, limit)
	if err != nil {
		return nil, 0, err
	}
	err = s.queryRow(ctx, `SELECT count(*) FROM outbox WHERE destination = ?`, []any{destination}, &pendingCount)
	return entries, pendingCount, err
}

// Delivered removes the destination's entries up to and including lastSequence.
func (s *Store) Delivered(ctx context.Context, destination string, lastSequence int64) error {
	return s.Update(ctx, func(tx *Tx) error {
		tx.exec(`DELETE FROM outbox WHERE destination = ? AND sequence <= ?`, destination, lastSequence)
		return nil
	})
}

// DeleteOrphanedEvents deletes the events older than before whose destination is not in
// destinations.
func (tx *Tx) DeleteOrphanedEvents(before time.Time, destinations []string) {
	tx.exec(`DELETE FROM outbox WHERE destination NOT IN (SELECT value FROM json_each(?)) AND unixepoch(event ->> 'time') < ?`,
		jsonColumn{append([]string{}, destinations...)}, before.Unix())
}
