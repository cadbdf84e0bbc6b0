package metrics

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func assertNear(t rapid.TB, name string, actual, expected float64) {
	t.Helper()
	if !(math.Abs(actual-expected) < 1e-12) {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}

// The expected values are from scikit-learn 1.9.1 on the same labels. Class 4
// is only ever predicted, and class 5 never occurs.
func TestConfusionEqualsScikitLearn(t *testing.T) {
	confusion := NewConfusion(6)
	var classCounts BinaryCounts
	for i := range 200 {
		actual := (i*i + i/7) % 4
		predicted := actual
		if i%5 == 0 {
			predicted = i / 5 % 5
		}
		confusion.Add(actual, predicted)
		classCounts.Add(actual == 1, predicted == 1)
	}
	assertNear(t, "accuracy", confusion.Accuracy(), 0.84)
	assertNear(t, "macro F1", confusion.MacroF1(), 0.6847636672979422)
	assertNear(t, "macro precision", confusion.MacroAverage(BinaryCounts.Precision), 0.6983802861284426)
	assertNear(t, "macro recall", confusion.MacroAverage(BinaryCounts.Recall), 0.6717942976563667)
	assertNear(t, "MCC", confusion.MCC(), 0.7894775409013522)
	assertNear(t, "mean accuracy", confusion.MacroAverage(BinaryCounts.Accuracy), 0.936)

	if confusion.Class(1) != classCounts {
		t.Errorf("class 1 = %+v, expected %+v", confusion.Class(1), classCounts)
	}
	assertNear(t, "support", float64(classCounts.Support()), 44)
	assertNear(t, "precision", classCounts.Precision(), 0.8604651162790697)
	assertNear(t, "recall", classCounts.Recall(), 0.8409090909090909)
	assertNear(t, "specificity", classCounts.Specificity(), 0.9615384615384616)
	assertNear(t, "F1", classCounts.F1(), 0.8505747126436781)
	assertNear(t, "binary MCC", classCounts.MCC(), 0.8091354708412388)
}

func TestZeroDenominatorGivesZero(t *testing.T) {
	confusion := NewConfusion(2)
	assertNear(t, "empty", confusion.Accuracy()+confusion.MacroF1()+confusion.MCC()+confusion.Class(1).F1(), 0)
	confusion.Add(0, 0)
	assertNear(t, "one class", confusion.MCC()+confusion.Class(0).MCC(), 0)
}

// The expected values are from scikit-learn 1.9.1, with drop_intermediate off.
func TestRankingEqualsScikitLearn(t *testing.T) {
	scores := make([]float32, 200)
	positive := make([]bool, 200)
	for i := range scores {
		scores[i] = float32(i * 7 % 11)
		positive[i] = i%3 == 0
		if positive[i] {
			scores[i] += 4
		}
	}
	ranking := NewRanking(scores, positive)
	assertNear(t, "AUROC", ranking.AUROC(), 0.7908203344181348)
	assertNear(t, "average precision", ranking.AveragePrecision(), 0.6969438838636195)
	assertNear(t, "recall at 10%", ranking.RecallAtFPR(0.1), 0.44776119402985076)
	roc := ranking.ROC(0)
	precisionRecall := ranking.PrecisionRecall(0)
	if len(roc) != 16 || len(precisionRecall) != 16 {
		t.Fatalf("curves have %d and %d points, expected 16", len(roc), len(precisionRecall))
	}
	assertNear(t, "ROC x", roc[6].X, 0.18045112781954886)
	assertNear(t, "ROC y", roc[6].Y, 0.5373134328358209)
	assertNear(t, "PR x", precisionRecall[6].X, 0.5373134328358209)
	assertNear(t, "PR y", precisionRecall[6].Y, 0.6)
	if decimatedPoints := ranking.ROC(0.3); len(decimatedPoints) > 7 || decimatedPoints[len(decimatedPoints)-1] != (Point{1, 1}) {
		t.Errorf("thinned ROC = %v", decimatedPoints)
	}
}

func TestAUROCCountsPairs(t *testing.T) {
	// In rank order, so that an index compares as its score should.
	levels := []float32{float32(math.NaN()), float32(math.Inf(-1)), -1, 0, 2, float32(math.Inf(1))}
	rapid.Check(t, func(t *rapid.T) {
		ranks := rapid.SliceOf(rapid.IntRange(0, len(levels)-1)).Draw(t, "ranks")
		positive := rapid.SliceOfN(rapid.Bool(), len(ranks), len(ranks)).Draw(t, "positive")
		scores := make([]float32, len(ranks))
		var concordantPairs, pairCount float64
		for i := range ranks {
			scores[i] = levels[ranks[i]]
			for j := range ranks {
				if positive[i] && !positive[j] {
					pairCount++
					concordantPairs += float64(min(max(ranks[i]-ranks[j], -1), 1)+1) / 2
				}
			}
		}
		ranking := NewRanking(scores, positive)
		if pairCount > 0 {
			assertNear(t, "AUROC", ranking.AUROC(), concordantPairs/pairCount)
		} else if !math.IsNaN(ranking.AUROC()) || !math.IsNaN(ranking.AveragePrecision()) ||
			!math.IsNaN(ranking.RecallAtFPR(1)) || ranking.ROC(0) != nil {
			t.Error("metrics are defined for a single class, expected NaN")
		}
	})
}

// The expected values are from numpy.quantile, NumPy 2.5.4.
func TestQuantileEqualsNumPy(t *testing.T) {
	values := []float64{9, 1, 4, 7, 2.5, 30}
	for quantile, expected := range map[float64]float64{0: 1, 0.1: 1.75, 0.5: 5.5, 0.99: 28.95, 1: 30} {
		assertNear(t, "quantile", ComputeQuantile(values, quantile), expected)
	}
	if values[0] != 9 {
		t.Error("Quantile reordered its input")
	}
	if !math.IsNaN(ComputeQuantile([]float64{}, 0.5)) {
		t.Error("the median of an empty slice is not NaN")
	}
}
