package search

import (
	"context"
	"math"
	"slices"
)

// amplitude is k of equation 4, with the value from Mirjalili (2016).
const amplitude = 2

// SineCosine minimises objective by the improved sine-cosine algorithm. Each iteration moves
// every population member relative to the best position, and evaluates an equal number of
// opposite positions.
//
// The paper leaves three details unspecified. Here a move is accepted only if the value does not
// increase. The adaptive factor decreases linearly from 1 to 0. An opposite position differs
// from the best position in one coordinate, chosen round-robin, which gives the local search
// that the paper describes.
func SineCosine(ctx context.Context, space []Range, objective Objective, config Config) (Result, error) {
	state, err := newSearchState(space, objective, config)
	if err != nil {
		return Result{}, err
	}
	population := state.initialisePopulation()
	values, err := state.evaluateCandidates(ctx, population)
	if err != nil {
		return Result{}, err
	}
	order := state.random.Perm(len(space))
	oppositeCount := 0
	for state.trialCount < state.Budget {
		candidates := make([][]float64, 2*len(population))
		for i, member := range population {
			candidates[i] = state.moveSineCosine(member)
			candidates[len(population)+i] = state.computeOpposite(order[oppositeCount%len(order)])
			oppositeCount++
		}
		candidateValues, err := state.evaluateCandidates(ctx, candidates)
		if err != nil {
			return Result{}, err
		}
		for i, value := range candidateValues[:min(len(candidateValues), len(population))] {
			if value <= values[i] {
				population[i] = candidates[i]
				values[i] = value
			}
		}
	}
	return state.Result, nil
}

// moveSineCosine implements equations 3 and 4.
func (r *searchState) moveSineCosine(member []float64) []float64 {
	return r.buildCandidate(func(dimension int, _ Range) float64 {
		trigFunction := math.Sin
		if r.random.Float64() >= 0.5 {
			trigFunction = math.Cos
		}
		step := amplitude * r.remainingFraction() * trigFunction(2*math.Pi*r.random.Float64())
		distance := math.Abs(2*r.random.Float64()*r.Position[dimension] - member[dimension])
		return member[dimension] + step*distance
	})
}

// computeOpposite implements equation 8 for one dimension.
func (r *searchState) computeOpposite(dimension int) []float64 {
	position := slices.Clone(r.Position)
	bounds := r.space[dimension]
	position[dimension] = bounds.clamp(r.remainingFraction() * (bounds.Low + bounds.High - position[dimension]))
	return position
}
