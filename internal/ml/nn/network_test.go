package nn

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

type testNetwork struct {
	name      string
	input     Shape
	specs     []Spec
	batchSize int
}

// testNetworks are the networks of the published methods.
var testNetworks = []testNetwork{
	{"autoencoder", NewVectorShape(80), NewAutoencoderSpecs(80, 29, 21), 10000},
	{"cnn", Shape{76, 1}, NewConvolutionalSpecs(2), 64},
	{"mlstm", Shape{4, 8}, NewRecurrentSpecs(CellMultiplicative, 64, 5), 64},
	{"peephole", Shape{4, 8}, NewRecurrentSpecs(CellPeephole, 64, 5), 64},
}

func (e testNetwork) newLoss(rows int) Loss {
	if e.name == "autoencoder" {
		return SquaredError{}
	}
	return CrossEntropy{Classes: cycleLabels(rows, 2)}
}

func computeOutputs(network *Network, input []float32) []float32 {
	output := make([]float32, len(input)/network.InputWidth()*network.OutputWidth())
	network.NewRunner().Forward(output, input)
	return output
}

// The parameter counts are those printed in the CNN's paper.
func TestConvolutionalClassifierHasThePublishedSize(t *testing.T) {
	network := mustNewNetwork(t, Shape{76, 1}, NewConvolutionalSpecs(2))
	var perLayer []int
	for _, layer := range network.Layers() {
		perLayer = append(perLayer, layer.ParameterCount)
	}
	if expected := []int{448, 256, 0, 24640, 256, 0, 24640, 256, 0, 0, 41024, 0, 4160, 130}; !slices.Equal(perLayer, expected) {
		t.Errorf("parameters by layer: %v, expected %v", perLayer, expected)
	}
	total := network.TotalSummary()
	if total.ParameterCount != 95810 || total.TrainableCount != 95426 || math.Abs(float64(total.OperationCount)-2.95e6) > 0.03e6 {
		t.Errorf("total: %+v", total)
	}
}

func TestRowOutputIsIndependentOfBatch(t *testing.T) {
	for _, testCase := range testNetworks {
		network := mustNewNetwork(t, testCase.input, testCase.specs)
		input := generateNoise(1, (2*network.blockRowCount()+1)*network.InputWidth())
		var singleResults []float32
		runner := network.NewRunner()
		output := make([]float32, network.OutputWidth())
		for row := range slices.Chunk(input, network.InputWidth()) {
			runner.Forward(output, row)
			singleResults = append(singleResults, output...)
		}
		if !slices.Equal(singleResults, computeOutputs(network, input)) {
			t.Errorf("%s: rows score differently alone and together", testCase.name)
		}
		if allocations := testing.AllocsPerRun(2, func() { runner.Forward(singleResults, input) }); allocations != 0 {
			t.Errorf("%s: %v allocations", testCase.name, allocations)
		}
	}
}

func TestReconstructAgreesWithForward(t *testing.T) {
	const rows, inputs, latent = 200, 11, 3
	network := mustNewNetwork(t, NewVectorShape(inputs), NewAutoencoderSpecs(inputs, 7, latent))
	input := generateNoise(1, rows*inputs)
	errors := make([]float32, rows)
	latentVectors := make([]float32, rows*latent)
	expectedLatent := make([]float32, rows*latent)
	network.NewRunner().Reconstruct(errors, latentVectors, input, LatentLayer)
	network.NewRunner().ForwardTo(LatentLayer, expectedLatent, input)
	if !slices.Equal(latentVectors, expectedLatent) || slices.Max(latentVectors) == 0 {
		t.Error("latent vectors differ or are empty")
	}
	for i, output := range computeOutputs(network, input) {
		errors[i/inputs] -= (output - input[i]) * (output - input[i])
	}
	if maxError := max(slices.Max(errors), -slices.Min(errors)); maxError > 1e-4 {
		t.Errorf("an error is off by %g", maxError)
	}
}

func TestSoftmaxHandlesLargeLogits(t *testing.T) {
	values := []float32{1e30, -1e30, 0, float32(math.Log(3))}
	Softmax(values, 2)
	if actual := fmt.Sprintf("%.5f", values); actual != "[1.00000 0.00000 0.25000 0.75000]" {
		t.Errorf("actual %s", actual)
	}
}

// newNetworkWithEveryLayerKind returns a small network with one layer of each Kind.
func newNetworkWithEveryLayerKind(tb testing.TB) *Network {
	return mustNewNetwork(tb, Shape{5, 2}, []Spec{
		Conv1D(2, 2).WithReLU(), BatchNorm(), MaxPool(), Dropout(0.1), Recurrent(CellPeephole, 2), Flatten(), Dense(2),
	})
}

func TestDescriptionRoundTrips(t *testing.T) {
	network := newNetworkWithEveryLayerKind(t)
	input := generateNoise(1, 400)
	mustFit(t, Trainer{Epochs: 2, BatchSize: 8, LearningRate: 0.01}, network, input, CrossEntropy{Classes: cycleLabels(40, 2)})
	storedBytes, err := json.Marshal(network.Describe())
	if err != nil {
		t.Fatal(err)
	}
	var description Description
	if err := json.Unmarshal(storedBytes, &description); err != nil {
		t.Fatal(err)
	}
	loadedNetwork, err := Load(description)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(computeOutputs(loadedNetwork, input), computeOutputs(network, input)) {
		t.Error("the loaded network scores differently")
	}
}

func TestLoadErrorNamesCorruptField(t *testing.T) {
	for expected, corrupt := range map[string]func(description *Description){
		"network input": func(description *Description) { description.Input = Shape{1 << 32, 1 << 32} },
		"0 layers":      func(description *Description) { description.Layers = nil },
		"unknown kind":  func(description *Description) { description.Layers[2].Spec.Kind = "attention" },
		"unknown cell":  func(description *Description) { description.Layers[4].Spec.Cell = "" },
		"filter width":  func(description *Description) { description.Layers[0].Spec.Width = -1 },
		"dropout rate":  func(description *Description) { description.Layers[3].Spec.Rate = float32(math.NaN()) },
		"ReLU":          func(description *Description) { description.Layers[1].Spec.ReLU = true },
		"too large":     func(description *Description) { description.Layers[4].Spec.Units = 1 << 19 },
		"has 1 tensors": func(description *Description) { description.Layers[6].Tensors = description.Layers[6].Tensors[:1] },
		"is missing":    func(description *Description) { description.Layers[6].Tensors[1].Values = nil },
		"not finite":    func(description *Description) { description.Layers[0].Tensors[0].Values[1] = float32(math.Inf(1)) },
		"negative":      func(description *Description) { description.Layers[1].FindTensor("variance").Values[0] = -1 },
	} {
		description := newNetworkWithEveryLayerKind(t).Describe()
		corrupt(&description)
		if _, err := Load(description); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual error %v, expected one with %q", err, expected)
		}
	}
}

func FuzzLoad(fused *testing.F) {
	storedBytes, err := json.Marshal(newNetworkWithEveryLayerKind(fused).Describe())
	if err != nil {
		fused.Fatal(err)
	}
	fused.Add(storedBytes)
	fused.Add([]byte(`{"input":{"steps":3,"channels":1},"layers":[{"spec":{"kind":"maxpool"}}]}`))
	fused.Fuzz(func(t *testing.T, storedBytes []byte) {
		var description Description
		if json.Unmarshal(storedBytes, &description) != nil {
			return
		}
		if network, err := Load(description); err == nil && len(computeOutputs(network, make([]float32, network.InputWidth()))) == 0 {
			t.Error("a loaded network has no output")
		}
	})
}

func BenchmarkForward(b *testing.B) {
	const rows = 2048
	for _, testCase := range testNetworks {
		b.Run(testCase.name, func(b *testing.B) {
			network := mustNewNetwork(b, testCase.input, testCase.specs)
			runner := network.NewRunner()
			input := generateNoise(1, rows*network.InputWidth())
			output := make([]float32, rows*network.OutputWidth())
			for b.Loop() {
				runner.Forward(output, input)
			}
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
