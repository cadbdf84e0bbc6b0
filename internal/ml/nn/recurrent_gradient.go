package nn

import "github.com/flowsieve/flowsieve/internal/ml/kernel"

// backward is back-propagation through time. Between steps, delta.hidden and
// delta.cell hold the gradients at the states.
func (r *recurrent) backward(gradient []float32, propagate bool) []float32 {
	for gate := range gateCount {
		r.inputMaps[gate].transposeWeights()
		r.hiddenMaps[gate].transposeWeights()
	}
	if r.spec.Cell == CellMultiplicative {
		r.mixX.transposeWeights()
		r.mixH.transposeWeights()
	}
	copy(r.delta.hidden, gradient)
	clear(r.delta.cell)
	for step := r.spec.Input.Steps - 1; step >= 0; step-- {
		r.backwardCell(step)
		r.backwardProducts(step, propagate)
	}
	return r.viewRows(r.inputGradient, r.spec.Input.Size()).Data
}

// backwardCell computes the pre-activation gradients of the gates at step, and propagates
// delta.cell to the previous step.
func (r *recurrent) backwardCell(step int) {
	stepState := r.stateAt(step)
	deltas := &r.delta
	r.multiplyElements(deltas.gates[outputGate], deltas.hidden, stepState.cellTanh)
	r.backwardGate(outputGate, step, stepState.cell)
	cellTanh := r.viewUnits(deltas.cellTanh)
	cell := r.viewUnits(deltas.cell)
	r.multiplyElements(deltas.cellTanh, deltas.hidden, stepState.gates[outputGate])
	kernel.TanhGradient(cellTanh.Data, cellTanh.Data, r.viewUnits(stepState.cellTanh).Data)
	kernel.Add(cell, cell, cellTanh)

	r.multiplyElements(deltas.gates[candidateGate], deltas.cell, stepState.update)
	r.multiplyElements(deltas.update, deltas.cell, stepState.gates[candidateGate])
	var previousCell []float32
	if step > 0 {
		previousCell = r.stateAt(step - 1).cell
		r.multiplyElements(deltas.gates[forgetGate], deltas.cell, previousCell)
	} else {
		clear(deltas.gates[forgetGate])
	}
	if r.spec.Cell == CellPeephole {
		r.addProduct(deltas.gates[forgetGate], deltas.update, stepState.gates[inputGate])
		r.multiplyElements(deltas.gates[inputGate], deltas.update, stepState.gates[forgetGate])
	}
	r.multiplyElements(deltas.cell, deltas.cell, stepState.gates[forgetGate])
	r.backwardGate(candidateGate, step, nil)
	r.backwardGate(forgetGate, step, previousCell)
	r.backwardGate(inputGate, step, previousCell)
}

// backwardGate back-propagates through the activation and the peephole of forwardGate.
func (r *recurrent) backwardGate(gate, step int, cell []float32) {
	delta := r.viewUnits(r.delta.gates[gate])
	value := r.viewUnits(r.stateAt(step).gates[gate])
	if gate == candidateGate {
		kernel.TanhGradient(delta.Data, delta.Data, value.Data)
	} else {
		kernel.SigmoidGradient(delta.Data, delta.Data, value.Data)
	}
	if cell != nil && r.spec.Cell == CellPeephole {
		addColumnProducts(r.peepholes[gate].viewIn(r.gradient).Data, delta, r.viewUnits(cell))
		r.addPeephole(r.delta.cell, delta.Data, gate)
	}
}

// backwardProducts back-propagates through the matrix products of step, which propagates
// delta.hidden to the previous step.
func (r *recurrent) backwardProducts(step int, propagate bool) {
	stepState := r.stateAt(step)
	deltas := &r.delta
	input := r.viewStep(r.input, step)
	inputGradient := r.viewStep(r.inputGradient, step)
	hiddenGradient := r.viewUnits(deltas.hidden)
	for gate := range gateCount {
		delta := r.viewUnits(deltas.gates[gate])
		r.inputMaps[gate].accumulateGradients(input, delta)
		if propagate {
			r.inputMaps[gate].propagateGradient(inputGradient, delta, gate > 0)
		}
		if step > 0 {
			r.hiddenMaps[gate].accumulateGradients(r.viewRecurrentInput(step), delta)
			r.hiddenMaps[gate].propagateGradient(hiddenGradient, delta, gate > 0)
		}
	}
	if step == 0 || r.spec.Cell != CellMultiplicative {
		return
	}
	// At this point, hiddenGradient is the gradient of the mixed state.
	r.multiplyElements(deltas.mixX, deltas.hidden, stepState.mixH)
	r.multiplyElements(deltas.mixH, deltas.hidden, stepState.mixX)
	r.mixX.accumulateGradients(input, r.viewUnits(deltas.mixX))
	r.mixH.accumulateGradients(r.viewUnits(r.stateAt(step-1).hidden), r.viewUnits(deltas.mixH))
	r.mixH.propagateGradient(hiddenGradient, r.viewUnits(deltas.mixH), false)
	if propagate {
		r.mixX.propagateGradient(inputGradient, r.viewUnits(deltas.mixX), true)
	}
}
