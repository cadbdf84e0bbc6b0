// Package neural implements what the neural classifiers share: the predictor, its training, and
// class balancing.
package neural

import (
	"errors"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Classifier is a trained network that outputs a logit per class. Its input is an encoded row,
// zero-padded to a whole number of steps.
type Classifier struct {
	Encoder feature.Encoder `cbor:"Encoder"`
	Network nn.Description  `cbor:"Network"`
}

// Validate implements [model.Predictor].
func (c *Classifier) Validate(width, classCount int) error {
	if err := c.Encoder.Validate(width); err != nil {
		return err
	}
	network, err := nn.Load(c.Network)
	if err != nil {
		return err
	}
	padding := network.InputWidth() - c.Encoder.Width()
	if padding < 0 || padding >= c.Network.Input.Steps || classCount < 2 || network.OutputWidth() != classCount {
		return errors.New("the network's input or output width does not match the header")
	}
	return nil
}

// AddBenignBias implements [model.Classifier].
func (c *Classifier) AddBenignBias(offset float32) { c.outputBias()[table.Benign] += offset }

// outputBias returns the last layer's bias, which has one value per class.
func (c *Classifier) outputBias() []float32 {
	return c.Network.Layers[len(c.Network.Layers)-1].FindTensor("bias").Values
}

// LoadNetwork builds the network from c.Network. It panics if that is invalid.
func (c *Classifier) LoadNetwork() *nn.Network {
	network, err := nn.Load(c.Network)
	if err != nil {
		panic(err) // training or Validate has accepted this description
	}
	return network
}

// NewScorer implements [model.Predictor].
func (c *Classifier) NewScorer() model.Scorer {
	network := c.LoadNetwork()
	return &scorer{encoder: &c.Encoder, network: network, runner: network.NewRunner()}
}

// blockRowCount keeps a block's encoded rows in the CPU cache.
const blockRowCount = 192

type scorer struct {
	encoder *feature.Encoder
	network *nn.Network
	runner  *nn.Runner
	encoded []float32
}

func (s *scorer) Score(dst *model.Scores, rows []float32, _ []*model.DensityRatios) {
	width := s.encoder.InputWidth()
	classCount := s.network.OutputWidth()
	dst.Resize(len(rows)/width, 0, classCount)
	logits := dst.Logits
	for block := range slices.Chunk(rows, blockRowCount*width) {
		logitCount := len(block) / width * classCount
		s.encoded = encodePadded(s.encoded, block, s.encoder, s.network.InputWidth())
		s.runner.Forward(logits[:logitCount], s.encoded)
		logits = logits[logitCount:]
	}
	dst.Classify()
}

// encodePadded returns the encoded rows, each zero-padded to paddedWidth. It reuses dst if its
// capacity is sufficient.
func encodePadded(dst, rows []float32, encoder *feature.Encoder, paddedWidth int) []float32 {
	rowCount := len(rows) / encoder.InputWidth()
	width := encoder.Width()
	dst = encoder.Encode(slices.Grow(dst[:0], rowCount*paddedWidth), rows)[:rowCount*paddedWidth]
	// Expand in place from the last row to the first, so that no unread row is overwritten.
	for i := rowCount - 1; i >= 0 && paddedWidth > width; i-- {
		row := dst[i*paddedWidth:][:paddedWidth]
		copy(row, dst[i*width:][:width])
		clear(row[width:])
	}
	return dst
}
