package nn

import (
	"errors"
	"fmt"
)

// Shape is the shape of one row: Steps positions of Channels values each, in step-major order. A
// vector has one step.
type Shape struct {
	Steps    int `json:"steps"`
	Channels int `json:"channels"`
}

// NewVectorShape returns the shape of one step of size channels.
func NewVectorShape(size int) Shape { return Shape{Steps: 1, Channels: size} }

// Size returns the number of values in a row.
func (s Shape) Size() int { return s.Steps * s.Channels }

// Kind names a type of layer. The names are stored in model files.
type Kind string

// The kinds of layer, each described at its constructor.
const (
	KindDense     Kind = "dense"
	KindConv1D    Kind = "conv1d"
	KindBatchNorm Kind = "batchnorm"
	KindMaxPool   Kind = "maxpool"
	KindDropout   Kind = "dropout"
	KindFlatten   Kind = "flatten"
	KindRecurrent Kind = "recurrent"
)

// Cell is the variant of a recurrent layer. The names are stored in model files.
type Cell string

const (
	// CellPlain is the standard LSTM.
	CellPlain Cell = "plain"
	// CellPeephole adds the cell state to the gates' inputs, and scales the candidate by an update
	// gate, the product of the forget and input gates.
	CellPeephole Cell = "peephole"
	// CellMultiplicative is the cell of Krause et al. (2016), whose gates read (x·Wx)⊙(h·Wh)
	// instead of h.
	CellMultiplicative Cell = "multiplicative"
)

// Spec describes a layer without its weights.
type Spec struct {
	Kind  Kind    `json:"kind"`
	Units int     `json:"units,omitempty"` // outputs, filters or cells
	Width int     `json:"width,omitempty"` // convolution filter width, in steps
	ReLU  bool    `json:"relu,omitempty"`
	Rate  float32 `json:"rate,omitempty"` // dropout rate
	Cell  Cell    `json:"cell,omitempty"`
}

// Dense connects every input value to each of units outputs.
func Dense(units int) Spec { return Spec{Kind: KindDense, Units: units} }

// Conv1D is a convolution along the steps. Zero padding preserves the step count; for an even
// width, the end has one more padding step than the start.
func Conv1D(filters, width int) Spec { return Spec{Kind: KindConv1D, Units: filters, Width: width} }

// WithReLU adds a ReLU to the output of a Dense or Conv1D layer.
func (s Spec) WithReLU() Spec {
	s.ReLU = true
	return s
}

// BatchNorm standardises each channel. Training uses the statistics of each micro-batch, about
// 32 rows, and inference uses their moving average.
func BatchNorm() Spec { return Spec{Kind: KindBatchNorm} }

// MaxPool outputs the maximum of each pair of steps, and an unpaired last step unchanged.
func MaxPool() Spec { return Spec{Kind: KindMaxPool} }

// Dropout sets the fraction rate of its values to zero, in training only.
func Dropout(rate float32) Spec { return Spec{Kind: KindDropout, Rate: rate} }

// Flatten turns steps of channels into one vector, in the same order.
func Flatten() Spec { return Spec{Kind: KindFlatten} }

// Recurrent runs an LSTM along the steps and outputs its last hidden state.
func Recurrent(cell Cell, units int) Spec { return Spec{Kind: KindRecurrent, Units: units, Cell: cell} }

// These limits prevent a corrupt description from overflowing a size or exhausting memory. They
// are far above any useful network.
const (
	maxLayers     = 256
	maxWidth      = 1 << 10
	maxRowSize    = 1 << 20
	maxParameters = 1 << 27
	maxScratch    = 1 << 23 // values per row, over all layers
)

func (s Shape) validate() error {
	if min(s.Steps, s.Channels) < 1 || s.Steps > maxRowSize/s.Channels {
		return fmt.Errorf("row shape %d×%d must have from 1 to %d values", s.Steps, s.Channels, maxRowSize)
	}
	return nil
}

// computeOutputShape validates s and returns its output shape for the shape input.
func (s Spec) computeOutputShape(input Shape) (Shape, error) {
	output := input
	switch s.Kind {
	case KindDense:
		output = NewVectorShape(s.Units)
	case KindConv1D:
		if s.Width < 1 || s.Width > maxWidth {
			return output, fmt.Errorf("filter width %d is not between 1 and %d", s.Width, maxWidth)
		}
		output.Channels = s.Units
	case KindBatchNorm:
	case KindMaxPool:
		output.Steps = (input.Steps + 1) / 2
	case KindDropout:
		if valid := s.Rate >= 0 && s.Rate < 1; !valid {
			return output, fmt.Errorf("dropout rate %g is outside [0, 1)", s.Rate)
		}
	case KindFlatten:
		output = NewVectorShape(input.Size())
	case KindRecurrent:
		if s.Cell != CellPlain && s.Cell != CellPeephole && s.Cell != CellMultiplicative {
			return output, fmt.Errorf("unknown cell %q", s.Cell)
		}
		output = NewVectorShape(s.Units)
	default:
		return output, fmt.Errorf("unknown kind %q", s.Kind)
	}
	if s.ReLU && s.Kind != KindDense && s.Kind != KindConv1D {
		return output, errors.New("ReLU is supported only on dense and convolution layers")
	}
	return output, output.validate()
}
