package nn

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func generateNoise(seed uint64, count int) []float32 {
	random := rand.New(rand.NewPCG(seed, 0))
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func mustNewNetwork(tb testing.TB, input Shape, specs []Spec) *Network {
	tb.Helper()
	network, err := New(input, specs, 1)
	if err != nil {
		tb.Fatal(err)
	}
	return network
}

// cycleLabels returns rows labels, where label i is i mod classCount.
func cycleLabels(rows, classCount int) []int32 {
	labels := make([]int32, rows)
	for i := range labels {
		labels[i] = int32(i % classCount)
	}
	return labels
}

// Each layer follows a convolution, whose gradient is correct only if the layer back-propagates
// correctly.
func TestGradientsMatchFiniteDifferences(t *testing.T) {
	const rows = 4
	input := Shape{Steps: 5, Channels: 2}
	classifierLoss := CrossEntropy{Classes: cycleLabels(rows, 3), Weights: []float32{0.5, 1, 2}}
	wrapSpecs := func(specs ...Spec) []Spec { return slices.Concat([]Spec{Conv1D(3, 1)}, specs, []Spec{Dense(3)}) }
	for name, testCase := range map[string]struct {
		specs []Spec
		loss  Loss
	}{
		"autoencoder":    {NewAutoencoderSpecs(input.Size(), 6, 4), SquaredError{}},
		"dense":          {wrapSpecs(Flatten(), Dense(9).WithReLU()), classifierLoss},
		"even filter":    {wrapSpecs(Conv1D(4, 6).WithReLU()), classifierLoss},
		"odd filter":     {wrapSpecs(Conv1D(2, 3)), classifierLoss},
		"batch norm":     {wrapSpecs(BatchNorm()), classifierLoss},
		"max pool":       {wrapSpecs(MaxPool(), MaxPool(), MaxPool(), MaxPool()), classifierLoss},
		"dropout":        {wrapSpecs(Dropout(0.4)), classifierLoss},
		"plain":          {wrapSpecs(Recurrent(CellPlain, 4)), classifierLoss},
		"peephole":       {wrapSpecs(Recurrent(CellPeephole, 4)), classifierLoss},
		"multiplicative": {wrapSpecs(Recurrent(CellMultiplicative, 4)), classifierLoss},
	} {
		t.Run(name, func(t *testing.T) {
			network := mustNewNetwork(t, input, testCase.specs)
			for i, perturbation := range generateNoise(2, network.sizes.trained) {
				network.parameters.trained[i] += 0.3 * perturbation
			}
			state := startOptimiser(network, generateNoise(3, rows*input.Size()), testCase.loss, rows, 1, 0)
			defer state.pool.stop()
			evaluate := func() batchShard {
				result := batchShard{gradient: network.sizes.allocateParameters()}
				state.workers[0].random.Seed(1, 2)
				state.computeGradient(state.workers[0], &result, cycleLabels(rows, rows), rows)
				return result
			}
			analytic := evaluate().gradient
			for i, layer := range network.layers {
				for _, tensor := range layer.tensors {
					if tensor.isStatistic {
						continue
					}
					weights := tensor.viewIn(&network.parameters).Data
					gradient := tensor.viewIn(&analytic).Data
					if errorRatio := measureGradientError(weights, gradient, func() float64 {
						return evaluate().loss / rows
					}); errorRatio > 1 {
						t.Errorf("layer %d, %s: the error is %.1f times the tolerance", i, tensor.name, errorRatio)
					}
				}
			}
		})
	}
}

// measureGradientError returns the maximum error of analytic as a multiple of the tolerance. It
// uses the best of several step sizes, because a large step may cross a non-differentiable point
// and a small one is dominated by rounding error.
func measureGradientError(weights, analytic []float32, loss func() float64) (maxError float64) {
	for i, weight := range weights {
		minError := math.Inf(1)
		for _, stepSize := range []float32{1e-2, 3e-3, 1e-3} {
			weights[i] = weight + stepSize
			upperLoss := loss()
			weights[i] = weight - stepSize
			numeric := (upperLoss - loss()) / float64(2*stepSize)
			minError = min(minError, math.Abs(numeric-float64(analytic[i]))/(5e-5+2e-3*math.Abs(numeric)))
		}
		weights[i] = weight
		maxError = max(maxError, minError)
	}
	return maxError
}
