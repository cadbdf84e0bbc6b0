package kernel

import "math"

const (
	// Between these bounds, eˣ is a normal, finite float32.
	expFloor, expCeiling = -87, 88
	// Sigmoid and Tanh clamp their input to ±saturationLimit, so that results and derivatives stay
	// out of the slow denormal range.
	saturationLimit = 20
)

// Exp sets dst to e^src. The result is 0 below expFloor and constant above expCeiling, so it is
// never denormal or infinite.
func Exp(dst, src []float32) {
	args := newFlatGrid(dst, src)
	exp(&args)
}

// Sigmoid sets dst to 1/(1+e^-src).
func Sigmoid(dst, src []float32) {
	args := newFlatGrid(dst, src)
	sigmoid(&args)
}

// Tanh sets dst to the hyperbolic tangent of src.
func Tanh(dst, src []float32) {
	args := newFlatGrid(dst, src)
	tanh(&args)
}

// ReLUGradient back-propagates gradient through the ReLU (see [FusedOps]) that produced output.
func ReLUGradient(dst, gradient, output []float32) {
	args := newFlatGrid(dst, gradient, output)
	reluGradient(&args)
}

// SigmoidGradient back-propagates gradient through the [Sigmoid] that produced output.
func SigmoidGradient(dst, gradient, output []float32) {
	args := newFlatGrid(dst, gradient, output)
	sigmoidGradient(&args)
}

// TanhGradient back-propagates gradient through the [Tanh] that produced output.
func TanhGradient(dst, gradient, output []float32) {
	args := newFlatGrid(dst, gradient, output)
	tanhGradient(&args)
}

func expPortable(args *grid) {
	args.applyUnary(func(value float32) float32 {
		if value < expFloor {
			return 0
		}
		return float32(math.Exp(float64(min(value, expCeiling))))
	})
}

func sigmoidPortable(args *grid) {
	args.applyUnary(func(value float32) float32 {
		return float32(1 / (1 + math.Exp(-float64(clamp(value, saturationLimit)))))
	})
}

func tanhPortable(args *grid) {
	args.applyUnary(func(value float32) float32 { return float32(math.Tanh(float64(value))) })
}

func reluGradientPortable(args *grid) {
	args.applyBinary(func(gradient, output float32) float32 {
		if output > 0 {
			return gradient
		}
		return 0
	})
}

func sigmoidGradientPortable(args *grid) {
	args.applyBinary(func(gradient, output float32) float32 {
		return flushToZero(gradient*output*(1-output), negligibleMagnitude)
	})
}

func tanhGradientPortable(args *grid) {
	args.applyBinary(func(gradient, output float32) float32 {
		return flushToZero(gradient*(1-output*output), negligibleMagnitude)
	})
}

func clamp(value, limit float32) float32 { return max(-limit, min(value, limit)) }
