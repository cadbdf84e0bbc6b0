package onnx

import (
	"encoding/base64"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/ml/onnx/onnxtest"
)

func TestEncodingEqualsReferenceLibrary(t *testing.T) {
	// The same graph, built with onnx.helper 1.21 in Python and serialised.
	const expected = "CAgSCWZsb3dzaWV2ZTqGAgobCgF4Cgpjb25zdGFudF8xEgVNdWxfMiIDTXVsCjAKBU11bF8yEgtMZWFreVJlbHVfMyIJTGVha3lS" +
		"ZWx1Kg8KBWFscGhhFQAAAD+gAQEKTAoLTGVha3lSZWx1XzMSC1JlZHVjZU1heF80IglSZWR1Y2VNYXgqFAoEYXhlc0D/////////" +
		"//8BoAEHKg8KCGtlZXBkaW1zGACgAQIKGgoLUmVkdWNlTWF4XzQSAXkiCElkZW50aXR5EgFnKhoIAhABQgpjb25zdGFudF8xSggA" +
		"AABAAABAwFoXCgF4EhIKEAgBEgwKBhIEcm93cwoCCAJiEwoBeRIOCgwIARIICgYSBHJvd3NCAhARcg4KB2NvbHVtbnMSA2EsYg=="
	graph := NewGraph("g")
	scaledValue := graph.AddOp("Mul", graph.AddInput("x", 2), graph.AddFloats([]float32{2, -3}))
	activatedValue := graph.AddOpWithAttributes("LeakyRelu", []Value{scaledValue}, NewFloatAttribute("alpha", 0.5))
	graph.AddOutput(
		"y",
		graph.AddOpWithAttributes("ReduceMax", []Value{activatedValue}, NewIntsAttribute("axes", -1), NewIntAttribute("keepdims", 0)),
		Float,
	)
	graph.AddMetadata("columns", "a,b")
	if actual := base64.StdEncoding.EncodeToString(graph.Bytes()); actual != expected {
		t.Errorf("actual %s", actual)
	}
}

func generateNoise(random *rand.Rand, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

// newPerturbedNetwork returns a network in which every bias, statistic and peephole differs from
// its initial value.
func newPerturbedNetwork(t *testing.T, random *rand.Rand, inputShape nn.Shape, specs []nn.Spec) *nn.Network {
	t.Helper()
	network, err := nn.New(inputShape, specs, 1)
	if err != nil {
		t.Fatal(err)
	}
	description := network.Describe()
	for _, layer := range description.Layers {
		for _, tensor := range layer.Tensors {
			for i := range tensor.Values {
				tensor.Values[i] += (random.Float32() - 0.5) / float32(tensor.Rows)
			}
		}
	}
	network, err = nn.Load(description)
	if err != nil {
		t.Fatal(err)
	}
	return network
}

func TestNetworksAgreeWithONNXRuntime(t *testing.T) {
	const rows = 50
	sequence := nn.Shape{Steps: 4, Channels: 8}
	for name, testCase := range map[string]struct {
		input nn.Shape
		specs []nn.Spec
	}{
		"autoencoder":    {nn.NewVectorShape(80), nn.NewAutoencoderSpecs(80, 29, 21)},
		"cnn":            {nn.Shape{Steps: 76, Channels: 1}, nn.NewConvolutionalSpecs(3)},
		"narrow cnn":     {nn.Shape{Steps: 3, Channels: 1}, nn.NewConvolutionalSpecs(2)},
		"plain":          {sequence, nn.NewRecurrentSpecs(nn.CellPlain, 20, 5)},
		"peephole":       {sequence, nn.NewRecurrentSpecs(nn.CellPeephole, 20, 5)},
		"multiplicative": {sequence, nn.NewRecurrentSpecs(nn.CellMultiplicative, 64, 5)},
		"mixed":          {sequence, []nn.Spec{nn.Conv1D(3, 3), nn.Recurrent(nn.CellPlain, 4), nn.BatchNorm()}},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			network := newPerturbedNetwork(t, random, testCase.input, testCase.specs)
			input := generateNoise(random, rows*network.InputWidth())
			expected := make([]float32, rows*network.OutputWidth())
			network.NewRunner().Forward(expected, input)

			graph := NewGraph(name)
			inner := graph.AddLayers(graph.AddInput("x", network.InputWidth()), network, 0, 1)
			graph.AddOutput("y", graph.AddLayers(inner, network, 1, len(testCase.specs)), Float, network.OutputWidth())
			onnxtest.AssertOutput(t, graph.Bytes(), input, expected, 1e-5)
		})
	}
}

func TestScalingAgreesWithONNXRuntime(t *testing.T) {
	inf := float32(math.Inf(1))
	nan := float32(math.NaN())
	input := []float32{1e-9, nan, -3e-6, -inf, 0, inf, nan, 1e30, inf, -7, 0.25, 65535}
	shift := []float32{0, 2}
	scale := []float32{1e6, 0.5}
	fill := []float32{-1, 3}
	for name, testCase := range map[string]struct {
		reference func(dst, src, shift, scale, fill []float32)
		exported  func(graph *Graph, input Value, shift, scale, fill []float32) Value
	}{"plain": {kernel.Scale, (*Graph).AddScale}, "log": {kernel.LogScale, (*Graph).AddLogScale}} {
		t.Run(name, func(t *testing.T) {
			graph := NewGraph(name)
			expected := make([]float32, len(input))
			testCase.reference(expected, input, shift, scale, fill)
			graph.AddOutput("y", testCase.exported(graph, graph.AddInput("x", 2), shift, scale, fill), Float, 2)
			onnxtest.AssertOutput(t, graph.Bytes(), input, expected, 1e-6)
		})
	}
}
