package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/schema"
)

// Reader provides the read operations of a [Store] or a [Tx].
type Reader struct {
	db interface {
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
		QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	}
}

// queryRow scans the first row of query into destinations, or returns [ErrNotFound].
func (r Reader) queryRow(ctx context.Context, query string, args []any, destinations ...any) error {
	err := r.db.QueryRowContext(ctx, query, args...).Scan(destinations...)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// queryRows returns one value per row of query. columns returns a value's scan destinations.
func queryRows[T any](ctx context.Context, reader Reader, columns func(*T) []any, query string, args ...any) ([]T, error) {
	var values []T
	err := forEachRow(ctx, reader, columns, func(row *T) error {
		values = append(values, *row)
		return nil
	}, query, args...)
	return values, err
}

// forEachRow is the streaming form of [queryRows].
func forEachRow[T any](
	ctx context.Context,
	reader Reader,
	columns func(*T) []any,
	visit func(*T) error,
	query string,
	args ...any,
) error {
	rows, err := reader.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var row T
		if err := rows.Scan(columns(&row)...); err != nil {
			return err
		}
		if err := visit(&row); err != nil {
			return err
		}
	}
	return rows.Err()
}

// jsonColumn reads and writes target as a JSON text column.
type jsonColumn struct{ target any }

func (j jsonColumn) Value() (driver.Value, error) {
	text, err := json.Marshal(j.target)
	return string(text), err
}

func (j jsonColumn) Scan(column any) error {
	text, ok := column.(string)
	if !ok {
		return fmt.Errorf("corrupt JSON column: value has type %T, expected string", column)
	}
	return schema.DecodeJSON([]byte(text), j.target)
}

// toUnixNanos converts a time to its column value, saturating at the int64 limits. The zero time
// is 0.
func toUnixNanos(timestamp time.Time) int64 {
	const firstYear, lastYear = 1678, 2261 // the range of int64 nanoseconds
	switch {
	case timestamp.IsZero():
		return 0
	case timestamp.Year() < firstYear:
		return -1 << 63
	case timestamp.Year() > lastYear:
		return 1<<63 - 1
	}
	return timestamp.UnixNano()
}

// timeColumn reads a column written by [toUnixNanos].
type timeColumn struct{ target *time.Time }

func (t timeColumn) Scan(column any) error {
	*t.target = time.Time{}
	if nanoseconds, _ := column.(int64); nanoseconds != 0 {
		*t.target = time.Unix(0, nanoseconds).UTC()
	}
	return nil
}

// GetState returns the value of key, or nil if it is not set.
func (r Reader) GetState(ctx context.Context, key string) ([]byte, error) {
	blob, err := r.GetStateBlob(ctx, key)
	return blob.Data, err
}

// GetStateBlob is [Reader.GetState] for a caller that may report a [CorruptError] of its own.
func (r Reader) GetStateBlob(ctx context.Context, key string) (Blob, error) {
	blob := Blob{Block: Block{Kind: StateBlock, Key: key}}
	err := r.queryRow(ctx, `SELECT rowid, value, checksum FROM state WHERE key = ?`, []any{key}, &blob.ID, &blob.Data, &blob.checksum)
	if errors.Is(err, ErrNotFound) {
		return blob, nil
	}
	return blob, cmp.Or(err, verifyChecksums(blob))
}

// SetState stores a non-empty value under key.
func (tx *Tx) SetState(key string, value []byte) {
	tx.exec(`REPLACE INTO state VALUES (?, ?, ?)`, key, value, computeChecksum(value))
}

// DeleteState deletes the value of key.
func (tx *Tx) DeleteState(key string) { tx.exec(`DELETE FROM state WHERE key = ?`, key) }

// ListPositions returns the read positions of all inputs, by key.
func (r Reader) ListPositions(ctx context.Context) (map[string][]byte, error) {
	type position struct {
		key   string
		value []byte
	}
	positions := make(map[string][]byte)
	columns := func(entry *position) []any { return []any{&entry.key, &entry.value} }
	return positions, forEachRow(ctx, r, columns, func(entry *position) error {
		positions[entry.key] = append([]byte{}, entry.value...)
		return nil
	}, `SELECT key, value FROM positions`)
}

// SetPosition stores the position under key. A nil value deletes it.
func (tx *Tx) SetPosition(key string, value []byte) {
	if value == nil {
		tx.exec(`DELETE FROM positions WHERE key = ?`, key)
	} else {
		tx.exec(`REPLACE INTO positions VALUES (?, coalesce(?, x''))`, key, value)
	}
}
