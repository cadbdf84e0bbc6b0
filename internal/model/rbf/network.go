package rbf

import (
	"errors"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Network is a trained radial basis function network. For an encoded row x,
// hidden unit k is exp(-Betas[k]·‖x-centre k‖²), and the logits are the hidden
// units times Weights, plus Bias.
type Network struct {
	Encoder feature.Encoder `cbor:"Encoder"`
	Centres cluster.Centres `cbor:"Centres"`
	Betas   []float32       `cbor:"Betas"`
	Weights []float32       `cbor:"Weights"` // a row per centre, a column per class
	Bias    []float32       `cbor:"Bias"`    // per class
	// OutlierDistance, if set, is the squared distance from the nearest centre above which a row is
	// not benign. Such a row activates no unit, so its logits are only Bias.
	OutlierDistance float32 `cbor:"OutlierDistance,omitempty"`
}

// Validate implements [model.Predictor].
func (n *Network) Validate(width, classCount int) error {
	if err := errors.Join(n.Encoder.Validate(width), n.Centres.Validate()); err != nil {
		return err
	}
	unitCount := n.Centres.Len()
	if n.Centres.Width != n.Encoder.Width() || len(n.Betas) != unitCount || classCount < 2 || len(n.Bias) != classCount ||
		len(n.Weights) != unitCount*classCount {
		return errors.New("the network's layer dimensions are inconsistent")
	}
	const limit = 1e20 // sums of such numbers are still finite
	isOutOfRange := func(value float32) bool { return !(-limit < value && value < limit) }
	if slices.ContainsFunc(slices.Concat(n.Betas, n.Weights, n.Bias), isOutOfRange) || slices.Min(n.Betas) <= 0 ||
		n.OutlierDistance != 0 && !(n.OutlierDistance >= minOutlierDistance) {
		return errors.New("the network's parameters are out of range")
	}
	return nil
}

// AddBenignBias implements [model.Classifier].
func (n *Network) AddBenignBias(offset float32) { n.Bias[table.Benign] += offset }

// blockRowCount keeps a block's activations in the CPU cache.
const blockRowCount = 128

// hiddenLayer computes a network's hidden units. It is not safe for concurrent use.
type hiddenLayer struct {
	encoder        *feature.Encoder
	centres        kernel.Points
	negativeBetas  []float32
	encoded, units []float32
	// minDistances holds the squared distance from each row of the last block to its nearest centre.
	minDistances []float32
}

func (n *Network) newHiddenLayer() *hiddenLayer {
	layer := &hiddenLayer{
		encoder: &n.Encoder,
		centres: kernel.NewPoints(n.Centres.Points, n.Centres.Width),
		units:   make([]float32, blockRowCount*len(n.Betas)),
	}
	for _, beta := range n.Betas {
		layer.negativeBetas = append(layer.negativeBetas, -beta)
	}
	return layer
}

// computeActivations returns the hidden units for up to blockRowCount raw rows. The result is
// valid until the next call.
func (h *hiddenLayer) computeActivations(rows []float32) kernel.Matrix {
	h.encoded = h.encoder.Encode(h.encoded, rows)
	encodedMatrix := kernel.NewMatrix(h.encoded, len(rows)/h.encoder.InputWidth(), h.encoder.Width())
	units := kernel.NewMatrix(h.units, encodedMatrix.Rows, h.centres.Len())
	h.minDistances = h.minDistances[:0]
	for i := range units.Rows {
		h.centres.SquaredDistances(units.Row(i), encodedMatrix.Row(i))
		h.minDistances = append(h.minDistances, findMinDistance(units.Row(i)))
	}
	kernel.Hadamard(units, units, kernel.RepeatRow(h.negativeBetas, units.Rows))
	kernel.Exp(units.Data, units.Data)
	return units
}

// findMinDistance is faster than slices.Min, because non-negative floats are ordered like their
// bits.
func findMinDistance(distances []float32) float32 {
	minBits := uint32(math.MaxUint32)
	for _, distance := range distances {
		minBits = min(minBits, math.Float32bits(distance))
	}
	return math.Float32frombits(minBits)
}

// NewScorer implements [model.Predictor].
func (n *Network) NewScorer() model.Scorer { return &scorer{Network: n, hidden: n.newHiddenLayer()} }

type scorer struct {
	*Network
	hidden       *hiddenLayer
	minDistances []float32
}

func (s *scorer) Score(dst *model.Scores, rows []float32, _ []*model.DensityRatios) {
	inputWidth := s.Encoder.InputWidth()
	classCount := len(s.Bias)
	dst.Resize(len(rows)/inputWidth, 0, classCount)
	weights := kernel.NewMatrix(s.Weights, len(s.Betas), classCount)
	logits := dst.Logits
	s.minDistances = s.minDistances[:0]
	for block := range slices.Chunk(rows, blockRowCount*inputWidth) {
		units := s.hidden.computeActivations(block)
		kernel.Mul(kernel.NewMatrix(logits, units.Rows, classCount), units, weights, kernel.FusedOps{Bias: s.Bias})
		s.minDistances = append(s.minDistances, s.hidden.minDistances...)
		logits = logits[units.Rows*classCount:]
	}
	dst.Classify()
	if s.OutlierDistance == 0 {
		return
	}
	for i, distance := range s.minDistances {
		outlierScore := min(distance/s.OutlierDistance-1, math.MaxFloat32)
		if outlierScore > 0 && !dst.Predictions[i].Alert {
			dst.Predictions[i] = model.Prediction{Score: outlierScore, Class: model.UnknownClass, Alert: true, Novel: true}
		}
	}
}
