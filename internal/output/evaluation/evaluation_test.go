package evaluation

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
)

var pageDirectory = flag.String("pages", "", "directory in which to save the generated HTML pages")

// newTenRowResult returns a result that is small enough to verify manually.
func newTenRowResult() *Result {
	return &Result{
		ModelPath: "a.model", Method: "forest", Classes: []string{"benign", "dos\x1b", "absent"}, UnlabeledCount: 2,
		Confusion: metrics.Confusion{{5, 1, 0}, {1, 3, 0}, {0, 0, 0}},
		Alerts:    metrics.BinaryCounts{TP: 3, FP: 1, FN: 1, TN: 5},
		Ranking: metrics.NewRanking([]float32{9, 8, 7, 6, 5, 4, 3, 2, 1, 0},
			[]bool{true, true, false, true, true, false, false, false, false, false}),
	}
}

func TestWriteText(t *testing.T) {
	const expected = `a.model (forest) on 10 labelled rows
The model flags 75% of 4 attack rows and 16.7% of 6 benign rows.
- 2 rows had no label; the metrics exclude them.

Alert accuracy  Class accuracy  Macro F1     MCC   AUROC  Average precision
        0.8000          0.8000    0.7917  0.5833  0.9167             0.8875

Class                   Rows  Precision  Recall  Specificity      F1     MCC
benign                     6     0.8333  0.8333       0.7500  0.8333  0.5833
dos\x1b                    4     0.7500  0.7500       0.8333  0.7500  0.5833
(macro average)           10     0.7917  0.7917       0.7917  0.7917  0.5833
(any attack, by alert)     4     0.7500  0.7500       0.8333  0.7500  0.5833

Actual \ predicted  (1)  (2)
(1) benign            5    1
(2) dos\x1b           1    3

Threshold             False-positive rate  Recall
model threshold                     16.7%     75%
fitted to these rows        at most 0.01%     50%
fitted to these rows         at most 0.1%     50%
fitted to these rows           at most 1%     50%
fitted to these rows           at most 5%     50%
`
	var output strings.Builder
	if err := WriteText(&output, newTenRowResult(), 0); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(expected, output.String()); diff != "" {
		t.Error(diff)
	}
}

func TestMiscalibratedThresholdWarning(t *testing.T) {
	for name, testCase := range map[string]struct {
		fpr      float64
		alerts   metrics.BinaryCounts
		expected string
	}{
		"too strict": {0.001, metrics.BinaryCounts{TP: 4, FN: 996, FP: 1, TN: 999}, "would detect 50% of the attacks"},
		"drifted":    {0.001, metrics.BinaryCounts{TP: 900, FN: 100, FP: 96, TN: 904}, "--fpr target was 0.1%"},
		"calibrated": {0.05, metrics.BinaryCounts{TP: 900, FN: 100, FP: 60, TN: 940}, ""},
	} {
		result := newTenRowResult()
		result.FPR = testCase.fpr
		result.Alerts = testCase.alerts
		result.UnlabeledCount = 0
		actual := strings.Join(result.Summarize().Notes, " ")
		if !strings.Contains(actual, testCase.expected) || (actual == "") != (testCase.expected == "") {
			t.Errorf("%s: notes = %q, expected %q", name, actual, testCase.expected)
		}
	}
}

func TestJSONMetricsAreFractions(t *testing.T) {
	var output strings.Builder
	var actual map[string]any
	if err := errors.Join(WriteJSON(&output, newTenRowResult()), json.Unmarshal([]byte(output.String()), &actual)); err != nil {
		t.Fatal(err)
	}
	for name, expected := range map[string]float64{"accuracy": 0.8, "macro_f1": 19.0 / 24, "mcc": 14.0 / 24, "auroc": 22.0 / 24} {
		if value, _ := actual[name].(float64); math.Abs(value-expected) > 1e-12 {
			t.Errorf("%s = %v, expected %v", name, actual[name], expected)
		}
	}
}

// newSyntheticResult simulates a classifier whose recall decreases with the class index.
func newSyntheticResult(classes ...string) *Result {
	rng := rand.New(rand.NewPCG(1, 2))
	result := &Result{
		ModelPath: "kdd.model", Method: "forest", Inputs: []string{"test.csv"}, Classes: classes,
		Confusion: metrics.NewConfusion(len(classes)),
	}
	var scores []float32
	var isAttack []bool
	for actual, name := range classes {
		label := LabelCounts{Name: name, RowCount: 20_000 / (1 + actual*actual)}
		for range label.RowCount {
			score := rng.NormFloat64()
			predicted := 0
			if actual > 0 {
				score += 2 + 2/float64(actual)
			}
			if score > 2 {
				label.AlertCount++
				predicted = actual
				if actual == 0 || rng.IntN(20) == 0 {
					predicted = rng.IntN(len(classes))
				}
			}
			result.Confusion.Add(actual, predicted)
			result.Alerts.Add(actual > 0, score > 2)
			scores = append(scores, float32(score))
			isAttack = append(isAttack, actual > 0)
		}
		result.Labels = append(result.Labels, label)
	}
	result.Ranking = metrics.NewRanking(scores, isAttack)
	return result
}

func TestWritersHandleEdgeCaseResults(t *testing.T) {
	var classNames []string
	for i := range 15 {
		classNames = append(classNames, fmt.Sprint("<script> attack ", i))
	}
	for name, result := range map[string]*Result{
		"eval": newSyntheticResult("normal", "DoS", "Probe", "R2L", "U2R"), "eval-many": newSyntheticResult(classNames...),
		"eval-benign": newSyntheticResult("benign"), "eval-empty": {},
	} {
		var html, textAndJSON strings.Builder
		if err := errors.Join(WriteHTML(&html, result, "1.2.3"), WriteText(&textAndJSON, result, 40),
			WriteJSON(&textAndJSON, result)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if *pageDirectory != "" {
			if err := os.WriteFile(filepath.Join(*pageDirectory, name+".html"), []byte(html.String()), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if strings.Contains(html.String()+textAndJSON.String(), "NaN") || strings.Contains(html.String(), "<script") {
			t.Errorf("%s: output contains NaN or unescaped markup", name)
		}
		if hasCurves := strings.Contains(html.String(), "Precision and recall"); hasCurves != (len(result.Classes) > 1) {
			t.Errorf("%s: hasCurves = %v, expected curves only with two or more classes", name, hasCurves)
		}
	}
}
