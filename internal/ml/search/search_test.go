package search

import (
	"context"
	"errors"
	"math"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
)

var algorithms = map[string]func(context.Context, []Range, Objective, Config) (Result, error){
	"sine-cosine": SineCosine,
	"fruit-fly":   FruitFly,
}

func wrapObjective(function func(position []float64) float64) Objective {
	return func(_ context.Context, position []float64) (float64, error) { return function(position), nil }
}

func square(value float64) float64 { return value * value }

// No optimum is at the origin, towards which the sine-cosine algorithm is biased. The
// definitions and minima are from Jamil and Yang's survey (2013).
var benchmarkFunctions = []struct {
	name     string
	space    []Range
	evaluate func(position []float64) float64
	minimum  float64
}{
	{"shifted sphere", []Range{{-5, 5}, {-5, 5}, {-5, 5}}, func(position []float64) float64 {
		return square(position[0]-1) + square(position[1]+2) + square(position[2]-0.5)
	}, 0},
	{"six-hump camel", []Range{{-3, 3}, {-2, 2}}, func(position []float64) float64 {
		x1Squared := position[0] * position[0]
		x2Squared := position[1] * position[1]
		return (4-2.1*x1Squared+x1Squared*x1Squared/3)*x1Squared + position[0]*position[1] + (4*x2Squared-4)*x2Squared
	}, -1.0316},
	{"Branin", []Range{{-5, 10}, {0, 15}}, func(position []float64) float64 {
		x1, x2 := position[0], position[1]
		return square(x2-5.1*x1*x1/(4*math.Pi*math.Pi)+5*x1/math.Pi-6) + 10*(1-1/(8*math.Pi))*math.Cos(x1) + 10
	}, 0.397887},
}

func TestFindsKnownMinima(t *testing.T) {
	for name, minimise := range algorithms {
		for _, function := range benchmarkFunctions {
			for seed := range uint64(5) {
				result, err := minimise(
					t.Context(),
					function.space,
					wrapObjective(function.evaluate),
					Config{Budget: 10000, PopulationSize: 20, Seed: seed},
				)
				if err != nil || math.Abs(result.Value-function.minimum) > 2e-3 || function.evaluate(result.Position) != result.Value {
					t.Errorf("%s on %s, seed %d: %v at %v, %v", name, function.name, seed, result.Value, result.Position, err)
				}
			}
		}
	}
}

func TestRespectsBudgetAndBounds(t *testing.T) {
	for name, minimise := range algorithms {
		for _, budget := range []int{1, 2, 7, 100} {
			var calls atomic.Int64
			var reportedSteps []Step
			result, err := minimise(t.Context(), []Range{{2, 3}, {4, 4}}, wrapObjective(func(position []float64) float64 {
				calls.Add(1)
				if position[0] < 2 || position[0] > 3 || position[1] != 4 {
					t.Errorf("%s tried %v", name, position)
				}
				return -math.Sqrt(position[0] - 2.5) // NaN over half the range
			}), Config{Budget: budget, Start: []float64{2.75, 4}, Progress: func(step Step) { reportedSteps = append(reportedSteps, step) }})
			if err != nil || int(calls.Load()) != budget || !(result.Value <= -0.5) {
				t.Fatalf("%s: %d of %d trials reached %v, %v", name, calls.Load(), budget, result.Value, err)
			}
			if !slices.Equal(reportedSteps, result.Steps) || result.Steps[len(result.Steps)-1] != (Step{budget, result.Value}) {
				t.Errorf("%s: steps %v, reported %v", name, result.Steps, reportedSteps)
			}
		}
	}
}

func TestSameResultOnAnyNumberOfCores(t *testing.T) {
	for name, minimise := range algorithms {
		runWithCores := func(coreCount int) Result {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(coreCount))
			result, _ := minimise(
				t.Context(), benchmarkFunctions[1].space, wrapObjective(benchmarkFunctions[1].evaluate), Config{Budget: 500, Seed: 3},
			)
			return result
		}
		if serial := runWithCores(1); serial.Position == nil || !reflect.DeepEqual(serial, runWithCores(4)) {
			t.Errorf("%s differs between 1 and 4 cores", name)
		}
	}
}

func TestErrors(t *testing.T) {
	errObjective := errors.New("broken")
	failingObjective := func(context.Context, []float64) (float64, error) { return 0, errObjective }
	cancelledContext, cancel := context.WithCancel(t.Context())
	cancel()
	unitRange := []Range{{0, 1}}
	for name, minimise := range algorithms {
		if _, err := minimise(t.Context(), unitRange, failingObjective, Config{Budget: 9}); !errors.Is(err, errObjective) {
			t.Errorf("%s with a failing objective: %v", name, err)
		}
		if _, err := minimise(cancelledContext, unitRange, failingObjective, Config{Budget: 9}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s after cancelling: %v", name, err)
		}
		for _, invalid := range []struct {
			space  []Range
			config Config
		}{
			{unitRange, Config{}},
			{nil, Config{Budget: 1}},
			{[]Range{{1, 0}}, Config{Budget: 1}},
			{unitRange, Config{Budget: 1, Start: []float64{0, 0}}},
		} {
			if _, err := minimise(
				t.Context(), invalid.space, failingObjective, invalid.config,
			); err == nil || errors.Is(err, errObjective) {
				t.Errorf("%s accepted %+v", name, invalid)
			}
		}
	}
}

func TestSelectsInformativeFeatures(t *testing.T) {
	informative := []int{1, 4, 5, 11, 17, 19}
	errorRate := func(_ context.Context, features []int) (rate float64, _ error) {
		for _, feature := range informative {
			if !slices.Contains(features, feature) {
				rate += 0.1
			}
		}
		return rate, nil
	}
	for seed := range uint64(5) {
		selection, err := SelectFeatures(t.Context(), 20, errorRate, Config{Budget: 600, PopulationSize: 6, Seed: seed})
		if err != nil || !slices.Equal(selection.Features, informative) || math.Abs(selection.Fitness-0.01*6/20) > 1e-12 {
			t.Errorf("seed %d: %v with fitness %v, %v", seed, selection.Features, selection.Fitness, err)
		}
	}
	selection, err := SelectFeatures(t.Context(), 3, func(context.Context, []int) (float64, error) {
		return 0, nil
	}, Config{Budget: 50})
	if err != nil || len(selection.Features) != 1 {
		t.Errorf("selected %v of three uninformative features, expected one; error %v", selection.Features, err)
	}
}
