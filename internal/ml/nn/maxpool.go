package nn

import "github.com/flowsieve/flowsieve/internal/ml/kernel"

type maxPool struct {
	*workspace
	inputShape, outputShape      Shape
	input, output, inputGradient []float32
}

func newMaxPool(scratch *workspace, summary Summary) *maxPool {
	return &maxPool{
		workspace: scratch, inputShape: summary.Input, outputShape: summary.Output,
		output: scratch.allocateBuffer(summary.Output.Size()), inputGradient: scratch.allocateTrainingBuffer(summary.Input.Size()),
	}
}

func (p *maxPool) operationCount() int { return p.inputShape.Steps / 2 * p.inputShape.Channels }

// viewInputPairs returns the first and second step of each pair in the given input row, and the
// unpaired last step, if any.
func (p *maxPool) viewInputPairs(buffer []float32, row int) (first, second kernel.Matrix, unpairedValues []float32) {
	values := p.inputShape.viewSteps(buffer, row).Data
	channels := p.inputShape.Channels
	first = kernel.Matrix{Data: values, Rows: p.inputShape.Steps / 2, Cols: channels, Stride: 2 * channels}
	return first, first.Columns(channels, channels), values[first.Rows*first.Stride:]
}

// viewPooledOutput returns the steps of the given output row that come from pairs, and the
// unpaired last step, if any.
func (p *maxPool) viewPooledOutput(buffer []float32, row int) (pairs kernel.Matrix, unpairedValues []float32) {
	values := p.outputShape.viewSteps(buffer, row).Data
	pairs = kernel.NewMatrix(values, p.inputShape.Steps/2, p.inputShape.Channels)
	return pairs, values[len(pairs.Data):]
}

func (p *maxPool) forward(input []float32) []float32 {
	p.input = input
	for i := range p.rowCount {
		first, second, unpairedValues := p.viewInputPairs(input, i)
		maxima, unpairedOutput := p.viewPooledOutput(p.output, i)
		kernel.Maximum(maxima, first, second)
		copy(unpairedOutput, unpairedValues)
	}
	return p.viewRows(p.output, p.outputShape.Size()).Data
}

func (p *maxPool) backward(gradient []float32, _ bool) []float32 {
	for i := range p.rowCount {
		first, second, _ := p.viewInputPairs(p.input, i)
		firstGradient, secondGradient, oddGradient := p.viewInputPairs(p.inputGradient, i)
		maxima, unpairedOutput := p.viewPooledOutput(gradient, i)
		kernel.MaximumGradient(firstGradient, secondGradient, maxima, first, second)
		copy(oddGradient, unpairedOutput)
	}
	return p.viewRows(p.inputGradient, p.inputShape.Size()).Data
}
