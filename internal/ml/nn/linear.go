package nn

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// linear is the affine map input·weights+bias, shared by the dense, convolution and recurrent
// layers.
type linear struct {
	*workspace
	matrix, bias *tensor // bias may be nil
	transposed   []float32
}

// newLinear declares weights with Glorot uniform initialisation (Glorot and Bengio, 2010). Each
// position of a convolution's filter counts towards the fan-out.
func newLinear(scratch *workspace, name string, inputs, outputs, positions int) linear {
	initialRange := float32(math.Sqrt(6 / float64(inputs+outputs*positions)))
	return linear{
		workspace:  scratch,
		matrix:     scratch.declareTensor(tensor{name: name, rows: inputs, cols: outputs, initialRange: initialRange}),
		transposed: scratch.allocateTrainingScratch(inputs * outputs),
	}
}

func (l linear) withBias(name string, initialValue float32) linear {
	l.bias = l.declareTensor(tensor{name: name, rows: 1, cols: l.matrix.cols, initialValue: initialValue})
	return l
}

func (l *linear) multiplyOperationCount() int { return 2 * l.matrix.rows * l.matrix.cols }

func (l *linear) applyWeights(output, input kernel.Matrix, fused kernel.FusedOps) {
	if l.bias != nil {
		fused.Bias = l.bias.viewIn(l.weights).Data
	}
	kernel.Mul(output, input, l.matrix.viewIn(l.weights), fused)
}

// accumulateGradients adds to the gradients of the weights and the bias.
func (l *linear) accumulateGradients(input, gradient kernel.Matrix) {
	kernel.MulTransposed(l.matrix.viewIn(l.gradient), input, gradient, kernel.FusedOps{Accumulate: true})
	if l.bias != nil {
		addColumnSums(l.bias.viewIn(l.gradient).Data, 1, gradient)
	}
}

// transposeWeights must be called before propagateGradient whenever the weights have changed.
func (l *linear) transposeWeights() {
	kernel.Transpose(kernel.NewMatrix(l.transposed, l.matrix.cols, l.matrix.rows), l.matrix.viewIn(l.weights))
}

// propagateGradient writes the input gradient to dst, or adds it if accumulate is set.
func (l *linear) propagateGradient(dst, gradient kernel.Matrix, accumulate bool) {
	kernel.Mul(dst, gradient, kernel.NewMatrix(l.transposed, gradient.Cols, dst.Cols), kernel.FusedOps{Accumulate: accumulate})
}
