package stream

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/base/schema"
)

// A key consists of rootKeyPrefix, the version, the checkpoint set's name, the entry type and
// the entry's name.
const (
	rootKeyPrefix    = "feed/"
	versionKeyPrefix = rootKeyPrefix + "1/"

	cursorKeyPrefix = "cursor/"
	fileKeyPrefix   = "file/"
	watchKeyPrefix  = "watch/"
)

// orphanTTL is how long a cursor is kept after its last file has disappeared. The content may
// reappear: Zeek and logrotate compress a log some time after moving it.
const orphanTTL = 24 * time.Hour

// A checkpointSet holds the checkpoints of feeds that may read the same content: all local
// feeds, or one bucket. Each change queues an update for the next delivery, so a feed must hold
// the lock from a change until its delivery.
type checkpointSet struct {
	sync.Mutex
	prefix         string
	pendingUpdates []CheckpointUpdate

	files   map[string]fileState
	watches map[string]watchState
	cursors map[int64]*cursor
	lastID  int64
	// prefixIndex maps PrefixSize, then the first prefix hash, to cursor IDs.
	prefixIndex map[int64]map[uint64][]int64
}

// fileState is the stored state of one file name.
type fileState struct {
	// Version is the version of the file that has been read completely, if any.
	Version string `json:"stamp,omitempty"`
	// CursorIDs has one entry, or one per member of an archive.
	CursorIDs []int64 `json:"cursors,omitempty"`
	// ContentKey identifies the content of a file that was dispatched, if it is known.
	ContentKey string `json:"content,omitempty"`
	// DeletedAt is set in an entry that only retains the ContentKey of a deleted file, for orphanTTL.
	DeletedAt time.Time `json:"deleted,omitzero"`
}

// watchState is the stored state of one watched path or URL.
type watchState struct {
	// Since is the text of --since, and Start is the time that it first resolved to.
	Since string    `json:"since,omitempty"`
	Start time.Time `json:"start,omitzero"`
	// LowerBound is the time before which rotated files and dated prefixes are skipped.
	LowerBound time.Time `json:"floor,omitzero"`
	// NewestEventTime is the end time of the latest record, as of the last complete poll of a
	// bucket.
	NewestEventTime time.Time `json:"newest,omitzero"`
	// AuditedUntil is a modification time. The objects before LowerBound that were not modified after
	// it have been read.
	AuditedUntil time.Time `json:"audited,omitzero"`
}

func loadCheckpointSet(name string, checkpoints Checkpoints) (*checkpointSet, error) {
	set := &checkpointSet{
		prefix: versionKeyPrefix + strconv.Quote(name) + "/",
		files:  make(map[string]fileState), watches: make(map[string]watchState),
		cursors: make(map[int64]*cursor), prefixIndex: make(map[int64]map[uint64][]int64),
	}
	for key, value := range checkpoints {
		if strings.HasPrefix(key, rootKeyPrefix) && !strings.HasPrefix(key, versionKeyPrefix) {
			return nil, fmt.Errorf("checkpoint %s was stored by a later version of flowsieve", key)
		}
		if remainingText, hasPrefix := strings.CutPrefix(key, set.prefix); hasPrefix {
			if err := set.loadEntry(remainingText, value); err != nil {
				return nil, fmt.Errorf("corrupt checkpoint %s: %w", key, err)
			}
		}
	}
	return set, nil
}

func (l *checkpointSet) loadEntry(key string, value []byte) error {
	kind, name, _ := strings.Cut(key, "/")
	switch kind + "/" {
	case fileKeyPrefix:
		return decodeState(l.files, name, value)
	case watchKeyPrefix:
		return decodeState(l.watches, name, value)
	}
	entry := new(cursor)
	err := schema.DecodeJSON(value, entry)
	if err == nil {
		entry.ID, err = strconv.ParseInt(name, 10, 64)
	}
	if err == nil && (entry.PrefixSize <= 0 || len(entry.PrefixHashes) == 0 || entry.TailSize < 0 || entry.TailSize > tailSize) {
		err = strconv.ErrRange
	}
	if err == nil {
		l.indexCursor(entry)
	}
	return err
}

func decodeState[T any](states map[string]T, name string, value []byte) error {
	var state T
	err := schema.DecodeJSON(value, &state)
	states[name] = state
	return err
}

func (l *checkpointSet) queueUpdate(key string, state any) {
	l.pendingUpdates = append(l.pendingUpdates, encodeUpdate(l.prefix+key, state))
}

func encodeUpdate(key string, state any) CheckpointUpdate {
	value, _ := json.Marshal(state) // marshaling this package's states cannot fail
	return CheckpointUpdate{key, value}
}

func (l *checkpointSet) takeUpdates() []CheckpointUpdate {
	updates := l.pendingUpdates
	l.pendingUpdates = nil
	return updates
}

func (l *checkpointSet) setFile(key string, state fileState) {
	previous, exists := l.files[key]
	if !exists || previous.Version != state.Version || !slices.Equal(previous.CursorIDs, state.CursorIDs) {
		l.files[key] = state
		l.queueUpdate(fileKeyPrefix+key, state)
	}
}

func (l *checkpointSet) deleteFile(key string) {
	delete(l.files, key)
	l.pendingUpdates = append(l.pendingUpdates, CheckpointUpdate{Key: l.prefix + fileKeyPrefix + key})
}

func (l *checkpointSet) setWatch(key string, state watchState) {
	previous := l.watches[key]
	if previous.Since != state.Since || !previous.LowerBound.Equal(state.LowerBound) ||
		!previous.NewestEventTime.Equal(state.NewestEventTime) || !previous.AuditedUntil.Equal(state.AuditedUntil) {
		l.watches[key] = state
		l.queueUpdate(watchKeyPrefix+key, state)
	}
}

// saveCursor stores a copy of entry, assigning an ID if it has none.
func (l *checkpointSet) saveCursor(entry *cursor) {
	if entry.ID == 0 {
		entry.ID = l.lastID + 1
	}
	l.unindexCursor(entry.ID)
	l.indexCursor(new(*entry))
	l.queueUpdate(cursorKeyPrefix+strconv.FormatInt(entry.ID, 10), entry)
}

func (l *checkpointSet) indexCursor(entry *cursor) {
	l.cursors[entry.ID] = entry
	l.lastID = max(l.lastID, entry.ID)
	if l.prefixIndex[entry.PrefixSize] == nil {
		l.prefixIndex[entry.PrefixSize] = make(map[uint64][]int64)
	}
	l.prefixIndex[entry.PrefixSize][entry.PrefixHashes[0]] = append(l.prefixIndex[entry.PrefixSize][entry.PrefixHashes[0]],
		entry.ID)
}

func (l *checkpointSet) unindexCursor(id int64) {
	entry := l.cursors[id]
	if entry == nil {
		return
	}
	delete(l.cursors, id)
	idsByHash := l.prefixIndex[entry.PrefixSize]
	hash := entry.PrefixHashes[0]
	idsByHash[hash] = slices.DeleteFunc(idsByHash[hash], func(other int64) bool { return other == id })
	if len(idsByHash[hash]) == 0 {
		delete(idsByHash, hash)
	}
	if len(idsByHash) == 0 {
		delete(l.prefixIndex, entry.PrefixSize)
	}
}

// findCandidates returns the cursors whose prefix hashes match head.
func (l *checkpointSet) findCandidates(head []byte) (matches []*cursor) {
	for prefixSize, idsByHash := range l.prefixIndex {
		if prefixSize > int64(len(head)) {
			continue
		}
		for _, id := range idsByHash[xxh3.Hash(head[:prefixSize])] {
			if entry := l.cursors[id]; entry.matchesPrefix(head) {
				matches = append(matches, entry)
			}
		}
	}
	return matches
}

// expireOrphans deletes the cursors that no file has referenced for orphanTTL.
func (l *checkpointSet) expireOrphans(now time.Time) {
	referencedSet := make(map[int64]bool, len(l.cursors))
	for _, file := range l.files {
		for _, id := range file.CursorIDs {
			referencedSet[id] = true
		}
	}
	for id, entry := range l.cursors {
		key := cursorKeyPrefix + strconv.FormatInt(id, 10)
		switch isOrphaned := !entry.OrphanedAt.IsZero(); {
		case referencedSet[id] && isOrphaned:
			entry.OrphanedAt = time.Time{}
			l.queueUpdate(key, entry)
		case referencedSet[id]:
		case !isOrphaned:
			entry.OrphanedAt = now
			l.queueUpdate(key, entry)
		case now.Sub(entry.OrphanedAt) > orphanTTL:
			l.unindexCursor(id)
			l.pendingUpdates = append(l.pendingUpdates, CheckpointUpdate{Key: l.prefix + key})
		}
	}
}
