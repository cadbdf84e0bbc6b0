package table

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Split returns a stratified random split that holds out holdoutFraction of each class. Every
// class keeps at least one training row. Both results are sorted.
func (t *Table) Split(holdoutFraction float64, seed uint64) (train, holdout []int) {
	for _, rows := range t.groupRowsByClass() {
		classTrain, classHoldout := SampleRows(rows, max(1, int(math.Round(float64(len(rows))*(1-holdoutFraction)))), seed)
		train = append(train, classTrain...)
		holdout = append(holdout, classHoldout...)
		seed++
	}
	slices.Sort(train)
	slices.Sort(holdout)
	return train, holdout
}

// SampleRows selects sampleSize of rows at random, or all of them if there are fewer. Both
// results keep the order of rows.
func SampleRows(rows []int, sampleSize int, seed uint64) (sampled, remaining []int) {
	rng := newRNG(seed)
	for i, row := range rows {
		if rng.IntN(len(rows)-i) < sampleSize-len(sampled) {
			sampled = append(sampled, row)
		} else {
			remaining = append(remaining, row)
		}
	}
	return sampled, remaining
}

// groupRowsByClass returns the row indexes of each class, followed by those of the unlabeled
// rows.
func (t *Table) groupRowsByClass() [][]int {
	groups := make([][]int, len(t.Classes)+1)
	for row := range t.Len() {
		group := int(t.Label(row))
		if group == Unlabeled {
			group = len(t.Classes)
		}
		groups[group] = append(groups[group], row)
	}
	return groups
}

func newRNG(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0x7461626c65)) }
