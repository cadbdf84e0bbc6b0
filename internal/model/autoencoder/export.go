package autoencoder

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/ml/onnx"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Export implements [model.Exporter]. It also outputs the latent vector.
func (d *Detector) Export(graph *onnx.Graph, header *model.Header) error {
	network, err := nn.Load(d.Network)
	if err != nil {
		return err
	}
	encodedValue, err := d.Encoder.Export(graph, header.Schema)
	if err != nil {
		return err
	}
	layers := network.Layers()
	latent := graph.AddLayers(encodedValue, network, 0, nn.LatentLayer+1)
	errors := graph.AddOp("Sub", graph.AddLayers(latent, network, nn.LatentLayer+1, len(layers)), encodedValue)
	sums := graph.AddOpWithAttributes(
		"ReduceSumSquare", []onnx.Value{errors}, onnx.NewIntsAttribute("axes", 1), onnx.NewIntAttribute("keepdims", 0),
	)
	score := graph.AddOp("Min", graph.AddOp("Div", sums, graph.AddScalar(d.Threshold)), graph.AddScalar(math.MaxFloat32))
	class := graph.AddCast(graph.AddOp("Greater", score, graph.AddScalar(1)), onnx.Int64)
	model.AddPredictionOutputs(graph, score, class, []string{table.BenignName, table.UnknownName})
	graph.AddOutput("latent", latent, onnx.Float, layers[nn.LatentLayer].Output.Size())
	return nil
}
