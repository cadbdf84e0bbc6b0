package rbf

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/ml/onnx"
	"github.com/flowsieve/flowsieve/internal/ml/onnx/onnxtest"
	"github.com/flowsieve/flowsieve/internal/model"
)

func TestONNXRuntimeGivesTheSameLogits(t *testing.T) {
	network := trainModel(t, Method, generateDiscTable(2000, 1), model.Options{Balance: model.Bagging}).Predictor.(*Network)
	graph := onnx.NewGraph("rbf")
	logits, _ := network.addLogitNodes(graph, graph.AddInput("encoded", network.Encoder.Width()))
	graph.AddOutput("logits", logits, onnx.Float, len(network.Bias))

	rows := generateDiscTable(200, 2).Values
	rows = append(rows, 1e30, -5, 0)
	var expected model.Scores
	network.NewScorer().Score(&expected, rows, nil)
	onnxtest.AssertOutput(t, graph.Bytes(), network.Encoder.Encode(nil, rows), expected.Logits, 1e-3)
}
