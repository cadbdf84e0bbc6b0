package tree

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// Ensemble is a fitted classifier. A class's score is its base plus the values
// of its trees, and a row's class is the one that scores highest.
type Ensemble struct {
	// Edges holds each column's bin edges. NaN is in bin 0, and any other value in bin 1 plus the
	// number of edges below it.
	Edges [][]float32 `cbor:"Edges"`
	Base  []float32   `cbor:"Base"` // per class
	Trees []Tree      `cbor:"Trees"`
	// Importance is each column's fraction of the total split gain.
	Importance []float64 `cbor:"Importance"`
}

// Tree adds to one class's score. All rows start in leaf 0, and split i creates leaf i+1.
type Tree struct {
	Class  int       `cbor:"Class"`
	Splits []Split   `cbor:"Splits"`
	Values []float32 `cbor:"Values"` // per leaf
}

// Split moves to a new leaf the rows of Leaf whose bin in Column is in [Low, High].
type Split struct {
	Column uint32 `cbor:"Column"`
	Leaf   uint8  `cbor:"Leaf"`
	Low    uint8  `cbor:"Low"`
	High   uint8  `cbor:"High"`
}

// Width returns the number of columns in a row.
func (e *Ensemble) Width() int { return len(e.Edges) }

// ClassCount returns the number of classes.
func (e *Ensemble) ClassCount() int { return len(e.Base) }

// Validate returns an error if a decoded ensemble is inconsistent.
func (e *Ensemble) Validate() error {
	if e == nil || e.Width() == 0 || e.ClassCount() < 2 || len(e.Importance) != e.Width() || !areBounded(e.Base) {
		return errors.New("the ensemble's edges, base scores or importances are invalid")
	}
	for j, edges := range e.Edges {
		if len(edges) > maxEdges || !slices.IsSorted(edges) || len(edges) > 0 && math.IsNaN(float64(edges[0])) {
			return fmt.Errorf("the bin edges of column %d are invalid", j)
		}
	}
	for i, tree := range e.Trees {
		if !tree.isValidFor(e) {
			return fmt.Errorf("tree %d has an invalid class, split or leaf value", i)
		}
	}
	return nil
}

func (t Tree) isValidFor(ensemble *Ensemble) bool {
	for i, split := range t.Splits {
		if uint64(split.Column) >= uint64(ensemble.Width()) || int(split.Leaf) > i || split.Low > split.High {
			return false
		}
	}
	return t.Class >= 0 && t.Class < ensemble.ClassCount() &&
		len(t.Splits) <= kernel.MaxSplits && len(t.Values) == len(t.Splits)+1 && areBounded(t.Values)
}

// areBounded reports whether every value is small enough that their sums stay finite.
func areBounded(values []float32) bool {
	return !slices.ContainsFunc(values, func(value float32) bool { return !(-1e20 < value && value < 1e20) })
}
