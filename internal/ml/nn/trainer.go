package nn

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
)

// Trainer fits networks with Adam on shuffled batches.
type Trainer struct {
	Epochs       int
	BatchSize    int // maximum rows per step
	LearningRate float32
	Anneal       bool   // decay the learning rate to zero on a cosine schedule
	Seed         uint64 // seed for shuffling and dropout

	// MaxWorkers limits the goroutine count; 0 means one per core. It does not affect the result.
	// Use 1 when fitting several networks concurrently.
	MaxWorkers int

	// Progress, unless nil, is called after every step, on the goroutine that
	// called Fit. It may run the network, and may cancel Fit's context.
	Progress func(Progress)
}

// Progress is the state of training after a step.
type Progress struct {
	Epoch            int     // counted from 1
	Step, TotalSteps int     // completed and total, over all epochs
	Loss             float64 // mean over the rows of this epoch so far
	EpochEnded       bool
}

// ErrDiverged reports a loss or a weight that is no longer finite.
var ErrDiverged = errors.New("training diverged: the data contains extreme values or the learning rate is too high")

// Fit trains network on the rows of input and returns the mean loss of the last epoch. If ctx is
// cancelled, it returns ctx's error and network keeps the weights of the last step.
func (t Trainer) Fit(ctx context.Context, network *Network, input []float32, loss Loss) (float64, error) {
	rowCount := len(input) / network.InputWidth()
	switch {
	case t.Epochs < 1 || t.BatchSize < 1 || t.LearningRate <= 0:
		return 0, errors.New("epochs, batch size and learning rate must be positive")
	case rowCount == 0 || rowCount > math.MaxInt32 || len(input) != rowCount*network.InputWidth():
		return 0, fmt.Errorf("value count %d is not a positive multiple of input width %d", len(input), network.InputWidth())
	}
	if err := loss.validateShapes(network, rowCount); err != nil {
		return 0, err
	}
	workerCount := runtime.GOMAXPROCS(0)
	if t.MaxWorkers > 0 {
		workerCount = min(workerCount, t.MaxWorkers)
	}
	state := startOptimiser(network, input, loss, min(t.BatchSize, rowCount), workerCount, t.Seed)
	defer state.pool.stop()
	return t.runEpochs(ctx, state, rowCount)
}

func (t Trainer) runEpochs(ctx context.Context, state *optimiser, rowCount int) (float64, error) {
	order := make([]int32, rowCount)
	for i := range order {
		order[i] = int32(i)
	}
	random := rand.New(rand.NewPCG(t.Seed, 1))
	// Batch sizes differ by at most one row, because a small last batch would end the epoch with a
	// noisy update.
	batchCount := (rowCount-1)/t.BatchSize + 1
	progress := Progress{TotalSteps: t.Epochs * batchCount}
	for progress.Epoch < t.Epochs {
		progress.Epoch++
		random.Shuffle(rowCount, func(i, j int) { order[i], order[j] = order[j], order[i] })
		sum := 0.0
		seenRowCount := 0
		for i := range batchCount {
			if err := ctx.Err(); err != nil {
				return progress.Loss, err
			}
			batch := slicePartition(order, i, batchCount)
			sum += state.trainBatch(batch, t.computeLearningRate(progress))
			if !isFinite(sum) {
				return sum, ErrDiverged
			}
			seenRowCount += len(batch)
			progress.Step++
			progress.Loss = sum / float64(seenRowCount)
			progress.EpochEnded = seenRowCount == rowCount
			if t.Progress != nil {
				t.Progress(progress)
			}
		}
	}
	if weights := state.network.parameters; !areAllFinite(weights.trained) || !areAllFinite(weights.statistics) {
		return progress.Loss, ErrDiverged
	}
	return progress.Loss, nil
}

func (t Trainer) computeLearningRate(progress Progress) float32 {
	if !t.Anneal {
		return t.LearningRate
	}
	return t.LearningRate * float32(1+math.Cos(math.Pi*float64(progress.Step)/float64(progress.TotalSteps))) / 2
}

// slicePartition returns partition index of partitionCount nearly equal partitions of rows.
func slicePartition(rows []int32, index, partitionCount int) []int32 {
	return rows[index*len(rows)/partitionCount : (index+1)*len(rows)/partitionCount]
}
