package rbf

import (
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/ml/onnx"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Export implements [model.Exporter].
func (n *Network) Export(graph *onnx.Graph, header *model.Header) error {
	encodedValue, err := n.Encoder.Export(graph, header.Schema)
	if err != nil {
		return err
	}
	logits, distances := n.addLogitNodes(graph, encodedValue)
	classCount := len(header.Classes)
	score, class := model.AddClassifierNodes(graph, logits, classCount)
	if n.OutlierDistance > 0 {
		minDistance := graph.AddOpWithAttributes(
			"ReduceMin", []onnx.Value{distances}, onnx.NewIntsAttribute("axes", 1), onnx.NewIntAttribute("keepdims", 0),
		)
		outlierScore := graph.AddOp("Sub", graph.AddOp("Div", minDistance, graph.AddScalar(n.OutlierDistance)), graph.AddScalar(1))
		outlierScore = graph.AddOp("Min", outlierScore, graph.AddScalar(math.MaxFloat32))
		isBenign := graph.AddOp("Equal", class, graph.AddInts(table.Benign))
		isUnknown := graph.AddOp("And", isBenign, graph.AddOp("Greater", outlierScore, graph.AddScalar(0)))
		score = graph.AddOp("Where", isUnknown, outlierScore, score)
		class = graph.AddOp("Where", isUnknown, graph.AddInts(classCount), class)
	}
	model.AddPredictionOutputs(graph, score, class, append(slices.Clone(header.Classes), table.UnknownName))
	graph.AddOutput("logits", logits, onnx.Float, classCount)
	return nil
}

// addLogitNodes adds the network to graph, and returns its logits and the squared distances to
// the centres. encoded holds rows that n.Encoder has encoded.
//
// It expands ‖x-c‖² to ‖x‖² - 2x·c + ‖c‖², which avoids a rows×centres×columns
// tensor. The terms nearly cancel, so they are in double precision.
func (n *Network) addLogitNodes(graph *onnx.Graph, encodedValue onnx.Value) (logits, distances onnx.Value) {
	sumSquares := func(value onnx.Value, axis int) onnx.Value {
		return graph.AddOp("ReduceSum", graph.AddOp("Mul", value, value), graph.AddInts(axis))
	}
	unitCount := n.Centres.Len()
	width := n.Centres.Width
	transposedValues := slices.Clone(n.Centres.Points)
	kernel.Transpose(kernel.NewMatrix(transposedValues, width, unitCount), kernel.NewMatrix(n.Centres.Points, unitCount, width))

	input := graph.AddCast(encodedValue, onnx.Double)
	centres := graph.AddCast(graph.AddFloats(transposedValues, width, unitCount), onnx.Double)
	squaredNorms := graph.AddOp("Add", sumSquares(input, 1), sumSquares(centres, 0))
	crossTerms := graph.AddOp("MatMul", graph.AddOp("Add", input, input), centres)
	distances = graph.AddCast(graph.AddOp("Sub", squaredNorms, crossTerms), onnx.Float)
	scaledDistances := graph.AddOp("Mul", distances, graph.AddFloats(n.Betas))
	hiddenValue := graph.AddOp("Exp", graph.AddOp("Neg", scaledDistances))
	return graph.AddOp("Gemm", hiddenValue, graph.AddFloats(n.Weights, unitCount, len(n.Bias)), graph.AddFloats(n.Bias)), distances
}
