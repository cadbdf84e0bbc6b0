package nn

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// Loss is the function that training minimises: a [SquaredError] or a [CrossEntropy].
type Loss interface {
	validateShapes(network *Network, rows int) error
	// computeLoss returns the summed loss of a microBatch, and sets its gradient field to scale
	// times the gradient of that sum.
	computeLoss(batch *microBatch, scale float32) float64
}

// microBatch holds the training rows of one forward and backward pass.
type microBatch struct {
	rows                    []int32 // indices in the training data
	input, output, gradient kernel.Matrix
	rowLosses               []float32 // scratch
}

// SquaredError is the mean squared difference between the network's output and
// its input, the loss of an autoencoder.
type SquaredError struct{}

func (SquaredError) validateShapes(network *Network, _ int) error {
	if network.InputWidth() != network.OutputWidth() {
		return fmt.Errorf("a network with %d outputs cannot reconstruct %d inputs", network.OutputWidth(), network.InputWidth())
	}
	return nil
}

func (SquaredError) computeLoss(batch *microBatch, scale float32) float64 {
	kernel.SquaredErrors(batch.rowLosses, batch.output.Data, batch.input.Data)
	sum := 0.0
	for _, value := range batch.rowLosses {
		sum += float64(value)
	}
	kernel.Difference(batch.gradient.Data, batch.output.Data, batch.input.Data, 2*scale/float32(batch.input.Cols))
	return sum / float64(batch.input.Cols)
}

// CrossEntropy is the loss of a classifier whose outputs are logits, one per
// class. [Softmax] turns those into probabilities.
type CrossEntropy struct {
	Classes []int32   // label per training row
	Weights []float32 // weight per class; nil means 1
}

func (c CrossEntropy) validateShapes(network *Network, rowCount int) error {
	switch {
	case len(c.Classes) != rowCount:
		return fmt.Errorf("label count %d does not match row count %d", len(c.Classes), rowCount)
	case slices.Min(c.Classes) < 0 || int(slices.Max(c.Classes)) >= network.OutputWidth():
		return fmt.Errorf("class label out of range [0, %d)", network.OutputWidth())
	case c.Weights != nil && (len(c.Weights) != network.OutputWidth() || !areAllFinite(c.Weights) || slices.Min(c.Weights) < 0):
		return errors.New("class weights must have one finite, non-negative value per class")
	}
	return nil
}

// negligibleError is the probability error below which the gradient is set to zero.
// Back-propagating smaller values would produce slow denormals.
const negligibleError = 1e-9

func (c CrossEntropy) computeLoss(batch *microBatch, scale float32) float64 {
	copy(batch.gradient.Data, batch.output.Data)
	Softmax(batch.gradient.Data, batch.gradient.Cols)
	sum := 0.0
	for i, row := range batch.rows {
		class := c.Classes[row]
		weight := float32(1)
		if c.Weights != nil {
			weight = c.Weights[class]
		}
		logits := batch.output.Row(i)
		gradient := batch.gradient.Row(i)
		// The label's probability may have underflowed; the maximum probability cannot.
		sum += float64(weight) * (float64(slices.Max(logits)-logits[class]) - math.Log(float64(slices.Max(gradient))))
		gradient[class]--
		for j, value := range gradient {
			if -negligibleError < value && value < negligibleError {
				value = 0
			}
			gradient[j] = value * weight * scale
		}
	}
	return sum
}

// Softmax converts rows of classCount logits to probabilities in place.
func Softmax(logits []float32, classCount int) {
	for row := range slices.Chunk(logits, classCount) {
		maxLogit := slices.Max(row)
		for j := range row {
			row[j] -= maxLogit
		}
	}
	kernel.Exp(logits, logits)
	for row := range slices.Chunk(logits, classCount) {
		var sum float32
		for _, value := range row {
			sum += value
		}
		for j := range row {
			row[j] /= sum
		}
	}
}
