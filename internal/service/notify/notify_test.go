package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

var testTime = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

func newOpenedEvent(number int, severity finding.Severity) Event {
	return NewIncidentEvent(IncidentOpened, &incident.Incident{
		ID: fmt.Sprintf("%032x", number), Kind: "brute-force", Severity: severity, Summary: "203.0.113.9 tried SSH 1,840 times.",
		FirstSeen: testTime.Add(-time.Hour), LastSeen: testTime.Add(-time.Minute), Sources: []string{"203.0.113.9"}, SourceCount: 1,
		Targets: []string{"10.0.1.20"}, TargetCount: 1, Ports: []uint16{22}, Protocol: "tcp", Flows: 1840, Technique: "T1110",
		Evidence: []finding.Evidence{{Feature: "connections per minute", Observed: 63, Baseline: 0.2}},
	}, testTime)
}

// memoryOutbox is an in-memory Outbox that also captures the notifier's log.
type memoryOutbox struct {
	sync.Mutex
	entries  map[string][]store.OutboxEntry
	sequence int64
	diskFull atomic.Bool
	log      bytes.Buffer
}

func (m *memoryOutbox) Pending(_ context.Context, destination string, limit int) ([]store.OutboxEntry, int, error) {
	m.Lock()
	defer m.Unlock()
	entries := m.entries[destination]
	return slices.Clone(entries[:min(limit, len(entries))]), len(entries), nil
}

func (m *memoryOutbox) Delivered(_ context.Context, destination string, lastSequence int64) error {
	m.Lock()
	defer m.Unlock()
	if m.diskFull.Load() {
		return errors.New("the disk is full")
	}
	m.entries[destination] = slices.DeleteFunc(
		m.entries[destination],
		func(entry store.OutboxEntry) bool { return entry.Sequence <= lastSequence },
	)
	return nil
}

func (m *memoryOutbox) Write(data []byte) (int, error) {
	m.Lock()
	defer m.Unlock()
	return m.log.Write(data)
}

type fixture struct {
	*Notifier
	*memoryOutbox
	t *testing.T
}

func newFixture(t *testing.T, destinations ...Destination) *fixture {
	t.Helper()
	outbox := &memoryOutbox{entries: make(map[string][]store.OutboxEntry)}
	notifier, err := New(
		Settings{Destinations: destinations},
		Options{Version: "1.2.3", Log: slog.New(slog.NewTextHandler(outbox, nil))},
	)
	if err != nil {
		t.Fatal(err)
	}
	for _, worker := range notifier.workers {
		worker.initialBackoff = time.Millisecond
	}
	return &fixture{notifier, outbox, t}
}

func (f *fixture) startNotifier() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { f.Run(ctx, f.memoryOutbox) })
	stop = func() {
		cancel()
		group.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) enqueueEvents(events ...Event) (ids []string) {
	f.Lock()
	defer f.Unlock()
	for _, event := range events {
		ids = append(ids, event.ID)
		encodedBytes, err := json.Marshal(event)
		if err != nil {
			f.t.Fatal(err)
		}
		for _, name := range f.SelectDestinations(&event) {
			f.sequence++
			f.entries[name] = append(f.entries[name], store.OutboxEntry{Sequence: f.sequence, Event: encodedBytes})
		}
	}
	f.Wake()
	return ids
}

// waitForHealth polls until the destination's health satisfies condition.
func (f *fixture) waitForHealth(destination int, condition func(Health) bool) {
	f.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(f.Health()[destination]); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("timed out with health %+v", f.Health()[destination])
		}
	}
}

func hasDelivered(count uint64) func(Health) bool {
	return func(health Health) bool {
		return health.Delivered == count && health.Pending == 0 && health.Error == ""
	}
}

func hasFailed(failureCount uint64) func(Health) bool {
	return func(health Health) bool { return health.Failures >= failureCount }
}

func startServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func parseEventIDs(t *testing.T, lines []byte) (ids []string) {
	t.Helper()
	for line := range bytes.Lines(lines) {
		var event Event
		if err := json.Unmarshal(line, &event); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		ids = append(ids, event.ID)
	}
	return ids
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestFailingWebhookRetainsEventsWithoutBlockingOthers(t *testing.T) {
	var isAvailable atomic.Bool
	var mu sync.Mutex
	var bodies []byte
	url := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if !isAvailable.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		if r.Header.Get("Authorization") != "Bearer hunter2" || !bytes.Contains(body, []byte(r.Header.Get("Idempotency-Key"))) {
			t.Errorf("the headers are %v", r.Header)
		}
		mu.Lock()
		defer mu.Unlock()
		bodies = append(append(bodies, body...), '\n')
	})
	t.Setenv("HOOK_TOKEN", "hunter2\n")
	path := filepath.Join(t.TempDir(), "events")
	env := newFixture(
		t,
		Destination{URL: Secret(url), Headers: map[string]Secret{"authorization": "Bearer ${env:HOOK_TOKEN}"}},
		Destination{File: path},
	)
	stop := env.startNotifier()
	expected := env.enqueueEvents(
		newOpenedEvent(1, finding.High),
		newOpenedEvent(2, finding.Medium),
		NewSilenceEvent(InputSilent, "logs", testTime, testTime),
	)
	env.waitForHealth(1, hasDelivered(3))
	env.waitForHealth(0, func(health Health) bool {
		return health.Failures >= 3 && health.Pending == 3 && strings.Contains(health.Error, "502") && !health.FailingSince.IsZero()
	})
	stop()
	isAvailable.Store(true)
	stop = env.startNotifier()
	env.waitForHealth(0, hasDelivered(3))
	stop()
	if actual, fileIDs := parseEventIDs(
		t,
		bodies,
	), parseEventIDs(
		t,
		readFile(t, path),
	); !slices.Equal(actual, expected) ||
		!slices.Equal(fileIDs, expected) {
		t.Errorf("webhook received %q and file contains %q, expected %q", actual, fileIDs, expected)
	}
	if log := env.log.String(); strings.Count(log, "level=WARN") != 1 {
		t.Errorf("one outage was logged as:\n%s", log)
	}
}

func TestSecretsAreRedacted(t *testing.T) {
	var redirectFollowed atomic.Bool
	redirectURL := startServer(t, func(http.ResponseWriter, *http.Request) { redirectFollowed.Store(true) })
	for name, handler := range map[string]http.HandlerFunc{
		"echo": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, fmt.Sprint(r.URL, r.Header), http.StatusBadRequest)
		},
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, redirectURL+r.RequestURI, http.StatusTemporaryRedirect)
		},
		"hang up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"not HTTP": func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, "%s\r\n", r.RequestURI+r.Header.Get("X-Key"))
			conn.Close()
		},
	} {
		address := strings.Replace(startServer(t, handler), "//", "//user:s3cret1@", 1) + "/hooks/s3cret2?key=s3cret3"
		destination := Destination{URL: Secret(address), Headers: map[string]Secret{"X-Key": "s3cret4"}}
		env := newFixture(t, destination)
		stop := env.startNotifier()
		env.enqueueEvents(newOpenedEvent(1, finding.High))
		env.waitForHealth(0, hasFailed(1))
		stop()
		slog.New(slog.NewJSONHandler(env.memoryOutbox, nil)).Info("settings", "destination", destination)
		encodedBytes, err := yaml.Marshal(destination)
		if output := fmt.Sprintf(
			"%+v %+v %#v %s %s",
			env.Health(),
			destination,
			destination,
			encodedBytes,
			&env.log,
		); err != nil ||
			strings.Contains(output, "s3cret") {
			t.Errorf("%s: %v: %s", name, err, output)
		}
	}
	if redirectFollowed.Load() {
		t.Error("a redirect was followed")
	}
}

// failingSender always fails, and records the time of each attempt.
type failingSender struct {
	retryAfter   time.Duration
	attemptTimes []time.Time
}

func (s *failingSender) batchSize() int { return 1 }

func (s *failingSender) send(context.Context, []message) error {
	s.attemptTimes = append(s.attemptTimes, time.Now())
	return &responseError{text: "busy", retryAfter: s.retryAfter}
}

func TestRetriesUseBackoffAndRetryAfter(t *testing.T) {
	for _, retryAfterHeader := range []string{"", "600", "99999999"} {
		synctest.Test(t, func(t *testing.T) {
			env := newFixture(t, Destination{URL: "http://127.0.0.1/never-used"})
			receiver := &failingSender{retryAfter: parseRetryAfter(retryAfterHeader)}
			env.workers[0].sender = receiver
			env.workers[0].initialBackoff = initialBackoff
			stop := env.startNotifier()
			for i := range 200 {
				env.enqueueEvents(newOpenedEvent(i, finding.High))
				time.Sleep(time.Minute)
			}
			stop()
			if env.Health()[0].Pending != 200 || len(receiver.attemptTimes) < 3 {
				t.Fatalf("after %d attempts the health is %+v", len(receiver.attemptTimes), env.Health()[0])
			}
			for i, backoff := 1, initialBackoff; i < len(receiver.attemptTimes); i, backoff = i+1, min(2*backoff, maxBackoff) {
				requestedDelay := min(receiver.retryAfter, maxRetryAfter)
				if interval := receiver.attemptTimes[i].Sub(
					receiver.attemptTimes[i-1],
				); interval < max(requestedDelay, backoff/2) ||
					interval > max(requestedDelay, backoff) {
					t.Fatalf("Retry-After %q: delay %d was %s", retryAfterHeader, i, interval)
				}
			}
		})
	}
}

func TestOutboxWriteFailureCausesNoDuplicates(t *testing.T) {
	path := filepath.Join(t.TempDir(), "events")
	env := newFixture(t, Destination{File: path})
	env.diskFull.Store(true)
	env.startNotifier()
	expected := env.enqueueEvents(newOpenedEvent(1, finding.High))
	env.waitForHealth(0, hasFailed(4))
	env.diskFull.Store(false)
	env.waitForHealth(0, hasDelivered(1))
	if actual := parseEventIDs(t, readFile(t, path)); !slices.Equal(actual, expected) {
		t.Errorf("the file contains %q, expected %q", actual, expected)
	}
}

func TestFileSenderHandlesRotationAndTruncation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "events")
	env := newFixture(t, Destination{File: path})
	if err := errors.Join(os.Remove(path), os.WriteFile(path, []byte(`{"id":"cut`), 0o600)); err != nil {
		t.Fatal(err)
	}
	env.startNotifier()
	expected := env.enqueueEvents(newOpenedEvent(1, finding.High))
	env.waitForHealth(0, hasDelivered(1))
	if _, rest, _ := bytes.Cut(readFile(t, path), []byte("\n")); !slices.Equal(parseEventIDs(t, rest), expected) {
		t.Errorf("the file contains %q", readFile(t, path))
	}
}

func TestFullDiskIsReportedWithoutDataLoss(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip(err)
	}
	env := newFixture(t, Destination{File: "/dev/full"})
	env.startNotifier()
	env.enqueueEvents(newOpenedEvent(1, finding.High))
	env.waitForHealth(0, func(health Health) bool { return health.Pending == 1 && strings.Contains(health.Error, "no space") })
}

func TestMinSeverityAndDestinationNames(t *testing.T) {
	env := newFixture(t,
		Destination{URL: "https://hooks.slack.com/services/a"},
		Destination{URL: "https://hooks.slack.com/services/b", MinSeverity: finding.Critical},
		Destination{URL: "https://siem.example/in", Name: "siem", MinSeverity: finding.Low, Format: "OCSF"})
	allNames := []string{"hooks.slack.com", "hooks.slack.com (2)", "siem"}
	for severity, expected := range map[finding.Severity][]string{finding.Low: {"siem"}, finding.Medium: {allNames[0], "siem"}, finding.Critical: allNames} {
		if actual := env.SelectDestinations(new(newOpenedEvent(1, severity))); !slices.Equal(actual, expected) {
			t.Errorf("a %s incident goes to %q, expected %q", severity, actual, expected)
		}
	}
	if actual := env.SelectDestinations(
		new(NewSilenceEvent(SensorSilent, "edge", time.Time{}, testTime)),
	); !slices.Equal(
		actual,
		allNames,
	) {
		t.Errorf("silence goes to %q", actual)
	}
	if statuses := env.Health(); statuses[0].Format != "slack" || statuses[2].Format != "ocsf" {
		t.Errorf("health: %+v", statuses)
	}
}

func TestInvalidSettingsErrorsOmitSecrets(t *testing.T) {
	const url = "https://siem.example/s3cret"
	for expected, destination := range map[string]Destination{
		"exactly one of":              {},
		"one of url, file and syslog": {URL: url, File: "x"},
		"unknown format":              {URL: url, Format: "xml"},
		"https://HOST":                {URL: "siem.example/s3cret\x7f"},
		"not set":                     {URL: "${env:FLOWSIEVE_NO_SUCH_VARIABLE}/s3cret"},
		"no-such-file":                {URL: "${file:no-such-file}"},
		"line break":                  {URL: url, Headers: map[string]Secret{"X-Key": "s3cret\r\nX-Other: 1"}},
		"header name":                 {URL: url, Headers: map[string]Secret{"Bearer s3cret": "x"}},
		"no-such-directory":           {File: filepath.Join(t.TempDir(), "no-such-directory", "x")},
	} {
		_, err := New(Settings{Destinations: []Destination{destination}}, Options{})
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("the error is %v, expected it to contain %q", err, expected)
		}
	}
}

func TestRejectedEventIsDroppedOnlyAfterLaterSuccess(t *testing.T) {
	events := []Event{
		newOpenedEvent(1, finding.High),
		newOpenedEvent(2, finding.High),
		newOpenedEvent(3, finding.High),
		newOpenedEvent(4, finding.High),
	}
	var isAccepting atomic.Bool
	env := newFixture(t, Destination{URL: Secret(startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if id := r.Header.Get("Idempotency-Key"); !isAccepting.Load() || id == events[0].ID || id == events[1].ID {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))})
	env.startNotifier()
	env.enqueueEvents(events...)
	env.waitForHealth(0, hasFailed(maxConsecutiveRejections+1))
	if health := env.Health()[0]; health.Pending != 4 || health.Refused != 0 {
		t.Fatalf("while the receiver rejects every event: %+v", health)
	}
	isAccepting.Store(true)
	env.waitForHealth(0, hasDelivered(2))
	if health := env.Health()[0]; health.Refused != 2 {
		t.Errorf("after the receiver recovered: %+v", health)
	}
}
