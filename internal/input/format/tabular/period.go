package tabular

import "math"

// Bounds holds the least and the greatest word of a column within some rows, none of which is null.
type Bounds struct {
	Kind      ValueKind
	Low, High uint64
}

// ListTimeColumns returns the columns that [VectorReader.FindTimeRange] needs, or nil if they do
// not determine the times of the records.
func (r *VectorReader) ListTimeColumns() []int {
	if r.plan == nil {
		return nil
	}
	return removeAbsentColumns([]int{r.plan.numberColumns[startIndex], r.plan.numberColumns[endIndex]})
}

// FindTimeRange returns the earliest start and the latest end, in Unix nanoseconds, of rows whose
// time columns have bounds. The range is unlimited if the bounds do not determine it.
func (r *VectorReader) FindTimeRange(bounds []Bounds) (earliestStart, latestEnd int64) {
	earliestStart, latestStart, ok := r.convertTimeBounds(bounds[0])
	latestEnd = latestStart
	switch {
	case !ok || len(bounds) == 1:
	case r.mapping.fieldColumns[Duration] >= 0:
		var duration int64
		duration, ok = r.findLongestDuration(bounds[1])
		latestEnd += duration
	default:
		_, latestEnd, ok = r.convertTimeBounds(bounds[1])
	}
	if !ok {
		return math.MinInt64, math.MaxInt64
	}
	return earliestStart, max(latestStart, latestEnd)
}

func (r *VectorReader) convertTimeBounds(bounds Bounds) (low, high int64, ok bool) {
	regular, ok := r.mapping.findIntegerRange(Start, bounds.Kind)
	low = int64(bounds.Low)
	high = int64(bounds.High)
	return low * regular.factor, high * regular.factor, ok && regular.low <= low && low <= high && high <= regular.high
}

func (r *VectorReader) findLongestDuration(bounds Bounds) (duration int64, ok bool) {
	if !bounds.Kind.isNumber() {
		return 0, false
	}
	parser := r.mapping.AcquireParser()
	defer parser.Release()
	shortest := parser.parseNumberText(Duration, bounds.Kind.appendFormatted(nil, bounds.Low))
	duration = parser.parseNumberText(Duration, bounds.Kind.appendFormatted(nil, bounds.High))
	return duration, shortest >= 0 && duration >= 0
}
