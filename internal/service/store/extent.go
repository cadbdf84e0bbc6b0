package store

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// GetExtent returns the encoded traffic that [Tx.PutExtent] stored for an incident, or nil.
func (r Reader) GetExtent(ctx context.Context, id string) (traffic []byte, err error) {
	err = r.queryRow(ctx, `SELECT extent FROM incidents LEFT JOIN extents USING (n) WHERE n = `+incidentRowQuery, []any{id}, &traffic)
	return traffic, err
}

// PutExtent replaces the encoded traffic that suppressions are matched against, and adds
// addresses to those by which [Query.Host] finds the incident. If isComplete is set, it also
// removes all other addresses.
func (tx *Tx) PutExtent(id string, traffic []byte, addresses []flow.Addr, isComplete bool) {
	var rowID int64
	if !tx.recordError(tx.queryRow(tx.ctx, `SELECT `+incidentRowQuery, []any{id}, &rowID)) {
		return
	}
	tx.exec(`REPLACE INTO extents VALUES (?, ?)`, rowID, traffic)

	// Only the difference is written, since an ongoing incident is stored after every pass.
	missingSet := make(map[flow.Addr]bool, len(addresses))
	for _, address := range addresses {
		missingSet[address] = true
	}
	indexed, err := queryRows(tx.ctx, tx.Reader, func(key *[]byte) []any { return []any{key} },
		`SELECT address FROM parties WHERE n = ?`, rowID)
	tx.recordError(err)
	for _, key := range indexed {
		var address flow.Addr
		copy(address[:], key)
		if isComplete && !missingSet[address] {
			tx.exec(`DELETE FROM parties WHERE address = ? AND n = ?`, key, rowID)
		}
		delete(missingSet, address)
	}
	tx.indexAddresses(rowID, slices.SortedFunc(maps.Keys(missingSet), flow.Addr.Compare))
}

func (tx *Tx) indexAddresses(rowID int64, addresses []flow.Addr) {
	const rowsPerStatement = 100
	for chunk := range slices.Chunk(addresses, rowsPerStatement) {
		var args []any
		for i := range chunk {
			args = append(args, chunk[i][:], rowID)
		}
		tx.exec(`INSERT OR IGNORE INTO parties VALUES (?, ?)`+strings.Repeat(`, (?, ?)`, len(chunk)-1), args...)
	}
}
