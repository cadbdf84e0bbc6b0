package onnx

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// AddScale adds the equivalent of [kernel.Scale].
func (g *Graph) AddScale(input Value, shift, scale, fill []float32) Value {
	return g.addStandardisation(input, g.addClamp(input, math.MaxFloat32), shift, scale, fill)
}

// AddLogScale adds the equivalent of [kernel.LogScale].
func (g *Graph) AddLogScale(input Value, shift, scale, fill []float32) Value {
	logarithm := g.addLog1p(g.AddOp("Abs", g.addClamp(input, math.MaxFloat32)))
	return g.addStandardisation(input, g.AddOp("Mul", g.AddOp("Sign", input), logarithm), shift, scale, fill)
}

func (g *Graph) addStandardisation(input, transformedValue Value, shift, scale, fill []float32) Value {
	scaledValue := g.AddOp("Mul", g.AddOp("Sub", transformedValue, g.AddFloats(shift)), g.AddFloats(scale))
	return g.AddOp("Where", g.AddOp("IsNaN", input), g.AddFloats(fill), g.addClamp(scaledValue, kernel.ScaleLimit))
}

func (g *Graph) addClamp(input Value, limit float32) Value {
	return g.AddOp("Clip", input, g.AddScalar(-limit), g.AddScalar(limit))
}

// addLog1p adds ln(1+input), for which ONNX has no operator. The last term compensates for the
// rounding error of 1+input.
func (g *Graph) addLog1p(input Value) Value {
	one := g.AddScalar(1)
	sum := g.AddOp("Add", input, one)
	roundingError := g.AddOp("Sub", input, g.AddOp("Sub", sum, one))
	return g.AddOp("Add", g.AddOp("Log", sum), g.AddOp("Div", roundingError, sum))
}
