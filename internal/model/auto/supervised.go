package auto

import (
	"context"
	"errors"
	"slices"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/table"
)

// logOddsPerScoreUnit is the increase in log-odds that adds 1 to the score.
const logOddsPerScoreUnit = 4

// SupervisedStage classifies the attacks that were labelled in the training data.
type SupervisedStage struct {
	Classifier *forest.Classifier `cbor:"Classifier"`
	// Threshold is the log-odds of an attack above which a row is an alert.
	Threshold float32 `cbor:"Threshold"`
}

func (s *SupervisedStage) validate(width, classCount int) error {
	if s.Classifier == nil || !table.IsFinite(s.Threshold) {
		return errors.New("the supervised stage has no classifier or a non-finite threshold")
	}
	return s.Classifier.Validate(width, classCount)
}

// concatBenignAndAttacks concatenates two tables. Every row of benignTable gets the benign
// label.
func concatBenignAndAttacks(benignTable, attacks *table.Table) *table.Table {
	return &table.Table{
		Schema: attacks.Schema, Classes: attacks.Classes,
		Values: slices.Concat(benignTable.Values, attacks.Values),
		Labels: slices.Concat(slices.Repeat([]int32{table.Benign}, benignTable.Len()), attacks.Labels),
	}
}

func trainSupervisedStage(ctx context.Context, data *table.Table, options model.Options) (*SupervisedStage, error) {
	options.Epochs = 0
	predictor, _, err := forest.Method.Fit(ctx, data, options)
	if err != nil {
		return nil, err
	}
	return &SupervisedStage{Classifier: predictor.(*forest.Classifier)}, nil
}

// calibrateThreshold sets Threshold to the log-odds that the fraction fpr of heldOutRows
// exceeds, and at least 0. It sets flagged for the rows that alert in cross-validation.
func (s *SupervisedStage) calibrateThreshold(
	ctx context.Context, heldOutRows *table.Table, fpr float64, flagged []bool,
) error {
	scores, err := model.ScoreAll(ctx, s.Classifier, heldOutRows)
	if err != nil {
		return err
	}
	logOdds := scores.Values()
	s.Threshold = max(0, model.ComputeThreshold(logOdds, fpr))
	for i, alert := range model.CrossValidateThreshold(logOdds, fpr) {
		flagged[i] = flagged[i] || alert && logOdds[i] > 0
	}
	return nil
}

type supervisedScorer struct {
	model.Scorer
	threshold float32
	scores    model.Scores
}

// addClassifierScores merges the classifier's scores into predictions. For each row that the
// classifier predicts to be an attack, it sets attackClasses, and the class of an alert.
func (s *supervisedScorer) addClassifierScores(predictions []model.Prediction, attackClasses []int32, rows []float32) {
	s.Score(&s.scores, rows, nil)
	classCount := len(s.scores.Logits) / max(1, len(predictions))
	for i, classifiedPrediction := range s.scores.Predictions {
		prediction := &predictions[i]
		margin := (classifiedPrediction.Score - s.threshold) / logOddsPerScoreUnit
		if margin > 0 {
			prediction.Score = max(prediction.Score, 1+margin)
			prediction.Alert = true
		} else {
			prediction.Score = max(prediction.Score, 1/(1-margin))
		}
		if classifiedPrediction.Score > 0 {
			attackLogits := s.scores.Logits[i*classCount+1 : (i+1)*classCount]
			attackClasses[i] = int32(1 + max(0, slices.Index(attackLogits, slices.Max(attackLogits))))
			if prediction.Alert {
				prediction.Class = attackClasses[i]
			}
		}
	}
}
