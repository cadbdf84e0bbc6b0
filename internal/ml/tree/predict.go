package tree

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// Predictor scores rows. It is not safe for concurrent use.
type Predictor struct {
	binner binner
	base   []float32
	trees  []routedTree
	// linkedTrees holds the same trees, for a few rows.
	linkedTrees []linkedTree

	tile   []uint8
	scores []tileScores
	leaves [tileRows]uint8
}

// NewPredictor returns a Predictor for e, which must be valid.
func (e *Ensemble) NewPredictor() *Predictor {
	edges, trees := removeUnusedEdges(e.Edges, e.Trees)
	predictor := &Predictor{
		binner: newBinner(edges), base: e.Base,
		tile: make([]uint8, e.Width()*tileRows), scores: make([]tileScores, e.ClassCount()),
	}
	for _, tree := range trees {
		predictor.trees = append(predictor.trees, newRoutedTree(tree))
		predictor.linkedTrees = append(predictor.linkedTrees, newLinkedTree(tree))
	}
	return predictor
}

// ComputeScores sets dst, row-major, to each row's score for each class. Only differences within
// a row are meaningful: after [FitBoosted] they are log-odds.
func (p *Predictor) ComputeScores(dst, rows []float32) {
	p.forEachTile(rows, func(firstRow, rowCount int, scores []tileScores) {
		for class := range scores {
			for i, score := range scores[class][:rowCount] {
				dst[(firstRow+i)*len(scores)+class] = score
			}
		}
	})
}

// Classify sets dst[i] to the class of row i.
func (p *Predictor) Classify(dst []int32, rows []float32) {
	p.forEachTile(rows, func(firstRow, rowCount int, scores []tileScores) {
		for i := range rowCount {
			best := 0
			for class := range scores {
				if scores[class][i] > scores[best][i] {
					best = class
				}
			}
			dst[firstRow+i] = int32(best)
		}
	})
}

// forEachTile scores rows one tile at a time, and calls visit for each tile.
func (p *Predictor) forEachTile(rows []float32, visit func(firstRow, rowCount int, scores []tileScores)) {
	width := len(p.binner.edges)
	firstRow := 0
	for tileValues := range slices.Chunk(rows, width*tileRows) {
		p.binner.fillTile(p.tile, tileValues)
		resetScores(p.scores, p.base)
		rowCount := len(tileValues) / width
		if rowCount <= maxWalkedRows {
			p.walkTrees(rowCount)
		} else {
			addTrees(p.scores, p.trees, p.tile, &p.leaves)
		}
		visit(firstRow, rowCount, p.scores)
		firstRow += tileRows
	}
}

// tileScores holds one class's scores for the rows of a tile.
type tileScores = [tileRows]float32

func resetScores(scores []tileScores, base []float32) {
	for class := range scores {
		for i := range tileRows {
			scores[class][i] = base[class]
		}
	}
}

type routedTree struct {
	class  int
	router kernel.Router
	values kernel.LeafValues
}

func newRoutedTree(tree Tree) routedTree {
	splits := make([]kernel.Split, len(tree.Splits))
	for i, split := range tree.Splits {
		splits[i] = kernel.Split(split)
	}
	return routedTree{class: tree.Class, router: kernel.NewRouter(splits), values: kernel.NewLeafValues(tree.Values)}
}

// addTrees adds the trees' values for the rows of tile to scores. leaves is scratch space.
func addTrees(scores []tileScores, trees []routedTree, tile []uint8, leaves *[tileRows]uint8) {
	for treeIndex := range trees {
		tree := &trees[treeIndex]
		tree.router.Route(leaves, tile)
		tree.values.AddTo(&scores[tree.class], leaves)
	}
}
