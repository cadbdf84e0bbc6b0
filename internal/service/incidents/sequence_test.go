package incidents

import (
	"context"
	"encoding/json"
	"fmt"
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

// TestSequenceAlerts runs scripts. A step is a detection pass, in which commas separate the
// groups of linked incidents and each letter is an incident, a triage action with its
// incident, "hold" or "restart".
func TestSequenceAlerts(t *testing.T) {
	for script, expected := range map[string]string{
		"abc abc":                     "sequence.opened:a3",
		"b bc abc":                    "incident.opened:b sequence.opened:b2 sequence.updated:b3",
		"ab close:a close:b":          "sequence.opened:a2 sequence.closed:a2",
		"ab,c":                        "incident.opened:c sequence.opened:a2",
		"ab b c":                      "sequence.opened:a2 sequence.downgraded:a1 incident.opened:c sequence.closed:a1",
		"a,b ab close:b close:a":      "incident.opened:a incident.opened:b sequence.opened:a2 incident.closed:b sequence.closed:a2",
		"a,b ab":                      "incident.opened:a incident.opened:b sequence.opened:a2",
		"ab,cd abcd":                  "sequence.opened:a2 sequence.opened:c2 sequence.updated:a4 sequence.closed:c1",
		"ab restart ab restart abc":   "sequence.opened:a2 sequence.updated:a3",
		"ab,cd hold abcd restart":     "sequence.opened:a2 sequence.opened:c2 sequence.updated:a4 sequence.closed:c1",
		"ab close:a close:b close:a":  "sequence.opened:a2 sequence.closed:a2",
		"ab close:a close:b reopen:b": "sequence.opened:a2 sequence.closed:a2 sequence.opened:a2",
		"abc benign:c":                "sequence.opened:a3 sequence.downgraded:a2",
		// The medium incident m is below the destination's threshold, but it keeps the sequence open.
		"abm close:a close:b close:m": "sequence.opened:a3 sequence.closed:a3",
		"ab abm":                      "sequence.opened:a2 sequence.updated:a3",
	} {
		if actual := runSequenceScript(t, strings.Fields(script)); actual != expected {
			t.Errorf("%s: %q, expected %q", script, actual, expected)
		}
	}
}

// runSequenceScript returns the events of a chat destination, each with its ID and step count.
func runSequenceScript(t *testing.T, steps []string) string {
	ctx := t.Context()
	database := must(store.Open(ctx, t.TempDir()))
	defer database.Close()
	destinations := []notify.Destination{
		{Name: "chat", Format: "slack", MinSeverity: finding.High, File: filepath.Join(t.TempDir(), "chat")},
		{Name: "log", File: filepath.Join(t.TempDir(), "log")},
	}
	start := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	options := Options{
		Reader: database.Reader, Update: database.Update, Names: new(flow.Names), Rules: new(atomic.Pointer[suppress.Rules]),
		Notifier: must(notify.New(notify.Settings{Destinations: destinations}, notify.Options{})),
		Now:      func() time.Time { return start }, CloseAfter: time.Hour,
		OnVerdictChange: func(context.Context, *store.Tx) error { return nil },
	}
	manager := NewManager(options)
	for _, step := range steps {
		action, id, isTriage := strings.Cut(step, ":")
		switch {
		case isTriage:
			must(manager.Triage(ctx, id, store.HistoryEntry{Action: store.Action(action)}))
			continue
		case step == "hold":
			must(0, manager.HoldNotifications(ctx))
			continue
		case step == "restart":
			manager = NewManager(options)
			must(0, manager.ReleaseNotifications(ctx))
			continue
		}
		detection := Detection{From: start, To: start.Add(time.Hour), IsLookback: true}
		for group := range strings.SplitSeq(step, ",") {
			for _, letter := range group {
				seenTime := start.Add(time.Duration(letter-'a') * time.Minute)
				detectedIncident := incident.Incident{ID: string(letter), Kind: finding.Sweep, Severity: finding.High, FirstSeen: seenTime, LastSeen: seenTime}
				if letter == 'm' {
					detectedIncident.Severity = finding.Medium
				}
				if len(group) > 1 {
					detectedIncident.Sequence = group[:1]
				}
				detection.Incidents = append(detection.Incidents, pipeline.DetectedIncident{Incident: detectedIncident})
			}
		}
		must(0, database.Update(ctx, func(tx *store.Tx) error { return manager.Reconcile(ctx, tx, &detection) }))
	}
	listEvents := func(destination string) (words []string) {
		entries, _, err := database.Pending(ctx, destination, 100)
		for _, entry := range must(entries, err) {
			var event notify.Event
			must(0, json.Unmarshal(entry.Event, &event))
			subject := event.Incident.ID
			if event.Sequence != nil {
				subject = fmt.Sprint(event.Sequence.ID, len(event.Sequence.Steps))
			}
			words = append(words, string(event.Type)+":"+subject)
		}
		return words
	}
	loggedText := strings.Join(listEvents("log"), " ")
	if strings.Contains(loggedText, "sequence.") || !strings.Contains(loggedText, "incident.opened:a") || !strings.Contains(loggedText, "incident.opened:b") {
		t.Errorf("%v: the JSON destination received %q, expected the events of each incident", steps, loggedText)
	}
	return strings.Join(listEvents("chat"), " ")
}
