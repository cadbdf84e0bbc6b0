package baseline

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/model/neural"
)

// pretrainingEpochs is the number of unsupervised epochs per layer.
const pretrainingEpochs = 3

// TrainDBN trains a deep belief network: the layers of [TrainDNN], each pretrained as a
// restricted Boltzmann machine.
func TrainDBN(ctx context.Context, set neural.TrainingSet, epochs int, seed uint64) (*neural.Classifier, error) {
	encoder, inputs := encodeSet(set)
	network, err := nn.New(nn.NewVectorShape(encoder.Width()), newDeepLayers(len(set.Classes)), seed)
	if err != nil {
		return nil, err
	}
	description := network.Describe()
	random := rand.New(rand.NewPCG(seed, 0x64626e))
	for _, layer := range description.Layers[:len(description.Layers)-1] {
		machine := newBoltzmannMachine(layer)
		if err := machine.fit(ctx, inputs, random); err != nil {
			return nil, err
		}
		inputs = machine.inferHidden(make([]float32, inputs.Rows*machine.weights.Cols), inputs)
	}
	network, err = nn.Load(description)
	if err != nil {
		return nil, err
	}
	_, err = newTrainer(epochs, seed).Fit(ctx, network, encoder.Encode(nil, set.Values), nn.CrossEntropy{Classes: set.Labels})
	return &neural.Classifier{Encoder: encoder, Network: network.Describe()}, err
}

func encodeSet(set neural.TrainingSet) (feature.Encoder, kernel.Matrix) {
	encoder := feature.FitEncoder(cmp.Or(set.EncoderTable, set.Table), feature.ZScore, feature.MaxCategories)
	return encoder, kernel.NewMatrix(encoder.Encode(nil, set.Values), set.Len(), encoder.Width())
}

// boltzmannMachine has Gaussian visible units and noisy rectified hidden units (Nair and Hinton,
// 2010), so that it can initialize a ReLU network. It updates the tensors of its layer in place.
type boltzmannMachine struct {
	weights, transposed     kernel.Matrix
	hiddenBias, visibleBias []float32
}

func newBoltzmannMachine(layer nn.Layer) *boltzmannMachine {
	tensor := layer.FindTensor("weights")
	return &boltzmannMachine{
		weights:    kernel.NewMatrix(tensor.Values, tensor.Rows, tensor.Cols),
		transposed: kernel.NewMatrix(make([]float32, len(tensor.Values)), tensor.Cols, tensor.Rows),
		hiddenBias: layer.FindTensor("bias").Values, visibleBias: make([]float32, tensor.Rows),
	}
}

// inferHidden returns the means of the hidden units, stored in buffer.
func (b *boltzmannMachine) inferHidden(buffer []float32, visible kernel.Matrix) kernel.Matrix {
	hiddenMatrix := kernel.NewMatrix(buffer, visible.Rows, b.weights.Cols)
	kernel.Mul(hiddenMatrix, visible, b.weights, kernel.FusedOps{Bias: b.hiddenBias, ReLU: true})
	return hiddenMatrix
}

// reconstructVisible sets the visible units to their means.
func (b *boltzmannMachine) reconstructVisible(visible, hiddenMatrix kernel.Matrix) {
	kernel.Transpose(b.transposed, b.weights)
	kernel.Mul(visible, hiddenMatrix, b.transposed, kernel.FusedOps{Bias: b.visibleBias})
}

// fit runs one-step contrastive divergence (Hinton, 2002). It uses Adam, whose step size stays
// bounded on extreme outliers.
func (b *boltzmannMachine) fit(ctx context.Context, inputs kernel.Matrix, random *rand.Rand) error {
	matrix := func(cols int) kernel.Matrix {
		return kernel.NewMatrix(make([]float32, batchSize*cols), batchSize, cols)
	}
	data := matrix(inputs.Cols)
	reconstruction := matrix(inputs.Cols)
	sampledMatrix := matrix(b.weights.Cols)
	dataHidden := matrix(b.weights.Cols)
	reconstructedHidden := matrix(b.weights.Cols)
	weights := newAdamState(b.weights)
	hiddenBias := newAdamState(kernel.RepeatRow(b.hiddenBias, 1))
	visibleBias := newAdamState(kernel.RepeatRow(b.visibleBias, 1))
	ones := matrix(1)
	rows := make([]int32, batchSize)
	for step := 1; step <= pretrainingEpochs*(inputs.Rows/batchSize+1) && ctx.Err() == nil; step++ {
		for i := range rows {
			rows[i] = int32(random.IntN(inputs.Rows))
			ones.Data[i] = 1
		}
		kernel.Gather(data, inputs, rows)
		b.inferHidden(dataHidden.Data, data)
		kernel.Mul(sampledMatrix, data, b.weights, kernel.FusedOps{Bias: b.hiddenBias})
		kernel.Sigmoid(reconstructedHidden.Data, sampledMatrix.Data) // the variance of each unit's noise
		for i, input := range sampledMatrix.Data {
			sampledMatrix.Data[i] = max(0, input+float32(random.NormFloat64()*math.Sqrt(float64(reconstructedHidden.Data[i]))))
		}
		b.reconstructVisible(reconstruction, sampledMatrix)
		b.inferHidden(reconstructedHidden.Data, reconstruction)
		weights.applyUpdate(step, data, dataHidden, reconstruction, reconstructedHidden)
		hiddenBias.applyUpdate(step, ones, dataHidden, ones, reconstructedHidden)
		visibleBias.applyUpdate(step, ones, data, ones, reconstruction)
	}
	return ctx.Err()
}

// adamState is Adam's state for one tensor.
type adamState struct {
	values, mean, variance []float32
	positive, negative     kernel.Matrix
}

func newAdamState(tensor kernel.Matrix) *adamState {
	zeros := func() []float32 { return make([]float32, tensor.Rows*tensor.Cols) }
	return &adamState{
		tensor.Data, zeros(), zeros(),
		kernel.NewMatrix(zeros(), tensor.Rows, tensor.Cols), kernel.NewMatrix(zeros(), tensor.Rows, tensor.Cols),
	}
}

// applyUpdate moves the tensor toward aᵀ·b of the data, and away from that of the
// reconstruction.
func (s *adamState) applyUpdate(stepNumber int, a, b, reconstructedA, reconstructedB kernel.Matrix) {
	kernel.MulTransposed(s.positive, a, b, kernel.FusedOps{})
	kernel.MulTransposed(s.negative, reconstructedA, reconstructedB, kernel.FusedOps{})
	kernel.Difference(s.negative.Data, s.negative.Data, s.positive.Data, 1.0/batchSize)
	kernel.Adam(s.values, s.mean, s.variance, s.negative.Data, learningRate, stepNumber)
}
