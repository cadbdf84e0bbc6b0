package search

import "context"

// FruitFly minimises objective by the fruit-fly optimisation algorithm: each iteration samples
// candidates around the best position so far (equation 17).
//
// The paper's step is ±1 regardless of a coordinate's unit. Here it starts at half the
// coordinate's range, and decays with the remaining budget.
func FruitFly(ctx context.Context, space []Range, objective Objective, config Config) (Result, error) {
	state, err := newSearchState(space, objective, config)
	if err != nil {
		return Result{}, err
	}
	for population := state.initialisePopulation(); state.trialCount < state.Budget; {
		if _, err := state.evaluateCandidates(ctx, population); err != nil {
			return Result{}, err
		}
		stepScale := state.remainingFraction() * state.remainingFraction() / 2
		for i := range population {
			population[i] = state.buildCandidate(func(dimension int, bounds Range) float64 {
				return state.Position[dimension] + (2*state.random.Float64()-1)*stepScale*(bounds.High-bounds.Low)
			})
		}
	}
	return state.Result, nil
}
