package behavior

import (
	"math"
	"slices"
)

// maxExactCount is the size of a DistinctCounter's sketch.
const maxExactCount = 2048

// DistinctCounter counts distinct hashes with a k-minimum-values sketch. It is
// exact below 2,048, and within a few percent above.
type DistinctCounter struct {
	MinHashes []uint32
}

// Add includes a uniformly distributed hash.
func (d *DistinctCounter) Add(hash uint64) {
	prefix := uint32(hash >> 32)
	index, exists := slices.BinarySearch(d.MinHashes, prefix)
	if !exists && index < maxExactCount {
		d.MinHashes = slices.Insert(d.MinHashes[:min(len(d.MinHashes), maxExactCount-1)], index, prefix)
	}
}

// Contains reports whether hash was added. Above 2,048 hashes it misses most.
func (d *DistinctCounter) Contains(hash uint64) bool {
	_, exists := slices.BinarySearch(d.MinHashes, uint32(hash>>32))
	return exists
}

// Merge includes the hashes of other.
func (d *DistinctCounter) Merge(other *DistinctCounter) {
	for _, prefix := range other.MinHashes {
		d.Add(uint64(prefix) << 32)
	}
}

// Count returns the estimated number of distinct hashes.
func (d *DistinctCounter) Count() float64 {
	if len(d.MinHashes) < maxExactCount {
		return float64(len(d.MinHashes))
	}
	return math.Round((maxExactCount - 1) * math.MaxUint32 / float64(d.MinHashes[maxExactCount-1]))
}

// Clone returns a deep copy.
func (d *DistinctCounter) Clone() DistinctCounter { return DistinctCounter{slices.Clone(d.MinHashes)} }

// Mean is a running average.
type Mean struct {
	Sum   float64
	Count float64
}

// Add includes value.
func (m *Mean) Add(value float64) {
	m.Sum += value
	m.Count++
}

// Value returns the average, or 0 without values.
func (m *Mean) Value() float64 { return m.Sum / max(1, m.Count) }

// HourlyAmounts holds the sum and the maximum of an amount per window.
type HourlyAmounts struct {
	Total float64
	Peak  float64
}

// Add includes the amount of one window.
func (h *HourlyAmounts) Add(amount float64) {
	h.Total += amount
	h.Peak = max(h.Peak, amount)
}

// MeasureRate returns the amount of the busiest hour of span. Unlike Peak, it is not halved when a
// burst crosses the boundary of a window.
func (h *HourlyAmounts) MeasureRate(span *Span) float64 {
	return max(h.Peak, h.Total/max(1, span.Hours()))
}

// IsOutlier reports whether amount differs tenfold from the mean of at least
// three activeHours. Detectors use it to separate a burst from routine traffic.
func (h *HourlyAmounts) IsOutlier(amount float64, activeHours int) bool {
	const minHours, factor = 3, 10
	mean := h.Total / float64(activeHours)
	return activeHours >= minHours && (amount > factor*mean || amount < mean/factor)
}

// Outcomes counts connection attempts by result. Failed includes Rejected (by a
// firewall) and Refused (by a reset).
type Outcomes struct {
	Opened   float64
	Failed   float64
	Rejected float64
	Refused  float64
}

// AddEdge includes the attempts of edge, scaled by its weight.
func (o *Outcomes) AddEdge(edge *Edge) {
	weight := edge.Weight()
	o.Merge(Outcomes{weight * float64(edge.ConnectionCount), weight * float64(edge.FailedCount), weight * float64(edge.RejectedCount), weight * float64(edge.RefusedCount)})
}

// Merge includes other.
func (o *Outcomes) Merge(other Outcomes) {
	o.Opened += other.Opened
	o.Failed += other.Failed
	o.Rejected += other.Rejected
	o.Refused += other.Refused
}
