package onnx

import "github.com/flowsieve/flowsieve/internal/ml/nn"

// addRecurrent unrolls the layer, since ONNX's LSTM operator has neither an update
// gate nor a multiplicative state.
func (g *Graph) addRecurrent(input Value, shape nn.Shape, layer nn.Layer) Value {
	lstm := lstmCell{Graph: g, kind: layer.Spec.Cell, tensors: map[string]Value{}}
	for _, tensor := range layer.Tensors {
		lstm.tensors[tensor.Name] = g.addMatrix(tensor)
	}
	// The initial state is zero for each row.
	rows := g.AddOpWithAttributes("Shape", []Value{input}, NewIntAttribute("end", 1))
	stateShape := g.AddOpWithAttributes("Concat", []Value{rows, g.AddInts(layer.Spec.Units)}, NewIntAttribute("axis", 0))
	lstm.state = g.AddOp("ConstantOfShape", stateShape)
	lstm.hidden = lstm.state
	for tensor := range shape.Steps {
		lstm.addStep(g.AddOp("Slice", input, g.AddInts(tensor*shape.Channels), g.AddInts((tensor+1)*shape.Channels), g.AddInts(1)))
	}
	return lstm.hidden
}

type lstmCell struct {
	*Graph
	kind          nn.Cell
	tensors       map[string]Value
	state, hidden Value
}

func (c *lstmCell) addStep(input Value) {
	recurrentInput := c.hidden
	if c.kind == nn.CellMultiplicative {
		recurrentInput = c.AddOp("Mul", c.AddOp("MatMul", input, c.tensors["mix.x"]), c.AddOp("MatMul", c.hidden, c.tensors["mix.h"]))
	}
	addGate := func(name, activation string) Value {
		inputTerm := c.AddOp("Gemm", input, c.tensors[name+".x"], c.tensors[name+".bias"])
		sum := c.AddOp("Gemm", recurrentInput, c.tensors[name+".h"], inputTerm)
		if peephole, ok := c.tensors[name+".c"]; ok {
			sum = c.AddOp("Add", sum, c.AddOp("Mul", c.state, peephole))
		}
		return c.AddOp(activation, sum)
	}
	updateGate := addGate("input", "Sigmoid")
	forgetGate := addGate("forget", "Sigmoid")
	if c.kind == nn.CellPeephole {
		updateGate = c.AddOp("Mul", updateGate, forgetGate)
	}
	c.state = c.AddOp("Add", c.AddOp("Mul", forgetGate, c.state), c.AddOp("Mul", updateGate, addGate("candidate", "Tanh")))
	c.hidden = c.AddOp("Mul", addGate("output", "Sigmoid"), c.AddOp("Tanh", c.state))
}
