package store

import (
	"context"
	"time"
)

// Traffic counts the flows that started in a period.
type Traffic struct {
	Start time.Time `json:"start"`
	Flows int64     `json:"flows"`
	Bytes int64     `json:"bytes"`
	// Flagged is the number of flows that the model flagged.
	Flagged int64 `json:"flagged"`
}

// ListTraffic returns, in order, the epoch-aligned periods of [from, to) that have flows. step
// must be a whole number of minutes.
func (r Reader) ListTraffic(ctx context.Context, from, to time.Time, step time.Duration) ([]Traffic, error) {
	return queryRows(ctx, r, func(traffic *Traffic) []any {
		return []any{timeColumn{&traffic.Start}, &traffic.Flows, &traffic.Bytes, &traffic.Flagged}
	},
		`SELECT start / ?1 * ?1 AS period, sum(flows), CAST(total(bytes) AS INTEGER), sum(flagged) FROM traffic
		WHERE start >= ?2 AND start < ?3 GROUP BY period`, max(time.Minute, step), toUnixNanos(from), toUnixNanos(to))
}

// PutTraffic replaces the per-minute counts of the hour that starts at hour.
func (tx *Tx) PutTraffic(hour time.Time, minutes []Traffic) {
	tx.exec(`DELETE FROM traffic WHERE start >= ? AND start < ?`, toUnixNanos(hour), toUnixNanos(hour.Add(time.Hour)))
	for _, traffic := range minutes {
		tx.exec(
			`REPLACE INTO traffic VALUES (?, ?, ?, ?)`,
			toUnixNanos(traffic.Start),
			traffic.Flows,
			traffic.Bytes,
			traffic.Flagged,
		)
	}
}
