package nn

import "github.com/flowsieve/flowsieve/internal/ml/kernel"

const (
	inputGate = iota
	forgetGate
	outputGate
	candidateGate
	gateCount
)

var gateNames = [gateCount]string{"input", "forget", "output", "candidate"}

// recurrent is an LSTM in the three settings of [Cell]. With r the last hidden
// state h, or (x·mix.x)⊙(h·mix.h) in the multiplicative cell, a step is
//
//	i, f, o = σ(x·Wx + r·Wh + b)    peephole: + p⊙c, with the new c for o
//	g       = tanh(x·Wx + r·Wh + b)
//	c       = f⊙c + u⊙g             u = i; peephole: u = f⊙i
//	h       = o⊙tanh(c)
//
// The states start at zero, so the first step leaves out their terms.
type recurrent struct {
	*workspace
	spec                  Summary
	inputMaps, hiddenMaps [gateCount]linear
	peepholes             [candidateGate]*tensor
	mixX, mixH            linear

	input         []float32
	history       []cellState // every step in training, otherwise the last two
	delta         cellState   // gradients at the current step of the backward pass
	inputGradient []float32
}

// cellState holds the values of one step, each a matrix of rows by units.
type cellState struct {
	gates                          [gateCount][]float32
	update, cell, cellTanh, hidden []float32
	mixX, mixH, mixed              []float32
}

func newRecurrent(scratch *workspace, summary Summary) *recurrent {
	layer := &recurrent{workspace: scratch, spec: summary, inputGradient: scratch.allocateTrainingBuffer(summary.Input.Size())}
	// A forget-gate bias of 1 lets gradients reach the early steps.
	biases := [gateCount]float32{forgetGate: 1}
	for gate, name := range gateNames {
		layer.inputMaps[gate] = newLinear(
			scratch, name+".x", summary.Input.Channels, summary.Units, 1,
		).withBias(name+".bias", biases[gate])
		layer.hiddenMaps[gate] = newLinear(scratch, name+".h", summary.Units, summary.Units, 1)
		if summary.Cell == CellPeephole && gate != candidateGate {
			layer.peepholes[gate] = scratch.declareTensor(tensor{name: name + ".c", rows: 1, cols: summary.Units})
		}
	}
	if summary.Cell == CellMultiplicative {
		layer.mixX = newLinear(scratch, "mix.x", summary.Input.Channels, summary.Units, 1)
		layer.mixH = newLinear(scratch, "mix.h", summary.Units, summary.Units, 1)
	}
	layer.history = make([]cellState, 2)
	if scratch.training {
		layer.history, layer.delta = make([]cellState, summary.Input.Steps), layer.newState()
	}
	for step := range layer.history {
		layer.history[step] = layer.newState()
	}
	return layer
}

func (r *recurrent) newState() cellState {
	allocateUnits := func() []float32 { return r.allocateBuffer(r.spec.Units) }
	stepState := cellState{cell: allocateUnits(), cellTanh: allocateUnits(), hidden: allocateUnits()}
	for gate := range stepState.gates {
		stepState.gates[gate] = allocateUnits()
	}
	stepState.update = stepState.gates[inputGate]
	switch r.spec.Cell {
	case CellPeephole:
		stepState.update = allocateUnits()
	case CellMultiplicative:
		stepState.mixX = allocateUnits()
		stepState.mixH = allocateUnits()
		stepState.mixed = allocateUnits()
	}
	return stepState
}

// operationCount counts only the matrix products, which dominate the cost.
func (r *recurrent) operationCount() int {
	steps := r.spec.Input.Steps
	inputCost := r.inputMaps[0].multiplyOperationCount()
	hiddenCost := r.hiddenMaps[0].multiplyOperationCount()
	total := gateCount * (steps*inputCost + (steps-1)*hiddenCost)
	if r.spec.Cell == CellMultiplicative {
		total += (steps - 1) * (inputCost + hiddenCost)
	}
	return total
}

func (r *recurrent) stateAt(step int) *cellState { return &r.history[step%len(r.history)] }

// viewUnits returns the current rows of a cellState buffer.
func (r *recurrent) viewUnits(buffer []float32) kernel.Matrix {
	return r.viewRows(buffer, r.spec.Units)
}

// viewStep returns the given step of the current rows of an input-shaped buffer.
func (r *recurrent) viewStep(buffer []float32, step int) kernel.Matrix {
	return r.viewRows(buffer, r.spec.Input.Size()).Columns(step*r.spec.Input.Channels, r.spec.Input.Channels)
}

// viewRecurrentInput returns the gates' recurrent input at step: the mixed state, or the
// previous hidden state.
func (r *recurrent) viewRecurrentInput(step int) kernel.Matrix {
	if r.spec.Cell == CellMultiplicative {
		return r.viewUnits(r.stateAt(step).mixed)
	}
	return r.viewUnits(r.stateAt(step - 1).hidden)
}

func (r *recurrent) multiplyElements(dst, left, right []float32) {
	kernel.Hadamard(r.viewUnits(dst), r.viewUnits(left), r.viewUnits(right))
}

func (r *recurrent) addProduct(dst, left, right []float32) {
	kernel.HadamardAdd(r.viewUnits(dst), r.viewUnits(left), r.viewUnits(right), r.viewUnits(dst))
}

// addPeephole adds input, multiplied by gate's peephole weights, to dst.
func (r *recurrent) addPeephole(dst, input []float32, gate int) {
	weights := kernel.RepeatRow(r.peepholes[gate].viewIn(r.weights).Data, r.rowCount)
	kernel.HadamardAdd(r.viewUnits(dst), r.viewUnits(input), weights, r.viewUnits(dst))
}

func (r *recurrent) forward(input []float32) []float32 {
	r.input = input
	for step := range r.spec.Input.Steps {
		r.forwardStep(step)
	}
	return r.viewUnits(r.stateAt(r.spec.Input.Steps - 1).hidden).Data
}

func (r *recurrent) forwardStep(step int) {
	stepState := r.stateAt(step)
	input := r.viewStep(r.input, step)
	if step > 0 && r.spec.Cell == CellMultiplicative {
		r.mixX.applyWeights(r.viewUnits(stepState.mixX), input, kernel.FusedOps{})
		r.mixH.applyWeights(r.viewUnits(stepState.mixH), r.viewUnits(r.stateAt(step-1).hidden), kernel.FusedOps{})
		r.multiplyElements(stepState.mixed, stepState.mixX, stepState.mixH)
	}
	var previousCell []float32
	if step > 0 {
		previousCell = r.stateAt(step - 1).cell
	}
	r.forwardGate(inputGate, step, previousCell)
	r.forwardGate(forgetGate, step, previousCell)
	r.forwardGate(candidateGate, step, nil)
	if r.spec.Cell == CellPeephole {
		r.multiplyElements(stepState.update, stepState.gates[inputGate], stepState.gates[forgetGate])
	}
	r.multiplyElements(stepState.cell, stepState.update, stepState.gates[candidateGate])
	if step > 0 {
		r.addProduct(stepState.cell, stepState.gates[forgetGate], previousCell)
	}
	r.forwardGate(outputGate, step, stepState.cell)
	kernel.Tanh(r.viewUnits(stepState.cellTanh).Data, r.viewUnits(stepState.cell).Data)
	r.multiplyElements(stepState.hidden, stepState.gates[outputGate], stepState.cellTanh)
}

// forwardGate computes gate at step. In a peephole cell, it includes the peephole term of cell
// unless cell is nil.
func (r *recurrent) forwardGate(gate, step int, cell []float32) {
	value := r.viewUnits(r.stateAt(step).gates[gate])
	r.inputMaps[gate].applyWeights(value, r.viewStep(r.input, step), kernel.FusedOps{})
	if step > 0 {
		r.hiddenMaps[gate].applyWeights(value, r.viewRecurrentInput(step), kernel.FusedOps{Accumulate: true})
	}
	if cell != nil && r.spec.Cell == CellPeephole {
		r.addPeephole(value.Data, cell, gate)
	}
	if gate == candidateGate {
		kernel.Tanh(value.Data, value.Data)
	} else {
		kernel.Sigmoid(value.Data, value.Data)
	}
}
