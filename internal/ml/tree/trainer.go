package tree

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
)

// chunkRows is the number of rows per parallel task, a multiple of tileRows.
const chunkRows = 16 * tileRows

// trainer is the binned training set, and the ensemble being fitted to it.
type trainer struct {
	Data
	counts   []int     // rows per class
	weights  []float32 // per class
	tiles    []uint8
	offsets  []int // offset of each column's bins in a histogram, then the histogram's length
	growers  []*grower
	ensemble *Ensemble
}

func newTrainer(ctx context.Context, data Data, seed uint64) (*trainer, error) {
	if err := data.validate(); err != nil {
		return nil, err
	}
	binnedTrainer := &trainer{Data: data, growers: make([]*grower, parallel.WorkerCount()), offsets: []int{0}}
	binnedTrainer.counts, binnedTrainer.weights = data.computeClassWeights()
	edges := make([][]float32, data.Width)
	sample := sampleEdgeRows(data.Labels, binnedTrainer.counts, rand.New(rand.NewPCG(seed, 0)))
	err := parallel.For(ctx, data.Width, func(_, j int) {
		values := make([]float32, 0, len(sample))
		for _, i := range sample {
			if value := data.Rows[int(i)*data.Width+j]; !math.IsNaN(float64(value)) {
				values = append(values, value)
			}
		}
		if data.isCategorical(j) {
			edges[j] = chooseCategoryEdges(values)
		} else {
			edges[j] = chooseEdges(values)
		}
	})
	if err != nil {
		return nil, err
	}
	for j := range edges {
		binnedTrainer.offsets = append(binnedTrainer.offsets, binnedTrainer.offsets[j]+len(edges[j])+2)
	}
	binnedTrainer.ensemble = &Ensemble{Edges: edges, Base: make([]float32, data.ClassCount), Importance: make([]float64, data.Width)}
	binnedTrainer.tiles = make([]uint8, (len(data.Labels)+tileRows-1)/tileRows*tileRows*data.Width)
	binners := make([]binner, parallel.WorkerCount())
	for i := range binners {
		binners[i] = newBinner(edges)
	}
	return binnedTrainer, parallel.ForChunks(ctx, len(data.Labels), tileRows, func(worker, start, end int) {
		binners[worker].fillTile(binnedTrainer.getTile(start), data.Rows[start*data.Width:end*data.Width])
	})
}

// getTile returns the tile that contains row.
func (t *trainer) getTile(row int) []uint8 {
	return t.tiles[row/tileRows*tileRows*t.Width:][:tileRows*t.Width]
}

// getGrower returns the grower of worker, and creates it on first use.
func (t *trainer) getGrower(worker int) *grower {
	if t.growers[worker] == nil {
		t.growers[worker] = &grower{trainer: t}
	}
	return t.growers[worker]
}

// addTree appends tree to the ensemble, and adds its gains to the column importances.
func (t *trainer) addTree(tree fittedTree) {
	t.ensemble.Trees = append(t.ensemble.Trees, tree.Tree)
	for i, split := range tree.Splits {
		t.ensemble.Importance[split.Column] += tree.gains[i]
	}
}

// finaliseEnsemble normalises the importances to a sum of 1, and removes the edges of unused
// columns.
func (t *trainer) finaliseEnsemble() *Ensemble {
	ensemble := t.ensemble
	total := 0.0
	for _, gain := range ensemble.Importance {
		total += gain
	}
	for j, gain := range ensemble.Importance {
		if gain > 0 {
			ensemble.Importance[j] /= total
		} else {
			ensemble.Edges[j] = nil
		}
	}
	return ensemble
}
