package tree

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/ml/kernel"
)

// sampleChunk adds the pending trees to the scores of rows start to end-1, and samples their
// examples. probabilities is scratch space for a tile.
func (b *booster) sampleChunk(start, end int, probabilities []float32) {
	chunk := &b.chunks[start/chunkRows]
	targetSampleSize := float64(min(max(len(b.Labels)/sampleDivisor, minExampleCount), maxExampleCount))
	for target := range b.targets {
		chunk.examples[target] = chunk.examples[target][:0]
		chunk.gradients[target] = 0
	}
	chunk.loss = 0
	var leaves [tileRows]uint8
	var weights tileScores
	for firstRow := start; firstRow < end; firstRow += tileRows {
		labels := b.Labels[firstRow:min(firstRow+tileRows, end)]
		scores := b.scores[firstRow/tileRows*b.ClassCount:][:b.ClassCount]
		addTrees(scores, b.pendingTrees, b.getTile(firstRow), &leaves)
		softmax(probabilities, scores)
		for i, label := range labels {
			weights[i] = b.weights[label]
			// The gradient is the probability, minus 1 for the row's label.
			labelProbability := &probabilities[int(label)*tileRows+i]
			chunk.loss += float64(weights[i]) * computeNegativeLog(*labelProbability)
			*labelProbability--
		}
		for target, class := range b.targets {
			spacing := float32(max(b.gradients[target]/targetSampleSize, 1e-9))
			var total float32
			gradients := probabilities[class*tileRows:][:len(labels)]
			phase := chunk.random.Float32()
			chunk.examples[target], total = sampleSystematically(chunk.examples[target], firstRow, gradients, &weights, spacing, phase)
			chunk.gradients[target] += float64(total)
		}
	}
}

// sampleSystematically appends a row to examples whenever the cumulative weighted gradient
// passes a threshold. Thresholds are spacing apart, so a row's inclusion probability is its
// gradient divided by spacing. It also returns the total.
func sampleSystematically(
	examples []example, firstRow int, gradients []float32, weights *tileScores, spacing, phase float32,
) (_ []example, total float32) {
	nextThreshold := phase * spacing
	for i, gradient := range gradients {
		magnitude := float32(abs(gradient) * weights[i%tileRows]) // the conversion prevents FMA, so both sums add the same value
		total += magnitude
		if total <= nextThreshold {
			continue
		}
		magnitude = max(magnitude, spacing) // divided by the inclusion probability
		nextThreshold += magnitude
		examples = append(examples, example{
			row:      int32(firstRow + i),
			gradient: float32(math.Copysign(float64(magnitude), float64(gradient))),
			hessian:  magnitude * max(1-abs(gradient), 0),
		})
	}
	return examples, total
}

func abs(value float32) float32 { return math.Float32frombits(math.Float32bits(value) &^ (1 << 31)) }

// computeNegativeLog returns -ln(probability), by a Taylor series in the common case near 1.
func computeNegativeLog(probability float32) float64 {
	if complement := float64(1 - probability); complement < 0.05 {
		return complement * (1 + complement*(0.5+complement/3))
	}
	return -math.Log(max(float64(probability), 1e-30))
}

// softmax sets dst, class by class, to the probabilities of a tile's rows.
func softmax(dst []float32, scores []tileScores) {
	for class := range scores {
		copy(dst[class*tileRows:], scores[class][:])
	}
	// A repeated row as the destination reduces over the classes.
	shifts := scores[0]
	scales := tileScores{}
	matrix := kernel.NewMatrix(dst, len(scores), tileRows)
	shift := kernel.RepeatRow(shifts[:], len(scores))
	scale := kernel.RepeatRow(scales[:], len(scores))
	kernel.Maximum(shift, shift, matrix)
	for i, maxScore := range &shifts {
		shifts[i] = -maxScore
	}
	kernel.Add(matrix, matrix, shift)
	kernel.Exp(dst, dst)
	kernel.Add(scale, scale, matrix)
	for i, total := range &scales {
		scales[i] = 1 / total
	}
	kernel.Hadamard(matrix, matrix, scale)
}
