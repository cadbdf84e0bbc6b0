package model_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/table"
)

func TestThresholdAchievesTargetFPR(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, testCase := range []struct {
		rows                  int
		fpr, minRate, maxRate float64
	}{
		{2000, 0.05, 0.048, 0.052},
		{2000, 0.001, 0.0008, 0.0012},
		{50, 0.001, 0.0003, 0.005}, // the highest of 50 scores would give 0.02
	} {
		const trialCount = 500
		var rate float64
		for range trialCount {
			scores := make([]float32, testCase.rows)
			for i := range scores {
				scores[i] = float32(1 / math.Sqrt(1-random.Float64())) // exceeds x with probability 1/x²
			}
			rate += math.Pow(float64(model.ComputeThreshold(scores, testCase.fpr)), -2) / trialCount
		}
		if rate < testCase.minRate || rate > testCase.maxRate {
			t.Errorf("%d rows at %g: the rate is %g", testCase.rows, testCase.fpr, rate)
		}
	}
}

func TestCrossValidationDetectsDrift(t *testing.T) {
	actual := model.CrossValidateThreshold([]float32{1, 2, 3, 2, 4, 5}, 0.25)
	if diff := cmp.Diff([]bool{false, false, false, false, true, true}, actual); diff != "" {
		t.Error(diff)
	}
}

func TestClassify(t *testing.T) {
	var scores model.Scores
	scores.Resize(2, 0, 3)
	for i, probability := range []float64{0.2, 0.3, 0.5, 0.4, 0.3, 0.3} {
		scores.Logits[i] = float32(math.Log(probability) + 7)
	}
	scores.Classify()
	expected := []model.Prediction{{Score: float32(math.Log(4)), Class: 2, Alert: true}, {Score: float32(math.Log(1.5))}}
	if diff := cmp.Diff(expected, scores.Predictions, cmpopts.EquateApprox(1e-5, 0)); diff != "" {
		t.Error(diff)
	}
}

func TestExplain(t *testing.T) {
	baseline := modeltest.NewTraffic(1).AddBenign(0, 990).AddFlows(0, modeltest.Service{Label: "attack", Port: 23}, 500).Table(t)
	profileOnly := model.Method{Fit: func(context.Context, *table.Table, model.Options) (model.Predictor, model.Report, error) {
		return nil, model.Report{}, nil
	}}
	header, err := profileOnly.Train(t.Context(), baseline, model.Options{})
	if err != nil {
		t.Fatal(err)
	}

	evidence := header.Explain(modeltest.NewTraffic(2).AddFlows(0, modeltest.PortProbe, 50).Table(t).Values, nil)
	byName := make(map[string]finding.Evidence)
	for _, item := range evidence {
		byName[item.Feature] = item
	}
	for _, name := range []string{"outcome = unanswered", "server port = 23"} {
		if expected := (finding.Evidence{Feature: name, Observed: 100, Unit: finding.Percent}); byName[name] != expected {
			t.Errorf("%+v lacks %+v", evidence, expected)
		}
	}
	item := byName["bytes received"]
	if item.Observed != 0 || item.Baseline < 1000 || item.Unit != table.Bytes || len(evidence) > 4 {
		t.Errorf("evidence = %+v", evidence)
	}

	upload := modeltest.Web
	upload.BytesSent = 3e9
	upload.LogDeviation = 0
	first := header.Explain(modeltest.NewTraffic(2).AddFlows(0, upload, 1).Table(t).Values, nil)[0]
	if first.Feature != "bytes sent" && first.Feature != "packets sent" {
		t.Errorf("an upload is explained by %+v", first)
	}
	if actual := header.Explain(nil, nil); actual != nil {
		t.Errorf("no rows are explained by %+v", actual)
	}
}
