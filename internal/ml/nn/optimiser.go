package nn

import "github.com/flowsieve/flowsieve/internal/ml/kernel"

// The number of shards depends only on the batch size and the network. Each shard has a separate
// gradient, and the gradients are added in order, so the result is independent of scheduling.
const (
	// A shard must amortise the scheduling overhead, and have enough rows for batch normalisation.
	minShardOperations = 2 << 20
	minShardRows       = 30
	maxShards          = 32

	segmentSize = 8 << 10 // parameters per update task
)

// optimiser is the state of one call to Fit.
type optimiser struct {
	network *Network
	data    kernel.Matrix
	loss    Loss
	seed    uint64

	pool            *workerPool
	workers         []*workerState // indexed by worker
	minRowsPerShard int
	shards          []batchShard
	mean, variance  []float32 // Adam's moment estimates
	stepCount       int
}

type batchShard struct {
	gradient parameters
	loss     float64
}

// workerState holds one worker's buffers.
type workerState struct {
	*workspace
	batch                            microBatch
	input, outputGradient, rowLosses []float32
}

// startOptimiser starts a workerPool, which the caller must stop.
func startOptimiser(network *Network, input []float32, loss Loss, batchSize, workerCount int, seed uint64) *optimiser {
	state := &optimiser{
		network:         network,
		data:            kernel.NewMatrix(input, len(input)/network.InputWidth(), network.InputWidth()),
		loss:            loss,
		seed:            seed,
		minRowsPerShard: max(minShardRows, minShardOperations/max(1, network.TotalSummary().OperationCount)),
		mean:            allocateAligned(network.sizes.trained), variance: allocateAligned(network.sizes.trained),
	}
	state.shards = make([]batchShard, state.shardCount(batchSize))
	for i := range state.shards {
		state.shards[i].gradient = network.sizes.allocateParameters()
	}
	// A shard larger than capacity is split into micro-batches of at least minShardRows.
	capacity := min(batchSize, max(2*minShardRows, network.blockRowCount()))
	for range min(workerCount, len(state.shards)) {
		scratch := network.newWorkspace(capacity, true)
		state.workers = append(state.workers, &workerState{
			workspace:      scratch,
			input:          scratch.allocateBuffer(network.InputWidth()),
			outputGradient: scratch.allocateBuffer(network.OutputWidth()),
			rowLosses:      scratch.allocateBuffer(1),
		})
	}
	state.pool = startWorkerPool(len(state.workers))
	return state
}

func (o *optimiser) shardCount(rows int) int { return max(1, min(maxShards, rows/o.minRowsPerShard)) }

// trainBatch applies one update for batch and returns the sum of its rows' losses.
func (o *optimiser) trainBatch(batch []int32, rate float32) (loss float64) {
	o.stepCount++
	shards := o.shards[:o.shardCount(len(batch))]
	o.pool.runTasks(len(shards), func(worker, i int) {
		workerMemory := o.workers[worker]
		workerMemory.random.Seed(o.seed, uint64(o.stepCount*maxShards+i))
		o.computeGradient(workerMemory, &shards[i], slicePartition(batch, i, len(shards)), len(batch))
	})
	o.pool.runTasks((len(o.mean)+segmentSize-1)/segmentSize, func(_, i int) {
		o.updateParameters(shards, i*segmentSize, min((i+1)*segmentSize, len(o.mean)), rate)
	})
	o.updateRunningStatistics(shards)
	for _, shard := range shards {
		loss += shard.loss
	}
	return loss
}

// computeGradient sets the loss and gradient of shard from rows, which are part of a batch of
// batchSize rows.
func (o *optimiser) computeGradient(worker *workerState, shard *batchShard, rows []int32, batchSize int) {
	clear(shard.gradient.trained)
	clear(shard.gradient.statistics)
	worker.gradient = &shard.gradient
	shard.loss = 0
	microBatchCount := (len(rows)-1)/worker.capacity + 1
	for i := range microBatchCount {
		batch := &worker.batch
		batch.rows = slicePartition(rows, i, microBatchCount)
		worker.rowCount = len(batch.rows)
		worker.batchFraction = float32(len(batch.rows)) / float32(batchSize)
		batch.input = worker.viewRows(worker.input, o.data.Cols)
		batch.gradient = worker.viewRows(worker.outputGradient, o.network.OutputWidth())
		batch.rowLosses = worker.rowLosses[:worker.rowCount]
		kernel.Gather(batch.input, o.data, batch.rows)
		batch.output = worker.viewRows(worker.forward(batch.input.Data, 0, len(worker.stages)), batch.gradient.Cols)
		shard.loss += o.loss.computeLoss(batch, 1/float32(batchSize))
		worker.backward(batch.gradient.Data)
	}
}

// updateParameters applies the summed gradients of shards to the trained parameters in [start,
// end).
func (o *optimiser) updateParameters(shards []batchShard, start, end int, rate float32) {
	total := kernel.NewMatrix(shards[0].gradient.trained[start:], 1, end-start)
	for _, shard := range shards[1:] {
		kernel.Add(total, total, kernel.NewMatrix(shard.gradient.trained[start:], 1, end-start))
	}
	kernel.Adam(o.network.parameters.trained[start:end], o.mean[start:end], o.variance[start:end], total.Data, rate, o.stepCount)
}

// updateRunningStatistics updates the moving averages of batch normalisation. They cover about
// the last tenth of the steps so far, and at most 50, so that they follow the weights even in a
// short run.
func (o *optimiser) updateRunningStatistics(shards []batchShard) {
	rate := max(1./50, 10/float32(o.stepCount+9))
	for j, runningValue := range o.network.parameters.statistics {
		batchValue := float32(0)
		for i := range shards {
			batchValue += shards[i].gradient.statistics[j]
		}
		// The statistics of a channel that is always zero would otherwise decay to denormals.
		if batchValue == 0 && -negligibleError < runningValue && runningValue < negligibleError {
			runningValue = 0
		}
		o.network.parameters.statistics[j] = (1-rate)*runningValue + rate*batchValue
	}
}
