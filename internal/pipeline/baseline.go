package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
)

// addContextFeatures adds the context features to input, if the scan's model has or will have them.
func (s *scan) addContextFeatures(ctx context.Context, input *stage.SpooledInput) error {
	if s.Model == nil && s.Training.UseContextFeatures || s.Model.UsesContext() {
		return input.AddContextFeatures(ctx)
	}
	return nil
}

// useModel checks that the input has the features of s.Model, and returns the detectors'
// baseline stored in it, or nil.
func (s *scan) useModel() (*baseline.Baseline, error) {
	if err := s.input.CheckFeatures(s.Model.Schema); err != nil {
		return nil, err
	}
	s.trustedBaseline = true
	s.result.Baseline = fmt.Sprintf("the %s model, trained on %s flows", s.Model.Method, humanize.Comma(int64(s.Model.Report.RowCount)))
	if s.Model.Method == autoencoder.Method.Name {
		s.addWarning("An autoencoder model flags only outliers, and misses surges of flows that individually look normal. Method auto detects both.")
	}
	if len(s.Model.History) == 0 {
		return nil, nil
	}
	history := new(baseline.Baseline)
	return history, history.UnmarshalBinary(s.Model.History)
}

// trainOnBaseline fits s.Model to s.Baseline, and returns the detectors' baseline for the same
// flows.
func (s *scan) trainOnBaseline(ctx context.Context) (*baseline.Baseline, error) {
	baseline, err := s.LoadComplete(ctx, s.Baseline)
	if err != nil {
		return nil, err
	}
	if err := s.rememberBaseline(ctx, baseline.Flows); err != nil {
		return nil, err
	}
	if err := s.addContextFeatures(ctx, baseline); err != nil {
		return nil, err
	}
	s.Model, err = training.TrainTrusted(ctx, s.Run, baseline, s.input.Features, s.Training)
	if err != nil {
		return nil, fmt.Errorf("learning from the baseline: %w", err)
	}
	s.trustedBaseline = true
	s.result.Baseline = fmt.Sprintf("learned from a baseline of %s flows", humanize.Comma(baseline.Flows.Len()))
	learnedBaseline, notes, err := detect.LearnBaseline(ctx, baseline.Flows, s.BuildDetectOptions(s.Network))
	s.result.Limits = append(s.result.Limits, notes...)
	return learnedBaseline, err
}

// trainOnInput fits s.Model, if it is nil, to the input without the excluded flows.
func (s *scan) trainOnInput(ctx context.Context) error {
	if s.Model != nil {
		return nil
	}
	inside, _ := s.behaviors.Period.Split(s.input.Flows.Windows())
	input := &stage.SpooledInput{InputInfo: s.input.InputInfo, Flows: s.input.Flows.Select(inside...)}
	var err error
	s.Model, err = training.TrainUntrusted(ctx, s.Run, input, newScanExclusions(s.behaviors).isExcludedFromTraining, s.Training)
	var tooFew *model.TooFewRowsError
	switch {
	case errors.As(err, &tooFew):
		s.addWarning("Too few flows to train a model: %d, of the %d required. Anomaly detection was skipped.", tooFew.RowCount, tooFew.MinRowCount)
	case errors.Is(err, feature.ErrNoFeatures):
		s.addWarning("Anomaly detection was skipped (%v).", err)
	case err == nil:
		s.result.Baseline = "learned from this input"
	default:
		return err
	}
	return nil
}
