package live_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// pinnedStorePath is a store written by the first release, which every later release must open without
// loss. It is created only if it is missing. Never replace it: add another.
const pinnedStorePath = "testdata/store-1.db.gz"

func writePinnedStore(t *testing.T) {
	dir := t.TempDir()
	h := startService(t, dir, live.Options{Settings: live.Settings{FixedModel: true}})
	h.sendFlows(generatePortScan(1, "10.0.0.66", 1, 300), generatePortScan(1, "10.0.0.67", 1000, 300), generateBaselineFlows(0, 2))
	h.sendFlows(generateBaselineFlows(94, 100), generatePortScan(99, "10.0.0.68", 2000, 300))
	for _, in := range h.findIncidents(finding.PortScan) {
		if in.Sources[0] == "10.0.0.66" {
			must(h.Triage(t.Context(), in.ID, store.HistoryEntry{Action: store.ActionConfirm, Class: "recon", Note: "pinned"}))
			event := notify.NewIncidentEvent(notify.IncidentOpened, &in.Incident, clockStart)
			must(0, h.store.Update(t.Context(), func(tx *store.Tx) error {
				tx.EnqueueEvent(&event, []string{"pager"})
				tx.SetPosition("place", []byte("kept"))
				return nil
			}))
		}
	}
	must(h.Suppress(t.Context(), store.Suppression{Reason: "audit", Conditions: map[string][]string{"source": {"10.0.0.67"}}}))
	h.waitUntilIdle()
	h.stop()
	var compressedBuffer bytes.Buffer
	w := must(gzip.NewWriterLevel(&compressedBuffer, gzip.BestCompression))
	must(w.Write(must(os.ReadFile(filepath.Join(dir, store.FileName)))))
	must(0, errors.Join(w.Close(), os.MkdirAll("testdata", 0o755), os.WriteFile(pinnedStorePath, compressedBuffer.Bytes(), 0o644)))
	t.Fatal("the pinned store was missing and has been created: commit it")
}

func TestPinnedStoreOpensAndResumes(t *testing.T) {
	t.Parallel()
	compressedBytes, err := os.ReadFile(pinnedStorePath)
	if errors.Is(err, fs.ErrNotExist) {
		writePinnedStore(t)
	}
	ctx := t.Context()
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, store.FileName), must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(compressedBytes))))), 0o600))
	h := startService(t, dir, live.Options{})
	h.waitUntilIdle()

	confirmedIncident := must(h.QueryIncidents(ctx, store.Query{Verdicts: []store.Verdict{store.VerdictConfirmed}})).Incidents[0]
	flows, _, err := h.Flows(ctx, confirmedIncident.ID)
	if confirmedIncident.Class != "recon" || confirmedIncident.Flows != 300 || confirmedIncident.History[len(confirmedIncident.History)-1].Note != "pinned" ||
		len(flows) == 0 || err != nil {
		t.Errorf("%+v, with %d flows: %v", confirmedIncident, len(flows), err)
	}
	pendingEntries, _, err := h.store.Pending(ctx, "pager", 10)
	var event notify.Event
	if len(pendingEntries) != 1 || json.Unmarshal(pendingEntries[0].Event, &event) != nil || event.Incident.ID != confirmedIncident.ID ||
		string(must(h.ListPositions(ctx))["place"]) != "kept" {
		t.Errorf("the outbox has %v, or the position is lost: %v", pendingEntries, err)
	}
	must(0, h.Unsuppress(ctx, must(h.ListSuppressions(ctx))[0].ID))
	if hiddenSuppression := must(h.Suppress(ctx, store.Suppression{Reason: "again",
		Conditions: map[string][]string{"port": {"1000-1299"}}})); hiddenSuppression.Incidents != 1 {
		t.Errorf("a new rule hides %d old incidents", hiddenSuppression.Incidents)
	}

	// The following checks depend on the stored records, digests, samples and models.
	h.sendFlows(generatePortScan(99.5, "10.0.0.68", 3000, 300), generateBaselineFlows(100, 108))
	if latestIncident := h.findIncidents(finding.PortScan)[0]; latestIncident.Flows != 600 || h.Health().Flows != 2800 {
		t.Errorf("%+v, among %d flows", latestIncident, h.Health().Flows)
	}
	versions := h.readBaseline().Versions
	if len(versions) < 2 || len(versions[0].Classes) != 1 || h.Rollback(ctx, 1) != nil {
		t.Errorf("the models are %+v", versions)
	}
}
