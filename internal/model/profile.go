package model

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// maxProfileRows is enough rows to estimate each percentile.
	maxProfileRows = 10_000
	// maxProfileCategories covers every category with a frequency of at least 1/256.
	maxProfileCategories = 256
	percentileCount      = 101
	// maxEvidenceCount is the maximum number of features in an explanation.
	maxEvidenceCount = 4
	// minEffectSize admits a feature whose values lie, on average, outside the baseline's
	// interquartile range.
	minEffectSize = 0.5
)

// Profile describes each column of a model's baseline in unscaled units.
type Profile []ColumnProfile

// ColumnProfile has Percentiles for a numeric column, and Frequencies for a categorical one.
type ColumnProfile struct {
	Percentiles []float32           `cbor:"Percentiles"`
	Frequencies []CategoryFrequency `cbor:"Shares"`
}

// CategoryFrequency is the fraction of baseline rows in one category.
type CategoryFrequency struct {
	Code     float32 `cbor:"Code"`
	Name     string  `cbor:"Name"`
	Fraction float32 `cbor:"Share"`
}

func newProfile(data *table.Table) Profile {
	rows, _ := table.SampleRows(data.BaselineRows(), maxProfileRows, 0)
	data = data.SelectRows(rows)
	profile := make(Profile, data.Schema.Width())
	for j, column := range data.Schema.Columns {
		columnProfile := &profile[j]
		if column.Kind == table.Categorical {
			codes, counts := feature.FindMostFrequent(data.Column(j), maxProfileCategories)
			for _, code := range codes {
				name, _ := feature.CategoryName(data.Schema, j, code, data.Categories)
				fraction := float32(counts[code]) / float32(data.Len())
				columnProfile.Frequencies = append(columnProfile.Frequencies, CategoryFrequency{code, name, fraction})
			}
		} else if values := sortFiniteValues(data.Column(j)); len(values) > 0 {
			for i := range percentileCount {
				columnProfile.Percentiles = append(columnProfile.Percentiles, values[i*(len(values)-1)/(percentileCount-1)])
			}
		}
	}
	return profile
}

func sortFiniteValues(values []float32) []float32 {
	values = slices.DeleteFunc(values, func(value float32) bool { return !table.IsFinite(value) })
	slices.Sort(values)
	return values
}

// featureDeviation describes how one feature of a group of rows differs from the baseline.
type featureDeviation struct {
	finding.Evidence
	// effectSize ranges from 0, the same distribution, to 1, no overlap.
	effectSize float64
	// logRatio is the absolute logarithm of the ratio of the observed to the baseline value.
	logRatio float64
}

func (c featureDeviation) rankScore() float64 {
	return c.effectSize * c.effectSize * math.Log1p(c.logRatio)
}

// Explain returns the features in which the raw rows differ most from the baseline, in
// descending order: medians for numeric columns, and percentages for categorical ones. It sorts
// each column, so pass a sample of a large group. categories names the input's categories, and
// may be nil.
func (h *Header) Explain(rows []float32, categories *table.Categories) []finding.Evidence {
	data := &table.Table{Schema: h.Schema, Values: rows, Categories: categories}
	var deviations []featureDeviation
	for j, column := range h.Schema.Columns {
		var deviation featureDeviation
		if column.Kind == table.Categorical {
			deviation = h.Profile[j].compareCategoricalColumn(data, j)
		} else {
			deviation = h.Profile[j].compareNumericColumn(data, j)
		}
		if deviation.rankScore() > 0 {
			deviations = append(deviations, deviation)
		}
	}
	slices.SortStableFunc(deviations, func(left, right featureDeviation) int {
		return cmp.Compare(right.rankScore(), left.rankScore())
	})

	var evidence []finding.Evidence
	for _, deviation := range deviations {
		// Tables often hold one measurement under several names.
		isDuplicate := slices.ContainsFunc(evidence, func(existingEvidence finding.Evidence) bool {
			return existingEvidence.Observed == deviation.Observed && existingEvidence.Unit == deviation.Unit && deviation.Unit != finding.Percent
		})
		if len(evidence) == 0 || len(evidence) < maxEvidenceCount && deviation.effectSize >= minEffectSize && !isDuplicate {
			evidence = append(evidence, deviation.Evidence)
		}
	}
	return evidence
}

func (p ColumnProfile) compareNumericColumn(data *table.Table, column int) featureDeviation {
	values := sortFiniteValues(data.Column(column))
	if len(values) == 0 || len(p.Percentiles) == 0 {
		return featureDeviation{}
	}
	// The mean of P(baseline < cell) - P(baseline > cell) is Cliff's delta.
	var delta float64
	for _, value := range values {
		lowerCount, _ := slices.BinarySearch(p.Percentiles, value)
		higherCount := len(p.Percentiles) - sort.Search(len(p.Percentiles), func(i int) bool { return p.Percentiles[i] > value })
		delta += float64(lowerCount-higherCount) / float64(len(values)*len(p.Percentiles))
	}
	observed := float64(metrics.ComputeSortedQuantile(values, 0.5))
	baselineMedian := float64(p.Percentiles[len(p.Percentiles)/2])
	return featureDeviation{
		Evidence: finding.Evidence{
			Feature: data.Schema.Columns[column].Name, Unit: data.Schema.Columns[column].Unit,
			Observed: textfmt.RoundSignificant(observed, 6), Baseline: textfmt.RoundSignificant(baselineMedian, 6),
		},
		effectSize: math.Abs(delta),
		logRatio:   math.Abs(math.Asinh(observed) - math.Asinh(baselineMedian)),
	}
}

// compareCategoricalColumn returns the category whose frequency has increased most.
func (p ColumnProfile) compareCategoricalColumn(data *table.Table, column int) featureDeviation {
	var bestDeviation featureDeviation
	codes, counts := feature.FindMostFrequent(data.Column(column), maxEvidenceCount)
	for _, code := range codes {
		var baselineCategory CategoryFrequency
		if i := slices.IndexFunc(p.Frequencies, func(category CategoryFrequency) bool { return category.Code == code }); i >= 0 {
			baselineCategory = p.Frequencies[i]
		}
		name, hasName := feature.CategoryName(data.Schema, column, code, data.Categories)
		if !hasName {
			name = cmp.Or(baselineCategory.Name, "a new value")
		}
		observed := float64(counts[code]) / float64(data.Len())
		baselineFraction := float64(baselineCategory.Fraction)
		if observed-baselineFraction > bestDeviation.effectSize {
			bestDeviation = featureDeviation{
				Evidence: finding.Evidence{
					Feature: data.Schema.Columns[column].Name + " = " + name, Unit: finding.Percent,
					Observed: textfmt.RoundSignificant(100*observed, 3), Baseline: textfmt.RoundSignificant(100*baselineFraction, 3),
				},
				effectSize: observed - baselineFraction,
				logRatio:   math.Log(observed / (baselineFraction + 1.0/maxProfileRows)),
			}
		}
	}
	return bestDeviation
}
