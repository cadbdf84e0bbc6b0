package nn

import (
	"math/rand/v2"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// parameters holds every tensor of a network in two flat arrays, so that the optimiser can
// update them in one loop.
//
// A gradient has the same type. Its statistics field holds the batch statistics, each weighted
// by its fraction of the batch's rows.
type parameters struct {
	trained    []float32
	statistics []float32 // batch normalisation's running statistics
}

// bufferSizes holds the lengths of the parameter arrays, and the scratch values per row.
type bufferSizes struct{ trained, statistics, scratch int }

func (s bufferSizes) allocateParameters() parameters {
	return parameters{trained: allocateAligned(s.trained), statistics: allocateAligned(s.statistics)}
}

// roundUpToCacheLine rounds count up to a multiple of 16 values, one cache line.
func roundUpToCacheLine(count int) int { return (count + 15) &^ 15 }

// allocateAligned returns count zeros. Go aligns most allocations of whole cache lines to a
// cache line, where vector loads are fastest.
func allocateAligned(count int) []float32 { return make([]float32, count, roundUpToCacheLine(count)) }

// tensor locates a matrix in parameters. It is initialised uniformly in
// initialValue±initialRange.
type tensor struct {
	name                       string
	rows, cols                 int
	initialValue, initialRange float32
	isStatistic                bool
	offset                     int
}

func (t *tensor) viewIn(values *parameters) kernel.Matrix {
	if t.isStatistic {
		return kernel.NewMatrix(values.statistics[t.offset:], t.rows, t.cols)
	}
	return kernel.NewMatrix(values.trained[t.offset:], t.rows, t.cols)
}

// A stage is a layer bound to one workspace. The slices that it returns are its buffers or its
// arguments, and are valid until its next call.
type stage interface {
	forward(input []float32) []float32
	// backward takes the loss gradient of the last forward's output, which it may overwrite, and
	// adds to the workspace's gradient. If propagate is set, it returns the input gradient.
	backward(gradient []float32, propagate bool) []float32
	operationCount() int
}

// workspace holds one goroutine's buffers for running a network. Stages declare their tensors
// and buffers when they are constructed, so a workspace of zero capacity computes a network's
// sizes without allocating.
type workspace struct {
	capacity int // rows
	training bool
	weights  *parameters
	stages   []stage
	tensors  []tensor
	sizes    bufferSizes

	// State of the current pass. Inference sets only rowCount.
	rowCount      int
	batchFraction float32 // rowCount divided by the batch size
	gradient      *parameters
	random        rand.PCG
}

func (n *Network) newWorkspace(capacity int, training bool) *workspace {
	scratch := &workspace{capacity: capacity, training: training, weights: &n.parameters}
	for _, layer := range n.layers {
		scratch.stages = append(scratch.stages, scratch.newStage(layer.Summary))
	}
	return scratch
}

func (w *workspace) newStage(summary Summary) stage {
	switch summary.Kind {
	case KindDense:
		return newDense(w, summary)
	case KindConv1D:
		return newConvolution(w, summary)
	case KindBatchNorm:
		return newBatchNorm(w, summary)
	case KindMaxPool:
		return newMaxPool(w, summary)
	case KindDropout:
		return newDropout(w, summary)
	case KindRecurrent:
		return newRecurrent(w, summary)
	default:
		return flatten{}
	}
}

// declareTensor assigns spec its offset in the parameters.
func (w *workspace) declareTensor(spec tensor) *tensor {
	end := &w.sizes.trained
	if spec.isStatistic {
		end = &w.sizes.statistics
	}
	spec.offset = *end
	*end += roundUpToCacheLine(spec.rows * spec.cols)
	w.tensors = append(w.tensors, spec)
	return &spec
}

// allocateBuffer returns a buffer of size values per row.
func (w *workspace) allocateBuffer(size int) []float32 {
	w.sizes.scratch += size
	return allocateAligned(w.capacity * size)
}

// allocateTrainingBuffer is allocateBuffer in training, and returns nil otherwise.
func (w *workspace) allocateTrainingBuffer(size int) []float32 {
	return w.allocateTrainingScratch(w.capacity * size)
}

// allocateTrainingScratch returns count values in training, and nil otherwise.
func (w *workspace) allocateTrainingScratch(count int) []float32 {
	if !w.training {
		return nil
	}
	return allocateAligned(count)
}

// viewRows returns the current rows of a buffer.
func (w *workspace) viewRows(buffer []float32, size int) kernel.Matrix {
	return kernel.NewMatrix(buffer, w.rowCount, size)
}

func (w *workspace) forward(input []float32, start, end int) []float32 {
	for _, stage := range w.stages[start:end] {
		input = stage.forward(input)
	}
	return input
}

func (w *workspace) backward(gradient []float32) {
	for i := len(w.stages) - 1; i >= 0; i-- {
		gradient = w.stages[i].backward(gradient, i > 0)
	}
}

// addColumnSums adds factor times the column sums of matrix to sums.
func addColumnSums(sums []float32, factor float32, matrix kernel.Matrix) {
	factors := kernel.RepeatRow([]float32{factor}, matrix.Rows)
	kernel.MulTransposed(kernel.NewMatrix(sums, 1, matrix.Cols), factors, matrix, kernel.FusedOps{Accumulate: true})
}

// addColumnProducts adds the column sums of left⊙right to sums.
func addColumnProducts(sums []float32, left, right kernel.Matrix) {
	total := kernel.RepeatRow(sums, left.Rows)
	kernel.HadamardAdd(total, left, right, total)
}
