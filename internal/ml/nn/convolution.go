package nn

import "github.com/flowsieve/flowsieve/internal/ml/kernel"

// convolution is a 1-D convolution without an im2col copy: in a padded row, the values under the
// filter are contiguous, so the windows are overlapping matrix rows.
type convolution struct {
	linear
	spec                          Summary
	padded, output                []float32
	paddedGradient, inputGradient []float32
}

func newConvolution(scratch *workspace, summary Summary) *convolution {
	paddedSteps := summary.Input.Steps + summary.Width - 1
	return &convolution{
		linear: newLinear(
			scratch, "weights", summary.Width*summary.Input.Channels, summary.Units, summary.Width,
		).withBias("bias", 0),
		spec:           summary,
		padded:         scratch.allocateBuffer(paddedSteps * summary.Input.Channels),
		output:         scratch.allocateBuffer(summary.Output.Size()),
		paddedGradient: scratch.allocateTrainingScratch(paddedSteps * summary.Units),
		inputGradient:  scratch.allocateTrainingBuffer(summary.Input.Size()),
	}
}

func (c *convolution) operationCount() int { return c.spec.Input.Steps * c.multiplyOperationCount() }

// viewSteps returns the given row of buffer as a matrix of steps by channels.
func (s Shape) viewSteps(buffer []float32, row int) kernel.Matrix {
	return kernel.NewMatrix(buffer[row*s.Size():], s.Steps, s.Channels)
}

// viewWindows returns the given row of padded as a matrix with one filter window per step.
func (c *convolution) viewWindows(paddedValues []float32, row int, shape Shape) kernel.Matrix {
	first := row * (shape.Steps + c.spec.Width - 1) * shape.Channels
	return kernel.Matrix{Data: paddedValues[first:], Rows: shape.Steps, Cols: c.spec.Width * shape.Channels, Stride: shape.Channels}
}

func (c *convolution) forward(input []float32) []float32 {
	inputShape := c.spec.Input
	outputShape := c.spec.Output
	leadingPadding := (c.spec.Width - 1) / 2
	for i := range c.rowCount {
		windows := c.viewWindows(c.padded, i, inputShape)
		copy(windows.Data[leadingPadding*inputShape.Channels:], inputShape.viewSteps(input, i).Data)
		c.applyWeights(outputShape.viewSteps(c.output, i), windows, kernel.FusedOps{ReLU: c.spec.ReLU})
	}
	return c.viewRows(c.output, outputShape.Size()).Data
}

// backward convolves the gradient with the mirrored, transposed filters.
func (c *convolution) backward(gradient []float32, propagate bool) []float32 {
	inputShape := c.spec.Input
	outputShape := c.spec.Output
	if propagate {
		c.mirrorFilters()
	}
	windows := c.viewWindows(c.paddedGradient, 0, outputShape)
	outputGradient := outputShape.viewSteps(c.paddedGradient[c.spec.Width/2*outputShape.Channels:], 0)
	for i := range c.rowCount {
		if row := outputShape.viewSteps(gradient, i).Data; c.spec.ReLU {
			kernel.ReLUGradient(outputGradient.Data, row, outputShape.viewSteps(c.output, i).Data)
		} else {
			copy(outputGradient.Data, row)
		}
		c.accumulateGradients(c.viewWindows(c.padded, i, inputShape), outputGradient)
		if propagate {
			c.propagateGradient(inputShape.viewSteps(c.inputGradient, i), windows, false)
		}
	}
	return c.viewRows(c.inputGradient, inputShape.Size()).Data
}

func (c *convolution) mirrorFilters() {
	weights := c.matrix.viewIn(c.weights).Data
	sourceShape := Shape{c.spec.Input.Channels, c.spec.Units}
	targetShape := Shape{c.spec.Units, c.spec.Input.Channels}
	for position := range c.spec.Width {
		kernel.Transpose(targetShape.viewSteps(c.transposed, c.spec.Width-1-position), sourceShape.viewSteps(weights, position))
	}
}
