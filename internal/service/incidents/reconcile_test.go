package incidents

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// TestLifecycle runs scripts on one incident. A step is a detection pass with a severity or with
// no incident ("none"), the inactivity timeout ("end"), a later last flow ("advance"), or an analyst's action.
func TestLifecycle(t *testing.T) {
	for script, expected := range map[string]string{
		"critical end high":             "open critical: opened ended",
		"critical acknowledge high":     "acknowledged critical: opened",
		"critical high critical":        "open critical: opened downgraded worsened",
		"medium low end":                "open low: opened downgraded ended",
		"low end":                       "closed low:",
		"low end reopen low end":        "open low:",
		"low acknowledge end":           "acknowledged low:",
		"high end advance high":         "open high: opened ended resumed",
		"high close advance high":       "open high: opened closed opened",
		"high benign advance high":      "closed high benign: opened closed",
		"high none":                     "closed high: opened withdrawn",
		"high none medium":              "open medium: opened withdrawn opened",
		"high acknowledge none":         "acknowledged high: opened",
		"high close high end":           "closed high: opened closed",
		"high benign critical":          "open critical benign: opened closed opened",
		"high benign reopen":            "open high benign: opened closed reopened",
		"high confirm confirm none end": "acknowledged high confirmed: opened ended",
	} {
		if actual := runScript(t, strings.Fields(script)); actual != expected {
			t.Errorf("%s: %q, expected %q", script, actual, expected)
		}
	}
}

// runScript returns the incident's final status, severity and verdict, and the notified events.
func runScript(t *testing.T, steps []string) string {
	ctx := t.Context()
	database := must(store.Open(ctx, t.TempDir()))
	defer database.Close()
	destination := notify.Destination{Name: "file", File: filepath.Join(t.TempDir(), "events")}
	start := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	manager := NewManager(Options{
		Reader: database.Reader, Update: database.Update, Names: new(flow.Names), Rules: new(atomic.Pointer[suppress.Rules]),
		Notifier:   must(notify.New(notify.Settings{Destinations: []notify.Destination{destination}}, notify.Options{})),
		CloseAfter: time.Hour, Now: func() time.Time { return start },
		OnVerdictChange: func(context.Context, *store.Tx) error { return nil },
	})
	const id = "1"
	lastSeen := start
	for _, step := range steps {
		detectedIncident := incident.Incident{ID: id, Kind: finding.Sweep, FirstSeen: start, LastSeen: lastSeen, Flows: 1}
		detection := Detection{From: start, To: lastSeen, IsLookback: true, LatestEventTime: lastSeen}
		if detectedIncident.Severity.UnmarshalText([]byte(step)) == nil {
			detection.Incidents = []pipeline.DetectedIncident{{Incident: detectedIncident}}
		}
		switch {
		case step == "advance":
			lastSeen = lastSeen.Add(time.Minute)
		case step == "end":
			must(0, manager.EndInactive(ctx, start.AddDate(0, 0, 1)))
		case step == "none" || detection.Incidents != nil:
			must(0, database.Update(ctx, func(tx *store.Tx) error { return manager.Reconcile(ctx, tx, &detection) }))
		default:
			must(manager.Triage(ctx, id, store.HistoryEntry{Action: store.Action(step)}))
		}
	}
	storedIncident := must(database.GetIncident(ctx, id))
	state := strings.TrimSpace(string(storedIncident.Status) + " " + storedIncident.Severity.String() + " " + string(storedIncident.Verdict))
	words := []string{state + ":"}
	entries, _, err := database.Pending(ctx, destination.Name, len(steps))
	for _, entry := range must(entries, err) {
		var event notify.Event
		must(0, json.Unmarshal(entry.Event, &event))
		words = append(words, strings.TrimPrefix(string(event.Type), "incident."))
	}
	return strings.Join(words, " ")
}
