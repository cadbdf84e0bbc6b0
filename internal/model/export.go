package model

import (
	"encoding/json"
	"fmt"

	"github.com/flowsieve/flowsieve/internal/ml/onnx"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Exporter is a predictor that can be exported to ONNX.
type Exporter interface {
	// Export adds the inputs and outputs to graph. The first outputs are those of
	// [AddPredictionOutputs].
	Export(graph *onnx.Graph, header *Header) error
}

// ExportONNX returns the model, including preprocessing, as the contents of an .onnx file.
func (m *Model) ExportONNX() ([]byte, error) {
	exporter, ok := m.Predictor.(Exporter)
	if !ok {
		return nil, fmt.Errorf("a model of method %s is not one neural network, so it cannot be exported: "+
			"train with --method autoencoder, cnn, mlstm or rbf", m.Method)
	}
	classes, err := json.Marshal(m.Classes)
	if err != nil {
		return nil, err
	}
	graph := onnx.NewGraph(m.Method)
	graph.AddMetadata("method", m.Method)
	graph.AddMetadata("definitions", m.Schema.Definitions)
	graph.AddMetadata("classes", string(classes))
	if err := exporter.Export(graph, &m.Header); err != nil {
		return nil, err
	}
	return graph.Bytes(), nil
}

// AddPredictionOutputs adds the outputs "score", "alert" and "class". class is a vector of
// indices into classes, where any index but 0 is an alert.
func AddPredictionOutputs(graph *onnx.Graph, score, class onnx.Value, classes []string) {
	graph.AddOutput("score", score, onnx.Float)
	graph.AddOutput("alert", graph.AddCast(graph.AddOp("Greater", class, graph.AddInts(table.Benign)), onnx.Int64), onnx.Int64)
	graph.AddOutput("class", graph.AddOp("Gather", graph.AddStrings(classes), class), onnx.String)
}

// AddClassifierOutputs adds the equivalent of [Scores.Classify] to graph. It also outputs the
// logits.
func AddClassifierOutputs(graph *onnx.Graph, logits onnx.Value, classes []string) {
	score, class := AddClassifierNodes(graph, logits, len(classes))
	AddPredictionOutputs(graph, score, class, classes)
	graph.AddOutput("logits", logits, onnx.Float, len(classes))
}

// AddClassifierNodes returns the score and the class index that [Scores.Classify] computes.
func AddClassifierNodes(graph *onnx.Graph, logits onnx.Value, classCount int) (score, class onnx.Value) {
	attackClasses := make([]int, classCount-1)
	for i := range attackClasses {
		attackClasses[i] = 1 + i
	}
	logOdds := graph.AddOp("Sub", graph.SelectColumns(logits, attackClasses...), graph.SelectColumns(logits, table.Benign))
	dropAxis := onnx.NewIntAttribute("keepdims", 0)
	score = graph.AddOpWithAttributes("ReduceLogSumExp", []onnx.Value{logOdds}, onnx.NewIntsAttribute("axes", 1), dropAxis)
	class = graph.AddOpWithAttributes("ArgMax", []onnx.Value{logits}, onnx.NewIntAttribute("axis", 1), dropAxis)
	return score, class
}
