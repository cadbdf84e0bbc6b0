package retrain

import (
	"context"
	"fmt"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Status is the state of the model.
type Status struct {
	// Versions are the stored models, newest first. It is empty until the first model is trained.
	Versions []store.Model `json:"versions"`
	// Progress rises from 0 to 1 as traffic for the first model accumulates.
	Progress float64 `json:"progress"`
	// Training is set while a model is being trained. Error is the error of the last attempt.
	Training bool   `json:"training"`
	Error    string `json:"error,omitempty"`
	// Fixed is set if the model is never retrained. Otherwise Next is the event
	// time at which the next model is due.
	Fixed bool      `json:"fixed"`
	Next  time.Time `json:"next,omitzero"`
	// Held is set while a rollback pauses retraining. Requested is set while a requested model is not trained yet.
	Held      bool `json:"held"`
	Requested bool `json:"requested"`
	// AchievedRate is the flagged fraction of the last day's flows that no detector explains.
	AchievedRate float64 `json:"achieved_rate"`
	// Drift is the maximum over Features, which is sorted in descending order.
	Drift    float64 `json:"drift"`
	Features []Drift `json:"features,omitempty"`
}

// maxProgressWithoutModel keeps Status.Progress below 1 until the first model is active.
const maxProgressWithoutModel = 0.99

// LoadStatus returns the state of the model.
func (t *Trainer) LoadStatus(ctx context.Context) (Status, error) {
	versions, err := t.options.Reader.ListModels(ctx)
	if err != nil {
		return Status{}, err
	}
	var current plan
	if err := t.options.Reader.LoadJSON(ctx, planKey, &current); err != nil {
		return Status{}, err
	}
	snapshot := t.analyzer.Snapshot()
	active := t.analyzer.ActiveModel()
	hourCount := t.countObservedHours(&current)
	status := Status{
		Versions:     append([]store.Model{}, versions...),
		Progress:     1,
		Training:     t.IsTraining(),
		Fixed:        t.isModelFixed(),
		Held:         current.IsHeld && !t.isModelFixed(),
		Requested:    current.RequestCount > current.HandledRequestCount && !t.isModelFixed(),
		AchievedRate: float64(snapshot.FlaggedCount) / float64(max(1, snapshot.ScoredCount)),
	}
	if failure := t.lastFailure.Load(); failure != nil {
		status.Error = failure.err.Error()
	}
	if !status.Fixed && !status.Held && !snapshot.LatestEventTime.IsZero() {
		remainingHours := max(1, current.computeDueHour(active, t.options.Interval)-hourCount)
		currentHour := snapshot.LatestEventTime.Truncate(flow.WindowLength)
		status.Next = currentHour.Add(time.Duration(remainingHours) * flow.WindowLength)
	}
	if active == nil {
		status.Progress = min(maxProgressWithoutModel, float64(hourCount)/minFirstModelHours)
		return status, nil
	}
	status.Features = measureDrift(active.Model, snapshot.RecentFlows)
	if len(status.Features) > 0 {
		status.Drift = status.Features[0].Drift
	}
	return status, nil
}

const (
	// maxAlertRateRatio bounds the achieved rate over the target. Daily variation stays below it.
	maxAlertRateRatio = 10
	// minFlaggedCount keeps a few flagged flows of a quiet network from being reported as a rate.
	minFlaggedCount = 100
)

// CheckAlertRate returns an error if the active model flags far more flows than its target.
// The flows of attacks are true positives, so they do not count.
func (t *Trainer) CheckAlertRate() error {
	active := t.analyzer.ActiveModel()
	if active == nil {
		return nil
	}
	snapshot := t.analyzer.Snapshot()
	return checkAlertRate(snapshot.FlaggedCount-snapshot.AttackCount, snapshot.ScoredCount-snapshot.AttackCount, active.Record.FPR)
}

func checkAlertRate(flaggedCount, scoredCount int64, targetRate float64) error {
	achievedRate := float64(flaggedCount) / float64(max(1, scoredCount))
	if targetRate == 0 || flaggedCount < minFlaggedCount || achievedRate <= maxAlertRateRatio*targetRate {
		return nil
	}
	return fmt.Errorf("it flagged %s of the last day's flows, against a target of %s",
		textfmt.FormatPercent(achievedRate), textfmt.FormatPercent(targetRate))
}
