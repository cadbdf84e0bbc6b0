package live_test

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func TestIncidentOpensGrowsEndsAndResumes(t *testing.T) {
	t.Parallel()
	notifier, events := newFileNotifier(t)
	h := startService(t, t.TempDir(), live.Options{Notifier: notifier})
	h.sendFlows(generatePortScan(1.5, "10.0.0.66", 1, 300))
	first := h.requireOnePortScan()
	if first.Status != store.StatusOpen || first.Flows != 300 || !h.Health().Learning {
		t.Fatalf("initial incident: %+v", first)
	}

	// Late records move the start, but do not change a published id.
	h.sendFlows(generatePortScan(0.5, "10.0.0.66", 301, 200))
	if in := h.requireOnePortScan(); in.ID != first.ID || in.Flows != 500 || !in.FirstSeen.Equal(timeAtHour(0.5)) {
		t.Fatalf("amended: %+v", in)
	}
	h.sendFlows(generateBaselineFlows(5, 6))
	if in := h.requireOnePortScan(); in.Status != store.StatusOpen || in.Activity != store.ActivityEnded {
		t.Fatalf("after four inactive hours: %+v", in)
	}
	h.sendFlows(generatePortScan(5.5, "10.0.0.66", 501, 300))
	if in := h.requireOnePortScan(); in.ID != first.ID || in.Activity != store.ActivityOngoing || in.Flows != 800 {
		t.Fatalf("resumed: %+v", in)
	}
	if flows, _, err := h.Flows(t.Context(), first.ID); err != nil || len(flows) < 100 || flows[0].Src.String() != "10.0.0.66" {
		t.Errorf("%d sample flows: %v", len(flows), err)
	}

	// Without any traffic, the activity ends by the clock.
	h.clockOffset.Store(int64(4 * time.Hour))
	h.waitForEvents(events, "opened", "ended", "worsened", "ended")
}

func TestMergedIncidentsKeepAliases(t *testing.T) {
	t.Parallel()
	h := startService(t, t.TempDir(), live.Options{Settings: live.Settings{FixedModel: true}})
	h.sendFlows(generatePortScan(1, "10.0.0.66", 1, 300), generatePortScan(40, "10.0.0.66", 1, 300))
	separate := h.findIncidents(finding.PortScan)
	if len(separate) != 2 {
		t.Fatalf("%d scans", len(separate))
	}
	must(h.Triage(t.Context(), separate[0].ID, store.HistoryEntry{Action: store.ActionConfirm, Class: "recon", Note: "seen"}))
	h.sendFlows(generatePortScan(20, "10.0.0.66", 1, 300))
	mergedIncident := h.requireOnePortScan()
	for _, part := range separate {
		if actual := must(h.GetIncident(t.Context(), part.ID)); actual.ID != mergedIncident.ID {
			t.Errorf("%s resolves to %s, expected %s", part.ID, actual.ID, mergedIncident.ID)
		}
	}
	if mergedIncident.Flows != 900 || mergedIncident.Verdict != store.VerdictConfirmed || mergedIncident.Class != "recon" {
		t.Errorf("%+v", mergedIncident)
	}
}

func TestLongIncidentPersistsAcrossLookbackAndRestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	options := live.Options{Settings: live.Settings{FixedModel: true}}
	h := startService(t, dir, options)
	var id string
	for day := range 8 {
		h.sendFlows(generatePortScan(float64(24*day+2), "10.0.0.66", 1, 300), generatePortScan(float64(24*day+14), "10.0.0.66", 1, 300))
		in := h.requireOnePortScan()
		if day == 0 {
			id = in.ID
		}
		if in.ID != id || in.Flows != int64(600*(day+1)) || !in.FirstSeen.Equal(timeAtHour(2)) || len(in.Timeline) == 0 {
			t.Fatalf("on day %d: %+v", day, in)
		}
		if day == 5 {
			h.stop()
			h = startService(t, dir, options)
		}
	}
	// The incident keeps its totals after its last flows leave the lookback window.
	h.sendFlows(generateBaselineFlows(24*9, 24*9+2))
	h.sendFlows(generateBaselineFlows(24*13, 24*13+2))
	if in := h.requireOnePortScan(); in.Flows != 4800 || in.Activity != store.ActivityEnded || h.Health().Flows != 5200 {
		t.Errorf("final incident: %+v", in)
	}
}

func TestRecordsOutsideLookbackAreAnalyzedSeparately(t *testing.T) {
	t.Parallel()
	h := startService(t, t.TempDir(), live.Options{Settings: live.Settings{FixedModel: true}})
	const year = 365 * 24
	h.sendFlows(generateBaselineFlows(0, 2), generatePortScan(1, "10.0.0.66", 1, 300),
		generatePortScan(30*year, "10.0.0.67", 1, 300), generateBaselineFlows(year/2, year/2+1))
	if newestTime := h.Health().Newest; newestTime.After(timeAtHour(3)) {
		t.Errorf("latest event time advanced to %v", newestTime)
	}
	h.sendFlows(generateBaselineFlows(24*6, 24*6+2))
	h.sendFlows(generatePortScan(0.5, "10.0.0.68", 1, 300), generatePortScan(-year, "10.0.0.69", 1, 300))
	untimedFlows := generatePortScan(0, "10.0.0.70", 1, 300)
	for i := range untimedFlows {
		untimedFlows[i].Start = 0
		untimedFlows[i].End = 0
		untimedFlows[i].Traits &^= flow.HasTime
	}
	h.sendFlows(untimedFlows)
	var sources []string
	for _, in := range h.findIncidents(finding.PortScan) {
		sources = append(sources, in.Sources...)
	}
	slices.Sort(sources)
	if health := h.Health(); len(sources) != 5 || health.Flows != health.Records {
		t.Errorf("scans from %v, in %d flows of %d records", sources, health.Flows, health.Records)
	}
}

func TestSuppressionRequiresAllFlowsToMatch(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	h := startService(t, t.TempDir(), live.Options{})
	h.sendFlows(generatePortScan(1, "10.0.0.66", 1, 600))
	suppress := func(ports string) store.Suppression {
		return must(h.Suppress(ctx, store.Suppression{Reason: "audit", Conditions: map[string][]string{"source": {"10.0.0.0/24"}, "port": {ports}}}))
	}
	if partialSuppression := suppress("1-599"); partialSuppression.Incidents != 0 {
		t.Errorf("a rule that misses a port hid %d", partialSuppression.Incidents)
	}
	rule := suppress("1-1000")
	if hiddenPage := must(h.QueryIncidents(ctx, store.Query{Suppressed: true})); rule.Incidents != 1 || hiddenPage.Total != 1 ||
		len(h.findIncidents(finding.PortScan)) != 0 {
		t.Fatalf("the past incident is not hidden: %+v", rule)
	}
	must(0, h.Unsuppress(ctx, rule.ID))
	h.requireOnePortScan()
	suppress("1-1000")
	h.sendFlows(generatePortScan(1.1, "10.0.0.66", 601, 100))
	if len(h.findIncidents(finding.PortScan)) != 0 {
		t.Error("growth within the rule revealed it")
	}
	h.sendFlows(generatePortScan(1.2, "10.0.0.66", 2000, 100))
	h.requireOnePortScan()
	if _, err := h.Suppress(ctx, store.Suppression{Reason: "all"}); !errors.Is(err, live.ErrInvalid) {
		t.Errorf("a rule without conditions: %v", err)
	}
}

func TestHostSummarizesTraffic(t *testing.T) {
	t.Parallel()
	h := startService(t, t.TempDir(), live.Options{})
	h.sendFlows(generateBaselineFlows(0, 3))
	host := must(h.Host(t.Context(), netip.MustParseAddr("10.0.1.1")))
	if !host.Internal || len(host.Hours) != 3 || host.Hours[1].Flows != 100 || host.ClientCount != 10 ||
		host.ServerCount != 0 || host.Clients[0].Port != 443 {
		t.Errorf("%+v", host)
	}
	if _, err := h.Host(t.Context(), netip.MustParseAddr("10.9.9.9")); !errors.Is(err, store.ErrNotFound) {
		t.Error(err)
	}
	if traffic := must(h.ListTraffic(t.Context(), timeAtHour(0), timeAtHour(3), time.Hour)); len(traffic) != 3 || traffic[2].Flows != 100 {
		t.Errorf("%+v", traffic)
	}
}

func TestRetentionAndDiskLimitDeleteData(t *testing.T) {
	t.Parallel()
	const maxDisk = 100_000
	h := startService(t, t.TempDir(), live.Options{Settings: live.Settings{FixedModel: true, MaxDiskBytes: maxDisk}})
	h.sendFlows(generatePortScan(1, "10.0.0.66", 1, 300), generatePortScan(1, "10.0.0.67", 1000, 300),
		generateBaselineFlows(0, 30), generateBaselineFlows(24*7, 24*7+5))
	scans := h.findIncidents(finding.PortScan)
	must(h.Triage(t.Context(), scans[0].ID, store.HistoryEntry{Action: store.ActionConfirm}))
	must(h.Triage(t.Context(), scans[1].ID, store.HistoryEntry{Action: store.ActionClose}))
	must(h.Triage(t.Context(), scans[0].ID, store.HistoryEntry{Action: store.ActionClose}))
	h.waitUntil("the store is within MaxDiskBytes", func() bool {
		var size int64
		for _, hour := range must(h.ListHours(t.Context())) {
			size += hour.RecordBytes + hour.DigestBytes
		}
		return size <= maxDisk
	})
	h.sendFlows(generatePortScan(24*7+1, "10.0.0.68", 1, 300))
	if flows := h.Health().Flows; flows != 4400 {
		t.Errorf("%d flows", flows)
	}
	h.clockOffset.Store(int64(live.DefaultRetention + time.Hour))
	h.waitUntil("the older unconfirmed incidents are deleted", func() bool {
		return !slices.ContainsFunc(h.findIncidents(finding.PortScan),
			func(in store.Incident) bool { return in.Verdict == "" && in.LastSeen.Before(timeAtHour(2)) })
	})
	if keptIncidents := h.findIncidents(finding.PortScan); len(keptIncidents) != 2 || keptIncidents[0].Status != store.StatusOpen || keptIncidents[1].ID != scans[0].ID {
		t.Errorf("expected the untriaged and the confirmed incident: %+v", keptIncidents)
	}
}
