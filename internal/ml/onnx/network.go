package onnx

import "github.com/flowsieve/flowsieve/internal/ml/nn"

// AddNetwork adds network in inference mode and returns its output. input and the result are
// matrices with one row per record.
func (g *Graph) AddNetwork(input Value, network *nn.Network) Value {
	return g.AddLayers(input, network, 0, len(network.Layers()))
}

// AddLayers is [Graph.AddNetwork] for layers start to end-1, which exposes an intermediate
// output.
func (g *Graph) AddLayers(input Value, network *nn.Network, start, end int) Value {
	summaries := network.Layers()
	layers := network.Describe().Layers
	current := activation{Graph: g, value: input}
	for i := start; i < end; i++ {
		current.shape = summaries[i].Input
		current.addLayer(layers[i])
		current.shape = summaries[i].Output
	}
	return current.toFlat()
}

// activation is the tensor between two layers. ONNX convolutions need the layout (row, channel,
// step), and the network uses (row, step, channel).
type activation struct {
	*Graph
	value          Value
	shape          nn.Shape
	isChannelMajor bool
}

func (s *activation) toFlat() Value {
	if s.isChannelMajor {
		s.value = s.AddOp("Flatten", s.swapAxes(s.value))
		s.isChannelMajor = false
	}
	return s.value
}

func (s *activation) toChannelMajor() Value {
	if !s.isChannelMajor {
		s.value = s.swapAxes(s.AddOp("Reshape", s.value, s.AddInts(0, s.shape.Steps, s.shape.Channels)))
		s.isChannelMajor = true
	}
	return s.value
}

func (g *Graph) swapAxes(input Value) Value {
	return g.AddOpWithAttributes("Transpose", []Value{input}, NewIntsAttribute("perm", 0, 2, 1))
}

func (g *Graph) addMatrix(tensor nn.Tensor) Value {
	return g.AddFloats(tensor.Values, tensor.Rows, tensor.Cols)
}

func (s *activation) addLayer(layer nn.Layer) {
	addVector := func(name string) Value { return s.AddFloats(layer.FindTensor(name).Values) }
	switch layer.Spec.Kind {
	case nn.KindDense:
		s.value = s.AddOp("Gemm", s.toFlat(), s.addMatrix(layer.FindTensor("weights")), addVector("bias"))
	case nn.KindConv1D:
		width := layer.Spec.Width
		filters := s.AddFloats(layer.FindTensor("weights").Values, width, s.shape.Channels, layer.Spec.Units)
		filters = s.AddOpWithAttributes("Transpose", []Value{filters}, NewIntsAttribute("perm", 2, 1, 0))
		s.value = s.AddOpWithAttributes("Conv", []Value{s.toChannelMajor(), filters, addVector("bias")},
			NewIntsAttribute("kernel_shape", width), NewIntsAttribute("pads", (width-1)/2, width/2))
	case nn.KindBatchNorm:
		s.value = s.AddOpWithAttributes("BatchNormalization",
			[]Value{s.toChannelMajor(), addVector("scale"), addVector("shift"), addVector("mean"), addVector("variance")},
			NewFloatAttribute("epsilon", nn.NormEpsilon))
	case nn.KindMaxPool:
		s.value = s.AddOpWithAttributes("MaxPool", []Value{s.toChannelMajor()},
			NewIntsAttribute("kernel_shape", 2), NewIntsAttribute("strides", 2), NewIntsAttribute("pads", 0, s.shape.Steps%2))
	case nn.KindFlatten:
		s.toFlat()
	case nn.KindRecurrent:
		s.value = s.addRecurrent(s.toFlat(), s.shape, layer)
	case nn.KindDropout: // identity in inference
	}
	if layer.Spec.ReLU {
		s.value = s.AddOp("Relu", s.value)
	}
}
