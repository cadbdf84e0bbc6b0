package search

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// errorWeight is α of equation 9. The paper gives no value; 0.99 is conventional.
const errorWeight = 0.99

// ErrorRate returns the fraction of rows that a classifier misclassifies with only the given
// features. It is called concurrently.
type ErrorRate func(ctx context.Context, features []int) (float64, error)

// Selection is the best subset of features found.
type Selection struct {
	Features []int   // ascending, and never empty
	Fitness  float64 // equation 9; lower is better
	Steps    []Step
}

// SelectFeatures searches the subsets of featureCount features by SineCosine, minimising the
// error first and the subset size second. Unless config.Start is set, it starts from all
// features. errorRate is called once per distinct subset.
func SelectFeatures(ctx context.Context, featureCount int, errorRate ErrorRate, config Config) (Selection, error) {
	var errorCache sync.Map
	fitness := func(ctx context.Context, position []float64) (float64, error) {
		features := decodeFeatures(position)
		cachedErrorRate, _ := errorCache.LoadOrStore(fmt.Sprint(features), sync.OnceValues(func() (float64, error) {
			return errorRate(ctx, features)
		}))
		rate, err := cachedErrorRate.(func() (float64, error))()
		return errorWeight*rate + (1-errorWeight)*float64(len(features))/float64(featureCount), err
	}
	featureCount = max(featureCount, 0)
	if config.Start == nil {
		config.Start = slices.Repeat([]float64{0.5}, featureCount)
	}
	// In a range centred on zero, the opposite of a coordinate toggles its feature.
	result, err := SineCosine(ctx, slices.Repeat([]Range{{-1, 1}}, featureCount), fitness, config)
	if err != nil {
		return Selection{}, err
	}
	return Selection{Features: decodeFeatures(result.Position), Fitness: result.Value, Steps: result.Steps}, nil
}

// decodeFeatures returns the indices of the positive coordinates or, if there are none, of the
// largest.
func decodeFeatures(position []float64) (features []int) {
	for dimension, coordinate := range position {
		if coordinate > 0 {
			features = append(features, dimension)
		}
	}
	if features == nil {
		return []int{slices.Index(position, slices.Max(position))}
	}
	return features
}
