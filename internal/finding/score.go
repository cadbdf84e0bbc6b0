package finding

import (
	"cmp"
	"math"
	"slices"
)

// The lowest score of each severity. A point is about one bit of evidence: it
// doubles the odds that the activity is an attack.
const (
	LowScore      = 6
	MediumScore   = 8
	HighScore     = 12
	CriticalScore = 16
)

// Contribution is the weight of one signal. Negative points indicate normal traffic.
type Contribution struct {
	Signal string  `json:"signal"`
	Points float64 `json:"points"`
}

// Score is the signals that determine the severity of a finding.
type Score []Contribution

// roundPoints rounds to the displayed precision, so that the displayed points add up to the total.
func roundPoints(points float64) float64 { return math.Round(points*10) / 10 }

// Add appends a signal, unless its points round to 0.
func (s *Score) Add(signal string, points float64) {
	points = roundPoints(points)
	if points != 0 {
		*s = append(*s, Contribution{Signal: signal, Points: points})
	}
}

// Discount subtracts points for a likely benign cause. A serious score stays at
// least [LowScore], so that the activity is still listed.
func (s *Score) Discount(signal string, points float64) {
	total := s.Total()
	// An earlier discount may have left the total at LowScore.
	if total >= MediumScore || total == LowScore && s.HasDiscount() {
		points = min(points, total-LowScore)
	}
	s.Add(signal, -points)
}

// Explain subtracts the fraction confidence of the total, for a benign cause that accounts for all signals.
func (s *Score) Explain(signal string, confidence float64) {
	s.Add(signal, -confidence*max(0, s.Total()))
}

// Cap subtracts the fraction confidence of the points above [LowScore], for a likely benign cause
// of activity that is still worth listing.
func (s *Score) Cap(signal string, confidence float64) {
	s.Add(signal, -confidence*max(0, s.Total()-LowScore))
}

// HasDiscount reports whether any signal indicates normal traffic.
func (s *Score) HasDiscount() bool {
	return slices.ContainsFunc(*s, func(contribution Contribution) bool { return contribution.Points < 0 })
}

// Total returns the sum of the points.
func (s *Score) Total() float64 {
	total := 0.0
	for _, contribution := range *s {
		total += contribution.Points
	}
	return roundPoints(total)
}

// Severity returns the severity of the total, or 0 below [LowScore].
func (s *Score) Severity() Severity {
	total := s.Total()
	for severity := Critical; severity >= Low; severity-- {
		if total >= severity.MinScore() {
			return severity
		}
	}
	return 0
}

// Sorted returns a copy in order of descending points.
func (s *Score) Sorted() Score {
	return slices.SortedStableFunc(slices.Values(*s), func(a, b Contribution) int { return cmp.Compare(b.Points, a.Points) })
}

// MinScore returns the lowest score of the severity.
func (s Severity) MinScore() float64 {
	return [...]float64{Low: LowScore, Medium: MediumScore, High: HighScore, Critical: CriticalScore}[s]
}
