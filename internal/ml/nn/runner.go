package nn

import "github.com/flowsieve/flowsieve/internal/ml/kernel"

// Runner runs inference on any number of rows without allocating. It is not safe for concurrent
// use. Its methods panic on slices of the wrong length.
type Runner struct {
	network   *Network
	workspace *workspace
}

// NewRunner returns a Runner that reads the network's current weights.
func (n *Network) NewRunner() *Runner {
	return &Runner{network: n, workspace: n.newWorkspace(n.blockRowCount(), false)}
}

// Forward sets dst to the network's output for each row of input.
func (r *Runner) Forward(dst, input []float32) { r.ForwardTo(len(r.network.layers)-1, dst, input) }

// ForwardTo sets dst to the output of the layer with the given index for each row of input.
// Later layers do not run.
func (r *Runner) ForwardTo(layer int, dst, input []float32) {
	size := r.network.layers[layer].Output.Size()
	r.forEachBlock(input, len(dst), size, func(firstRow int, block []float32) {
		copy(dst[firstRow*size:], r.workspace.forward(block, 0, layer+1))
	})
}

// Reconstruct runs an autoencoder. It sets errors[i] to the sum of squared differences between
// row i of input and its reconstruction. If latent is not nil, it is set to the output of
// latentLayer.
func (r *Runner) Reconstruct(errors, latent, input []float32, latentLayer int) {
	size := r.network.layers[latentLayer].Output.Size()
	r.forEachBlock(input, len(errors), 1, func(firstRow int, block []float32) {
		latentBlock := r.workspace.forward(block, 0, latentLayer+1)
		if latent != nil {
			copy(latent[firstRow*size:][:len(latentBlock)], latentBlock)
		}
		output := r.workspace.forward(latentBlock, latentLayer+1, len(r.network.layers))
		kernel.SquaredErrors(errors[firstRow:][:r.workspace.rowCount], output, block)
	})
}

// forEachBlock calls processBlock for each cache-sized block of input, with the index of its
// first row. It panics unless resultLength is resultSize values per row.
func (r *Runner) forEachBlock(input []float32, resultLength, resultSize int, processBlock func(firstRow int, block []float32)) {
	inputWidth := r.network.InputWidth()
	rowCount := len(input) / inputWidth
	if len(input) != rowCount*inputWidth || resultLength != rowCount*resultSize {
		panic("nn: input and result lengths do not match the same row count")
	}
	for firstRow := 0; firstRow < rowCount; firstRow += r.workspace.capacity {
		r.workspace.rowCount = min(r.workspace.capacity, rowCount-firstRow)
		processBlock(firstRow, input[firstRow*inputWidth:][:r.workspace.rowCount*inputWidth])
	}
}
