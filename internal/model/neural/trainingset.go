package neural

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// TrainingSet holds a classifier's training rows after balancing.
type TrainingSet struct {
	*table.Table
	// Costs, if set, is the loss weight of a row of each class.
	Costs []float32
	// Offsets, if set, is added to each class's logit after training.
	Offsets []float32
	// EncoderTable, if set, is used instead of the training rows to fit the encoder.
	EncoderTable *table.Table
}

// Balances lists the strategies that [NewTrainingSet] supports.
var Balances = []model.Balance{model.Undersample, model.SMOTE, model.ClassCosts}

const (
	// The default strategy oversamples small classes to 1/rareClassDivisor of the rows, within these
	// bounds.
	rareClassDivisor, minRareClassRows, maxRareClassRows = 100, 200, 1000
	// minUndersampledRows is the lower bound for undersampling, so that one tiny class does not
	// shrink the others.
	minUndersampledRows = 500
)

// NewTrainingSet returns at most about maxRows rows of data, balanced by strategy.
//
// The default strategy undersamples the largest classes only as far as maxRows requires, and
// oversamples the rarest by SMOTE. Like [model.Unbalanced], it then restores the undersampled
// classes' prior odds, so that the false-positive rate is independent of the input size. An
// oversampled class keeps half of its gain in log-odds: the full gain misclassifies similar rows
// of frequent classes, and no gain loses its recall.
func NewTrainingSet(data *table.Table, strategy model.Balance, maxRows int, seed uint64) TrainingSet {
	counts := data.ClassCounts()
	sizes := slices.DeleteFunc(slices.Sorted(slices.Values(counts)), func(count int) bool { return count == 0 })
	maxClassRows := computeClassRowLimit(sizes, maxRows)
	switch strategy {
	case model.SMOTE:
		return TrainingSet{Table: EqualiseClasses(data, min(maxClassRows, max(1, maxRows/len(sizes))), seed)}
	case model.Undersample:
		maxClassRows = min(maxClassRows, max(sizes[(len(sizes)-1)/2], minUndersampledRows))
		return TrainingSet{Table: data.SelectRows(data.Undersample(maxClassRows, seed))}
	}
	trainingSet := TrainingSet{Table: data.SelectRows(data.Undersample(maxClassRows, seed))}
	if strategy == model.ClassCosts {
		trainingSet.Costs = trainingSet.ClassWeights()
		return trainingSet
	}
	if strategy != model.Unbalanced {
		rareClassRows := min(max(trainingSet.Len()/rareClassDivisor, minRareClassRows), maxRareClassRows, maxClassRows)
		trainingSet.Table = trainingSet.SMOTE(rareClassRows, seed)
	}
	for class, keptCount := range trainingSet.ClassCounts() {
		offset := float32(math.Log(float64(max(1, counts[class])) / float64(max(1, keptCount))))
		trainingSet.Offsets = append(trainingSet.Offsets, max(offset, offset/2))
	}
	return trainingSet
}

// EqualiseClasses gives every non-empty class size rows, by undersampling or SMOTE.
func EqualiseClasses(data *table.Table, size int, seed uint64) *table.Table {
	return data.SelectRows(data.Undersample(size, seed)).SMOTE(size, seed)
}

// computeClassRowLimit returns the largest per-class row limit for which the total is at most
// maxRows.
func computeClassRowLimit(sizes []int, maxRows int) int {
	return max(1, sort.Search(slices.Max(sizes), func(size int) bool {
		total := 0
		for _, count := range sizes {
			total += min(count, size+1)
		}
		return total > maxRows
	}))
}

// NewReport returns a training report that compares s with source, the table that it was sampled
// from.
func (s TrainingSet) NewReport(source *table.Table, notes ...string) model.Report {
	var usedCount, droppedCount, addedCount int
	keptCounts := s.ClassCounts()
	for class, count := range source.ClassCounts() {
		usedCount += min(count, keptCounts[class])
		droppedCount += max(0, count-keptCounts[class])
		addedCount += max(0, keptCounts[class]-count)
	}
	if droppedCount > 0 {
		notes = append(
			notes, fmt.Sprintf("Undersampling removed %s rows of the largest classes.", humanize.Comma(int64(droppedCount))),
		)
	}
	if addedCount > 0 {
		notes = append(notes, fmt.Sprintf("SMOTE added %s rows to the smallest classes.", humanize.Comma(int64(addedCount))))
	}
	return model.Report{RowCount: usedCount, Notes: notes}
}
