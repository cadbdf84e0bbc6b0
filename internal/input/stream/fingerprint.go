package stream

import (
	"encoding/binary"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// intervalLength is the event-time resolution of the fingerprint index and of coverage.
const intervalLength = 10 * time.Minute

// An interval is the index of an epoch-aligned period of intervalLength.
type interval int64

// findInterval returns the interval of the record's end time, by which logs are roughly ordered.
func findInterval(record *flow.Flow) interval { return interval(record.End / int64(intervalLength)) }

func (i interval) startTime() time.Time { return time.Unix(0, int64(i)*int64(intervalLength)).UTC() }

// hasFingerprint reports whether the record's fields identify an event. Rows without a time or
// addresses are often equal by chance.
func hasFingerprint(record *flow.Flow) bool { return record.HasTraits(flow.HasTime | flow.HasAddrs) }

// A fingerprinter hashes the parsed fields of records, so the result does not depend on the
// file's encoding or column order. Fingerprints are stored: the hashed bytes must not change.
type fingerprinter struct {
	names *flow.Names
	// observerHashes is valid for one batch, because asset IDs expire.
	observerHashes map[flow.AssetID]uint64
}

func (f *fingerprinter) hashRecord(record *flow.Flow) uint64 {
	var buffer [128]byte
	fields := append(buffer[:0], record.Src[:]...)
	fields = append(fields, record.Dst[:]...)
	for _, value := range [...]uint64{
		uint64(record.Start), uint64(record.End), record.SrcPackets, record.SrcBytes, record.DstPackets, record.DstBytes,
		uint64(record.SrcScope)<<32 | uint64(record.DstScope), uint64(record.SrcPort)<<16 | uint64(record.DstPort),
		f.hashObserver(record.Observer),
	} {
		fields = binary.LittleEndian.AppendUint64(fields, value)
	}
	fields = append(fields, byte(record.Proto), byte(record.SrcFlags), byte(record.DstFlags), byte(record.Outcome), byte(record.Side))
	return xxh3.Hash(fields)
}

func (f *fingerprinter) hashObserver(id flow.AssetID) uint64 {
	if id == 0 {
		return 0
	}
	hash, isCached := f.observerHashes[id]
	if !isCached {
		observer := f.names.Assets.Get(id)
		hash = xxh3.HashString(observer.Interface + "\x00" + observer.Instance)
		f.observerHashes[id] = hash
	}
	return hash
}

// An occurrenceTable counts the records of one interval. A record occurred as many times as it
// appears in the single content that has the most instances of it: repeats within a content are
// real, and repeats in another content are copies.
type occurrenceTable struct {
	records map[uint64]occurrences
	// repeats counts each instance after a fingerprint's first, per content.
	repeats map[repeatKey]uint32
}

type occurrences struct{ firstContentID, deliveredCount uint32 }

type repeatKey struct {
	fingerprint uint64
	contentID   uint32
}

func newOccurrenceTable(capacity int) *occurrenceTable {
	return &occurrenceTable{records: make(map[uint64]occurrences, capacity), repeats: make(map[repeatKey]uint32)}
}

func (t *occurrenceTable) entryCount() int { return len(t.records) + len(t.repeats) }

// addInstance counts one instance of fingerprint in a content, and reports whether it must be
// delivered.
func (t *occurrenceTable) addInstance(fingerprint uint64, contentID uint32) (isNew bool) {
	knownOccurrences, exists := t.records[fingerprint]
	if !exists {
		t.records[fingerprint] = occurrences{contentID, 1}
		return true
	}
	key := repeatKey{fingerprint, contentID}
	t.repeats[key]++
	instanceCount := t.repeats[key]
	if knownOccurrences.firstContentID == contentID {
		instanceCount++
	}
	if instanceCount <= knownOccurrences.deliveredCount {
		return false
	}
	t.records[fingerprint] = occurrences{knownOccurrences.firstContentID, instanceCount}
	return true
}
