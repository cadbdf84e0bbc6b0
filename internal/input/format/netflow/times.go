package netflow

import (
	"cmp"
	"math"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// exportClock holds the time fields of a datagram header.
type exportClock struct {
	exportTime int64 // Unix nanoseconds
	// uptime is the exporter's uptime at export, in milliseconds. It wraps every 49.7 days.
	uptime    uint32
	hasUptime bool
}

// maxClockSkew is how far rounding may put a flow's end after its export time. Beyond it, the
// uptime is treated as invalid.
const maxClockSkew = time.Minute

// convertUptimes converts the uptimes of a flow's first and last packets to Unix nanoseconds.
// Without a valid exporter uptime, end is the export time.
func (c exportClock) convertUptimes(first, last uint32) (start, end int64) {
	end = c.exportTime
	if age := subtractUptimes(last, c.uptime); c.hasUptime && age >= -maxClockSkew {
		end -= int64(age)
	}
	return end - int64(max(0, subtractUptimes(first, last))), end
}

// subtractUptimes returns later minus earlier, using signed 32-bit arithmetic to handle
// wraparound.
func subtractUptimes(earlier, later uint32) time.Duration {
	return time.Duration(int32(later-earlier)) * time.Millisecond
}

// setTimes sets the start and end of flowRecord from the most precise fields in the record.
func (r *record) setTimes(flowRecord *flow.Flow, clock exportClock, bootTimeMillis uint64) {
	start := r.readTimestamp(startSeconds, clock)
	end := r.readTimestamp(endSeconds, clock)
	if start == 0 && end == 0 && r.has(startUptime) && r.has(endUptime) {
		bootTimeMillis = cmp.Or(r.get(bootMillis), bootTimeMillis)
		if !clock.hasUptime && bootTimeMillis != 0 {
			clock.uptime = uint32(uint64(clock.exportTime/int64(time.Millisecond)) - bootTimeMillis)
			clock.hasUptime = true
		}
		flowRecord.Start, flowRecord.End = clock.convertUptimes(uint32(r.values[startUptime]), uint32(r.values[endUptime]))
		flowRecord.Traits |= flow.HasTime | flow.HasDuration
		return
	}
	event := r.readTimestamp(eventSeconds, clock)
	duration := cmp.Or(toNanos(r.get(durationMicros), time.Microsecond), toNanos(r.get(durationMillis), time.Millisecond))
	duration = min(duration, math.MaxUint32*int64(time.Millisecond))
	hasDuration := r.has(durationMicros) || r.has(durationMillis)
	switch {
	case start != 0 && (end != 0 || event != 0 && !hasDuration):
		end = cmp.Or(end, event)
		hasDuration = true
	case start != 0:
		end = start + duration
	default:
		end = cmp.Or(end, event, clock.exportTime)
		start = end - duration
	}
	flowRecord.Start = min(start, end)
	flowRecord.End = end
	flowRecord.Traits |= flow.HasTime
	if hasDuration {
		flowRecord.Traits |= flow.HasDuration
	}
}

// readTimestamp returns the most precise timestamp among the four slots starting at seconds, or
// 0 if none is present.
func (r *record) readTimestamp(seconds slot, clock exportClock) int64 {
	const millisOffset, ntpOffset, deltaMicrosOffset = 1, 2, 3
	// ntpEpoch is the Unix epoch in seconds since 1900. Subtracting in 32 bits handles the NTP era
	// rollover in 2036.
	const ntpEpoch = 2208988800
	if timestamp := r.get(seconds + ntpOffset); timestamp != 0 {
		fraction := (timestamp&math.MaxUint32*uint64(time.Second) + 1<<31) >> 32
		return toNanos(uint64(uint32(timestamp>>32)-ntpEpoch), time.Second) + int64(fraction)
	}
	if r.has(seconds + deltaMicrosOffset) {
		return clock.exportTime - int64(uint32(r.values[seconds+deltaMicrosOffset]))*int64(time.Microsecond)
	}
	return cmp.Or(toNanos(r.get(seconds+millisOffset), time.Millisecond), toNanos(r.get(seconds), time.Second))
}

// toNanos converts value from unit to nanoseconds. It returns 0 for times after 2106.
func toNanos(value uint64, unit time.Duration) int64 {
	if value > math.MaxUint32*uint64(time.Second/unit) {
		return 0
	}
	return int64(value) * int64(unit)
}
