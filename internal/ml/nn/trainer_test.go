package nn

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"testing"
)

func mustFit(tb testing.TB, trainer Trainer, network *Network, input []float32, loss Loss) float64 {
	tb.Helper()
	finalLoss, err := trainer.Fit(tb.Context(), network, input, loss)
	if err != nil {
		tb.Fatal(err)
	}
	return finalLoss
}

func TestAutoencoderLearnsAPlane(t *testing.T) {
	const rows, inputs = 1000, 12
	input := make([]float32, rows*inputs)
	basis := generateNoise(1, 2*inputs)
	for i, position := range generateNoise(2, 2*rows) {
		for j := range inputs {
			input[i/2*inputs+j] += position * basis[i%2*inputs+j]
		}
	}
	network := mustNewNetwork(t, NewVectorShape(inputs), NewAutoencoderSpecs(inputs, 10, 6))
	loss := mustFit(t, Trainer{Epochs: 40, BatchSize: 32, LearningRate: 0.01, Anneal: true}, network, input, SquaredError{})
	if loss > 0.01 {
		t.Errorf("loss %g", loss)
	}
}

// The label is whether the first and last steps have the same sign, which no single step and no
// linear function predicts.
func TestClassifiersLearnToCompareSteps(t *testing.T) {
	const rows, steps = 1500, 4
	input := generateNoise(1, rows*steps)
	classes := make([]int32, rows)
	for i := range classes {
		if input[i*steps]*input[i*steps+steps-1] > 0 {
			classes[i] = 1
		}
	}
	for name, specs := range map[string][]Spec{
		"convolution":    {Conv1D(16, 6).WithReLU(), BatchNorm(), MaxPool(), Flatten(), Dropout(0.1), Dense(2)},
		"plain":          NewRecurrentSpecs(CellPlain, 8, 2),
		"peephole":       NewRecurrentSpecs(CellPeephole, 8, 2),
		"multiplicative": NewRecurrentSpecs(CellMultiplicative, 8, 2),
	} {
		const trainingRowCount = 1000
		network := mustNewNetwork(t, Shape{steps, 1}, specs)
		mustFit(t, Trainer{
			Epochs:       25,
			BatchSize:    32,
			LearningRate: 0.02,
			Anneal:       true,
		}, network, input[:trainingRowCount*steps], CrossEntropy{Classes: classes[:trainingRowCount]})
		logits := computeOutputs(network, input[trainingRowCount*steps:])
		correctCount := 0
		for i, class := range classes[trainingRowCount:] {
			if (logits[2*i+1] > logits[2*i]) == (class == 1) {
				correctCount++
			}
		}
		if correctCount < (rows-trainingRowCount)*9/10 {
			t.Errorf("%s: %d of %d held-out rows are classified correctly", name, correctCount, rows-trainingRowCount)
		}
	}
}

func TestBatchNormTracksItsInput(t *testing.T) {
	const rows = 2000
	input := generateNoise(1, rows*8)
	for i := range input {
		input[i] = 5 + 3*input[i]
	}
	network := mustNewNetwork(t, Shape{8, 1}, []Spec{BatchNorm(), Dense(2)})
	mustFit(t, Trainer{Epochs: 5, BatchSize: 250, LearningRate: 0.001}, network, input, CrossEntropy{Classes: cycleLabels(rows, 2)})
	norm := network.Describe().Layers[0]
	mean := norm.FindTensor("mean").Values[0]
	variance := norm.FindTensor("variance").Values[0]
	if math.Abs(float64(mean)-5) > 0.1 || math.Abs(float64(variance)-9) > 0.4 {
		t.Errorf("mean %g and variance %g, expected 5 and 9", mean, variance)
	}
}

func TestShardGradientsSumToBatchGradient(t *testing.T) {
	const rows = 1000
	input := generateNoise(1, rows*80)
	computeGradient := func(shardRows int) []float32 {
		state := startOptimiser(
			mustNewNetwork(t, NewVectorShape(80), NewAutoencoderSpecs(80, 29, 21)), input, SquaredError{}, rows, 2, 0,
		)
		defer state.pool.stop()
		state.minRowsPerShard = max(state.minRowsPerShard, shardRows)
		state.trainBatch(cycleLabels(rows, rows), 0.001)
		return state.mean // a tenth of the gradient, after one step
	}
	unshardedValues := computeGradient(rows)
	shardedValues := computeGradient(0)
	for i := range unshardedValues {
		if math.Abs(float64(unshardedValues[i]-shardedValues[i])) > 1e-5*float64(slices.Max(unshardedValues)) {
			t.Fatalf("parameter %d: %g from one shard, %g from several", i, unshardedValues[i], shardedValues[i])
		}
	}
}

func TestTrainingIsDeterministicAcrossWorkerCounts(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	for _, testCase := range testNetworks {
		rows := min(1000, 2*testCase.batchSize)
		input := generateNoise(1, rows*testCase.input.Size())
		trainWeights := func(workerCount int, seed uint64) []float32 {
			network := mustNewNetwork(t, testCase.input, testCase.specs)
			mustFit(t, Trainer{
				Epochs:       2,
				BatchSize:    rows,
				LearningRate: 0.01,
				Seed:         seed,
				MaxWorkers:   workerCount,
			}, network, input, testCase.newLoss(rows))
			return append(network.parameters.trained, network.parameters.statistics...)
		}
		singleResults := trainWeights(1, 7)
		if !slices.Equal(singleResults, trainWeights(2, 7)) || !slices.Equal(singleResults, trainWeights(5, 7)) {
			t.Errorf("%s: weights depend on the number of workers", testCase.name)
		}
		if slices.Equal(singleResults, trainWeights(1, 8)) {
			t.Errorf("%s: weights ignore the seed", testCase.name)
		}
	}
}

func TestProgressCanCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var lastProgress Progress
	trainer := Trainer{Epochs: 9, BatchSize: 4, LearningRate: 0.01, Progress: func(progress Progress) {
		lastProgress = progress
		if progress.Epoch == 2 && progress.EpochEnded {
			cancel()
		}
	}}
	_, err := trainer.Fit(
		ctx, mustNewNetwork(t, NewVectorShape(3), NewAutoencoderSpecs(3, 2, 1)), generateNoise(1, 30), SquaredError{},
	)
	if !errors.Is(err, context.Canceled) || lastProgress.Step != 6 || lastProgress.TotalSteps != 27 || lastProgress.Loss <= 0 {
		t.Errorf("ended with %v after %+v", err, lastProgress)
	}
}

func TestFitRejectsInvalidInput(t *testing.T) {
	validTrainer := Trainer{Epochs: 1, BatchSize: 2, LearningRate: 0.01}
	input := generateNoise(1, 6)
	for name, testCase := range map[string]struct {
		trainer Trainer
		input   []float32
		loss    Loss
	}{
		"no settings":    {Trainer{}, input, CrossEntropy{Classes: cycleLabels(2, 2)}},
		"no rows":        {validTrainer, nil, CrossEntropy{}},
		"ragged rows":    {validTrainer, input[:5], CrossEntropy{Classes: cycleLabels(1, 2)}},
		"too few labels": {validTrainer, input, CrossEntropy{Classes: cycleLabels(1, 2)}},
		"unknown class":  {validTrainer, input, CrossEntropy{Classes: []int32{0, 2}}},
		"bad weights":    {validTrainer, input, CrossEntropy{Classes: cycleLabels(2, 2), Weights: []float32{1}}},
		"wrong outputs":  {validTrainer, input, SquaredError{}},
		"not a number":   {validTrainer, []float32{1, 2, float32(math.NaN())}, CrossEntropy{Classes: cycleLabels(1, 2)}},
	} {
		if _, err := testCase.trainer.Fit(
			t.Context(), mustNewNetwork(t, NewVectorShape(3), []Spec{Dense(2)}), testCase.input, testCase.loss,
		); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func BenchmarkFit(b *testing.B) {
	smallBatch := testNetworks[0]
	smallBatch.batchSize = 128
	for _, testCase := range append([]testNetwork{smallBatch}, testNetworks...) {
		b.Run(testCase.name, func(b *testing.B) {
			rows := 16 * testCase.batchSize
			network := mustNewNetwork(b, testCase.input, testCase.specs)
			input := generateNoise(1, rows*testCase.input.Size())
			b.ResetTimer()
			mustFit(b, Trainer{Epochs: b.N, BatchSize: testCase.batchSize, LearningRate: 0.001}, network, input, testCase.newLoss(rows))
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
