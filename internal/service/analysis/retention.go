package analysis

import (
	"context"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/incidents"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// finalizeDelay is how long a window before the lookback window keeps its
// records after its last update, so that late records can stitch with them.
const finalizeDelay = time.Hour

// RetentionPolicy limits the age and the size of stored data.
type RetentionPolicy struct {
	MaxAge time.Duration
	// MaxBytes bounds the records and digests.
	MaxBytes int64
	// Destinations are the configured notification destinations. Expired
	// events for any other destination are deleted.
	Destinations []string
}

// EnforceRetention deletes expired data. Above policy.MaxBytes it deletes the
// windows before the lookback window first, and then the records within it.
func (a *Analyzer) EnforceRetention(ctx context.Context, policy RetentionPolicy) error {
	hours, err := a.store.ListHours(ctx)
	if err != nil {
		return err
	}
	excessBytes := -policy.MaxBytes
	for _, hour := range hours {
		excessBytes += hour.RecordBytes + hour.DigestBytes
	}
	now := a.options.Now()
	expiry := now.Add(-policy.MaxAge)
	progress := a.Snapshot()
	lookback := SelectLookback(hours, progress.FirstWindow, progress.Period)
	return a.store.Update(ctx, func(tx *store.Tx) error {
		// deleteRecords makes the digest of an hour final, which deletes its records.
		deleteRecords := func(hour *store.Hour) {
			if hour.RecordBytes > 0 && !hasOmittedRecords(hour) {
				tx.FinalizeDigest(hour.Window)
				excessBytes -= hour.RecordBytes
				hour.RecordBytes = 0
			}
		}
		for i := range SearchHours(hours, lookback.From) {
			isComplete := now.Sub(hours[i].LastUpdateTime) > finalizeDelay && CheckStaleness(hours, i) == UpToDate
			if isComplete || excessBytes > 0 {
				deleteRecords(&hours[i])
			}
		}
		for _, hour := range hours {
			isExpired := !lookback.Contains(hour.Window) && hour.LastUpdateTime.Before(expiry)
			isEvicted := excessBytes > 0 && hour.Window < lookback.From
			if isExpired || isEvicted {
				tx.DeleteHour(hour.Window)
				excessBytes -= hour.RecordBytes + hour.DigestBytes
			}
		}
		for i := range hours {
			if excessBytes > 0 {
				deleteRecords(&hours[i])
			}
		}
		tx.DeleteExpiredIncidents(expiry, incidents.MaxBatchSize)
		tx.DeleteQuarantinedBefore(expiry)
		tx.DeleteOrphanedEvents(expiry, policy.Destinations)
		if !progress.LatestEventTime.IsZero() {
			tx.DeleteTrafficBefore(progress.LatestEventTime.Add(-policy.MaxAge))
		}
		return nil
	})
}
