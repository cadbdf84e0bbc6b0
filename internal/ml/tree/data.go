// Package tree fits ensembles of decision trees to labelled rows, by random forest or gradient
// boosting. Both quantise each column into at most 256 bins, grow trees from histograms of a
// weighted sample of the rows, and use one byte per value during fitting.
//
// Rows are row-major float32, and NaN is a missing value. The same data and seed give the same
// ensemble for any core count.
package tree

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Data is a training set. Fitting only reads it.
type Data struct {
	Rows       []float32
	Width      int
	Labels     []int32 // each row's class, from 0 to ClassCount-1
	ClassCount int
	// ClassWeights, if set, is the weight of a row of each class.
	ClassWeights []float64
	// Categorical, if set, marks the columns whose values are unordered codes.
	Categorical []bool
}

func (d Data) validate() error {
	switch {
	case len(d.Labels) == 0:
		return errors.New("the training set has no rows")
	case len(d.Labels) > math.MaxInt32:
		return fmt.Errorf("row count %d exceeds the int32 range", len(d.Labels))
	case d.Width < 1 || len(d.Rows) != len(d.Labels)*d.Width:
		return fmt.Errorf("value count %d does not match %d rows of %d columns", len(d.Rows), len(d.Labels), d.Width)
	case d.ClassCount < 2:
		return errors.New("a classifier needs at least two classes")
	case slices.Min(d.Labels) < 0 || int(slices.Max(d.Labels)) >= d.ClassCount:
		return fmt.Errorf("class label out of range [0, %d)", d.ClassCount)
	case d.Categorical != nil && len(d.Categorical) != d.Width:
		return fmt.Errorf("data.Width is %d, but Categorical has %d elements", d.Width, len(d.Categorical))
	case d.ClassWeights != nil && len(d.ClassWeights) != d.ClassCount:
		return fmt.Errorf("data.ClassCount is %d, but ClassWeights has %d elements", d.ClassCount, len(d.ClassWeights))
	}
	for _, weight := range d.ClassWeights {
		if !(weight > 0 && weight <= math.MaxFloat32) {
			return fmt.Errorf("a class weight is %g, but must be a positive number", weight)
		}
	}
	return nil
}

func (d Data) isCategorical(column int) bool { return d.Categorical != nil && d.Categorical[column] }

// computeClassWeights returns each class's row count, and its weight normalised so that the mean
// row weight is 1.
func (d Data) computeClassWeights() (counts []int, weights []float32) {
	counts = make([]int, d.ClassCount)
	for _, label := range d.Labels {
		counts[label]++
	}
	rawWeights := d.ClassWeights
	if rawWeights == nil {
		rawWeights = slices.Repeat([]float64{1}, d.ClassCount)
	}
	mean := 0.0
	for class, weight := range rawWeights {
		mean += weight * float64(counts[class]) / float64(len(d.Labels))
	}
	for _, weight := range rawWeights {
		weights = append(weights, float32(weight/mean))
	}
	return counts, weights
}

// selectTargetClasses returns the classes that get trees. With two classes, only the second
// does.
func selectTargetClasses(counts []int) (classes []int) {
	if len(counts) == 2 {
		return []int{1}
	}
	for class, count := range counts {
		if count > 0 {
			classes = append(classes, class)
		}
	}
	return classes
}
