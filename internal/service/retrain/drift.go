package retrain

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Drift is the distance between one feature's distribution in the last day and
// in the model's training data: 0 if they are equal, and 1 if they are disjoint.
type Drift struct {
	Feature string  `json:"feature"`
	Drift   float64 `json:"drift"`
}

// measureDrift returns the drift of each feature of flows from the profile of m, in descending order.
func measureDrift(m *model.Model, flows []digest.SampledFlow) []Drift {
	features := &table.Table{Schema: m.Schema}
	view := feature.NewView(m.Schema)
	for _, batch := range digest.GroupIntoBatches(flows) {
		rows, err := view.ProjectRows(batch)
		if err != nil {
			continue // the model does not support this input type
		}
		features.Values = append(features.Values, rows...)
	}
	var drifts []Drift
	for i, column := range m.Schema.Columns {
		values := slices.DeleteFunc(features.Column(i), func(value float32) bool { return !table.IsFinite(value) })
		if len(values) == 0 {
			continue
		}
		slices.Sort(values)
		var distance float64
		if column.Kind == table.Categorical {
			distance = computeTotalVariation(m.Profile[i].Frequencies, values)
		} else {
			distance = computeKSDistance(m.Profile[i].Percentiles, values)
		}
		drifts = append(drifts, Drift{column.Name, textfmt.RoundSignificant(distance, 3)})
	}
	slices.SortStableFunc(drifts, func(a, b Drift) int { return cmp.Compare(b.Drift, a.Drift) })
	return drifts
}

// evaluateCDF returns the fraction of sorted that is at most x.
func evaluateCDF(sortedValues []float32, x float32) float64 {
	count := sort.Search(len(sortedValues), func(i int) bool { return sortedValues[i] > x })
	return float64(count) / float64(max(1, len(sortedValues)))
}

// computeKSDistance returns the Kolmogorov-Smirnov distance between two sorted samples.
func computeKSDistance(a, b []float32) float64 {
	var distance float64
	for _, x := range slices.Concat(a, b) {
		distance = max(distance, math.Abs(evaluateCDF(a, x)-evaluateCDF(b, x)))
	}
	return distance
}

// computeTotalVariation returns the total variation distance between the
// expected frequencies and those of the category codes in sorted.
func computeTotalVariation(expected []model.CategoryFrequency, sortedValues []float32) float64 {
	var distance float64
	for _, category := range expected {
		observed := evaluateCDF(sortedValues, category.Code) - evaluateCDF(sortedValues, math.Nextafter32(category.Code, -1))
		distance += max(0, float64(category.Fraction)-observed)
	}
	return distance
}
