package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const testToken = "a-token-for-the-tests"

var baseTime = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

// fakeService implements Service over a real store. It populates every field, including rare
// error states, and sets all strings to text.
type fakeService struct {
	store.Reader
	database *store.Store
	text     string
	// mutateHealth, if set, modifies the result of Health.
	mutateHealth func(*live.Health)

	mu      sync.Mutex
	changed chan struct{}
	calls   []string
}

func formatIncidentID(number int) string { return fmt.Sprintf("%032x", number) }

func (s *fakeService) newHost() incident.Host {
	text := s.text
	return incident.Host{Address: "10.0.1.20", Name: text, Asset: flow.Asset{
		Account: text, Region: text, VPC: text, Subnet: text, Interface: text, Instance: text, Workload: text,
		Service: text, Role: text, Tags: text,
	}}
}

func (s *fakeService) newIncident(number int) *store.Incident {
	text := s.text
	start := baseTime.Add(-time.Duration(number) * time.Minute)
	source := fmt.Sprintf("2001:db8::%x", 9+number/100)
	return &store.Incident{
		Incident: incident.Incident{
			ID: formatIncidentID(number), Kind: detect.Kinds()[number%len(detect.Kinds())],
			Severity: finding.Low + finding.Severity(number%4), Summary: text,
			FirstSeen: start, LastSeen: start.Add(time.Minute), Flows: 1840, Bytes: new(uint64(6120448)), Protocol: "tcp",
			Sources: []string{source}, SourceCount: 1, Targets: []string{"10.0.1.20"}, TargetCount: 40,
			Ports: []uint16{22}, PortCount: 1,
			Technique: "T1110", Class: text, Command: text, Hosts: []incident.Host{s.newHost()},
			Evidence: []finding.Evidence{{Feature: text, Observed: 63, Baseline: 0.2, Unit: finding.Percent}},
			Links:    []incident.Link{{Source: source, Target: "10.0.1.20", Flows: 1840}},
			Timeline: []incident.Period{{Start: start, Length: time.Minute, Flows: 1840}},
		},
		Status:   []store.Status{store.StatusOpen, store.StatusAcknowledged, store.StatusClosed}[number%3],
		Activity: []store.Activity{store.ActivityOngoing, store.ActivityEnded}[number/4%2],
		Assignee: text, Verdict: store.VerdictConfirmed, Opened: baseTime, Updated: baseTime,
		Tracking: store.TrackingState{Anchor: flow.Host{Addr: flow.AddrFrom(netip.MustParseAddr(source))}},
		History:  []store.HistoryEntry{{Time: baseTime, Action: store.ActionConfirm, Class: text, Note: text, User: text, Automatic: true}},
	}
}

// newFakeService stores incidents 1 to incidentCount at one-minute intervals, with their
// traffic, and a suppressed incident 0.
func newFakeService(t testing.TB, text string, incidentCount int) *fakeService {
	database, err := store.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = database.Close() })
	service := &fakeService{Reader: database.Reader, database: database, text: text, changed: make(chan struct{})}
	err = database.Update(store.WithActor(t.Context(), store.Actor{User: text}), func(tx *store.Tx) error {
		for _, name := range []string{"ours", "kept"} {
			_, _ = tx.AddUser(name, store.RoleViewer) // Update reports a failed write
		}
		_, _ = tx.PutOIDCUser(text, "oidc:"+text, store.RoleAnalyst)
		tx.Audit("incident.comment", formatIncidentID(0), store.HistoryEntry{Note: text})
		rule := store.Suppression{
			Reason: text, Conditions: map[string][]string{"workload": {text}}, Created: baseTime, Expires: baseTime,
		}
		tx.AddSuppression(&rule)
		for number := range incidentCount + 1 {
			inc := service.newIncident(number)
			if number <= 3 {
				entry := &finding.Session{Source: text, Target: text, Protocol: "tcp", Port: 22, Start: baseTime, Summary: text}
				inc.Membership = incident.Membership{Sequence: formatIncidentID(1), ActingHosts: inc.Targets, AccessedHosts: inc.Sources, Entry: entry}
			}
			if number == 0 {
				inc.Suppression = rule.ID
				inc.Withdrawn = true
			}
			tx.PutIncident(inc)
		}
		var hourTraffic []store.Traffic
		for number := range incidentCount + 1 {
			minute := baseTime.Add(-time.Duration(number) * time.Minute)
			hourTraffic = append(hourTraffic, store.Traffic{Start: minute, Flows: 900, Bytes: 5e6, Flagged: 3})
			if minute.Minute() == 0 {
				tx.PutTraffic(minute, hourTraffic)
				hourTraffic = nil
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return service
}

func (s *fakeService) listInputs() []stream.Health {
	text := s.text
	return []stream.Health{{
		Name: text, Kind: stream.KindFiles, Address: text, RecordCount: 7, SkippedCounts: map[string]uint64{text: 2},
		LastRecordTime: baseTime, NewestEventTime: baseTime,
		Error: text, FileErrors: []string{text}, FileErrorCount: 4, Notes: []string{text},
	}}
}

func (s *fakeService) listSensors() []Sensor {
	return []Sensor{
		{Name: "edge-1", Model: "abc", ModelCurrent: true, LastContact: baseTime, RecordsPerSecond: 1250, Lag: 3 * time.Second},
		{Name: "edge-2", Version: s.text, LastContact: baseTime, Stale: true, Error: s.text, Inputs: s.listInputs()},
	}
}

func (s *fakeService) Health() live.Health {
	text := s.text
	health := live.Health{
		Problems: []string{text}, Started: baseTime, Records: 2000, Flows: 900, Newest: baseTime,
		Warnings: []string{text}, StoreError: text, Feeds: s.listInputs(),
		Notifications: []notify.Health{
			{Name: text, Format: "json", Pending: 3, LastDelivery: baseTime, Error: text, FailingSince: baseTime},
		},
	}
	if s.mutateHealth != nil {
		s.mutateHealth(&health)
	}
	return health
}

func (s *fakeService) Baseline(context.Context) (live.Baseline, error) {
	text := s.text
	previousVersion := store.Model{
		Version: 1, Hash: "abc", Method: "auto", Origin: "learned", Created: baseTime, TrainedUntil: baseTime,
		Classes: []string{text}, FPR: 0.001, Notes: []string{text},
	}
	activeVersion := previousVersion
	activeVersion.Version = 2
	activeVersion.Active = true
	return live.Baseline{Versions: []store.Model{activeVersion, previousVersion}, Error: text, Next: baseTime,
		Drift: 0.25, Features: []live.Drift{{Feature: text, Drift: 0.25}}}, nil
}

func (s *fakeService) Host(_ context.Context, address netip.Addr) (*live.Host, error) {
	if address.String() != s.newHost().Address {
		return nil, store.ErrNotFound
	}
	return &live.Host{
		Host: s.newHost(), FirstSeen: baseTime, LastSeen: baseTime, Hours: []store.Traffic{{Start: baseTime, Flows: 5}},
		Clients: []live.Peer{{Address: "2001:db8::9", Port: 22, Protocol: "tcp", Flows: 5}}, ClientCount: 1,
	}, nil
}

func (s *fakeService) Flows(context.Context, string) ([]flow.Flow, *flow.Names, error) {
	names := new(flow.Names)
	return []flow.Flow{{File: names.Files.Add(s.text), Line: 2, Traits: flow.HasAddrs | flow.HasPorts, DstPort: 22}}, names, nil
}

// recordCall records a mutating call, and signals the change.
func (s *fakeService) recordCall(format string, args ...any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, fmt.Sprintf(format, args...))
	close(s.changed)
	s.changed = make(chan struct{})
	return nil
}

func (s *fakeService) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

func (s *fakeService) Triage(ctx context.Context, id string, step store.HistoryEntry) (*store.Incident, error) {
	if step.Action == "" {
		return nil, fmt.Errorf("%w: action is required", live.ErrInvalid)
	}
	_ = s.recordCall("%s as %s: %s", step.Action, step.Class, step.Note)
	return s.GetIncident(ctx, id)
}

func (s *fakeService) Suppress(_ context.Context, rule store.Suppression) (store.Suppression, error) {
	return rule, s.recordCall("suppress %d %v until %s", rule.ID, rule.Conditions, rule.Expires.Format(time.RFC3339))
}

func (s *fakeService) CountSuppressible(context.Context, map[string][]string, int64) (int, error) {
	return 1, nil
}

func (s *fakeService) Unsuppress(_ context.Context, id int64) error {
	return s.recordCall("remove %d", id)
}
func (s *fakeService) Rollback(_ context.Context, version int64) error {
	return s.recordCall("activate %d", version)
}
func (s *fakeService) Retrain(context.Context) error { return s.recordCall("retrain") }

func (s *fakeService) PutOIDCUser(ctx context.Context, identity, name string, role store.Role) (user store.User, err error) {
	err = s.database.Update(ctx, func(tx *store.Tx) error {
		user, err = tx.PutOIDCUser(identity, name, role)
		return err
	})
	return user, err
}

func (s *fakeService) UpdateUsers(ctx context.Context, apply func(*store.Tx) error) error {
	return s.database.Update(ctx, apply)
}

// startServer runs a server on a free loopback port until the test ends.
func startServer(t testing.TB, settings Settings, options Options) *Server {
	t.Helper()
	settings.ListenAddress = "127.0.0.1:0"
	options.Token = testToken
	server, err := New(settings, options)
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- server.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return server
}

func (s *fakeService) startServer(t testing.TB) *Server {
	return startServer(t, Settings{}, Options{Service: s, Sensors: s.listSensors, Version: "1.2.3"})
}

// newRequest builds an authenticated request from a requestLine such as "POST /path BODY".
func newRequest(t testing.TB, server *Server, requestLine string) *http.Request {
	method, rest, _ := strings.Cut(requestLine, " ")
	path, body, _ := strings.Cut(rest, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, server.URL()+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Authorization", "Bearer "+testToken)
	r.Header.Set("Content-Type", "application/json")
	return r
}

type testResponse struct {
	status int
	header http.Header
	body   string
}

func doRequest(t testing.TB, r *http.Request) testResponse {
	t.Helper()
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return testResponse{response.StatusCode, response.Header, string(body)}
}

func sendRequest(t testing.TB, server *Server, requestLine string) testResponse {
	t.Helper()
	return doRequest(t, newRequest(t, server, requestLine))
}
