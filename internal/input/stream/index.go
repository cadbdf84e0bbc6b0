package stream

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	segmentKeyPrefix = versionKeyPrefix + "segment/"
	segmentExtension = ".fingerprints"
	// segmentEntrySize is the size of a fingerprint and a content ID.
	segmentEntrySize = 8 + 4

	// Above maxIndexBytes (89 million records) or maxSegmentCount (113 days), the least recently
	// written segments are deleted.
	maxIndexBytes   = 1 << 30
	maxSegmentCount = 1 << 14
	// Above maxCachedEntries (about 60 MB) or maxCachedTables (two days), the least recently used
	// tables are unloaded.
	maxCachedEntries = 1 << 21
	maxCachedTables  = 288

	// skipReasonDuplicate is the skip reason for a record that was delivered from other content.
	skipReasonDuplicate = "already read from another file"
)

// A fingerprintIndex removes the records that were already delivered from other content. All
// watchers share one, and hold its lock from removeDuplicates until the delivery.
//
// Each interval has a segment: an append-only file of entries. Its valid size is a checkpoint,
// so entries take effect in the transaction of their records. The files are not synced, because
// a lost entry can at worst let a later copy of its record through.
type fingerprintIndex struct {
	sync.Mutex
	directory string
	maxBytes  int64
	names     *flow.Names

	segments map[interval]*segment
	// cachedSegments holds the segments with a loaded table.
	cachedSegments map[interval]*segment
	totalBytes     int64
	// sequence numbers the calls of removeDuplicates, across restarts.
	sequence int64
}

type segment struct {
	segmentState
	// table is loaded only when a second content has records in the interval.
	table *occurrenceTable
	// unwritten holds the entries of the current batch.
	unwritten []byte
}

// segmentState is the stored state of a segment.
type segmentState struct {
	// FileName is unique, so a recreated segment never overwrites committed entries.
	FileName string `json:"file"`
	Size     int64  `json:"size"`
	// SoleContentID is the content of all entries, or 0 if there are several.
	SoleContentID uint32 `json:"content,omitempty"`
	LastSequence  int64  `json:"sequence"`
}

// openFingerprintIndex loads the committed segments and discards all other entries. It returns
// nil if directory is empty.
func openFingerprintIndex(directory string, names *flow.Names, checkpoints Checkpoints) (*fingerprintIndex, error) {
	if directory == "" {
		return nil, nil
	}
	index := &fingerprintIndex{
		directory: directory, maxBytes: maxIndexBytes, names: names,
		segments: make(map[interval]*segment), cachedSegments: make(map[interval]*segment),
	}
	committedSizes := make(map[string]int64)
	for key, value := range checkpoints {
		suffix, isSegment := strings.CutPrefix(key, segmentKeyPrefix)
		if !isSegment {
			continue
		}
		storedSegment := new(segment)
		number, err := strconv.ParseInt(suffix, 10, 64)
		if err := cmp.Or(err, schema.DecodeJSON(value, &storedSegment.segmentState)); err != nil {
			return nil, fmt.Errorf("corrupt checkpoint %s: %w", key, err)
		}
		index.segments[interval(number)] = storedSegment
		index.totalBytes += storedSegment.Size
		index.sequence = max(index.sequence, storedSegment.LastSequence)
		committedSizes[storedSegment.FileName] = storedSegment.Size
	}
	return index, index.discardUncommitted(committedSizes)
}

func (x *fingerprintIndex) discardUncommitted(committedSizes map[string]int64) error {
	entries, err := os.ReadDir(x.directory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(x.directory, entry.Name())
		if size, isCommitted := committedSizes[entry.Name()]; isCommitted {
			err = cmp.Or(err, os.Truncate(path, size))
		} else if filepath.Ext(path) == segmentExtension {
			err = cmp.Or(err, os.Remove(path))
		}
	}
	return err
}

// removeDuplicates filters batch, which holds the next records of one content. It returns the
// checkpoint updates to deliver with batch. They are valid even with an error, which means that
// some fingerprints were not read or stored.
func (x *fingerprintIndex) removeDuplicates(batch *flow.Batch, contentID uint32) (updates []CheckpointUpdate, err error) {
	x.sequence++
	hasher := fingerprinter{x.names, make(map[flow.AssetID]uint64)}
	var modifiedIntervals []interval
	batch.Filter(func(i int) bool {
		record := &batch.Flows[i]
		if !hasFingerprint(record) {
			return true
		}
		key := findInterval(record)
		target := x.segments[key]
		if target == nil || target.LastSequence != x.sequence {
			var openErr error
			target, openErr = x.openSegment(key, contentID)
			err = cmp.Or(err, openErr)
			modifiedIntervals = append(modifiedIntervals, key)
		}
		fingerprint := hasher.hashRecord(record)
		target.unwritten = binary.LittleEndian.AppendUint64(target.unwritten, fingerprint)
		target.unwritten = binary.LittleEndian.AppendUint32(target.unwritten, contentID)
		return target.table == nil || target.table.addInstance(fingerprint, contentID)
	})
	for _, key := range modifiedIntervals {
		err = cmp.Or(err, x.flushSegment(x.segments[key]))
		updates = append(updates, encodeUpdate(formatSegmentKey(key), x.segments[key].segmentState))
	}
	x.unloadTables()
	return append(updates, x.deleteOldSegments()...), err
}

func formatSegmentKey(key interval) string {
	return segmentKeyPrefix + strconv.FormatInt(int64(key), 10)
}

// openSegment returns the segment of key, prepared for entries of contentID. It is never nil.
func (x *fingerprintIndex) openSegment(key interval, contentID uint32) (*segment, error) {
	target := x.segments[key]
	if target == nil {
		target = new(segment)
		target.FileName = fmt.Sprintf("%d-%08x%s", key, rand.Uint32(), segmentExtension)
		target.SoleContentID = contentID
		x.segments[key] = target
	}
	target.LastSequence = x.sequence
	if target.SoleContentID == contentID || target.table != nil {
		return target, nil
	}
	target.SoleContentID = 0
	entries, err := os.ReadFile(filepath.Join(x.directory, target.FileName))
	if errors.Is(err, fs.ErrNotExist) { // the store was restored without the index
		err = nil
	}
	entries = entries[:min(int64(len(entries)), target.Size)]
	target.table = newOccurrenceTable(len(entries) / segmentEntrySize)
	for ; len(entries) >= segmentEntrySize; entries = entries[segmentEntrySize:] {
		target.table.addInstance(binary.LittleEndian.Uint64(entries), binary.LittleEndian.Uint32(entries[8:]))
	}
	x.cachedSegments[key] = target
	return target, err
}

func (x *fingerprintIndex) flushSegment(target *segment) error {
	entries := target.unwritten
	target.unwritten = nil
	if err := os.MkdirAll(x.directory, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(x.directory, target.FileName), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(entries, target.Size)
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	target.Size += int64(len(entries))
	x.totalBytes += int64(len(entries))
	return nil
}

// unloadTables bounds the cache. It keeps the tables of the current batch, which the next batch
// probably needs.
func (x *fingerprintIndex) unloadTables() {
	entryCount := 0
	for _, cachedSegment := range x.cachedSegments {
		entryCount += cachedSegment.table.entryCount()
	}
	for entryCount > maxCachedEntries || len(x.cachedSegments) > maxCachedTables {
		key, oldestSegment := findOldestSegment(x.cachedSegments)
		if oldestSegment.LastSequence == x.sequence {
			return
		}
		entryCount -= oldestSegment.table.entryCount()
		oldestSegment.table = nil
		delete(x.cachedSegments, key)
	}
}

func (x *fingerprintIndex) deleteOldSegments() (updates []CheckpointUpdate) {
	for x.totalBytes > x.maxBytes || len(x.segments) > maxSegmentCount {
		key, oldestSegment := findOldestSegment(x.segments)
		_ = os.Remove(filepath.Join(x.directory, oldestSegment.FileName)) // the next start retries
		x.totalBytes -= oldestSegment.Size
		delete(x.segments, key)
		delete(x.cachedSegments, key)
		updates = append(updates, CheckpointUpdate{Key: formatSegmentKey(key)})
	}
	return updates
}

// findOldestSegment returns the least recently written of segments, which must not be empty.
func findOldestSegment(segments map[interval]*segment) (interval, *segment) {
	key := slices.MinFunc(slices.Collect(maps.Keys(segments)), func(left, right interval) int {
		return cmp.Compare(segments[left].LastSequence, segments[right].LastSequence)
	})
	return key, segments[key]
}
