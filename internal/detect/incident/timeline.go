package incident

import (
	"maps"
	"slices"
	"time"
)

const day = 24 * time.Hour

// periodLengths lists the possible period lengths. Each is a multiple of the previous one.
var periodLengths = []time.Duration{
	time.Second, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour,
	3 * time.Hour, 6 * time.Hour, day, 7 * day, 28 * day, 364 * day, 3640 * day,
}

// Timeline counts flows per period. The period length increases as the time range grows.
type Timeline struct {
	maxPeriods  int64
	lengthIndex int
	counts      map[int64]int64
	// firstPeriod and lastPeriod are the lowest and highest keys of counts.
	firstPeriod, lastPeriod int64
}

// NewTimeline returns a timeline that spans at most maxPeriods periods, each at least minLength
// long.
func NewTimeline(maxPeriods int, minLength time.Duration) *Timeline {
	lengthIndex, _ := slices.BinarySearch(periodLengths, minLength)
	return &Timeline{maxPeriods: int64(maxPeriods), lengthIndex: lengthIndex, counts: make(map[int64]int64)}
}

// Add counts flows that started at nanos, in Unix nanoseconds.
func (t *Timeline) Add(nanos, flows int64) {
	period := nanos / int64(periodLengths[t.lengthIndex])
	if len(t.counts) == 0 {
		t.firstPeriod = period
		t.lastPeriod = period
	}
	t.counts[period] += flows
	t.firstPeriod = min(t.firstPeriod, period)
	t.lastPeriod = max(t.lastPeriod, period)
	for t.lastPeriod-t.firstPeriod >= t.maxPeriods && t.lengthIndex+1 < len(periodLengths) {
		ratio := int64(periodLengths[t.lengthIndex+1] / periodLengths[t.lengthIndex])
		merged := make(map[int64]int64)
		for period, count := range t.counts {
			merged[period/ratio] += count
		}
		t.lengthIndex++
		t.counts = merged
		t.firstPeriod /= ratio
		t.lastPeriod /= ratio
	}
}

// Periods returns the non-empty periods in time order.
func (t *Timeline) Periods() []Period {
	var periods []Period
	length := periodLengths[t.lengthIndex]
	for _, period := range slices.Sorted(maps.Keys(t.counts)) {
		periods = append(periods, Period{time.Unix(0, period*int64(length)).UTC(), length, t.counts[period]})
	}
	return periods
}
