package server

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// The bounds of a snapshotCache. The least recently used snapshots are evicted.
const (
	maxSnapshotCount = 1024
	maxSnapshotRows  = 1 << 21
)

var errExpiredCursor = badRequestError{errors.New("cursor: expired or invalid; request the first page again")}

// listSnapshot is the result of an incident query when its first page was requested. Later pages
// come from it, because an ongoing incident moves in every sort order.
type listSnapshot struct {
	// id is a hash of rows, so clients that poll an unchanged list share one snapshot.
	id   string
	rows []int64
}

func newListSnapshot(rows []int64) listSnapshot {
	encodedBytes, _ := binary.Append(nil, binary.LittleEndian, rows) // fails only for types without a fixed size
	return listSnapshot{strconv.FormatUint(xxh3.Hash(encodedBytes), 16), rows}
}

func (l listSnapshot) formatCursor(offset int) string { return fmt.Sprintf("%s.%d", l.id, offset) }

// snapshotCache holds the snapshots for which a cursor was issued. It is safe for concurrent use.
type snapshotCache struct {
	mu sync.Mutex
	// snapshots has the most recently used last.
	snapshots []listSnapshot
}

func (c *snapshotCache) put(snapshot listSnapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.snapshots = slices.DeleteFunc(c.snapshots, func(cachedSnapshot listSnapshot) bool { return cachedSnapshot.id == snapshot.id })
	rowCount := len(snapshot.rows)
	for _, cachedSnapshot := range c.snapshots {
		rowCount += len(cachedSnapshot.rows)
	}
	for len(c.snapshots) >= maxSnapshotCount || len(c.snapshots) > 0 && rowCount > maxSnapshotRows {
		rowCount -= len(c.snapshots[0].rows)
		c.snapshots = slices.Delete(c.snapshots, 0, 1)
	}
	c.snapshots = append(c.snapshots, snapshot)
}

func (c *snapshotCache) get(id string) (listSnapshot, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	index := slices.IndexFunc(c.snapshots, func(cachedSnapshot listSnapshot) bool { return cachedSnapshot.id == id })
	if index < 0 {
		return listSnapshot{}, false
	}
	return c.snapshots[index], true
}

// resolveCursor returns the snapshot and the offset that cursor names or, if it is empty, those of query.
func (s *Server) resolveCursor(ctx context.Context, cursor string, query store.Query) (listSnapshot, int, error) {
	if cursor == "" {
		rows, err := s.Service.ListIncidentRows(ctx, query)
		return newListSnapshot(rows), query.Offset, err
	}
	id, offsetText, _ := strings.Cut(cursor, ".")
	offset, err := strconv.Atoi(offsetText)
	snapshot, isFound := s.snapshots.get(id)
	if err != nil || offset < 0 || !isFound {
		return listSnapshot{}, 0, errExpiredCursor
	}
	return snapshot, offset, nil
}
