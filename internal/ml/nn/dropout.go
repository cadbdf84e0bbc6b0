package nn

import "github.com/flowsieve/flowsieve/internal/ml/kernel"

// dropout is inverted dropout: it scales the retained values by 1/(1-rate), so inference needs
// no correction.
type dropout struct {
	*workspace
	size            int
	rate            float32
	factors, output []float32
}

func newDropout(scratch *workspace, summary Summary) *dropout {
	size := summary.Input.Size()
	return &dropout{scratch, size, summary.Rate, scratch.allocateTrainingBuffer(size), scratch.allocateTrainingBuffer(size)}
}

func (d *dropout) operationCount() int { return 0 }

func (d *dropout) forward(input []float32) []float32 {
	if !d.training {
		return input
	}
	factors := d.viewRows(d.factors, d.size)
	output := d.viewRows(d.output, d.size)
	threshold := uint64(d.rate * (1 << 32))
	keepScale := 1 / (1 - d.rate)
	for i := range factors.Data {
		dropped := (d.random.Uint64()>>32 - threshold) >> 63 // branch-free comparison
		factors.Data[i] = keepScale * float32(1-int32(dropped))
	}
	kernel.Hadamard(output, d.viewRows(input, d.size), factors)
	return output.Data
}

func (d *dropout) backward(gradient []float32, _ bool) []float32 {
	outputGradient := d.viewRows(gradient, d.size)
	kernel.Hadamard(outputGradient, outputGradient, d.viewRows(d.factors, d.size))
	return gradient
}
