package evaluation

import (
	"encoding/json"
	"io"

	"github.com/flowsieve/flowsieve/internal/ml/metrics"
)

// Summary is the JSON representation of a [Result]. Metrics are fractions, not percentages.
type Summary struct {
	Model          string `json:"model,omitempty"`
	Method         string `json:"method,omitempty"`
	RowCount       int    `json:"rows"`
	SkippedCount   int64  `json:"skipped"`
	UnlabeledCount int64  `json:"unlabelled"`

	Accuracy         float64 `json:"accuracy"`
	MacroF1          float64 `json:"macro_f1"`
	MCC              float64 `json:"mcc"`
	MacroPrecision   float64 `json:"macro_precision"`
	MacroRecall      float64 `json:"macro_recall"`
	MacroSpecificity float64 `json:"macro_specificity"`

	// The ranking metrics are omitted unless there are both attack and benign rows.
	AUROC            *float64         `json:"auroc,omitempty"`
	AveragePrecision *float64         `json:"average_precision,omitempty"`
	RecallAtFPR      []OperatingPoint `json:"recall_at_fpr,omitempty"`

	// Attack holds the metrics of the alerts, with all attacks as one class.
	Attack ClassMetrics `json:"attack"`
	// Classes is in the order of the rows (actual) and columns (predicted) of Confusion.
	Classes   []ClassMetrics    `json:"classes"`
	Confusion metrics.Confusion `json:"confusion"`
	Labels    []LabelCounts     `json:"labels,omitempty"`
	Notes     []string          `json:"notes,omitempty"`
}

// OperatingPoint is the highest recall at a false-positive rate of at most FPR.
type OperatingPoint struct {
	FPR    float64 `json:"fpr"`
	Recall float64 `json:"recall"`
}

// ClassMetrics holds the one-versus-rest metrics of a class.
type ClassMetrics struct {
	Class       string  `json:"class,omitempty"`
	Support     int     `json:"support"`
	Accuracy    float64 `json:"accuracy"`
	Precision   float64 `json:"precision"`
	Recall      float64 `json:"recall"`
	Specificity float64 `json:"specificity"`
	FPR         float64 `json:"fpr"`
	F1          float64 `json:"f1"`
	MCC         float64 `json:"mcc"`
}

func newClassMetrics(class string, counts metrics.BinaryCounts) ClassMetrics {
	return ClassMetrics{
		class, counts.Support(), counts.Accuracy(), counts.Precision(), counts.Recall(), counts.Specificity(),
		counts.FPR(), counts.F1(), counts.MCC(),
	}
}

// Summarize computes the metrics of r.
func (r *Result) Summarize() Summary {
	confusion := r.Confusion
	summary := Summary{
		Model: r.ModelPath, Method: r.Method, RowCount: confusion.Total(), SkippedCount: r.SkippedCount,
		UnlabeledCount: r.UnlabeledCount,
		Accuracy:       confusion.Accuracy(), MacroF1: confusion.MacroF1(), MCC: confusion.MCC(),
		MacroPrecision:   confusion.MacroAverage(metrics.BinaryCounts.Precision),
		MacroRecall:      confusion.MacroAverage(metrics.BinaryCounts.Recall),
		MacroSpecificity: confusion.MacroAverage(metrics.BinaryCounts.Specificity),
		Attack:           newClassMetrics("", r.Alerts), Confusion: confusion, Labels: r.Labels, Notes: r.buildWarnings(),
	}
	for class, name := range r.Classes {
		summary.Classes = append(summary.Classes, newClassMetrics(name, confusion.Class(class)))
	}
	if r.Ranking.IsDefined() {
		summary.AUROC, summary.AveragePrecision = new(r.Ranking.AUROC()), new(r.Ranking.AveragePrecision())
		for _, fpr := range fixedFPRs {
			summary.RecallAtFPR = append(summary.RecallAtFPR, OperatingPoint{fpr, r.Ranking.RecallAtFPR(fpr)})
		}
	}
	return summary
}

// WriteJSON writes the [Summary] of result as one line of JSON.
func WriteJSON(w io.Writer, result *Result) error {
	return json.NewEncoder(w).Encode(result.Summarize())
}
