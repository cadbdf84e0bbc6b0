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

// BoostConfig configures gradient boosting. Zero values select the defaults.
type BoostConfig struct {
	Rounds       int     // trees per class; default DefaultRounds
	MaxLeaves    int     // per tree, at most 256; default 31
	LearningRate float64 // multiplies each Newton step, at most 1; default 0.25
	Seed         uint64
	// Progress, if set, is called after each round, counted from 1, with the mean cross-entropy
	// before that round.
	Progress func(round int, loss float64)
}

// DefaultRounds and the settings below were chosen on validation rows of
// NSL-KDD and two CICFlowMeter sets.
const DefaultRounds = 60

const (
	defaultMaxLeaves, defaultLearningRate = 31, 0.25
	// maxStep bounds a leaf's Newton step in log-odds, which can be very large for a rare class.
	maxStep = 4
	// These regularise splits on rows whose loss is already negligible.
	boostRidge, boostMinHessian, boostMinGain = 0.1, 1e-3, 1e-4
	// A tree's sample has about 1/sampleDivisor of the rows, within these bounds.
	sampleDivisor, minExampleCount, maxExampleCount = 8, 1 << 13, 1 << 17
)

// FitBoosted fits gradient-boosted trees to the softmax cross-entropy, with one tree per class
// and round.
//
// Each tree is fitted to a sample drawn in proportion to the rows' gradients and reweighted to
// be unbiased (Ibragimov and Gusev, 2019). Well-classified rows, which are the majority after a
// few rounds, are rarely sampled.
func FitBoosted(ctx context.Context, data Data, config BoostConfig) (*Ensemble, error) {
	config.Rounds = cmp.Or(config.Rounds, DefaultRounds)
	config.MaxLeaves = cmp.Or(config.MaxLeaves, defaultMaxLeaves)
	config.LearningRate = cmp.Or(config.LearningRate, defaultLearningRate)
	if config.Rounds < 0 || config.MaxLeaves < 2 || config.MaxLeaves > kernel.MaxSplits+1 ||
		!(config.LearningRate > 0 && config.LearningRate <= 1) {
		return nil, fmt.Errorf("invalid boosting config: Rounds %d, MaxLeaves %d, LearningRate %g",
			config.Rounds, config.MaxLeaves, config.LearningRate)
	}
	binnedTrainer, err := newTrainer(ctx, data, config.Seed)
	if err != nil {
		return nil, err
	}
	state := newBooster(binnedTrainer, config)
	for round := 1; round <= config.Rounds; round++ {
		loss, err := state.runRound(ctx)
		if err != nil {
			return nil, err
		}
		if config.Progress != nil {
			config.Progress(round, loss)
		}
	}
	return binnedTrainer.finaliseEnsemble(), nil
}

type booster struct {
	*trainer
	config       BoostConfig
	random       *rand.Rand
	targets      []int
	scores       []tileScores // per tile, then class
	pendingTrees []routedTree // not yet added to scores
	// gradients is each target's total absolute gradient in the previous round.
	gradients []float64
	chunks    []chunkSample
	scratch   []float32 // a tile's probabilities per worker
}

// chunkSample holds the examples and gradient totals of one chunk of rows, per target.
type chunkSample struct {
	random    *rand.Rand
	examples  [][]example
	gradients []float64
	loss      float64
}

func newBooster(binnedTrainer *trainer, config BoostConfig) *booster {
	state := &booster{
		trainer: binnedTrainer,
		config:  config,
		random:  rand.New(rand.NewPCG(config.Seed, 1)),
		targets: selectTargetClasses(binnedTrainer.counts),
	}
	rowCount := float64(len(binnedTrainer.Labels))
	classFraction := func(class int) float64 {
		return float64(binnedTrainer.counts[class]) * float64(binnedTrainer.weights[class]) / rowCount
	}
	for class := range binnedTrainer.ClassCount {
		const absentClassPrior = 1e-100 // prior of a class with no rows, so that it is never predicted
		binnedTrainer.ensemble.Base[class] = float32(math.Log(max(classFraction(class), absentClassPrior)))
	}
	for _, class := range state.targets {
		state.gradients = append(state.gradients, 2*rowCount*classFraction(class)*(1-classFraction(class)))
	}
	state.scores = make([]tileScores, (len(binnedTrainer.Labels)+tileRows-1)/tileRows*binnedTrainer.ClassCount)
	for scores := range slices.Chunk(state.scores, binnedTrainer.ClassCount) {
		resetScores(scores, binnedTrainer.ensemble.Base)
	}
	state.scratch = make([]float32, parallel.WorkerCount()*binnedTrainer.ClassCount*tileRows)
	state.chunks = make([]chunkSample, (len(binnedTrainer.Labels)+chunkRows-1)/chunkRows)
	for i := range state.chunks {
		state.chunks[i] = chunkSample{
			random:    rand.New(rand.NewPCG(state.random.Uint64(), 0)),
			examples:  make([][]example, len(state.targets)),
			gradients: make([]float64, len(state.targets)),
		}
	}
	return state
}

// runRound adds a tree for each target, and returns the loss before the round.
func (b *booster) runRound(ctx context.Context) (loss float64, err error) {
	if err := parallel.ForChunks(ctx, len(b.Labels), chunkRows, func(worker, start, end int) {
		size := b.ClassCount * tileRows
		b.sampleChunk(start, end, b.scratch[worker*size:][:size])
	}); err != nil {
		return 0, err
	}
	trees := make([]fittedTree, len(b.targets))
	seed := b.random.Uint64()
	err = parallel.For(ctx, len(trees), func(worker, target int) {
		treeGrower := b.getGrower(worker)
		treeGrower.examples = treeGrower.examples[:0]
		b.gradients[target] = 0
		for _, chunk := range b.chunks {
			treeGrower.examples = append(treeGrower.examples, chunk.examples[target]...)
			b.gradients[target] += chunk.gradients[target]
		}
		trees[target] = treeGrower.growTree(treeGrower.examples, growthLimits{
			maxLeaves:       b.config.MaxLeaves,
			ridge:           boostRidge,
			minHessian:      boostMinHessian,
			minGain:         boostMinGain,
			columnsPerSplit: (b.Width + 1) / 2,
			random:          rand.New(rand.NewPCG(seed, uint64(target))),
		})
	})
	if err != nil {
		return 0, err
	}
	b.pendingTrees = b.pendingTrees[:0]
	for target, tree := range trees {
		tree.Class = b.targets[target]
		for leaf, step := range tree.Values {
			tree.Values[leaf] = float32(b.config.LearningRate) * min(max(step, -maxStep), maxStep)
		}
		b.addTree(tree)
		b.pendingTrees = append(b.pendingTrees, newRoutedTree(tree.Tree))
	}
	for _, chunk := range b.chunks {
		loss += chunk.loss
	}
	return loss / float64(len(b.Labels)), nil
}
