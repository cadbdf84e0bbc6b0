package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var (
	nan = float32(math.NaN())
	inf = float32(math.Inf(1))
)

// generateWideRange returns values of both signs and every magnitude up to 10^decades.
func generateWideRange(random *rand.Rand, decades float64) []float32 {
	values := []float32{0, inf, -inf, nan, math.MaxFloat32, -math.MaxFloat32}
	for _, sign := range generateNoise(random, 20001) {
		values = append(values, sign*float32(math.Pow(10, -12+(12+decades)*random.Float64())))
	}
	return values
}

func mapValues(values []float32, function func(float64) float64) []float32 {
	return NewMatrix(values, 1, len(values)).fillCopy(func(_, j int) float64 { return function(float64(values[j])) }).Data
}

func TestActivationsAreAccurate(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		value := generateWideRange(random, 2.5)
		actual := make([]float32, len(value))
		Exp(actual, value)
		assertClose(t, "exp", actual, mapValues(value, func(value float64) float64 {
			if value < expFloor {
				return 0
			}
			return math.Exp(min(value, expCeiling))
		}), 4e-7, 0)
		Sigmoid(actual, value)
		assertClose(t, "sigmoid", actual, mapValues(value, func(value float64) float64 {
			return 1 / (1 + math.Exp(-value))
		}), 5e-7, 3e-9)
		Tanh(actual, value)
		assertClose(t, "tanh", actual, mapValues(value, math.Tanh), 1e-6, 0)
		LogScale(actual, value, []float32{0}, []float32{1}, []float32{nan})
		assertClose(t, "log", actual, mapValues(value, signedLog), 4e-7, 0)
	})
}

func signedLog(value float64) float64 {
	return math.Copysign(math.Log1p(min(math.Abs(value), math.MaxFloat32)), value)
}

func TestScalingFillsAndClamps(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		values := generateWideRange(random, 36)
		for cols := 1; cols < 40; cols++ {
			src := NewMatrix(values, 9, cols)
			shift := generateNoise(random, cols)
			scale := generateNoise(random, cols)
			fill := generateNoise(random, cols)
			scale[cols/2] = 0
			checkRoutine := func(name string, apply func(dst, src, shift, scale, fill []float32), transform func(float64) float64) {
				expected := src.fillCopy(func(i, j int) float64 {
					if math.IsNaN(src.at(i, j)) {
						return float64(fill[j])
					}
					return max(-ScaleLimit, min(ScaleLimit, (transform(src.at(i, j))-float64(shift[j]))*float64(scale[j])))
				})
				actual := slices.Clone(src.Data)
				apply(actual, actual, shift, scale, fill)
				assertClose(t, name, actual, expected.Data, 1e-6, 2e-6)
			}
			checkRoutine("plain", Scale, func(value float64) float64 { return max(-math.MaxFloat32, min(value, math.MaxFloat32)) })
			checkRoutine("log", LogScale, signedLog)
		}
	})
}

func TestArithmeticOnAnyShape(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		for cols := range 50 {
			rows := cols % 5
			left := generatePaddedMatrix(random, rows, cols)
			right := generatePaddedMatrix(random, rows, cols)
			addend := RepeatRow(generateNoise(random, cols), rows)
			checkRoutine := func(name string, apply func(dst Matrix), function func(left, right, addend float64) float64) {
				dst := generatePaddedMatrix(random, rows, cols)
				expected := dst.fillCopy(func(i, j int) float64 { return function(left.at(i, j), right.at(i, j), addend.at(i, j)) })
				apply(dst)
				assertClose(t, name, dst.Data, expected.Data, 1e-6, 1e-6)
			}
			applyByRow := func(function func(dst, left, right []float32)) func(Matrix) {
				return func(dst Matrix) {
					for i := range rows {
						function(dst.Row(i), left.Row(i), right.Row(i))
					}
				}
			}
			stepFunction := func(value float64) float64 { return max(0, math.Copysign(1, value)) }
			checkRoutine("add", func(dst Matrix) { Add(dst, left, right) }, func(left, right, _ float64) float64 {
				return left + right
			})
			checkRoutine("hadamard", func(dst Matrix) { Hadamard(dst, left, right) }, func(left, right, _ float64) float64 {
				return left * right
			})
			checkRoutine("hadamard add", func(dst Matrix) { HadamardAdd(dst, left, right, addend) }, math.FMA)
			checkRoutine("maximum", func(dst Matrix) { Maximum(dst, left, right) }, func(left, right, _ float64) float64 {
				return max(left, right)
			})
			checkRoutine("to first", func(dst Matrix) {
				MaximumGradient(dst, left.clone(), addend, left, right)
			}, func(left, right, addend float64) float64 {
				return addend * stepFunction(left-right)
			})
			checkRoutine("to second", func(dst Matrix) {
				MaximumGradient(left.clone(), dst, addend, left, right)
			}, func(left, right, addend float64) float64 {
				return addend * stepFunction(right-left)
			})
			checkRoutine("tie", func(dst Matrix) {
				MaximumGradient(dst, left.clone(), addend, left, left)
			}, func(_, _, addend float64) float64 {
				return addend
			})
			checkRoutine("difference", applyByRow(func(dst, left, right []float32) {
				Difference(dst, left, right, 3)
			}), func(left, right, _ float64) float64 {
				return 3 * (left - right)
			})
			checkRoutine("relu", applyByRow(ReLUGradient), func(gradient, output, _ float64) float64 {
				return gradient * stepFunction(output)
			})
			checkRoutine("sigmoid", applyByRow(SigmoidGradient), func(gradient, output, _ float64) float64 {
				return gradient * output * (1 - output)
			})
			checkRoutine("tanh", applyByRow(TanhGradient), func(gradient, output, _ float64) float64 {
				return gradient * (1 - output*output)
			})
		}
	})
}

func TestAddIntoARepeatedRowSumsColumns(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		matrix := generatePaddedMatrix(random, 3, 21)
		sums := RepeatRow(make([]float32, 21), 3)
		expected := sums.fillCopy(func(_, j int) float64 { return matrix.at(0, j) + matrix.at(1, j) + matrix.at(2, j) })
		Add(sums, sums, matrix)
		assertClose(t, "sums", sums.Data, expected.Data, 0, 1e-6)
	})
}

// The reference is algorithm 1 of Kingma and Ba (2015).
func TestAdamMatchesPublishedAlgorithm(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		const count, rate = 37, 0.01
		weights := generateNoise(random, count)
		mean := make([]float32, count)
		variance := make([]float32, count)
		expected := slices.Clone(weights)
		var m, v [count]float64
		for step := 1; step <= 50; step++ {
			gradient := generateNoise(random, count)
			gradient[0] *= 1e-8
			Adam(weights, mean, variance, gradient, rate, step)
			for i, g := range gradient {
				m[i] = 0.9*m[i] + 0.1*float64(g)
				v[i] = 0.999*v[i] + 0.001*float64(g)*float64(g)
				correctBias := func(value, beta float64) float64 { return value / (1 - math.Pow(beta, float64(step))) }
				expected[i] -= float32(rate * correctBias(m[i], 0.9) / (math.Sqrt(correctBias(v[i], 0.999)) + 1e-8))
			}
		}
		assertClose(t, "weights", weights, expected, 0, 2e-6)
	})
}

func TestAdamMomentsDecayToZeroNotDenormals(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, _ *rand.Rand) {
		weights := []float32{1}
		mean := []float32{1}
		variance := []float32{2e-36}
		for step := range 1000 {
			Adam(weights, mean, variance, []float32{1e-25}, 0.001, step+1)
		}
		assertClose(t, "moments", append(mean, variance...), []float32{0, 0}, 0, 0)
	})
}
