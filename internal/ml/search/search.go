// Package search minimises an expensive function within a budget of evaluations, by the improved
// sine-cosine algorithm or the fruit-fly algorithm. Equation numbers are those of "Modeling of
// Improved Sine Cosine Algorithm with Optimal Deep Learning-Enabled Security Solution".
//
// An iteration's candidates are evaluated in parallel. For a deterministic objective, the result
// depends on the seed and not on the core count.
package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
)

// Objective returns the value to minimise at position, which it must not modify. It is called
// concurrently. NaN is treated as +Inf, and an error ends the search.
type Objective func(ctx context.Context, position []float64) (float64, error)

// Range bounds one coordinate.
type Range struct {
	Low, High float64
}

func (r Range) clamp(value float64) float64 { return min(max(value, r.Low), r.High) }

// Config holds the parameters of a search.
type Config struct {
	Budget         int // maximum number of objective evaluations
	PopulationSize int // candidates per iteration; zero means the square root of Budget
	Seed           uint64
	// Start, if set, replaces the first random candidate, so the result is no worse than it.
	Start []float64
	// Progress, if set, is called after each iteration.
	Progress func(Step)
}

// Step is the state of a search after one iteration.
type Step struct {
	TrialCount int     // evaluations so far
	BestValue  float64 // the lowest value so far
}

// Result is the best candidate found, and the state after each iteration.
type Result struct {
	Position []float64
	Value    float64
	Steps    []Step
}

// searchState is the state that both algorithms share.
type searchState struct {
	Config
	Result
	space      []Range
	objective  Objective
	random     *rand.Rand
	trialCount int
}

func newSearchState(space []Range, objective Objective, config Config) (*searchState, error) {
	switch {
	case config.Budget < 1 || config.PopulationSize < 0:
		return nil, fmt.Errorf("invalid search config: Budget %d, PopulationSize %d", config.Budget, config.PopulationSize)
	case len(space) == 0:
		return nil, errors.New("the search space has no dimensions")
	case config.Start != nil && len(config.Start) != len(space):
		return nil, fmt.Errorf("start position has %d coordinates, expected %d", len(config.Start), len(space))
	}
	for _, bounds := range space {
		if width := bounds.High - bounds.Low; !(width >= 0 && width <= math.MaxFloat64) {
			return nil, fmt.Errorf("invalid search range [%g, %g]", bounds.Low, bounds.High)
		}
	}
	config.PopulationSize = cmp.Or(config.PopulationSize, int(math.Ceil(math.Sqrt(float64(config.Budget)))))
	return &searchState{Config: config, space: space, objective: objective, random: rand.New(rand.NewPCG(config.Seed, 0))}, nil
}

// buildCandidate returns the position whose coordinates are the results of coordinate, clamped
// to the search space.
func (r *searchState) buildCandidate(coordinate func(dimension int, bounds Range) float64) []float64 {
	position := make([]float64, len(r.space))
	for dimension, bounds := range r.space {
		position[dimension] = bounds.clamp(coordinate(dimension, bounds))
	}
	return position
}

// initialisePopulation returns the initial population (equation 16).
func (r *searchState) initialisePopulation() [][]float64 {
	population := make([][]float64, min(r.PopulationSize, r.Budget))
	for i := range population {
		population[i] = r.buildCandidate(func(dimension int, bounds Range) float64 {
			if i == 0 && r.Start != nil {
				return r.Start[dimension]
			}
			return bounds.Low + r.random.Float64()*(bounds.High-bounds.Low)
		})
	}
	return population
}

// remainingFraction is the unused fraction of the budget, which decreases from 1 to 0.
func (r *searchState) remainingFraction() float64 { return 1 - float64(r.trialCount)/float64(r.Budget) }

// evaluateCandidates runs one iteration. It returns the objective values of as many candidates
// as the budget allows.
func (r *searchState) evaluateCandidates(ctx context.Context, candidates [][]float64) ([]float64, error) {
	values := make([]float64, min(len(candidates), r.Budget-r.trialCount))
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if parallel.For(ctx, len(values), func(_, i int) {
		var err error
		values[i], err = r.objective(ctx, candidates[i])
		if err != nil {
			cancel(err)
		} else if math.IsNaN(values[i]) {
			values[i] = math.Inf(1)
		}
	}) != nil {
		return nil, context.Cause(ctx)
	}
	if best := slices.Min(values); r.Position == nil || best < r.Value {
		r.Position = candidates[slices.Index(values, best)]
		r.Value = best
	}
	r.trialCount += len(values)
	step := Step{TrialCount: r.trialCount, BestValue: r.Value}
	r.Steps = append(r.Steps, step)
	if r.Progress != nil {
		r.Progress(step)
	}
	return values, nil
}
