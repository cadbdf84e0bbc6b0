// Package autoencoder detects outliers by reconstruction error: a small network is trained to
// reconstruct the baseline's rows, and has a larger error on other rows.
package autoencoder

import (
	"errors"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// minThreshold is the magnitude of rounding error. It keeps scores finite for a baseline that
// the network reconstructs exactly.
const minThreshold = 1e-4

// Detector is a trained autoencoder. A row's score is its sum of squared reconstruction errors
// divided by Threshold, and a score above 1 is an alert.
type Detector struct {
	Encoder   feature.Encoder `cbor:"Encoder"`
	Network   nn.Description  `cbor:"Network"`
	Threshold float32         `cbor:"Threshold"`
}

// Validate implements [model.Predictor].
func (d *Detector) Validate(width, _ int) error {
	if err := d.Encoder.Validate(width); err != nil {
		return err
	}
	network, err := nn.Load(d.Network)
	if err != nil {
		return err
	}
	encodedWidth := d.Encoder.Width()
	if network.InputWidth() != encodedWidth || network.OutputWidth() != encodedWidth || len(d.Network.Layers) <= nn.LatentLayer {
		return errors.New("the network's input or output width does not match the encoder")
	}
	if !(d.Threshold >= minThreshold) {
		return errors.New("the threshold is not positive")
	}
	return nil
}

// LatentWidth returns the length of a latent vector.
func (d *Detector) LatentWidth() int { return d.NewScorer().(*scorer).latentWidth }

// NewScorer implements [model.Predictor].
func (d *Detector) NewScorer() model.Scorer {
	network, err := nn.Load(d.Network)
	if err != nil {
		panic(err) // training or Validate has accepted this description
	}
	return &scorer{Detector: d, runner: network.NewRunner(), latentWidth: network.Layers()[nn.LatentLayer].Output.Size()}
}

// blockRowCount keeps a block's encoded rows in the CPU cache.
const blockRowCount = 96

type scorer struct {
	*Detector
	runner      *nn.Runner
	latentWidth int
	encoded     []float32
	errors      [blockRowCount]float32
}

func (s *scorer) Score(dst *model.Scores, rows []float32, _ []*model.DensityRatios) {
	width := s.Encoder.InputWidth()
	dst.Resize(len(rows)/width, s.latentWidth, 0)
	rowOffset := 0
	for block := range slices.Chunk(rows, blockRowCount*width) {
		rowCount := len(block) / width
		s.encoded = s.Encoder.Encode(s.encoded, block)
		latent := dst.Latent[rowOffset*s.latentWidth:][:rowCount*s.latentWidth]
		s.runner.Reconstruct(s.errors[:rowCount], latent, s.encoded, nn.LatentLayer)
		for i, sum := range s.errors[:rowCount] {
			prediction := model.Prediction{Score: sum / s.Threshold}
			if !table.IsFinite(prediction.Score) {
				prediction.Score = math.MaxFloat32
			}
			if prediction.Score > 1 {
				prediction.Alert = true
				prediction.Novel = true
				prediction.Class = model.UnknownClass
			}
			dst.Predictions[rowOffset+i] = prediction
		}
		rowOffset += rowCount
	}
}
