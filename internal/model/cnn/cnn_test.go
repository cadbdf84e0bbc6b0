package cnn

import (
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
)

func TestBothConfigsClassifyAttacks(t *testing.T) {
	generateTraffic := func(seed uint64) *modeltest.Traffic {
		return modeltest.NewTraffic(seed).AddBenign(0, 400).AddFlows(0, modeltest.BruteForce, 60).AddFlows(0, modeltest.PortProbe, 60)
	}
	for name, config := range map[string]Config{"default": Default, "published": Published} {
		config.MaxRows = 900
		trainedModel, err := config.Method().Train(t.Context(), generateTraffic(1).Table(t), model.Options{Seed: 1, Epochs: 6})
		if err != nil {
			t.Fatal(err)
		}
		// The synthetic packet counts are proportional to the byte counts.
		names := trainedModel.Schema.Names()
		if !slices.Contains(names, "packets received") || name == "published" && slices.Contains(names, "bytes received") {
			t.Errorf("%s: chose %v", name, names)
		}
		if macroF1 := modeltest.ComputeConfusion(t, trainedModel, generateTraffic(2).Table(t)).MacroF1(); macroF1 < 0.95 {
			t.Errorf("%s: macro F1 %.3f", name, macroF1)
		}
	}
}

func TestAllLabelsOfTheCICSample(t *testing.T) {
	if accuracy, _ := modeltest.EvaluateRandomSplits(t, Method, modeltest.LoadPublicSlow(t, "cic-ids2018"), 0.3); accuracy < 0.98 {
		t.Error("metrics are too low, expected at least 0.98")
	}
}
