package coordinator

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/flowsieve/flowsieve/internal/distributed/protocol"
	"github.com/flowsieve/flowsieve/internal/input/stream"
)

// After a lease has expired, two sensors can finish one work item and both store its flows. Each
// then sends a claim. The first claim stands, and searches omit the copy of any later one. The
// sensor whose result was applied cannot simply be the owner: it may fail before it stores the flows.

const (
	// unclaimedKeyPrefix precedes the ID of a completed item that no history is known to have.
	unclaimedKeyPrefix = "bus/unclaimed/"
	// duplicateKeyPrefix precedes ITEM/SENSOR. The value is the hashes of the item's files.
	duplicateKeyPrefix = "bus/duplicate/"
	// maxDuplicateFiles keeps a search request within the size of one NATS message.
	maxDuplicateFiles = 50_000
)

// claimTable mirrors the checkpoints of claims. It is safe for concurrent use.
type claimTable struct {
	mu          sync.Mutex
	checkpoints stream.Checkpoints
}

func loadClaimTable(positions stream.Checkpoints) *claimTable {
	table := &claimTable{checkpoints: make(stream.Checkpoints)}
	for key, value := range positions {
		table.applyUpdates([]stream.CheckpointUpdate{{Key: key, Value: value}})
	}
	return table
}

// applyUpdates records those of updates that concern claims, once they are stored.
func (t *claimTable) applyUpdates(updates []stream.CheckpointUpdate) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, update := range updates {
		if update.Value == nil {
			delete(t.checkpoints, update.Key)
		} else if strings.HasPrefix(update.Key, unclaimedKeyPrefix) || strings.HasPrefix(update.Key, duplicateKeyPrefix) {
			t.checkpoints[update.Key] = update.Value
		}
	}
}

func awaitClaim(itemID string) stream.CheckpointUpdate {
	return stream.CheckpointUpdate{Key: unclaimedKeyPrefix + itemID, Value: []byte{1}}
}

// resolveClaim returns the update that accepts a sensor's claim, or that records its flows as a duplicate.
func (t *claimTable) resolveClaim(sensor string, claim *protocol.Claim) stream.CheckpointUpdate {
	t.mu.Lock()
	defer t.mu.Unlock()
	if key := unclaimedKeyPrefix + claim.ItemID; t.checkpoints[key] != nil {
		return stream.CheckpointUpdate{Key: key}
	}
	hashes, _ := binary.Append(nil, binary.BigEndian, claim.FileHashes) // integers have a fixed size
	return stream.CheckpointUpdate{Key: duplicateKeyPrefix + claim.ItemID + "/" + sensor, Value: hashes}
}

// ListDuplicateFiles returns the hashes of the files whose flows are in the history of both sensor and another.
func (c *Coordinator) ListDuplicateFiles(sensor string) (hashes []uint64) {
	c.claims.mu.Lock()
	defer c.claims.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(c.claims.checkpoints)) { // item IDs sort by age
		if !strings.HasPrefix(key, duplicateKeyPrefix) || !strings.HasSuffix(key, "/"+sensor) {
			continue
		}
		for hash := range slices.Chunk(c.claims.checkpoints[key], 8) {
			hashes = append(hashes, binary.BigEndian.Uint64(hash))
		}
	}
	return hashes[max(0, len(hashes)-maxDuplicateFiles):]
}
