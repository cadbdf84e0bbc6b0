package retrain

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// sourceHashKey is the state key of a hash of the last --model or --baseline.
// A restart with the same one keeps the models trained since.
const sourceHashKey = "given"

// newVersion encodes trained, and builds its store record without a version number.
func (t *Trainer) newVersion(trainedModel *model.Model, origin string) (*analysis.Model, error) {
	file, err := trainedModel.Encode()
	if err != nil {
		return nil, err
	}
	hash := sha256.Sum256(file)
	record := store.Model{
		Hash:        hex.EncodeToString(hash[:16]),
		Method:      trainedModel.Method,
		Origin:      origin,
		Created:     t.options.Now().UTC(),
		Flows:       trainedModel.Report.RowCount,
		Classes:     trainedModel.Classes[1:],
		FPR:         trainedModel.FPR,
		HeldOutRate: trainedModel.Report.AchievedFPR(),
		Notes:       trainedModel.Report.Notes,
	}
	return &analysis.Model{Model: trainedModel, Record: record, File: file}, nil
}

// loadVersion returns the first stored model that matches, or nil.
func (t *Trainer) loadVersion(ctx context.Context, matches func(store.Model) bool) (*analysis.Model, error) {
	records, err := t.options.Reader.ListModels(ctx)
	if err != nil {
		return nil, err
	}
	index := slices.IndexFunc(records, matches)
	if index < 0 {
		return nil, nil
	}
	record := records[index]
	file, err := t.options.Reader.GetModelFile(ctx, record.Version)
	if err != nil {
		return nil, err
	}
	decodedModel, err := model.Read(bytes.NewReader(file), methods.All())
	if err != nil {
		return nil, &store.CorruptError{Kind: store.ModelBlock, ID: record.Version, Err: err}
	}
	return &analysis.Model{Model: decodedModel, Record: record, File: file}, nil
}

func (t *Trainer) restoreActiveModel(ctx context.Context) error {
	active, err := t.loadVersion(ctx, func(record store.Model) bool { return record.Active })
	if corrupt, isCorrupt := errors.AsType[*store.CorruptError](err); isCorrupt {
		return t.quarantineActiveModel(ctx, corrupt)
	}
	if err != nil {
		return err
	}
	t.analyzer.SetActiveModel(active)
	return nil
}

// quarantineActiveModel leaves the service without a model, until the configured one is applied again or one is trained.
func (t *Trainer) quarantineActiveModel(ctx context.Context, corrupt *store.CorruptError) error {
	err := t.options.Update(ctx, func(tx *store.Tx) error {
		tx.DeleteState(sourceHashKey)
		return nil
	})
	if err != nil {
		return err
	}
	return t.analyzer.Quarantine(ctx, corrupt)
}

// applyConfiguredModel activates the model from InitialModel or BaselineInput if that option has changed.
func (t *Trainer) applyConfiguredModel(ctx context.Context) error {
	previousHash, err := t.options.Reader.GetState(ctx, sourceHashKey)
	switch {
	case err != nil:
		return err
	case t.options.InitialModel != nil:
		return t.applyInitialModel(ctx, string(previousHash))
	case len(t.options.BaselineInput.Paths) == 0:
		return nil
	}
	// Only a hash of the paths is stored, since a bucket URL may contain a secret.
	paths := strings.Join(t.options.BaselineInput.Paths, "\x00")
	sourceHash := fmt.Sprintf("%x", sha256.Sum256([]byte(paths)))
	if sourceHash == string(previousHash) {
		return nil
	}
	return t.trainOnBaseline(ctx, sourceHash)
}

// applyInitialModel activates InitialModel if it is new, or if it is fixed and the
// active model is neither it nor one that an analyst selected.
func (t *Trainer) applyInitialModel(ctx context.Context, previousHash string) error {
	initial, err := t.newVersion(t.options.InitialModel, analysis.OriginFile)
	if err != nil {
		return err
	}
	hash := initial.Record.Hash
	active := t.analyzer.ActiveModel()
	var current plan
	if err := t.options.Reader.LoadJSON(ctx, planKey, &current); err != nil {
		return err
	}
	isIntended := active != nil && (active.Record.Hash == hash || active.Record.Version == current.SelectedVersion)
	if hash == previousHash && (isIntended || !t.options.FixedModel) {
		return nil
	}
	return t.activateConfiguredModel(ctx, initial, hash, nil)
}

// trainOnBaseline trains a model on BaselineInput, and stores samples of the input for later models.
func (t *Trainer) trainOnBaseline(ctx context.Context, sourceHash string) error {
	input := t.options.BaselineInput
	trainedModel, err := training.Train(ctx, input, t.options.Network, training.Options{Options: t.options.ModelOptions})
	if err != nil {
		return fmt.Errorf("training on the baseline: %w", err)
	}
	next, err := t.newVersion(trainedModel, analysis.OriginBaseline)
	if err != nil {
		return err
	}
	var samples []store.BaselineSample
	input.OnReadResults = nil // already reported by the first read
	options := pipeline.DigestOptions{Network: t.options.Network}
	err = pipeline.DigestInput(ctx, input, t.options.Names, options, func(d *digest.Digest) error {
		sample, err := analysis.EncodeSample(d.Window(), d.BaselineSample, t.options.Names)
		excess := max(0, len(samples)-analysis.MaxBaselineWindows)
		samples = append(samples[excess:], sample)
		return err
	})
	if err != nil {
		return fmt.Errorf("sampling the baseline: %w", err)
	}
	return t.activateConfiguredModel(ctx, next, sourceHash, samples)
}

// activateConfiguredModel activates a model from --model or --baseline, with its detector baseline and samples.
func (t *Trainer) activateConfiguredModel(ctx context.Context, next *analysis.Model, sourceHash string, samples []store.BaselineSample) error {
	return t.activateModel(ctx, next, func(tx *store.Tx, p *plan) error {
		tx.SetState(sourceHashKey, []byte(sourceHash))
		analysis.BaselineUpdate{DetectorBaseline: next.History, Samples: samples}.Save(tx)
		p.BaselineHourCount = len(samples)
		p.LastTrainedHour = t.analyzer.Snapshot().MergedWindowCount + len(samples)
		p.IsHeld = false
		return nil
	})
}

// activateModel stores next if it is new, and makes it the active model. It
// calls modify in the same transaction.
func (t *Trainer) activateModel(ctx context.Context, next *analysis.Model, modify func(*store.Tx, *plan) error) error {
	t.activationMu.Lock()
	defer t.activationMu.Unlock()
	defer t.Invalidate()
	previous := t.analyzer.ActiveModel()
	err := t.options.Update(ctx, func(tx *store.Tx) error {
		if next.Record.Version == 0 {
			tx.AddModel(&next.Record, next.File)
		} else {
			tx.ActivateModel(next.Record.Version)
		}
		if previous == nil {
			tx.InvalidateProvisionalDigests(t.analyzer.Snapshot().FirstWindow)
		}
		if err := updatePlan(ctx, tx, func(p *plan) error { return modify(tx, p) }); err != nil {
			return err
		}
		// This is inside the transaction, so that no unscored digest can be
		// stored after the invalidation.
		t.analyzer.SetActiveModel(next)
		return nil
	})
	if err != nil {
		t.analyzer.SetActiveModel(previous)
		return err
	}
	t.options.Log.Info("model active", "version", next.Record.Version, "origin", next.Record.Origin, "flows", next.Record.Flows)
	return nil
}

// Rollback activates a stored version. Unless that is the newest, retraining
// pauses until [Trainer.RequestNow]. It returns
// [store.ErrNotFound] for an unknown version.
func (t *Trainer) Rollback(ctx context.Context, version int64) error {
	next, err := t.loadVersion(ctx, func(record store.Model) bool { return record.Version == version })
	if err != nil {
		return err
	}
	if next == nil {
		return store.ErrNotFound
	}
	return t.activateModel(ctx, next, func(tx *store.Tx, p *plan) error {
		records, err := tx.ListModels(ctx)
		if err != nil {
			return err
		}
		tx.Audit("model.activate", fmt.Sprint(version), nil)
		p.SelectedVersion = version
		p.IsHeld = version != records[0].Version
		p.LastTrainedHour = t.countObservedHours(p)
		p.HandledRequestCount = p.RequestCount
		return nil
	})
}
