package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
)

// networksSuite trains on one batch of random rows over and over, and scores another.
// Flowsieve's training time includes shuffling the rows; the peer's does not.
var networksSuite = suite{
	name:        "networks",
	description: "training and scoring of the neural networks, beside PyTorch and ONNX Runtime",
	tasks: []task{
		{"autoencoder training", "rows/s", 4},
		{"autoencoder scoring", "rows/s", 1.5},
		{"cnn training", "rows/s", 3},
		{"cnn scoring", "rows/s", 2.5},
		{"mlstm training", "rows/s", 5},
		{"mlstm scoring", "rows/s", 2},
	},
	prepare: func(_ context.Context, config settings) ([]trial, error) {
		var trials []trial
		for _, n := range []network{
			{"autoencoder", nn.NewVectorShape(80), nn.NewAutoencoderSpecs(80, 29, 21), 10000, 2048},
			{"cnn", nn.Shape{Steps: 76, Channels: 1}, nn.NewConvolutionalSpecs(2), 64, 128},
			{"mlstm", nn.Shape{Steps: 4, Channels: 8}, nn.NewRecurrentSpecs(nn.CellMultiplicative, 64, 5), 64, 512},
		} {
			trials = append(trials,
				func(ctx context.Context) ([]timing, error) { return n.measure(ctx, config) },
				config.newPythonTrial("networks.py", fmt.Sprint(config.duration.Seconds()), n.name, fmt.Sprint(n.trainRows), fmt.Sprint(n.scoreRows)))
		}
		return trials, nil
	},
}

// network describes a model that peers/networks.py defines under the same name.
type network struct {
	name                 string
	input                nn.Shape
	specs                []nn.Spec
	trainRows, scoreRows int // in a batch
}

func (n network) measure(ctx context.Context, config settings) ([]timing, error) {
	net, err := nn.New(n.input, n.specs, 1)
	if err != nil {
		return nil, err
	}
	training, err := n.measureTrainingRate(ctx, net, config.duration)
	if err != nil {
		return nil, err
	}
	return []timing{
		{Task: n.name + " training", Tool: productName, Rate: training},
		{Task: n.name + " scoring", Tool: productName, Rate: n.measureScoringRate(net, config)},
	}, nil
}

func (n network) measureTrainingRate(ctx context.Context, net *nn.Network, duration time.Duration) (float64, error) {
	var loss nn.Loss = nn.SquaredError{}
	if net.OutputWidth() != net.InputWidth() {
		classes := make([]int32, n.trainRows)
		for i := range classes {
			classes[i] = int32(i % 2)
		}
		loss = nn.CrossEntropy{Classes: classes}
	}
	inputs := generateNormalValues(n.trainRows * net.InputWidth())
	steps := 0
	trainer := nn.Trainer{Epochs: 1 << 30, BatchSize: n.trainRows, LearningRate: 0.001, Progress: func(p nn.Progress) { steps = p.Step }}
	timeoutCtx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	start := time.Now()
	if _, err := trainer.Fit(timeoutCtx, net, inputs, loss); !errors.Is(err, context.DeadlineExceeded) {
		return 0, err
	}
	return float64(steps*n.trainRows) / time.Since(start).Seconds(), nil
}

// measureScoringRate gives each thread batches of its own, as flowsieve's commands do.
func (n network) measureScoringRate(net *nn.Network, config settings) float64 {
	var (
		threads sync.WaitGroup
		rows    atomic.Int64
	)
	inputs := generateNormalValues(n.scoreRows * net.InputWidth())
	start := time.Now()
	for range config.threads {
		threads.Go(func() {
			runner := net.NewRunner()
			out := make([]float32, n.scoreRows*net.OutputWidth())
			for time.Since(start) < config.duration {
				runner.Forward(out, inputs)
				rows.Add(int64(n.scoreRows))
			}
		})
	}
	threads.Wait()
	return float64(rows.Load()) / time.Since(start).Seconds()
}

func generateNormalValues(n int) []float32 {
	random := rand.New(rand.NewPCG(1, 2))
	inputs := make([]float32, n)
	for i := range inputs {
		inputs[i] = float32(random.NormFloat64())
	}
	return inputs
}
