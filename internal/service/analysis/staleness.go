package analysis

import (
	"github.com/flowsieve/flowsieve/internal/enrich/names"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// maxRebuiltBytes is the size of the records, about 25 million, above which an hour of
// complete flows keeps its increments.
const maxRebuiltBytes = 512 << 20

// Limits are the sizes above which work is done incrementally or in the background. No final
// result depends on them.
type Limits struct {
	// SmallHourBytes is the size of the records that are digested again for each new one. A larger
	// hour gets increments, and is rebuilt in the background.
	SmallHourBytes int64
	// SmallLookbackBytes is the size of the digests that are replayed in the foreground.
	SmallLookbackBytes int64
}

// DefaultLimits each take about half a second: 200,000 records, and 300,000 edges.
var DefaultLimits = Limits{SmallHourBytes: 4 << 20, SmallLookbackBytes: 8 << 20}

// Staleness says whether, and why, the provisional digests of a window are out of date.
type Staleness int

// The values of Staleness.
const (
	UpToDate Staleness = iota
	// HasIncrements means that the digests have every flow, but that each scored and deduplicated its flows alone.
	HasIncrements
	// NeedsRebuild means that records of other digests or nearby windows may stitch with or name
	// those of a digest, or that the first model has yet to score them.
	NeedsRebuild
	// NewRecords means that the window has records that its digests lack.
	NewRecords
)

// CheckStaleness returns the staleness of hours[index].
func CheckStaleness(hours []store.Hour, index int) Staleness {
	hour := &hours[index]
	switch {
	case hour.LastRecordID > hour.LastDigestedID:
		return NewRecords
	case IsTooLargeToRebuild(hour):
		return UpToDate
	case max(hour.LastUnidirectionalID, hour.LastNameID) > hour.LastRebuiltID, hour.RecordBytes > 0 && hour.LastRebuiltID == 0:
		return NeedsRebuild
	}
	for _, adjacent := range FindAdjacentHours(hours, index) {
		if adjacent.LastUnidirectionalID > hour.LastRebuiltID {
			return NeedsRebuild
		}
	}
	for _, nearby := range findNamingHours(hours, index) {
		if nearby.LastNameID > hour.LastRebuiltID {
			return NeedsRebuild
		}
	}
	if hour.LastRecordID > hour.LastRebuiltID {
		return HasIncrements
	}
	return UpToDate
}

// IsRebuildWasteful reports whether a digest of all records of hour would mostly repeat a large amount of work.
func IsRebuildWasteful(hour *store.Hour, limits Limits) bool {
	digestedBytes := hour.RecordBytes - hour.NewRecordBytes
	return digestedBytes > max(limits.SmallHourBytes, hour.NewRecordBytes) || digestedBytes > 0 && IsTooLargeToRebuild(hour)
}

// IsTooLargeToRebuild reports whether hour only gets increments, once it has a digest.
func IsTooLargeToRebuild(hour *store.Hour) bool {
	return hour.RecordBytes > maxRebuiltBytes && !needsStitching(hour)
}

// hasOmittedRecords reports whether the increments of hour may lack records, because those extend the flows of other digests.
func hasOmittedRecords(hour *store.Hour) bool {
	return hour.LastRebuiltID < min(hour.LastDigestedID, hour.LastUnidirectionalID)
}

// findNamingHours returns the other hours whose name records may name the stored records of hours[index].
func findNamingHours(hours []store.Hour, index int) []*store.Hour {
	window := hours[index].Window
	if hours[index].RecordBytes == 0 || window == flow.UntimedWindow {
		return nil
	}
	var naming []*store.Hour
	for i := max(0, index-names.MaxAgeWindows); i < min(len(hours), index+2); i++ {
		if i != index && hours[i].LastNameID > 0 && hours[i].Window >= window-names.MaxAgeWindows && hours[i].Window <= window+1 {
			naming = append(naming, &hours[i])
		}
	}
	return naming
}

// FindAdjacentHours returns the hours whose records may stitch with those of hours[index].
func FindAdjacentHours(hours []store.Hour, index int) []*store.Hour {
	if !needsStitching(&hours[index]) {
		return nil
	}
	var adjacent []*store.Hour
	for _, offset := range []int{-1, 1} {
		i := index + offset
		if i < 0 || i >= len(hours) {
			continue
		}
		if hours[i].Window == hours[index].Window+flow.Window(offset) && needsStitching(&hours[i]) {
			adjacent = append(adjacent, &hours[i])
		}
	}
	return adjacent
}

func needsStitching(hour *store.Hour) bool { return hour.LastUnidirectionalID > 0 }
