package nn

import "github.com/flowsieve/flowsieve/internal/ml/kernel"

type dense struct {
	linear
	relu                         bool
	input, output, inputGradient []float32
}

func newDense(scratch *workspace, summary Summary) *dense {
	return &dense{
		linear:        newLinear(scratch, "weights", summary.Input.Size(), summary.Units, 1).withBias("bias", 0),
		relu:          summary.ReLU,
		output:        scratch.allocateBuffer(summary.Units),
		inputGradient: scratch.allocateTrainingBuffer(summary.Input.Size()),
	}
}

func (d *dense) operationCount() int { return d.multiplyOperationCount() }

func (d *dense) forward(input []float32) []float32 {
	d.input = input
	output := d.viewRows(d.output, d.matrix.cols)
	d.applyWeights(output, d.viewRows(input, d.matrix.rows), kernel.FusedOps{ReLU: d.relu})
	return output.Data
}

func (d *dense) backward(gradient []float32, propagate bool) []float32 {
	if d.relu {
		kernel.ReLUGradient(gradient, gradient, d.output[:len(gradient)])
	}
	outputGradient := d.viewRows(gradient, d.matrix.cols)
	inputGradient := d.viewRows(d.inputGradient, d.matrix.rows)
	d.accumulateGradients(d.viewRows(d.input, d.matrix.rows), outputGradient)
	if propagate {
		d.transposeWeights()
		d.propagateGradient(inputGradient, outputGradient, false)
	}
	return inputGradient.Data
}

// flatten changes only the shape, not the values.
type flatten struct{}

func (flatten) operationCount() int                           { return 0 }
func (flatten) forward(input []float32) []float32             { return input }
func (flatten) backward(gradient []float32, _ bool) []float32 { return gradient }
