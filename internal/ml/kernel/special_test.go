package kernel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// The slices start at every alignment and have every tail length, and values holds NaN and both
// infinities.
func TestSpecialValuesMatchPortablePath(t *testing.T) {
	asRow := func(values []float32) Matrix { return NewMatrix(values, 1, len(values)) }
	routines := map[string]func(dst, values, finite []float32){
		"add":      func(dst, values, finite []float32) { Add(asRow(dst), asRow(values), asRow(finite)) },
		"hadamard": func(dst, values, finite []float32) { Hadamard(asRow(dst), asRow(values), asRow(finite)) },
		"hadamard add": func(dst, values, finite []float32) {
			HadamardAdd(asRow(dst), asRow(values), asRow(finite), asRow(values))
		},
		"maximum": func(dst, values, finite []float32) { Maximum(asRow(dst), asRow(values), asRow(finite)) },
		"maximum gradient": func(dst, values, finite []float32) {
			MaximumGradient(asRow(dst), asRow(slices.Clone(dst)), asRow(finite), asRow(values), asRow(finite))
		},
		"difference":       func(dst, values, finite []float32) { Difference(dst, values, finite, 3) },
		"exp":              func(dst, values, _ []float32) { Exp(dst, values) },
		"sigmoid":          func(dst, values, _ []float32) { Sigmoid(dst, values) },
		"tanh":             func(dst, values, _ []float32) { Tanh(dst, values) },
		"relu gradient":    func(dst, values, finite []float32) { ReLUGradient(dst, finite, values) },
		"sigmoid gradient": SigmoidGradient,
		"tanh gradient":    TanhGradient,
		"scale":            func(dst, values, finite []float32) { Scale(dst, values, finite, finite, finite) },
		"log scale":        func(dst, values, finite []float32) { LogScale(dst, values, finite, finite, finite) },
		"adam": func(dst, values, _ []float32) {
			Adam(dst, make([]float32, len(dst)), make([]float32, len(dst)), values, 0.01, 1)
		},
		"squared errors": SquaredErrors,
		"distances":      func(dst, values, finite []float32) { NewPoints(values, 1).SquaredDistances(dst, finite[:1]) },
		"product": func(dst, values, finite []float32) {
			Mul(asRow(dst), asRow(finite[:1]), asRow(values), FusedOps{Accumulate: true, Bias: finite, ReLU: true})
		},
	}
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		testedPath := activePath
		defer func() { activePath = testedPath }()
		for name, routine := range routines {
			for count := 1; count < 70; count++ {
				values := generateNoise(random, count+count%7)[count%7:]
				finite := generateNoise(random, count+count%5)[count%5:]
				for _, special := range []float32{nan, inf, -inf, 0} {
					values[random.IntN(count)] = special
				}
				actual := generateNoise(random, count+count%3+1)[count%3:] // the last element must not change
				expected := slices.Clone(actual)
				activePath = portable
				routine(expected[:count], values, finite)
				activePath = testedPath
				routine(actual[:count], values, finite)
				assertClose(t, fmt.Sprint(name, " of ", values), actual, expected, 1e-5, 1e-5)
			}
		}
	})
}
