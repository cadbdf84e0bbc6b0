// Package retrain manages the model of a running service: it trains new
// versions in the background, activates them, rolls back, and measures drift.
package retrain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Options configure a Trainer. InitialModel and BaselineInput are optional.
type Options struct {
	pipeline.Network
	Reader store.Reader
	// Update runs a store transaction whose changes are visible to users.
	Update   func(context.Context, func(*store.Tx) error) error
	Names    *flow.Names
	Analyzer *analysis.Analyzer

	// Interval is the event time between models. FixedModel disables retraining.
	Interval   time.Duration
	FixedModel bool
	// InitialModel or BaselineInput, if set, provides the first model.
	InitialModel  *model.Model
	BaselineInput pipeline.Input
	// ModelOptions are the training parameters.
	ModelOptions model.Options

	Log *slog.Logger
	Now func() time.Time
	// OnChange is called when training starts or ends.
	OnChange func()
	// OnInvalidate is called after Generation has increased.
	OnInvalidate func()
}

// Trainer trains and activates models. It is safe for concurrent use, except
// that StartIfDue must be called from the goroutine that runs detection passes.
type Trainer struct {
	options  Options
	analyzer *analysis.Analyzer

	trainingGroup sync.WaitGroup
	isTraining    atomic.Bool
	generation    atomic.Int64
	// activationMu serializes changes of the active model.
	activationMu sync.Mutex
	// lastFailure is the failure of the last training run, or nil.
	lastFailure atomic.Pointer[trainingFailure]
}

// trainingFailure blocks another attempt until hourCount or requestCount changes.
type trainingFailure struct {
	err                     error
	hourCount, requestCount int
}

// New returns a Trainer, and activates the stored or the configured model. It
// trains on a BaselineInput that it has not seen before.
func New(ctx context.Context, options Options) (*Trainer, error) {
	t := &Trainer{options: options, analyzer: options.Analyzer}
	if err := t.restoreActiveModel(ctx); err != nil {
		return nil, err
	}
	if err := t.applyConfiguredModel(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// IsTraining reports whether a model is being trained.
func (t *Trainer) IsTraining() bool { return t.isTraining.Load() }

// Wait blocks until the current training run, if any, has ended.
func (t *Trainer) Wait() { t.trainingGroup.Wait() }

// Generation counts the events that may have made training or analysis due.
func (t *Trainer) Generation() int64 { return t.generation.Load() }

// Invalidate increases Generation, so that the scheduler checks again for due work.
func (t *Trainer) Invalidate() {
	t.generation.Add(1)
	t.options.OnInvalidate()
}

// RequestNow makes a new model due, also after a rollback. It returns
// [store.ErrInvalid] with the reason if no model can be trained now.
func (t *Trainer) RequestNow(ctx context.Context) error {
	if t.options.FixedModel {
		return fmt.Errorf("%w: the model is fixed: start serve with --retrain 24h to enable retraining", store.ErrInvalid)
	}
	defer t.Invalidate()
	return t.options.Update(ctx, func(tx *store.Tx) error {
		return updatePlan(ctx, tx, func(p *plan) error {
			tx.Audit("model.retrain", "", nil)
			p.RequestCount++
			p.IsHeld = false
			hourCount := t.countObservedHours(p)
			dueHour := p.computeDueHour(t.analyzer.ActiveModel(), t.options.Interval)
			if hourCount < dueHour {
				return fmt.Errorf("%w: replacing the model from --model needs %d hours of traffic, and %d have been analysed",
					store.ErrInvalid, dueHour, hourCount)
			}
			return nil
		})
	})
}

// StartIfDue starts background training if a model is due. Unless analysis
// isUpToDate, it postpones training by up to maxPostponedHours of traffic.
func (t *Trainer) StartIfDue(ctx context.Context, isUpToDate bool) error {
	if !t.analyzer.LookbackState().IsEvaluated || t.IsTraining() || t.isModelFixed() {
		return nil
	}
	var current plan
	if err := t.options.Reader.LoadJSON(ctx, planKey, &current); err != nil {
		return err
	}
	hourCount := t.countObservedHours(&current)
	dueHour := current.computeDueHour(t.analyzer.ActiveModel(), t.options.Interval)
	if !isUpToDate {
		dueHour += maxPostponedHours
	}
	failure := t.lastFailure.Load()
	hasAlreadyFailed := failure != nil && failure.hourCount == hourCount && failure.requestCount == current.RequestCount
	if hourCount < dueHour || hasAlreadyFailed || current.IsHeld {
		return nil
	}
	set, err := t.analyzer.BuildTrainingSet(ctx)
	if err != nil {
		return err
	}
	t.isTraining.Store(true)
	t.options.OnChange()
	t.trainingGroup.Go(func() { t.runTraining(ctx, set, hourCount, current) })
	return nil
}

func (t *Trainer) isModelFixed() bool {
	return t.options.FixedModel && t.analyzer.ActiveModel() != nil
}

func (t *Trainer) runTraining(ctx context.Context, set training.Set, hourCount int, startedPlan plan) {
	var failure *trainingFailure
	err := t.trainAndActivate(ctx, set, hourCount, startedPlan)
	if err != nil && ctx.Err() == nil && !errors.Is(err, errSuperseded) {
		t.options.Log.Warn("model training failed", "error", err)
		failure = &trainingFailure{err, hourCount, startedPlan.RequestCount}
	}
	t.lastFailure.Store(failure)
	// The generation increases before isTraining is cleared, so that the
	// service does not appear idle in between.
	t.generation.Add(1)
	t.isTraining.Store(false)
	t.options.OnChange()
	t.options.OnInvalidate()
}

// errSuperseded discards a model because an analyst activated another one during its training.
var errSuperseded = errors.New("superseded by a rollback")

func (t *Trainer) trainAndActivate(ctx context.Context, set training.Set, hourCount int, startedPlan plan) error {
	trainedUntil := t.analyzer.Snapshot().LatestEventTime
	options := t.options.ModelOptions
	options.Method = "" // only the default method trains both with and without labels
	options.Progress = nil
	trainedModel, err := training.Retrain(ctx, set, t.options.Names, options)
	if err != nil {
		return err
	}
	next, err := t.newVersion(trainedModel, analysis.OriginLearned)
	if err != nil {
		return err
	}
	next.Record.HourCount = hourCount
	next.Record.TrainedUntil = trainedUntil
	return t.activateModel(ctx, next, func(_ *store.Tx, p *plan) error {
		if p.IsHeld || p.SelectedVersion != startedPlan.SelectedVersion {
			return errSuperseded
		}
		p.LastTrainedHour = hourCount
		p.HandledRequestCount = startedPlan.RequestCount
		return nil
	})
}

// LastError returns the error of the last training run, or nil. Too little
// traffic is expected at first, so it is not reported as an error.
func (t *Trainer) LastError() error {
	failure := t.lastFailure.Load()
	if failure == nil || errors.As(failure.err, new(*model.TooFewRowsError)) {
		return nil
	}
	return failure.err
}
