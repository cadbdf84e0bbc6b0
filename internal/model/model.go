// Package model defines what all detection methods share: the training and scoring interfaces,
// and the file format.
//
// A method is a [Method] value in a subpackage, listed in package methods. A trained [Model] is
// read-only, and each goroutine scores with a separate [Scorer]. Most methods score each row
// independently. A [DensityModel] also uses the other rows of its window, which are first
// counted into a [CellHistogram].
package model

import (
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Model is a trained detector or classifier.
type Model struct {
	Header
	Predictor
}

// UsesContext reports whether m, which may be nil, reads any column of [feature.ContextSchema].
func (m *Model) UsesContext() bool { return m != nil && feature.UsesContext(m.Schema) }

// Header is the part of a model that is independent of its method. Model files store its fields
// by their tags.
type Header struct {
	Method string `cbor:"Method"`
	// Schema lists the columns that the model reads.
	Schema *table.Schema `cbor:"Schema"`
	// Classes is "benign" followed by the attack labels of the training data.
	Classes []string `cbor:"Classes"`
	// Labelling maps labels to classes. LabelColumn is the label column's name, if the user
	// specified it.
	Labelling   table.LabelMapping `cbor:"Labelling,omitempty"`
	LabelColumn string             `cbor:"LabelColumn,omitempty"`
	// FPR is the target false-positive rate, or 0 for a classifier that predicts the most probable
	// class.
	FPR     float64 `cbor:"FPR"`
	Seed    uint64  `cbor:"Seed"`
	Report  Report  `cbor:"Report"`
	Profile Profile `cbor:"Profile"`
	// History is the behaviour detectors' baseline. They define and version its format.
	History []byte `cbor:"History"`
}

// Report summarises a training run.
type Report struct {
	// RowCount is the number of training rows.
	RowCount int `cbor:"Rows"`
	// HeldOutCount is the number of held-out benign rows that were scored, and FlaggedCount the
	// number of those that raised an alert. Both are zero for a method that calibrates no threshold.
	HeldOutCount int `cbor:"HeldOut"`
	FlaggedCount int `cbor:"Flagged"`
	// Notes are sentences for the user.
	Notes []string `cbor:"Notes"`
}

// AddHeldOut counts held-out benign rows. flagged[i] is whether row i raised an alert.
func (r *Report) AddHeldOut(flagged []bool) {
	r.HeldOutCount += len(flagged)
	for _, alert := range flagged {
		if alert {
			r.FlaggedCount++
		}
	}
}

// AchievedFPR is the fraction of held-out benign rows that raised an alert.
func (r Report) AchievedFPR() float64 {
	return float64(r.FlaggedCount) / float64(max(1, r.HeldOutCount))
}

// Predictor holds a method's trained parameters, as a pointer to a struct of plain data. Model
// files store its fields by their tags, which must not change.
type Predictor interface {
	// Validate returns an error unless the predictor accepts rows of width values and predicts only
	// classes below classCount. After it returns nil, no method may panic, even if the file was
	// corrupt.
	Validate(width, classCount int) error
	// NewScorer returns a scorer for one goroutine.
	NewScorer() Scorer
}

// Scorer scores rows of its model's schema. It allocates only when its buffers grow.
type Scorer interface {
	// Score overwrites dst with a prediction per row. Only a [DensityModel] reads rowRatios, which
	// has either one element for all rows or one per row. A row with nil ratios gets no density
	// score.
	Score(dst *Scores, rows []float32, rowRatios []*DensityRatios)
}

// UnknownClass is the class of an alert that matches no label. Every row without an alert has
// class [table.Benign].
const UnknownClass = -1

// ClassName returns the name of a class in [Scores].
func (h *Header) ClassName(class int32) string {
	if class == UnknownClass {
		return table.UnknownName
	}
	return h.Classes[class]
}
