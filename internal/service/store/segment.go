package store

import (
	"context"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Segment describes one file of the flow history. All its flows start on one day in UTC.
type Segment struct {
	ID int64
	// IsProvisional is set if it holds flows of a provisional digest, and is replaced with that digest.
	IsProvisional bool
	// FirstStart and LastStart bound the start times of its flows, in Unix nanoseconds.
	FirstStart, LastStart int64
	FlowCount, Bytes      int64
	// StoreTime is the wall-clock time at which the last of its flows was stored.
	StoreTime time.Time
}

// ListSegments returns all segments, earliest first.
func (r Reader) ListSegments(ctx context.Context) ([]Segment, error) {
	return r.querySegments(ctx, `ORDER BY first_start, id`)
}

// ListProvisionalSegments returns the segments that hold the flows of a window's provisional digests of records.
func (r Reader) ListProvisionalSegments(ctx context.Context, window flow.Window, records RecordRange) ([]Segment, error) {
	return r.querySegments(ctx, `WHERE hour = ?1 AND provisional AND (?2 = 0 OR last_record_id > ?2) AND coalesce(last_record_id, 0) <= ?3`,
		window, records.After, records.Last)
}

func (r Reader) querySegments(ctx context.Context, clauses string, args ...any) ([]Segment, error) {
	return queryRows(ctx, r, func(s *Segment) []any {
		return []any{&s.ID, &s.IsProvisional, &s.FirstStart, &s.LastStart, &s.FlowCount, &s.Bytes, timeColumn{&s.StoreTime}}
	}, `SELECT id, provisional, first_start, last_start, flows, size, stored FROM segments `+clauses, args...)
}

// SumSegments returns the time bounds, flow count and size of all segments together.
func (r Reader) SumSegments(ctx context.Context) (total Segment, err error) {
	err = r.queryRow(ctx, `SELECT coalesce(min(first_start), 0), coalesce(max(last_start), 0),
		coalesce(sum(flows), 0), coalesce(sum(size), 0) FROM segments`,
		nil, &total.FirstStart, &total.LastStart, &total.FlowCount, &total.Bytes)
	return total, err
}

// AddSegment lists a segment.
func (tx *Tx) AddSegment(s Segment) {
	tx.exec(`INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)`,
		s.ID, flow.WindowAt(s.FirstStart), s.IsProvisional, s.FirstStart, s.LastStart, s.FlowCount, s.Bytes, toUnixNanos(s.StoreTime))
}

// DeleteSegment removes a segment from the list, or returns [ErrNotFound].
func (tx *Tx) DeleteSegment(id int64) error {
	return tx.queryRow(tx.ctx, `DELETE FROM segments WHERE id = ? RETURNING id`, []any{id}, &id)
}
