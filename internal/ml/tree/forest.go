package tree

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// ForestConfig configures a random forest. Zero values select the defaults.
type ForestConfig struct {
	TreeCount int // total, divided evenly between the classes; default 100
	Seed      uint64
}

// maxBootstrapRows bounds a tree's sample. It is sufficient for 256 leaves.
const maxBootstrapRows = 1 << 16

// FitForest fits a random forest (Breiman, 2001). Each tree is a one-versus-rest classifier,
// grown by Gini impurity on a bootstrap sample, with √Width candidate columns per split. A
// class's score is the mean output of its trees; with two classes, the first has the constant
// score 0.5.
func FitForest(ctx context.Context, data Data, config ForestConfig) (*Ensemble, error) {
	if config.TreeCount < 0 {
		return nil, fmt.Errorf("config.TreeCount is %d, but must not be negative", config.TreeCount)
	}
	binnedTrainer, err := newTrainer(ctx, data, config.Seed)
	if err != nil {
		return nil, err
	}
	classes := selectTargetClasses(binnedTrainer.counts)
	treesPerClass := (cmp.Or(config.TreeCount, 100) + len(classes) - 1) / len(classes)
	trees := make([]fittedTree, treesPerClass*len(classes))
	err = parallel.For(ctx, len(trees), func(worker, i int) {
		class := classes[i%len(classes)]
		random := rand.New(rand.NewPCG(config.Seed, uint64(i)+1))
		trees[i] = binnedTrainer.getGrower(worker).growTree(binnedTrainer.drawBootstrapSample(class, random), growthLimits{
			maxLeaves:       kernel.MaxSplits + 1,
			minGain:         1e-6, // above the rounding error of a pure leaf
			columnsPerSplit: int(math.Ceil(math.Sqrt(float64(data.Width)))),
			random:          random,
		})
		trees[i].Class = class
		for leaf := range trees[i].Values {
			trees[i].Values[leaf] /= float32(treesPerClass)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, tree := range trees {
		binnedTrainer.addTree(tree)
	}
	if data.ClassCount == 2 {
		binnedTrainer.ensemble.Base[0] = 0.5
	}
	return binnedTrainer.finaliseEnsemble(), nil
}

// drawBootstrapSample samples rows with replacement. The derivatives are those of squared error
// at zero, so a leaf's value is the fraction of its rows in class.
func (t *trainer) drawBootstrapSample(class int, random *rand.Rand) []example {
	rows := make([]int32, min(len(t.Labels), maxBootstrapRows))
	for i := range rows {
		rows[i] = random.Int32N(int32(len(t.Labels)))
	}
	slices.Sort(rows)
	examples := make([]example, 0, len(rows))
	for i, row := range rows {
		if i == 0 || row != rows[i-1] {
			examples = append(examples, example{row: row})
		}
		current := &examples[len(examples)-1]
		label := t.Labels[row]
		current.hessian += t.weights[label]
		if int(label) == class {
			current.gradient = -current.hessian
		}
	}
	return examples
}
