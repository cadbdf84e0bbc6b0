package stream

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	coverageKeyPrefix = versionKeyPrefix + "coverage/"
	// maxCoveredIntervals is two weeks of continuous records.
	maxCoveredIntervals = 2016

	// An interval is busy with busyRecordCount records. At that rate, minGapLength without a record
	// is not chance.
	busyRecordCount = 10
	minGapLength    = 30 * time.Minute
	// Busy intervals more than maxGapLength apart are unrelated logs, or have wrong dates.
	maxGapLength = 30 * 24 * time.Hour
	// gapRetention is how long a gap is reported if its records never arrive.
	gapRetention = 24 * time.Hour
)

// coverage tracks the intervals in which one feed has had records. It is safe for concurrent
// use.
type coverage struct {
	mu        sync.Mutex
	keyPrefix string
	intervals map[interval]intervalState
	// gaps is derived from intervals, unless isModified is set.
	gaps       []Gap
	isModified bool
}

// intervalState is the stored state of one interval.
type intervalState struct {
	// RecordCount saturates at busyRecordCount.
	RecordCount int       `json:"records"`
	UpdatedAt   time.Time `json:"updated"`
}

func (c *coverage) load(feedName string, checkpoints Checkpoints) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keyPrefix = coverageKeyPrefix + strconv.Quote(feedName) + "/"
	c.intervals = make(map[interval]intervalState)
	c.isModified = true
	for key, value := range checkpoints {
		suffix, hasPrefix := strings.CutPrefix(key, c.keyPrefix)
		if !hasPrefix {
			continue
		}
		var state intervalState
		number, err := strconv.ParseInt(suffix, 10, 64)
		if err := cmp.Or(err, schema.DecodeJSON(value, &state)); err != nil {
			return fmt.Errorf("corrupt checkpoint %s: %w", key, err)
		}
		c.intervals[interval(number)] = state
	}
	return nil
}

// addRecords counts records, and returns the checkpoint updates to deliver with them.
func (c *coverage) addRecords(records []flow.Flow, now time.Time) (updates []CheckpointUpdate) {
	counts := make(map[interval]int)
	for i := range records {
		if records[i].HasTraits(flow.HasTime) {
			counts[findInterval(&records[i])]++
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, count := range counts {
		if previous := c.intervals[key].RecordCount; previous < busyRecordCount {
			c.intervals[key] = intervalState{min(previous+count, busyRecordCount), now.UTC()}
			updates = append(updates, encodeUpdate(c.formatKey(key), c.intervals[key]))
			c.isModified = true
		}
	}
	// Deleting the earliest intervals cannot create a gap.
	if excessCount := len(c.intervals) - maxCoveredIntervals; excessCount > 0 {
		for _, key := range slices.Sorted(maps.Keys(c.intervals))[:excessCount] {
			delete(c.intervals, key)
			updates = append(updates, CheckpointUpdate{Key: c.formatKey(key)})
		}
	}
	return updates
}

func (c *coverage) formatKey(key interval) string {
	return c.keyPrefix + strconv.FormatInt(int64(key), 10)
}

// listGaps returns the gaps that were found within gapRetention of now, earliest first.
func (c *coverage) listGaps(now time.Time) []Gap {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isModified {
		c.gaps = c.findGaps()
		c.isModified = false
	}
	return slices.DeleteFunc(slices.Clone(c.gaps), func(gap Gap) bool { return now.Sub(gap.FoundAt) > gapRetention })
}

// findGaps returns the periods without records that have a busy interval on both sides. The
// interval that borders a gap is only partly covered, so its neighbor may be the busy one.
func (c *coverage) findGaps() (gaps []Gap) {
	isBusy := func(key interval) bool { return c.intervals[key].RecordCount >= busyRecordCount }
	keys := slices.Sorted(maps.Keys(c.intervals))
	for i := 1; i < len(keys); i++ {
		before := keys[i-1]
		after := keys[i]
		gap := Gap{Start: (before + 1).startTime(), End: after.startTime()}
		length := gap.End.Sub(gap.Start)
		if length >= minGapLength && length <= maxGapLength &&
			(isBusy(before) || isBusy(before-1)) && (isBusy(after) || isBusy(after+1)) {
			gap.FoundAt = maxTime(c.intervals[before].UpdatedAt, c.intervals[after].UpdatedAt)
			gaps = append(gaps, gap)
		}
	}
	return gaps
}

// fillsGap reports whether this feed has records within another feed's gap, but not on both
// sides of it. It then supplies that feed's missing files, as an archive directory does, and is
// not an independent source.
func (c *coverage) fillsGap(gap Gap) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	hasRecordsAt := func(instant time.Time) bool {
		return c.intervals[interval(instant.UnixNano()/int64(intervalLength))].RecordCount > 0
	}
	const margin = 2 * intervalLength
	return hasRecordsAt(gap.Start) && hasRecordsAt(gap.End.Add(-intervalLength)) &&
		(!hasRecordsAt(gap.Start.Add(-margin)) || !hasRecordsAt(gap.End.Add(margin)))
}
