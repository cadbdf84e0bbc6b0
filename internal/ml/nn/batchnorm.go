package nn

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// NormEpsilon is added to the variance in batch normalisation. The value is Keras's default.
const NormEpsilon = 1e-3

const varianceName = "variance"

type batchNorm struct {
	*workspace
	shape                        Shape
	scale, shift, mean, variance *tensor
	centred, output              []float32
	// One value per channel.
	inverseDeviation, gain, firstScratch, secondScratch []float32
}

func newBatchNorm(scratch *workspace, summary Summary) *batchNorm {
	channels := summary.Input.Channels
	allocatePerChannel := func() []float32 { return allocateAligned(min(scratch.capacity, 1) * channels) }
	return &batchNorm{
		workspace: scratch,
		shape:     summary.Input,
		scale:     scratch.declareTensor(tensor{name: "scale", rows: 1, cols: channels, initialValue: 1}),
		shift:     scratch.declareTensor(tensor{name: "shift", rows: 1, cols: channels}),
		mean:      scratch.declareTensor(tensor{name: "mean", rows: 1, cols: channels, isStatistic: true}),
		variance:  scratch.declareTensor(tensor{name: varianceName, rows: 1, cols: channels, initialValue: 1, isStatistic: true}),
		centred:   scratch.allocateTrainingBuffer(summary.Input.Size()),
		output:    scratch.allocateBuffer(summary.Input.Size()),

		inverseDeviation: allocatePerChannel(),
		gain:             allocatePerChannel(),
		firstScratch:     allocatePerChannel(),
		secondScratch:    allocatePerChannel(),
	}
}

func (b *batchNorm) operationCount() int { return 2 * b.shape.Size() }

// viewSamples returns buffer as a matrix with one row per step of the current rows and one
// column per channel.
func (b *batchNorm) viewSamples(buffer []float32) kernel.Matrix {
	return kernel.NewMatrix(buffer, b.rowCount*b.shape.Steps, b.shape.Channels)
}

func (b *batchNorm) forward(input []float32) []float32 {
	samples := b.viewSamples(input)
	output := b.viewSamples(b.output)
	shift := b.shift.viewIn(b.weights).Data
	if b.training {
		samples = b.centreBatch(samples)
	} else {
		b.setGain(b.variance.viewIn(b.weights).Data)
		for j, mean := range b.mean.viewIn(b.weights).Data {
			b.firstScratch[j] = shift[j] - mean*b.gain[j]
		}
		shift = b.firstScratch
	}
	kernel.HadamardAdd(output, samples, kernel.RepeatRow(b.gain, samples.Rows), kernel.RepeatRow(shift, samples.Rows))
	return output.Data
}

// centreBatch returns samples minus their mean, sets gain from their variance, and accumulates
// both statistics in b.gradient for the optimiser.
func (b *batchNorm) centreBatch(samples kernel.Matrix) kernel.Matrix {
	centredMatrix := b.viewSamples(b.centred)
	negativeMean := b.firstScratch
	variance := b.secondScratch
	clear(negativeMean)
	clear(variance)
	addColumnSums(negativeMean, -1/float32(samples.Rows), samples)
	kernel.Add(centredMatrix, samples, kernel.RepeatRow(negativeMean, samples.Rows))
	addColumnProducts(variance, centredMatrix, centredMatrix)
	batchMean := b.mean.viewIn(b.gradient).Data
	batchVariance := b.variance.viewIn(b.gradient).Data
	for j := range variance {
		variance[j] /= float32(samples.Rows)
		batchMean[j] -= b.batchFraction * negativeMean[j]
		batchVariance[j] += b.batchFraction * variance[j]
	}
	b.setGain(variance)
	return centredMatrix
}

func (b *batchNorm) setGain(variance []float32) {
	for j, scale := range b.scale.viewIn(b.weights).Data {
		b.inverseDeviation[j] = 1 / float32(math.Sqrt(float64(variance[j]+NormEpsilon)))
		b.gain[j] = scale * b.inverseDeviation[j]
	}
}

// backward follows Ioffe and Szegedy (2015), section 3. Per channel, the input gradient
// simplifies to gain·outputGradient + slope·centred + offset.
func (b *batchNorm) backward(gradient []float32, _ bool) []float32 {
	outputGradient := b.viewSamples(gradient)
	centredMatrix := b.viewSamples(b.centred)
	offset := b.firstScratch
	slope := b.secondScratch
	clear(offset)
	clear(slope)
	addColumnSums(offset, 1, outputGradient)
	addColumnProducts(slope, outputGradient, centredMatrix)
	scaleGradient := b.scale.viewIn(b.gradient).Data
	shiftGradient := b.shift.viewIn(b.gradient).Data
	for j, inverse := range b.inverseDeviation {
		shiftGradient[j] += offset[j]
		scaleGradient[j] += slope[j] * inverse
		offset[j] *= -b.gain[j] / float32(outputGradient.Rows)
		slope[j] *= -b.gain[j] / float32(outputGradient.Rows) * inverse * inverse
	}
	// Processing one row at a time keeps the first product's result in cache for the second.
	for i := range b.rowCount {
		outputGradient := b.shape.viewSteps(gradient, i)
		steps := b.shape.Steps
		kernel.HadamardAdd(outputGradient, outputGradient, kernel.RepeatRow(b.gain, steps), kernel.RepeatRow(offset, steps))
		kernel.HadamardAdd(outputGradient, b.shape.viewSteps(b.centred, i), kernel.RepeatRow(slope, steps), outputGradient)
	}
	return gradient
}
