package incidents_test

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/incidents"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func TestHeldNotificationsDescribeOnlyTheFinalResult(t *testing.T) {
	ctx := t.Context()
	st, storeErr := store.Open(ctx, t.TempDir())
	settings := notify.Settings{MinSeverity: finding.Low, Destinations: []notify.Destination{{File: filepath.Join(t.TempDir(), "events")}}}
	notifier, notifierErr := notify.New(settings, notify.Options{})
	if err := errors.Join(storeErr, notifierErr); err != nil {
		t.Fatal(err)
	}
	defer st.Close()
	options := incidents.Options{Reader: st.Reader, Update: st.Update, Names: new(flow.Names), Notifier: notifier, Now: time.Now}
	options.Rules = new(atomic.Pointer[suppress.Rules])
	start := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	newIncident := func(kind finding.Kind, severity finding.Severity) pipeline.DetectedIncident {
		return pipeline.DetectedIncident{Incident: incident.Incident{ID: string(kind), Kind: kind, Severity: severity, FirstSeen: start, LastSeen: start}}
	}
	manager := incidents.NewManager(options)
	reconcile := func(detectedIncidents ...pipeline.DetectedIncident) error {
		detection := incidents.Detection{Incidents: detectedIncidents, From: start, To: start, IsLookback: true}
		return st.Update(ctx, func(tx *store.Tx) error { return manager.Reconcile(ctx, tx, &detection) })
	}
	err := errors.Join(
		manager.HoldNotifications(ctx),
		reconcile(newIncident(finding.PortScan, finding.Medium), newIncident(finding.Exfiltration, finding.High)),
		reconcile(newIncident(finding.PortScan, finding.High)),
		// A new manager represents the start after an interrupted run.
		incidents.NewManager(options).ReleaseNotifications(ctx),
	)
	if err != nil {
		t.Fatal(err)
	}
	pendingEntries, count, err := st.Pending(ctx, notifier.Health()[0].Name, 1)
	if count != 1 || err != nil {
		t.Fatalf("%d events and error %v, expected 1 event", count, err)
	}
	var event notify.Event
	err = json.Unmarshal(pendingEntries[0].Event, &event)
	if err != nil || event.Type != notify.IncidentOpened || event.Incident.Kind != finding.PortScan || event.Incident.Severity != finding.High {
		t.Errorf("event %s and error %v, expected the opening of a high port scan", pendingEntries[0].Event, err)
	}
}
