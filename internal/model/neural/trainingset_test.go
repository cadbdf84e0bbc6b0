package neural

import (
	"math"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
)

func TestClassSizesPerBalanceStrategy(t *testing.T) {
	input := modeltest.NewTraffic(1).AddFlows(0, modeltest.Web, 4000).
		AddFlows(0, modeltest.BruteForce, 600).AddFlows(0, modeltest.PortProbe, 1).Table(t)
	for strategy, expected := range map[model.Balance][]int{
		"":                {2399, 600, minRareClassRows},
		model.Unbalanced:  {2399, 600, 1},
		model.ClassCosts:  {2399, 600, 1},
		model.Undersample: {600, 600, 1},
		model.SMOTE:       {1000, 1000, 1000},
	} {
		trainingSet := NewTrainingSet(input, strategy, 3000, 1)
		if !slices.Equal(trainingSet.ClassCounts(), expected) || (trainingSet.Costs != nil) != (strategy == model.ClassCosts) {
			t.Errorf("%q: classes of %v with costs %v, expected %v", strategy, trainingSet.ClassCounts(), trainingSet.Costs, expected)
		}
	}
	offsets := NewTrainingSet(input, model.Unbalanced, 3000, 1).Offsets
	if restored := 2399 * math.Exp(float64(offsets[0]-offsets[1])); math.Abs(restored-4000) > 1 {
		t.Errorf("offsets %v make the benign rows count as %.0f", offsets, restored)
	}
}
