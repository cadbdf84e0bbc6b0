package retrain

import (
	"context"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// minFirstModelHours is the least traffic in which a burst is distinguishable from the baseline.
	minFirstModelHours = 6
	// minReplacementHours is the traffic required to replace a model from --model.
	minReplacementHours = analysis.WindowsPerDay
	// maxPostponedHours is how much traffic may pass while a due model waits for a backlog.
	maxPostponedHours = 2 * analysis.WindowsPerDay
)

// planKey is the state key of plan.
const planKey = "plan"

// plan is the stored state that determines when the next model is due. Time is
// measured in observed hours: complete windows that contain traffic.
type plan struct {
	// BaselineHourCount is the number of windows sampled from --baseline.
	BaselineHourCount int `json:"Given"`
	// LastTrainedHour is the number of observed hours when the last model was trained.
	LastTrainedHour int `json:"Trained"`
	// RequestCount counts the requests for a new model, and HandledRequestCount
	// is its value when training of the last model started.
	RequestCount        int `json:"Asked"`
	HandledRequestCount int `json:"Answered"`
	// SelectedVersion is the version that an analyst last activated. IsHeld is set
	// if that was a rollback, and no model is due until an analyst requests one.
	SelectedVersion int64 `json:"selected,omitempty"`
	IsHeld          bool  `json:"held,omitempty"`
}

func updatePlan(ctx context.Context, tx *store.Tx, modify func(*plan) error) error {
	var current plan
	if err := tx.LoadJSON(ctx, planKey, &current); err != nil {
		return err
	}
	if err := modify(&current); err != nil {
		return err
	}
	return tx.SaveJSON(planKey, current)
}

// RecordRequest stores a request for a new model in tx. Call [Trainer.Invalidate] after the commit.
func RecordRequest(ctx context.Context, tx *store.Tx) error {
	return updatePlan(ctx, tx, func(p *plan) error {
		p.RequestCount++
		return nil
	})
}

func (t *Trainer) countObservedHours(p *plan) int {
	snapshot := t.analyzer.Snapshot()
	return p.BaselineHourCount + snapshot.MergedWindowCount + snapshot.CompleteWindowCount
}

// computeDueHour returns the number of observed hours at which the successor of active, which may be nil, is due.
func (p *plan) computeDueHour(active *analysis.Model, interval time.Duration) int {
	intervalHours := int(interval / flow.WindowLength)
	isRequested := p.RequestCount > p.HandledRequestCount
	isFromFile := active != nil && active.Record.Origin == analysis.OriginFile
	switch {
	case isFromFile && isRequested:
		return minReplacementHours
	case isFromFile:
		return max(minReplacementHours, p.LastTrainedHour+intervalHours)
	case isRequested:
		return 0
	case active == nil:
		return minFirstModelHours
	case active.Record.Origin == analysis.OriginBaseline:
		return p.LastTrainedHour + intervalHours
	}
	// An early model is replaced each time the observed traffic doubles.
	return p.LastTrainedHour + min(intervalHours, max(minFirstModelHours, p.LastTrainedHour))
}
