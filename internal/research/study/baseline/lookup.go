// Package baseline implements the reference classifiers that a paper's method is compared with.
// Each is trained on a labeled table whose class 0 is benign.
package baseline

import (
	"errors"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// maxBinCount limits the bins per column. binSampleSize is the number of rows sampled to compute
	// their edges.
	maxBinCount   = 256
	binSampleSize = 1 << 14
	// validationFraction of the rows is held out to score each column.
	validationFraction = 0.3
)

// LookupClassifier predicts the most frequent training class in the row's bin of one column.
type LookupClassifier struct {
	Width  int `cbor:"Width"`
	Column int `cbor:"Column"`
	// Edges are the ascending upper bounds of the bins. One more bin lies above them.
	Edges []float32 `cbor:"Edges"`
	// Logits holds one value per class for each bin.
	Logits [][]float32 `cbor:"Logits"`
}

// FitMajority returns a classifier that always predicts the most frequent class.
func FitMajority(dataset *table.Table) *LookupClassifier { return fitLookup(dataset, 0, nil, nil) }

// FitBestFeature returns a classifier on the single column with the best validation accuracy.
func FitBestFeature(dataset *table.Table, seed uint64) *LookupClassifier {
	accuracies := ScoreColumns(dataset, nil, seed)
	best := slices.Index(accuracies, slices.Max(accuracies))
	return fitLookup(dataset, best, computeBinEdges(dataset, best), nil)
}

// ScoreColumns returns the validation accuracy of each column alone. If costs is not nil, it
// holds a weight per class.
func ScoreColumns(dataset *table.Table, costs []float32, seed uint64) []float64 {
	trainRows, validationRows := dataset.Split(validationFraction, seed)
	train := dataset.SelectRows(trainRows)
	accuracies := make([]float64, dataset.Schema.Width())
	for column := range accuracies {
		lookup := fitLookup(train, column, computeBinEdges(train, column), costs)
		correct := 0.0
		totalWeight := math.SmallestNonzeroFloat64
		for _, row := range validationRows {
			logits := lookup.lookUpLogits(dataset.Row(row))
			cost := classWeight(costs, dataset.Labels[row])
			totalWeight += cost
			if slices.Index(logits, slices.Max(logits)) == int(dataset.Labels[row]) {
				correct += cost
			}
		}
		accuracies[column] = correct / totalWeight
	}
	return accuracies
}

func classWeight(costs []float32, class int32) float64 {
	if costs == nil {
		return 1
	}
	return float64(costs[class])
}

// computeBinEdges returns a column's distinct values if there are at most maxBinCount, otherwise
// its quantiles.
func computeBinEdges(dataset *table.Table, column int) []float32 {
	var cells []float32
	for row := 0; row < dataset.Len(); row += 1 + dataset.Len()/binSampleSize {
		cells = append(cells, orderedValue(dataset.Row(row), column))
	}
	slices.Sort(cells)
	if distinct := slices.Compact(slices.Clone(cells)); len(distinct) <= maxBinCount {
		return distinct
	}
	edges := make([]float32, maxBinCount)
	for i := range edges {
		edges[i] = cells[i*len(cells)/maxBinCount]
	}
	return slices.Compact(edges)
}

// orderedValue maps a missing value to -Inf, so that it sorts first.
func orderedValue(row []float32, column int) float32 {
	if math.IsNaN(float64(row[column])) {
		return float32(math.Inf(-1))
	}
	return row[column]
}

func fitLookup(dataset *table.Table, column int, edges, costs []float32) *LookupClassifier {
	lookup := &LookupClassifier{Width: dataset.Schema.Width(), Column: column, Edges: edges}
	// Each bin starts with one pseudo-count distributed like the class prior, which determines the
	// prediction of an empty bin.
	prior := make([]float32, len(dataset.Classes))
	for class, count := range dataset.ClassCounts() {
		prior[class] = float32((1 + float64(count)*classWeight(costs, int32(class))) / float64(dataset.Len()+len(prior)))
	}
	for range len(edges) + 1 {
		lookup.Logits = append(lookup.Logits, slices.Clone(prior))
	}
	for row, class := range dataset.Labels {
		lookup.lookUpLogits(dataset.Row(row))[class] += float32(classWeight(costs, class))
	}
	for _, counts := range lookup.Logits {
		for class, count := range counts {
			counts[class] = float32(math.Log(float64(count)))
		}
	}
	return lookup
}

func (l *LookupClassifier) lookUpLogits(row []float32) []float32 {
	i, _ := slices.BinarySearch(l.Edges, orderedValue(row, l.Column))
	return l.Logits[i]
}

// Validate implements [model.Predictor]. A LookupClassifier is never stored in a model file.
func (l *LookupClassifier) Validate(width, classCount int) error {
	if l.Width != width || len(l.Logits[0]) != classCount {
		return errors.New("the lookup classifier does not match the column count or the class count")
	}
	return nil
}

// NewScorer implements [model.Predictor].
func (l *LookupClassifier) NewScorer() model.Scorer { return l }

// Score implements [model.Scorer].
func (l *LookupClassifier) Score(dst *model.Scores, rows []float32, _ []*model.DensityRatios) {
	dst.Resize(len(rows)/l.Width, 0, 0)
	for row := range slices.Chunk(rows, l.Width) {
		dst.Logits = append(dst.Logits, l.lookUpLogits(row)...)
	}
	dst.Classify()
}
