package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// runOnEveryPath runs test on each code path that this CPU supports.
func runOnEveryPath(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	t.Helper()
	defer func(chosenPath codePath) { activePath = chosenPath }(activePath)
	for activePath = range detectBestPath() + 1 {
		t.Run(Path(), func(t *testing.T) { test(t, rand.New(rand.NewPCG(1, 2))) })
	}
}

func generateNoise(random *rand.Rand, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

// generatePaddedMatrix returns a random matrix with padding after its rows, which exposes
// out-of-bounds writes.
func generatePaddedMatrix(random *rand.Rand, rows, cols int) Matrix {
	stride := cols + random.IntN(3)
	return Matrix{generateNoise(random, rows*stride+floatsPerCacheLine), rows, cols, stride}
}

func (m Matrix) at(i, j int) float64 { return float64(m.Data[i*m.Stride+j]) }

func (m Matrix) clone() Matrix {
	m.Data = slices.Clone(m.Data)
	return m
}

// fillCopy returns a copy of m, including its padding, with element (i, j) set to function(i,
// j).
func (m Matrix) fillCopy(function func(i, j int) float64) Matrix {
	result := m.clone()
	for i := range m.Rows {
		for j := range m.Cols {
			result.Data[i*m.Stride+j] = float32(function(i, j))
		}
	}
	return result
}

func assertClose(t *testing.T, name string, actual, expected []float32, relative, absolute float64) {
	t.Helper()
	for i := range expected {
		actualValue := float64(actual[i])
		expectedValue := float64(expected[i])
		if math.IsNaN(actualValue) != math.IsNaN(expectedValue) || math.IsInf(expectedValue, 0) && actualValue != expectedValue ||
			math.Abs(actualValue-expectedValue) > absolute+relative*math.Abs(expectedValue) {
			t.Fatalf("%s: element %d of %d is %g, expected %g", name, i, len(expected), actualValue, expectedValue)
		}
	}
}

func TestInvalidShapesPanicBeforeAssemblyRuns(t *testing.T) {
	values := make([]float32, 12)
	square := NewMatrix(values, 3, 3)
	undersizedMatrix := Matrix{values, 3, 3, 5}
	for name, call := range map[string]func(){
		"inner size":  func() { Mul(square, NewMatrix(values, 3, 4), square, FusedOps{}) },
		"short data":  func() { Mul(square, undersizedMatrix, square, FusedOps{}) },
		"short bias":  func() { Mul(square, square, square, FusedOps{Bias: values[:2]}) },
		"transpose":   func() { Transpose(square, NewMatrix(values, 3, 4)) },
		"elementwise": func() { Add(square, square, undersizedMatrix) },
		"lengths":     func() { Exp(values, values[1:]) },
		"ragged rows": func() { Scale(values, values, values[:5], values[:5], values[:5]) },
		"dimensions":  func() { NewPoints(values, 3).CountWithin(values[:4], 1) },
		"slice":       func() { NewPoints(values, 3).Slice(0, 5) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			call()
		})
	}
}

func TestRoutinesDoNotAllocate(t *testing.T) {
	points := NewPoints(make([]float32, 9*70), 9)
	allocations := testing.AllocsPerRun(10, func() {
		var input, output [81]float32
		left := NewMatrix(input[:], 9, 9)
		result := NewMatrix(output[:], 9, 9)
		Mul(result, left, left, FusedOps{Bias: input[:9]})
		Transpose(result, left)
		Add(result, left, left)
		Tanh(output[:], input[:])
		LogScale(output[:], input[:], input[:9], input[:9], input[:9])
		SquaredErrors(output[:9], input[:], input[:])
		points.SquaredDistances(output[:70], input[:9])
		points.Nearest(input[:9])
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
