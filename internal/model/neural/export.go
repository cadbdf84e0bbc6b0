package neural

import (
	"github.com/flowsieve/flowsieve/internal/ml/onnx"
	"github.com/flowsieve/flowsieve/internal/model"
)

// Export implements [model.Exporter].
func (c *Classifier) Export(graph *onnx.Graph, header *model.Header) error {
	encodedValue, err := c.Encoder.Export(graph, header.Schema)
	if err != nil {
		return err
	}
	network := c.LoadNetwork()
	if padding := network.InputWidth() - c.Encoder.Width(); padding > 0 {
		encodedValue = graph.AddOp("Pad", encodedValue, graph.AddInts(0, 0, 0, padding))
	}
	model.AddClassifierOutputs(graph, graph.AddNetwork(encodedValue, network), header.Classes)
	return nil
}
