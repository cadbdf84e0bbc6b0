// Package metrics evaluates classifiers, rankings and clusterings. Definitions follow
// scikit-learn, including that a rate with a zero denominator is zero.
package metrics

import "math"

// BinaryCounts is the confusion matrix of a binary classifier.
type BinaryCounts struct {
	TP, FP, FN, TN int
}

// Add counts one prediction.
func (b *BinaryCounts) Add(actual, predicted bool) {
	switch {
	case actual && predicted:
		b.TP++
	case actual:
		b.FN++
	case predicted:
		b.FP++
	default:
		b.TN++
	}
}

// Total is the number of predictions.
func (b BinaryCounts) Total() int { return b.TP + b.FP + b.FN + b.TN }

// Support is the number of actual positives.
func (b BinaryCounts) Support() int { return b.TP + b.FN }

// Accuracy is the fraction of predictions that are correct.
func (b BinaryCounts) Accuracy() float64 { return safeDivide(b.TP+b.TN, b.Total()) }

// Precision is the fraction of predicted positives that are actual positives.
func (b BinaryCounts) Precision() float64 { return safeDivide(b.TP, b.TP+b.FP) }

// Recall is the fraction of actual positives that are predicted positive.
func (b BinaryCounts) Recall() float64 { return safeDivide(b.TP, b.TP+b.FN) }

// Specificity is the fraction of actual negatives that are predicted negative.
func (b BinaryCounts) Specificity() float64 { return safeDivide(b.TN, b.TN+b.FP) }

// FPR is the fraction of actual negatives that are predicted positive.
func (b BinaryCounts) FPR() float64 { return safeDivide(b.FP, b.TN+b.FP) }

// F1 is the harmonic mean of precision and recall.
func (b BinaryCounts) F1() float64 { return safeDivide(2*b.TP, 2*b.TP+b.FP+b.FN) }

// MCC is the Matthews correlation, from -1 to 1.
func (b BinaryCounts) MCC() float64 {
	tp := float64(b.TP)
	fp := float64(b.FP)
	fn := float64(b.FN)
	tn := float64(b.TN)
	return computeCorrelation(tp*tn-fp*fn, (tp+fn)*(tn+fp), (tp+fp)*(tn+fn))
}

func safeDivide(numerator, denominator int) float64 {
	if denominator == 0 {
		return 0
	}
	return float64(numerator) / float64(denominator)
}

func computeCorrelation(covariance, variance1, variance2 float64) float64 {
	if variance1 == 0 || variance2 == 0 {
		return 0
	}
	return covariance / math.Sqrt(variance1*variance2)
}
