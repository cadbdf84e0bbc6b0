package feature

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/onnx"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Export adds the inputs "numbers" and "categories" to graph, which hold the columns of schema
// of each kind, and returns the equivalent of [Encoder.Encode]. An input with no columns is
// omitted. Metadata entries with the same two names list the columns.
func (e *Encoder) Export(graph *onnx.Graph, schema *table.Schema) (onnx.Value, error) {
	headers := FormatHeaders(schema)
	var numbers, categories []string
	var shift, scale, fill []float32
	// order holds each output's index in the concatenation of the numeric block and the one-hot
	// blocks.
	order := make([]int, e.InputWidth(), e.Width())
	for j, column := range schema.Columns {
		if column.Kind == table.Numeric {
			order[j] = len(numbers)
			numbers = append(numbers, headers[j])
			shift = append(shift, e.Shift[j])
			scale = append(scale, e.Scale[j])
			fill = append(fill, e.Fill[j])
		}
	}
	var blocks []onnx.Value
	if numbers != nil {
		standardise := graph.AddScale
		if e.Log {
			standardise = graph.AddLogScale
		}
		blocks = append(blocks, standardise(graph.AddInput("numbers", len(numbers)), shift, scale, fill))
	}
	var categoryInput onnx.Value
	if len(e.Vocabularies) > 0 {
		categoryInput = graph.AddStringInput("categories", len(e.Vocabularies))
	}
	blockOffset := len(numbers)
	for i, vocabulary := range e.Vocabularies {
		if len(vocabulary.Names) != len(vocabulary.Codes) || slices.Contains(vocabulary.Names, "") {
			return categoryInput, fmt.Errorf("the model lacks the names of the categories in column %q", headers[vocabulary.Column])
		}
		categories = append(categories, headers[vocabulary.Column])
		blocks = append(blocks, graph.AddOneHot(graph.SelectColumns(categoryInput, i), vocabulary.Names))
		for codeIndex := range vocabulary.Names {
			order = append(order, blockOffset+codeIndex)
		}
		order[vocabulary.Column] = blockOffset + len(vocabulary.Names)
		blockOffset += len(vocabulary.Names) + 1
	}
	for _, list := range []struct {
		key   string
		names []string
	}{{"numbers", numbers}, {"categories", categories}} {
		text, err := json.Marshal(append([]string{}, list.names...))
		if err != nil {
			return categoryInput, err
		}
		graph.AddMetadata(list.key, string(text))
	}
	return graph.SelectColumns(graph.AddOpWithAttributes("Concat", blocks, onnx.NewIntAttribute("axis", 1)), order...), nil
}
