package live_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// readActiveModel decodes the file of the active model.
func (h *fixture) readActiveModel() *model.Model {
	file, _ := h.Model()
	return must(model.Read(bytes.NewReader(file), methods.All()))
}

func TestRollbackSurvivesRestartWithSameModelFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := startService(t, dir, live.Options{})
	h.sendFlows(generateBaselineFlows(0, 8))
	h.sendFlows(generateBaselineFlows(8, 16))
	options := live.Options{Settings: live.Settings{FixedModel: true}, Model: h.readActiveModel()}
	h.stop()
	h = startService(t, dir, options)
	must(0, h.Rollback(t.Context(), 1))
	h.stop()
	h = startService(t, dir, options)
	if versions := h.readBaseline().Versions; len(versions) != 3 || !versions[2].Active {
		t.Errorf("versions after the restart: %+v, expected three, with the oldest active", versions)
	}
}

func TestRefusedRetrainRequestNamesItsReason(t *testing.T) {
	t.Parallel()
	trainer := startService(t, t.TempDir(), live.Options{})
	trainer.sendFlows(generateBaselineFlows(0, 8))
	for expected, settings := range map[string]live.Settings{"the model is fixed": {FixedModel: true}, "needs 24 hours of traffic": {}} {
		h := startService(t, t.TempDir(), live.Options{Settings: settings, Model: trainer.readActiveModel()})
		if err := h.Retrain(t.Context()); !errors.Is(err, store.ErrInvalid) || !strings.Contains(err.Error(), expected) {
			t.Errorf("Retrain returned %v, expected store.ErrInvalid with %q", err, expected)
		}
	}
}
