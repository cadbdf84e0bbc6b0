package store

import (
	"context"
	"time"
)

// Model describes one stored version of the model.
type Model struct {
	Version int64 `json:"version"`
	// Active is set on the version that scores new flows.
	Active bool `json:"active"`
	// Hash identifies the model file.
	Hash   string `json:"hash"`
	Method string `json:"method"`
	// Origin is "file" (--model), "baseline" (--baseline) or "learned" (from the live traffic).
	Origin  string    `json:"origin"`
	Created time.Time `json:"created"`
	// TrainedUntil is the end of the training data in event time, if Origin is "learned".
	TrainedUntil time.Time `json:"through,omitzero"`
	// HourCount is the number of traffic windows observed before training.
	HourCount int `json:"hours,omitempty"`
	// Flows is the number of training flows. Classes lists the attack classes it can predict.
	Flows   int      `json:"flows"`
	Classes []string `json:"classes,omitempty"`
	// FPR is the target false-positive rate. HeldOutRate is the rate measured on held-out flows.
	FPR         float64  `json:"fpr"`
	HeldOutRate float64  `json:"held_out_rate"`
	Notes       []string `json:"notes,omitempty"`
}

// ListModels returns the stored versions, newest first.
func (r Reader) ListModels(ctx context.Context) ([]Model, error) {
	return queryRows(ctx, r, func(model *Model) []any { return []any{jsonColumn{model}, &model.Version, &model.Active} },
		`SELECT body, version, active FROM models ORDER BY version DESC`)
}

// GetModelFile returns the model file of version.
func (r Reader) GetModelFile(ctx context.Context, version int64) (file []byte, err error) {
	err = r.queryRow(ctx, `SELECT file FROM models WHERE version = ?`, []any{version}, &file)
	return file, err
}

// maxModelCount is the number of versions retained for rollback.
const maxModelCount = 10

// AddModel stores a model as the active one, and sets its Version.
func (tx *Tx) AddModel(model *Model, file []byte) {
	model.Version = tx.exec(`INSERT INTO models VALUES (NULL, 0, ?, ?)`, jsonColumn{model}, file)
	model.Active = true
	tx.ActivateModel(model.Version)
	tx.exec(`DELETE FROM models WHERE version <= ?`, model.Version-maxModelCount)
}

// ActivateModel makes version the active model.
func (tx *Tx) ActivateModel(version int64) {
	tx.exec(`UPDATE models SET active = (version = ?1) WHERE active OR version = ?1`, version)
}
