package live_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func newFileNotifier(t *testing.T) (notifier *notify.Notifier, path string) {
	path = filepath.Join(t.TempDir(), "events")
	settings := notify.Settings{MinSeverity: finding.Low, Destinations: []notify.Destination{{File: path}}}
	return must(notify.New(settings, notify.Options{})), path
}

var incidentEventPattern = regexp.MustCompile(`"type":"incident\.(\w+)"`)

// waitForEvents waits until the file at path has as many incident events as expected, and compares their types.
func (h *fixture) waitForEvents(path string, expected ...string) {
	h.t.Helper()
	var actual []string
	h.waitUntil("the events are written", func() bool {
		actual = nil
		for _, match := range incidentEventPattern.FindAllSubmatch(must(os.ReadFile(path)), -1) {
			actual = append(actual, string(match[1]))
		}
		return len(actual) >= len(expected)
	})
	if !slices.Equal(actual, expected) {
		h.t.Errorf("events = %v, expected %v", actual, expected)
	}
}

func (h *fixture) applyAction(id string, action store.Action) *store.Incident {
	return must(h.Triage(h.t.Context(), id, store.HistoryEntry{Action: action}))
}

func TestTriageIsNotUndoneAndKeepsVerdicts(t *testing.T) {
	t.Parallel()
	notifier, events := newFileNotifier(t)
	h := startService(t, t.TempDir(), live.Options{Notifier: notifier})
	h.sendFlows(generatePortScan(1, "10.0.0.66", 1, 300))
	id := h.requireOnePortScan().ID
	h.applyAction(id, store.ActionClose)
	h.sendFlows(generatePortScan(1.1, "10.0.0.66", 301, 10))
	if in := h.requireOnePortScan(); in.Status != store.StatusClosed {
		t.Errorf("flows that precede the close reopened it: %+v", in)
	}
	h.applyAction(id, store.ActionAcknowledge)
	h.sendFlows(generateBaselineFlows(5, 6))
	must(h.Triage(t.Context(), id, store.HistoryEntry{Action: store.ActionConfirm, Class: "recon"}))
	for _, overwrite := range []store.HistoryEntry{{Action: store.ActionMarkBenign}, {Action: store.ActionConfirm, Class: "other"}} {
		if _, err := h.Triage(t.Context(), id, overwrite); !errors.Is(err, live.ErrInvalid) {
			t.Errorf("%+v: %v", overwrite, err)
		}
	}
	h.applyAction(id, store.ActionReopen)
	h.sendFlows(generateBaselineFlows(5, 6))
	if in := h.requireOnePortScan(); in.Status != store.StatusOpen || in.Verdict != store.VerdictConfirmed || in.Class != "recon" {
		t.Errorf("after Reopen: %+v", in)
	}
	if in := h.applyAction(id, store.ActionClearVerdict); in.Verdict != "" || in.Class != "" {
		t.Errorf("after clearing the verdict: %+v", in)
	}
	h.waitForEvents(events, "opened", "closed", "reopened", "ended")
}

func TestIncidentIsFoundByAnyHostAndListsAnsweringHostsFirst(t *testing.T) {
	t.Parallel()
	h := startService(t, t.TempDir(), live.Options{})
	var flows []flow.Flow
	for i := 1; i <= 200; i++ {
		flows = append(flows, newConnection(timeAtHour(1), "10.0.0.66", fmt.Sprint("10.0.2.", i), 445, 60, uint64(i/200*60)))
	}
	h.sendFlows(flows)
	page := must(h.QueryIncidents(t.Context(), store.Query{Host: netip.MustParsePrefix("10.0.2.150/32")}))
	if page.Total != 1 || page.Incidents[0].Targets[0] != "10.0.2.200" {
		t.Errorf("%+v", page)
	}
}

func TestExpiredAndRemovedSuppressionsLeaveHistory(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	rule := must(suppress.NewRule("file", clockStart.Add(time.Minute), map[string][]string{"source": {"10.0.0.66"}}))
	options := live.Options{Rules: new(atomic.Pointer[suppress.Rules])}
	options.Rules.Store(&suppress.Rules{Active: []suppress.Rule{rule}})
	h := startService(t, t.TempDir(), options)
	everything := map[string][]string{"source": {"0.0.0.0/0"}}
	must(h.Suppress(ctx, store.Suppression{Reason: "expiring", Conditions: everything, Expires: clockStart.Add(time.Minute)}))
	h.sendFlows(generatePortScan(1, "10.0.0.66", 1, 300), generatePortScan(1, "10.0.0.67", 1, 300), generateBaselineFlows(5, 6))
	if hiddenPage := must(h.QueryIncidents(ctx, store.Query{Suppressed: true})); hiddenPage.Total != 2 {
		t.Fatalf("hidden incidents: %+v", hiddenPage)
	}
	h.clockOffset.Store(int64(time.Minute))
	h.waitUntil("both incidents are revealed", func() bool { return len(h.findIncidents(finding.PortScan)) == 2 })

	must(0, h.Unsuppress(ctx, must(h.Suppress(ctx, store.Suppression{Reason: "brief", Conditions: everything})).ID))
	if removedSuppressions := must(h.ListRemovedSuppressions(ctx)); len(removedSuppressions) != 1 || removedSuppressions[0].Incidents != 2 {
		t.Errorf("removed suppressions: %+v", removedSuppressions)
	}
	for _, in := range h.findIncidents(finding.PortScan) {
		if len(in.History) != 4 || in.History[2].Note != "Suppression 2: brief" || in.Status != store.StatusOpen {
			t.Errorf("%+v", in)
		}
	}
}

func TestMigrationReopensTimedOutIncidentsWithoutNotifying(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	database := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(pinnedStorePath)))))))
	must(0, os.WriteFile(filepath.Join(dir, store.FileName), database, 0o600))
	notifier, events := newFileNotifier(t)
	h := startService(t, dir, live.Options{Notifier: notifier})
	h.waitUntilIdle()
	timedOut := must(h.QueryIncidents(t.Context(), store.Query{Suppressed: true})).Incidents[0]
	if timedOut.Status != store.StatusOpen || timedOut.Activity != store.ActivityEnded || timedOut.Tracking.NotifiedSeverity != timedOut.Severity {
		t.Errorf("%+v", timedOut)
	}
	must(0, h.Unsuppress(t.Context(), timedOut.Suppression))
	h.applyAction(timedOut.ID, store.ActionAcknowledge)
	h.applyAction(timedOut.ID, store.ActionClose)
	h.waitForEvents(events, "closed")
}

func TestRollbackHoldsUntilRetrainIsRequested(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := startService(t, dir, live.Options{})
	h.sendFlows(generateBaselineFlows(0, 8), generatePortScan(1, "10.0.0.66", 1, 300))
	must(0, h.Retrain(t.Context()))
	h.waitUntilIdle()
	must(0, h.Rollback(t.Context(), 1))
	h.applyAction(h.requireOnePortScan().ID, store.ActionMarkBenign)
	h.stop()
	h = startService(t, dir, live.Options{})
	h.sendFlows(generateBaselineFlows(8, 40))
	if status := h.readBaseline(); !status.Held || len(status.Versions) != 2 || !status.Versions[1].Active {
		t.Fatalf("after the rollback: %+v", status)
	}
	must(0, h.Retrain(t.Context()))
	h.waitUntilIdle()
	if status := h.readBaseline(); status.Held || len(status.Versions) != 3 || !status.Versions[0].Active {
		t.Errorf("after the request: %+v", status)
	}
}
