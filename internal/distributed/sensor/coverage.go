package sensor

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stitch"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

// One connection can produce many records: two directions, two interfaces, one record a minute. A
// sensor may digest a flow only if it has all of its records. Otherwise it defers them until the rest
// arrive, or sends them to the coordinator, which stitches them with those of other sensors.

// epochMinute counts minutes since the Unix epoch.
type epochMinute int64

func minuteAt(nanos int64) epochMinute { return epochMinute(nanos / int64(time.Minute)) }

// coverage is the set of minutes in which records that need stitching ended. The records of any other
// minute may be at another sensor, or not yet delivered.
type coverage struct {
	minutes map[epochMinute]bool
	// frontMinute is the latest minute in the last batch, where reading continues.
	frontMinute epochMinute
	// hasCloudRecords is set after the first record from a cloud flow log.
	hasCloudRecords bool
	// overloaded is set if the carryover is too large to defer more records.
	overloaded bool
}

// isCloudBatch distinguishes a cloud provider's interval logs from an exporter's records, which arrive
// sooner and have more detail.
func isCloudBatch(batch *flow.Batch) bool {
	if len(batch.Flows) == 0 {
		return false
	}
	first := &batch.Flows[0]
	return first.HasTraits(flow.CoarseTime) || first.Traits&(flow.Partial|flow.HasFlags) == flow.Partial
}

func (c *coverage) observeBatch(batch *flow.Batch, cutoff time.Time) {
	if !stitch.NeedsStitching(batch) {
		return
	}
	c.hasCloudRecords = c.hasCloudRecords || isCloudBatch(batch)
	cutoffMinute := minuteAt(cutoff.UnixNano())
	var front, previous epochMinute
	for i := range batch.Flows {
		minute := minuteAt(batch.Flows[i].End)
		if minute != previous && minute < cutoffMinute {
			c.markCovered(minute, minute)
			front = max(front, minute)
			previous = minute
		}
	}
	if front > 0 {
		c.frontMinute = front
	}
}

func (c *coverage) markCovered(first, last epochMinute) {
	if c.minutes == nil {
		c.minutes = make(map[epochMinute]bool)
	}
	for m := first; m <= last; m++ {
		c.minutes[m] = true
	}
}

// maxDeferralMinutes exceeds the longest deferral, since stitching splits a flow at the end of its
// window.
const maxDeferralMinutes = 2 * epochMinute(flow.WindowLength/time.Minute)

// findRangeStart returns the start of the contiguous covered range that ends at frontMinute, at most
// maxDeferralMinutes earlier.
func (c *coverage) findRangeStart() epochMinute {
	first := c.frontMinute
	for c.minutes[first-1] && c.frontMinute-first < maxDeferralMinutes {
		first--
	}
	return first
}

// boundaryMinutes is how many minutes at each end of a covered range may be incomplete, since a cloud
// provider delivers each interface's records independently.
const boundaryMinutes = 4

// requiredRange returns the minutes that must be covered for a flow to have all its records.
func (c *coverage) requiredRange(f *flow.Flow) (first, last epochMinute) {
	if !c.hasCloudRecords {
		return minuteAt(f.Start) - 1, minuteAt(f.End) + 1 // only another exporter can extend a complete flow
	}
	const margin = int64(stitch.MaxRecordGap)
	return minuteAt(f.Start-margin) - boundaryMinutes, minuteAt(f.End+margin) + boundaryMinutes
}

// isIncomplete reports whether a stitched flow may have records that this sensor has not read.
func (c *coverage) isIncomplete(f *flow.Flow) bool {
	switch {
	case pipeline.IsUnidirectional(f), f.HasTraits(flow.Cumulative),
		c.hasCloudRecords && isLoggedAtOneEndpoint(f), !c.hasCloudRecords && !hasStartAndEnd(f):
		return true
	case !f.HasTraits(flow.HasTime), !c.hasCloudRecords && c.overloaded:
		return false
	}
	first, last := c.requiredRange(f)
	for m := first; m <= last; m++ {
		if !c.minutes[m] {
			return true
		}
	}
	return false
}

// isLoggedAtOneEndpoint reports whether a cloud flow between private hosts was logged at only one of
// them. Another sensor may read the log of the other.
func isLoggedAtOneEndpoint(f *flow.Flow) bool {
	isEndpointLog := f.Side != 0 || f.HasTraits(flow.CoarseTime)
	isPrivate := !f.Src.IsPublic() && !f.Dst.IsPublic()
	return isEndpointLog && isPrivate && f.Side != flow.AtSrc|flow.AtDst
}

// hasStartAndEnd reports whether an exporter's flow includes both its start and its end. Exporters
// split longer flows, after one minute at the earliest.
func hasStartAndEnd(f *flow.Flow) bool {
	if f.Proto == flow.TCP && f.HasTraits(flow.HasFlags) {
		return f.SrcFlags&flow.SYN != 0 && (f.SrcFlags|f.DstFlags)&(flow.FIN|flow.RST) != 0
	}
	return f.Duration() < time.Minute/2
}

// shouldDefer reports whether the next input may contain more records of a flow.
func (c *coverage) shouldDefer(f *flow.Flow) bool {
	first, last := c.requiredRange(f)
	isAtFront := first <= c.frontMinute && c.frontMinute <= last
	return isAtFront && c.frontMinute-first < maxDeferralMinutes && (c.hasCloudRecords || f.Duration() < time.Minute)
}
