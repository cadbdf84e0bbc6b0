package kernel

import "math"

// Adam's constants, from Kingma and Ba (2015).
const (
	adamBeta1   = 0.9
	adamBeta2   = 0.999
	adamEpsilon = 1e-8
)

// negligibleMagnitude is the magnitude below which a decaying value is set to zero, so that
// neither it nor its square becomes denormal.
const negligibleMagnitude = 1e-18

// Adam applies update number step, counted from 1, to weights. mean and
// variance are the optimiser's running moments of the gradient, zero at first.
func Adam(weights, mean, variance, gradient []float32, rate float32, step int) {
	args := newFlatGrid(weights, mean, variance, gradient)
	// Both bias corrections are applied to the rate and ε (section 2 of the paper).
	biasCorrection := math.Sqrt(1 - math.Pow(adamBeta2, float64(step)))
	rate *= float32(biasCorrection / (1 - math.Pow(adamBeta1, float64(step))))
	args.scalars = [...]float32{rate, float32(adamEpsilon * biasCorrection)}
	adam(&args)
}

func adamPortable(args *grid) {
	weights := args.row(0, 0)
	mean := args.row(1, 0)
	variance := args.row(2, 0)
	rate := args.scalars[0]
	epsilon := args.scalars[1]
	for i, gradient := range args.row(3, 0) {
		gradient = flushToZero(gradient, negligibleMagnitude)
		mean[i] = flushToZero(adamBeta1*mean[i]+(1-adamBeta1)*gradient, negligibleMagnitude)
		variance[i] = flushToZero(adamBeta2*variance[i]+(1-adamBeta2)*gradient*gradient, negligibleMagnitude*negligibleMagnitude)
		weights[i] -= rate * mean[i] / (float32(math.Sqrt(float64(variance[i]))) + epsilon)
	}
}

func flushToZero(value, minMagnitude float32) float32 {
	if -minMagnitude < value && value < minMagnitude {
		return 0
	}
	return value
}
