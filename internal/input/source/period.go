package source

import (
	"errors"
	"regexp"
	"strconv"
	"time"
)

// ErrOutsidePeriod is returned for a path whose files are all in directories dated outside the
// period.
var ErrOutsidePeriod = errors.New("all directories are dated outside --since and --until")

// Cloud providers partition records by end time or delivery time. Directories are read from
// maxClockSkew before --since to maxDeliveryDelay after --until. Delivery usually takes ten
// minutes, but no provider guarantees that.
const (
	maxClockSkew     = time.Hour
	maxDeliveryDelay = 6 * time.Hour
)

const datePathPattern = `(\d{4})/(?:(\d\d)/(?:(\d\d)/(?:(\d\d)/)?)?)?`

// datePathLayouts capture the year, month, day and hour in the providers' directory layouts.
// Dates in other paths are ignored, because their meaning is unknown.
var datePathLayouts = []*regexp.Regexp{
	regexp.MustCompile(`/vpcflowlogs/[a-z0-9-]+/` + datePathPattern),                           // AWS
	regexp.MustCompile(`/vpc_flows/` + datePathPattern),                                        // Google Cloud
	regexp.MustCompile(`/year=(\d{4})/(?:month=(\d\d?)/(?:day=(\d\d?)/(?:hour=(\d\d?)/)?)?)?`), // Hive
	regexp.MustCompile(`/y=(\d{4})/(?:m=(\d\d)/(?:d=(\d\d)/(?:h=(\d\d)/)?)?)?`),                // Azure
	regexp.MustCompile(`/(20\d\d)/(0[1-9]|1[0-2])/(0[1-9]|[12]\d|3[01])/([01]\d|2[0-3])/`),     // Firehose
	regexp.MustCompile(`/AWSLogs/(?:[^/]+/){3,}?(20\d\d)/(?:(\d\d)/(?:(\d\d)/)?)?`),            // CloudTrail and other AWS services
	regexp.MustCompile(`/event(?:Day|Hour)=(\d{4})(\d\d)(\d\d)(\d\d)?/`),                       // Security Lake
	regexp.MustCompile(`/(?:dt|date)=(\d{4})-(\d\d)-(\d\d)/`),                                  // Hive, with one column
}

// partialFirehosePath matches a year, month or day directory of Firehose's layout.
var partialFirehosePath = regexp.MustCompile(`^(|.*?/)20\d\d/(?:\d\d/){0,2}$`)

// SplitFirehosePath splits a year, month or day directory into the root of its layout and its
// overlap with the period, assuming that it belongs to Firehose's YYYY/MM/DD/HH layout. Only an
// hour directory under the same root proves that. isCandidate is false for any other path.
func (o *Options) SplitFirehosePath(path string) (root string, overlap Overlap, isCandidate bool) {
	match := partialFirehosePath.FindStringSubmatch(path)
	if match == nil {
		return "", OverlapPartial, false
	}
	root = match[1]
	// Google Cloud's layout has the same directories, and is recognized at every level.
	return root, o.PeriodOverlap("vpc_flows/" + path[len(root):]), true
}

// Overlap is how much of a directory's time range lies between Since and Until.
type Overlap uint8

// The overlap values. A directory without a date has OverlapPartial.
const (
	OverlapNone Overlap = iota
	OverlapPartial
	OverlapFull
)

// PeriodOverlap classifies a directory, or a file's directory, by the date in the
// slash-separated path. A directory's path must end in a slash.
func (o *Options) PeriodOverlap(path string) Overlap {
	if o.Since.IsZero() && o.Until.IsZero() {
		return OverlapFull
	}
	rangeStart, rangeEnd, hasDate := ParseDirectoryTimeRange("/" + path)
	since := o.Since.Add(-maxClockSkew)
	until := o.Until.Add(maxDeliveryDelay)
	switch {
	case !hasDate:
		return OverlapPartial
	case !rangeEnd.After(since), !o.Until.IsZero() && !rangeStart.Before(until):
		return OverlapNone
	case rangeStart.Before(since), !o.Until.IsZero() && rangeEnd.After(until):
		return OverlapPartial
	}
	return OverlapFull
}

// ParseDirectoryTimeRange returns the time range of the date in path, which starts with a slash.
func ParseDirectoryTimeRange(path string) (rangeStart, rangeEnd time.Time, hasDate bool) {
	for _, layout := range datePathLayouts {
		match := layout.FindStringSubmatch(path)
		if match == nil {
			continue
		}
		start := [4]int{0, 1, 1, 0}
		finestUnit := 0
		for i, digits := range match[1:] {
			if number, err := strconv.Atoi(digits); err == nil {
				start[i] = number
				finestUnit = i
			}
		}
		end := start
		end[finestUnit]++
		toTime := func(fields [4]int) time.Time {
			return time.Date(fields[0], time.Month(fields[1]), fields[2], fields[3], 0, 0, 0, time.UTC)
		}
		return toTime(start), toTime(end), true
	}
	return rangeStart, rangeEnd, false
}
