package store

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Hour is the processing state of one window of event time.
type Hour struct {
	Window flow.Window
	// LastRecordID identifies its latest records, and LastUnidirectionalID the latest that need
	// stitching. LastDigestedID is the highest record ID, in any window, that its provisional digests
	// cover.
	LastRecordID, LastUnidirectionalID, LastDigestedID int64
	// LastRebuiltID is LastDigestedID as of the last digest of all its records. Later digests are increments.
	LastRebuiltID int64
	// LastNameID identifies its latest name records, or is 0.
	LastNameID int64
	// Revision counts changes to its digests. EvaluatedRevision is the last one that the stored
	// incidents reflect.
	Revision, EvaluatedRevision int64
	// FlowCount is the number of flows at EvaluatedRevision.
	FlowCount int64
	// RecordBytes and DigestBytes are its sizes on disk.
	RecordBytes, DigestBytes int64
	// NewRecordBytes is the part of RecordBytes that no digest covers.
	NewRecordBytes int64
	// LastUpdateTime is the wall-clock time at which data for it last arrived.
	LastUpdateTime time.Time
}

// ListHours returns the windows that have records or digests, earliest first.
func (r Reader) ListHours(ctx context.Context) ([]Hour, error) {
	return queryRows(ctx, r, func(hour *Hour) []any {
		return []any{
			&hour.Window, &hour.LastRecordID, &hour.LastUnidirectionalID, &hour.LastDigestedID,
			&hour.Revision, &hour.EvaluatedRevision, &hour.FlowCount, timeColumn{&hour.LastUpdateTime},
			&hour.LastNameID, &hour.RecordBytes, &hour.DigestBytes, &hour.LastRebuiltID, &hour.NewRecordBytes,
		}
	}, `SELECT hour, received, halves, digested, revision, reviewed, flows, touched, last_name_id, record_bytes,
		(SELECT coalesce(sum(size), 0) FROM digests WHERE hour = h.hour), rebuilt,
		(SELECT coalesce(sum(size), 0) FROM records WHERE hour = h.hour AND id > h.digested) FROM hours AS h ORDER BY hour`)
}

// queryBlobs returns the verified blobs of query, which selects the kind, ID, window, provisional flag, data and checksum.
func (r Reader) queryBlobs(ctx context.Context, query string, args ...any) ([]Blob, error) {
	blobs, err := queryRows(ctx, r, func(blob *Blob) []any {
		return []any{&blob.Kind, &blob.ID, &blob.Window, &blob.IsProvisional, &blob.Data, &blob.checksum}
	}, query, args...)
	return blobs, cmp.Or(err, verifyChecksums(blobs...))
}

// ListDigests returns a window's final digests in ID order, then its provisional digests in ID
// order. Together they cover all of the window's data.
func (r Reader) ListDigests(ctx context.Context, window flow.Window) ([]Blob, error) {
	blobs, err := r.queryBlobs(ctx, `SELECT 'digests', id, hour, draft, data, checksum FROM digests WHERE hour = ?`, window)
	// Sort here, because ORDER BY would make SQLite copy the data.
	sortKey := func(blob Blob) int64 {
		if blob.IsProvisional {
			return blob.ID
		}
		return blob.ID + math.MinInt64
	}
	slices.SortFunc(blobs, func(left, right Blob) int { return cmp.Compare(sortKey(left), sortKey(right)) })
	return blobs, err
}

// CountFinalDigests returns the number of a window's final digests.
func (r Reader) CountFinalDigests(ctx context.Context, window flow.Window) (count int, err error) {
	err = r.queryRow(ctx, `SELECT count(*) FROM digests WHERE hour = ? AND NOT draft`, []any{window}, &count)
	return count, err
}

// AddDigest stores a final digest.
func (tx *Tx) AddDigest(window flow.Window, data []byte, now time.Time) {
	tx.exec(`INSERT INTO digests VALUES (NULL, ?, 0, ?, ?, ?, 0, 0)`, window, len(data), data, computeChecksum(data))
	tx.exec(`INSERT INTO hours (hour, revision, touched) VALUES (?1, 1, ?2)
		ON CONFLICT DO UPDATE SET revision = revision + 1, touched = ?2`, window, toUnixNanos(now))
}

// CompactDigests replaces a window's final digests up to lastID with merged.
func (tx *Tx) CompactDigests(window flow.Window, lastID int64, mergedBytes []byte) {
	tx.exec(`DELETE FROM digests WHERE hour = ? AND NOT draft AND id <= ?`, window, lastID)
	tx.exec(`INSERT INTO digests VALUES (?, ?, 0, ?, ?, ?, 0, 0)`, lastID, window, len(mergedBytes), mergedBytes, computeChecksum(mergedBytes))
}

// FinalizeDigest makes a window's provisional digests and segments final, and deletes the records
// that they cover. It does nothing if one of the digests has been quarantined.
func (tx *Tx) FinalizeDigest(window flow.Window) {
	tx.exec(`DELETE FROM records WHERE hour = ?1 AND id <= (SELECT digested FROM hours WHERE hour = ?1)`, window)
	tx.exec(`UPDATE digests SET draft = 0 WHERE hour = ?1 AND draft AND (SELECT digested FROM hours WHERE hour = ?1) > 0`, window)
	tx.exec(`UPDATE segments SET provisional = 0 WHERE hour = ?1 AND provisional AND (SELECT digested FROM hours WHERE hour = ?1) > 0`, window)
	tx.exec(`UPDATE hours SET halves = halves * (halves > digested), rebuilt = digested,
		record_bytes = (SELECT coalesce(sum(size), 0) FROM records WHERE hour = ?1) WHERE hour = ?1`, window)
}

// InvalidateProvisionalDigests marks the provisional digests of window from and all later windows
// for a rebuild. They stay in use until then.
func (tx *Tx) InvalidateProvisionalDigests(from flow.Window) {
	tx.exec(`UPDATE hours SET rebuilt = 0 WHERE hour >= ? AND record_bytes > 0`, from)
}

// SetEvaluatedRevision records the revision of a window that the incidents reflect, and its flow
// count.
func (tx *Tx) SetEvaluatedRevision(window flow.Window, revision, flowCount int64) {
	tx.exec(`UPDATE hours SET reviewed = ?, flows = ? WHERE hour = ?`, revision, flowCount, window)
}

// DeleteHour deletes a window, unless it has data that has not been evaluated. Its segments become final.
func (tx *Tx) DeleteHour(window flow.Window) {
	tx.exec(`DELETE FROM hours WHERE hour = ? AND received <= digested AND revision = reviewed`, window)
	for _, table := range []string{"records", "digests"} {
		tx.exec(`DELETE FROM `+table+` WHERE hour = ?1 AND NOT EXISTS (SELECT 1 FROM hours WHERE hour = ?1)`, window)
	}
	tx.exec(`UPDATE segments SET provisional = 0 WHERE hour = ?1 AND provisional AND NOT EXISTS (SELECT 1 FROM hours WHERE hour = ?1)`, window)
}

// DeleteTrafficBefore deletes the per-minute counts before an event time.
func (tx *Tx) DeleteTrafficBefore(before time.Time) {
	tx.exec(`DELETE FROM traffic WHERE start < ?`, toUnixNanos(before))
}

// BaselineSample holds encoded training flows of one window. SamplingRate is the fraction of the
// window's baseline flows that it contains.
type BaselineSample struct {
	Blob
	SamplingRate float64
}

// PutBaselineSample replaces a window's sample, and retains only the latest maxWindowCount
// samples.
func (tx *Tx) PutBaselineSample(sample BaselineSample, maxWindowCount int) {
	tx.exec(`REPLACE INTO baseline VALUES (?, ?, ?, ?)`, sample.Window, sample.SamplingRate, sample.Data, computeChecksum(sample.Data))
	tx.exec(`DELETE FROM baseline WHERE hour IN (SELECT hour FROM baseline ORDER BY hour DESC LIMIT -1 OFFSET ?)`, maxWindowCount)
}

// ListBaselineSamples returns all samples, earliest first.
func (r Reader) ListBaselineSamples(ctx context.Context) ([]BaselineSample, error) {
	samples, err := queryRows(ctx, r, func(sample *BaselineSample) []any {
		return []any{&sample.Kind, &sample.ID, &sample.Window, &sample.SamplingRate, &sample.Data, &sample.checksum}
	}, `SELECT 'baseline', rowid, hour, share, data, checksum FROM baseline ORDER BY hour`)
	for _, sample := range samples {
		err = cmp.Or(err, verifyChecksums(sample.Blob))
	}
	return samples, err
}
