package model

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/table"
)

// Classifier is the predictor of a supervised method. Its scorer fills in Logits.
type Classifier interface {
	Predictor
	// AddBenignBias adds offset to the benign logit of every row.
	AddBenignBias(offset float32)
}

const (
	// A classifier's threshold is calibrated on 1/heldOutDivisor of the benign rows.
	heldOutDivisor = 5
	// minHeldOutRows is the minimum row count for estimating the score distribution.
	minHeldOutRows = 10
)

// fitWithTargetFPR fits a classifier with some benign rows held out, and then sets its bias so
// that it flags the fraction options.FPR of them.
func (m Method) fitWithTargetFPR(ctx context.Context, data *table.Table, options Options) (Predictor, Report, error) {
	benignRows := data.FilterRows(func(label int32) bool { return label == table.Benign })
	if len(benignRows) < heldOutDivisor*minHeldOutRows {
		return nil, Report{}, &TooFewRowsError{
			Kind:        "benign rows (for --fpr)",
			RowCount:    len(benignRows),
			MinRowCount: heldOutDivisor * minHeldOutRows,
		}
	}
	heldOutRows, trainingRows := table.SampleRows(benignRows, len(benignRows)/heldOutDivisor, options.Seed)
	trainingRows = append(trainingRows, data.FilterRows(func(label int32) bool { return label != table.Benign })...)
	slices.Sort(trainingRows)
	predictor, report, err := m.Fit(ctx, data.SelectRows(trainingRows), options)
	if err != nil {
		return nil, report, err
	}
	scores, err := ScoreAll(ctx, predictor, data.SelectRows(heldOutRows))
	if err != nil {
		return nil, report, err
	}
	var margins []float32
	for logits := range slices.Chunk(scores.Logits, len(data.Classes)) {
		margins = append(margins, slices.Max(logits[1:])-logits[table.Benign])
	}
	const tieMargin = 1e-4 // keeps the rows that tie with the threshold below it
	threshold := ComputeThreshold(margins, options.FPR)
	predictor.(Classifier).AddBenignBias(threshold + tieMargin*max(1, float32(math.Abs(float64(threshold)))))
	report.AddHeldOut(CrossValidateThreshold(margins, options.FPR))
	return predictor, report, nil
}

// ApplyClassCosts returns weights, one per class, multiplied by o.Costs. nil weights mean all 1,
// and are returned as nil if o.Costs is empty.
func (o *Options) ApplyClassCosts(classes []string, weights []float32) []float32 {
	if len(o.Costs) == 0 {
		return weights
	}
	weights = slices.Clone(weights)
	if weights == nil {
		weights = slices.Repeat([]float32{1}, len(classes))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Costs)) {
		if class := o.findClass(classes, name); class >= 0 {
			weights[class] *= float32(o.Costs[name])
		}
	}
	return weights
}

func (o *Options) findClass(classes []string, name string) int {
	name = table.LabelMapping{BenignLabels: o.Labelling.BenignLabels}.ClassName(name)
	return slices.IndexFunc(classes, func(class string) bool { return table.EqualLabels(class, name) })
}

func (o *Options) checkCosts(classes []string) error {
	for _, name := range slices.Sorted(maps.Keys(o.Costs)) {
		if o.findClass(classes, name) < 0 {
			return fmt.Errorf("--costs names unknown class %q; the classes are: %s", name, strings.Join(classes, ", "))
		}
	}
	return nil
}
