package live_test

import (
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// requireAnomalyFrom returns the latest anomaly from client on the port of generateAnomalousFlows.
func (h *fixture) requireAnomalyFrom(client string) store.Incident {
	h.t.Helper()
	for _, in := range h.findIncidents(finding.Anomaly) {
		if slices.Contains(in.Sources, client) && slices.Equal(in.Ports, []uint16{443}) {
			return in
		}
	}
	h.t.Fatalf("no anomaly from %s in %+v", client, h.findIncidents(finding.Anomaly))
	return store.Incident{}
}

func (h *fixture) readBaseline() live.Baseline { return must(h.Baseline(h.t.Context())) }

func (h *fixture) countFlagged(from, to float64) (flagged int64) {
	for _, period := range must(h.ListTraffic(h.t.Context(), timeAtHour(from), timeAtHour(to), time.Hour)) {
		flagged += period.Flagged
	}
	return flagged
}

func TestOngoingAttackIsExcludedFromTrainingUntilMarkedBenign(t *testing.T) {
	t.Parallel()
	h := startService(t, t.TempDir(), live.Options{})
	h.sendFlows(generateBaselineFlows(0, 4))
	if b := h.readBaseline(); len(b.Versions) != 0 || b.Progress != 0.5 {
		t.Fatalf("after three complete hours: %+v", b)
	}
	h.sendFlows(generateBaselineFlows(4, 26))
	initial := h.readBaseline()
	if h.Health().Learning || len(initial.Versions) != 1 {
		t.Fatalf("after a day: %+v", initial)
	}

	// Six more days: the model is retrained daily, and the start of the attack leaves the lookback window.
	for hour := 26; hour < 170; hour += 24 {
		// The model flags 0.1% of benign flows, and those of the attacker would rightly join its incident.
		benignFlows := slices.DeleteFunc(generateBaselineFlows(hour, hour+24), func(f flow.Flow) bool { return f.Src.String() == "10.0.0.3" })
		h.sendFlows(benignFlows, generateAnomalousFlows(hour, hour+24, "10.0.0.3"))
	}
	b := h.readBaseline()
	in := h.requireAnomalyFrom("10.0.0.3")
	if flagged := h.countFlagged(146, 170); len(b.Versions) != 7 || flagged < 24*40 || in.Flows != 144*40 {
		t.Fatalf("model %d flags %d of the last day's flows, and the incident has %d", len(b.Versions), flagged, in.Flows)
	}
	if b.Drift < initial.Drift+0.1 || b.AchievedRate < 0.25 {
		t.Errorf("drift went from %v to %v, at a rate of %v", initial.Drift, b.Drift, b.AchievedRate)
	}

	must(h.Triage(t.Context(), in.ID, store.HistoryEntry{Action: store.ActionMarkBenign}))
	h.waitUntilIdle()
	h.sendFlows(generateBaselineFlows(170, 173), generateAnomalousFlows(170, 173, "10.0.0.3"))
	if flagged := h.countFlagged(170, 173); flagged > 12 {
		t.Errorf("%d flows are flagged after it was marked benign", flagged)
	}

	must(0, h.Rollback(t.Context(), b.Versions[0].Version))
	h.sendFlows(generateBaselineFlows(173, 176), generateAnomalousFlows(173, 176, "10.0.0.3"))
	if flagged := h.countFlagged(173, 176); flagged < 3*40 || !h.readBaseline().Versions[1].Active {
		t.Errorf("%d flows are flagged after the rollback", flagged)
	}
}

func TestConfirmedAttackIsClassifiedWhenItRecurs(t *testing.T) {
	t.Parallel()
	h := startService(t, t.TempDir(), live.Options{})
	h.sendFlows(generateBaselineFlows(0, 26))
	h.sendFlows(generateBaselineFlows(26, 29), generateAnomalousFlows(26, 29, "10.0.0.3"))
	must(h.Triage(t.Context(), h.requireAnomalyFrom("10.0.0.3").ID, store.HistoryEntry{Action: store.ActionConfirm, Class: "archive theft"}))
	h.waitUntilIdle()
	if classes := h.readBaseline().Versions[0].Classes; !slices.Equal(classes, []string{"archive theft"}) {
		t.Fatalf("the new model has classes %q", classes)
	}
	h.sendFlows(generateBaselineFlows(29, 40), generateAnomalousFlows(38, 40, "10.0.0.7"))
	if in := h.requireAnomalyFrom("10.0.0.7"); in.Class != "archive theft" || in.Verdict != "" || in.Severity < finding.Medium {
		t.Errorf("%+v", in)
	}
}
