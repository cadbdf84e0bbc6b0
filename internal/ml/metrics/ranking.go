package metrics

import (
	"cmp"
	"iter"
	"math"
	"slices"
)

// Ranking evaluates how well scores rank positive rows above negative ones. Equal scores share
// one threshold, and NaN ranks lowest. Unless both classes are present, its metrics are NaN and
// its curves are empty.
type Ranking struct {
	positives, negatives []float32 // ascending
}

// Point is a point on a ROC or precision-recall curve.
type Point struct {
	X, Y float64
}

// NewRanking ranks scores; positive[i] is the label of scores[i].
func NewRanking(scores []float32, positive []bool) Ranking {
	partitionedValues := make([]float32, len(scores))
	low := 0
	high := len(partitionedValues)
	for i, score := range scores {
		if positive[i] {
			partitionedValues[low] = score
			low++
		} else {
			high--
			partitionedValues[high] = score
		}
	}
	ranking := Ranking{positives: partitionedValues[:low], negatives: partitionedValues[low:]}
	slices.Sort(ranking.positives)
	slices.Sort(ranking.negatives)
	return ranking
}

// IsDefined reports whether there are both positive and negative rows.
func (r Ranking) IsDefined() bool { return len(r.positives) > 0 && len(r.negatives) > 0 }

// iterateThresholds yields the counts with each distinct score as the threshold, highest first.
func (r Ranking) iterateThresholds() iter.Seq[BinaryCounts] {
	return func(yield func(BinaryCounts) bool) {
		positives := r.positives
		negatives := r.negatives
		for len(positives)+len(negatives) > 0 {
			highestList := negatives
			if len(negatives) == 0 || len(positives) > 0 && cmp.Less(negatives[len(negatives)-1], positives[len(positives)-1]) {
				highestList = positives
			}
			threshold := highestList[len(highestList)-1]
			positives = trimScore(positives, threshold)
			negatives = trimScore(negatives, threshold)
			counts := BinaryCounts{
				TP: len(r.positives) - len(positives),
				FP: len(r.negatives) - len(negatives),
				FN: len(positives),
				TN: len(negatives),
			}
			if !yield(counts) {
				return
			}
		}
	}
}

func trimScore(sortedValues []float32, score float32) []float32 {
	for len(sortedValues) > 0 && cmp.Compare(sortedValues[len(sortedValues)-1], score) == 0 {
		sortedValues = sortedValues[:len(sortedValues)-1]
	}
	return sortedValues
}

// AUROC is the probability that a positive row scores higher than a negative one, with ties
// counted as one half.
func (r Ranking) AUROC() float64 {
	if !r.IsDefined() {
		return math.NaN()
	}
	var twiceArea float64
	var previous BinaryCounts
	for counts := range r.iterateThresholds() {
		twiceArea += float64(counts.FP-previous.FP) * float64(counts.TP+previous.TP)
		previous = counts
	}
	return twiceArea / (2 * float64(previous.TP) * float64(previous.FP))
}

// AveragePrecision is the mean, over positive rows, of the precision at their score.
func (r Ranking) AveragePrecision() float64 {
	if !r.IsDefined() {
		return math.NaN()
	}
	sum := 0.0
	truePositives := 0
	for counts := range r.iterateThresholds() {
		sum += float64(counts.TP-truePositives) * counts.Precision()
		truePositives = counts.TP
	}
	return sum / float64(truePositives)
}

// RecallAtFPR is the best recall of any threshold whose false-positive rate is at most fpr.
func (r Ranking) RecallAtFPR(fpr float64) float64 {
	if !r.IsDefined() {
		return math.NaN()
	}
	recall := 0.0
	for counts := range r.iterateThresholds() {
		if counts.FPR() > fpr {
			break
		}
		recall = counts.Recall()
	}
	return recall
}

// ROC returns recall (Y) against false-positive rate (X), from (0, 0) to (1, 1). It is decimated
// so that every omitted point is within tolerance of a returned one.
func (r Ranking) ROC(tolerance float64) []Point {
	return r.buildCurve(Point{0, 0}, tolerance, func(counts BinaryCounts) Point { return Point{counts.FPR(), counts.Recall()} })
}

// PrecisionRecall returns precision (Y) against recall (X), starting at (0, 1) and decimated
// like ROC.
func (r Ranking) PrecisionRecall(tolerance float64) []Point {
	return r.buildCurve(Point{0, 1}, tolerance, func(counts BinaryCounts) Point {
		return Point{counts.Recall(), counts.Precision()}
	})
}

func (r Ranking) buildCurve(start Point, tolerance float64, toPoint func(BinaryCounts) Point) []Point {
	if !r.IsDefined() {
		return nil
	}
	points := []Point{start}
	for counts := range r.iterateThresholds() {
		point := toPoint(counts)
		lastPoint := points[len(points)-1]
		if isLast := counts.FN+counts.TN == 0; isLast || math.Hypot(point.X-lastPoint.X, point.Y-lastPoint.Y) >= tolerance {
			points = append(points, point)
		}
	}
	return points
}
