package server

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func TestPaginationReturnsEachMatchOnceInOrder(t *testing.T) {
	server := newFakeService(t, "text", 40).startServer(t)
	var ids []string
	var severities []finding.Severity
	for next := "/api/v1/incidents?limit=7&severity=high,critical"; next != ""; {
		var page incidentPage
		if err := json.Unmarshal([]byte(sendRequest(t, server, "GET "+next).body), &page); err != nil || page.Total != 20 {
			t.Fatalf("%s: total = %d, expected 20; err = %v", next, page.Total, err)
		}
		for _, inc := range page.Incidents {
			ids = append(ids, inc.ID)
			severities = append(severities, inc.Severity)
		}
		next = page.Next
	}
	slices.Sort(ids)
	expected := slices.Concat(slices.Repeat([]finding.Severity{finding.Critical}, 10),
		slices.Repeat([]finding.Severity{finding.High}, 10))
	if len(slices.Compact(ids)) != 20 || !slices.Equal(severities, expected) {
		t.Errorf("%v\n%v", ids, severities)
	}
	if actual := sendRequest(t, server, "GET /api/v1/incidents?q=nothing").body; actual != `{"incidents":[],"total":0}`+"\n" {
		t.Errorf("unexpected body for an empty result: %s", actual)
	}
}

func TestCursorIsStableWhileIncidentsChange(t *testing.T) {
	const incidentCount = 20
	service := newFakeService(t, "text", incidentCount)
	server := service.startServer(t)
	var ids []string
	for next := "/api/v1/incidents?limit=3&sort=newest"; next != ""; {
		var page incidentPage
		if err := json.Unmarshal([]byte(sendRequest(t, server, "GET "+next).body), &page); err != nil {
			t.Fatal(err)
		}
		for _, inc := range page.Incidents {
			ids = append(ids, inc.ID)
		}
		next = page.Next
		// An incident moves to the start of the list.
		movedIncident := service.newIncident(incidentCount + 1 - len(ids))
		movedIncident.LastSeen = baseTime.AddDate(0, 0, len(ids))
		if err := service.database.Update(t.Context(), func(tx *store.Tx) error { tx.PutIncident(movedIncident); return nil }); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.IsSorted(ids) || len(ids) != incidentCount || len(slices.Compact(ids)) != incidentCount {
		t.Errorf("ids = %v", ids)
	}
}

func TestInvalidRequestsReturnDescriptiveErrors(t *testing.T) {
	server := newFakeService(t, "text", 1).startServer(t)
	triage := "POST /api/v1/incidents/" + formatIncidentID(1) + "/triage "
	for _, testCase := range []struct {
		requestLine string
		status      int
		expected    string
	}{
		{"GET /api/v1/incidents?severity=urgent", 400, "low, medium, high, critical"},
		{"GET /api/v1/incidents/" + formatIncidentID(2), 404, "not found"},
		{"GET /api/v1/incidents?cursor=abc.5", 400, "expired or invalid"},
		{"GET /api/v1/hosts/web-1", 400, "web-1"},
		{"GET /api/v2/incidents", 404, "no route matches"},
		{"PUT /api/v1/suppressions", 405, "GET or POST"},
		{"DELETE /api/v1/suppressions/one", 404, "not found"},
		{`POST /api/v1/suppressions {"expires":"June"}`, 400, "not a date"},
		{triage + `{}`, 400, `"error":"action is required"`},
		{triage + `action=close`, 400, "invalid JSON request body"},
		{triage + `{"action":"close","automatic":true}`, 400, "automatic"},
		{triage + `{"action":"close"}{}`, 400, "unexpected data"},
		{triage + `{"note":"` + strings.Repeat("x", 1<<16) + `"}`, 413, "65536"},
	} {
		actual := sendRequest(t, server, testCase.requestLine)
		if actual.status != testCase.status || !strings.Contains(actual.body, testCase.expected) ||
			!json.Valid([]byte(actual.body)) {
			t.Errorf("%.100s: %d %s", testCase.requestLine, actual.status, actual.body)
		}
	}
}

func TestFlowDownloadEscapesFormulas(t *testing.T) {
	const name = `=HYPERLINK("x"),a.log`
	actual := sendRequest(t, newFakeService(t, name, 1).startServer(t), "GET /api/v1/incidents/"+formatIncidentID(1)+"/flows")
	table, err := csv.NewReader(strings.NewReader(actual.body)).ReadAll()
	if err != nil || len(table) != 2 || !strings.HasPrefix(actual.header.Get("Content-Disposition"), "attachment;") {
		t.Fatalf("%v, %v", actual, err)
	}
	if file := table[1][slices.Index(table[0], "file")]; file != "'"+name {
		t.Errorf("file cell = %s, expected a leading apostrophe", file)
	}
}

func TestHealthzOmitsDetails(t *testing.T) {
	for expected, testCase := range map[string]struct {
		mutateHealth func(*live.Health)
		status       int
	}{
		`{"status":"ok"}`: {func(health *live.Health) { *health = live.Health{} }, 200},
		`{"status":"degraded","troubled":["inputs","notifications"]}`: {
			func(health *live.Health) { health.StoreError = "" }, 200,
		},
		`{"status":"failing","troubled":["store","inputs","notifications"]}`: {nil, 503},
	} {
		r := newRequest(t, startServer(t, Settings{},
			Options{Service: &fakeService{text: "secret", mutateHealth: testCase.mutateHealth}}), "GET /healthz")
		r.Header.Del("Authorization")
		if actual := doRequest(t, r); actual.status != testCase.status || actual.body != expected+"\n" {
			t.Errorf("status %d, body %s; expected body %s", actual.status, actual.body, expected)
		}
	}
}

func TestMetrics(t *testing.T) {
	body := sendRequest(t, newFakeService(t, "a\"b\xff", 12).startServer(t), "GET /metrics").body
	if problems, err := promlint.New(strings.NewReader(body)).Lint(); err != nil || problems != nil {
		t.Errorf("%v, %v", problems, err)
	}
	for _, expected := range []string{
		`flowsieve_incidents{severity="critical",status="open"} 1`,
		`flowsieve_input_records_total{input="a\"b�",kind="files"} 7`,
		`flowsieve_incidents_ongoing{severity="critical",status="open"} 1`,
		`flowsieve_model_drift 0.25`,
		`flowsieve_problems 2`,
		`flowsieve_sensor_info{model="abc",sensor="edge-1",version=""} 1`,
		`flowsieve_sensor_lag_seconds{sensor="edge-1"} 3`,
		`flowsieve_sensor_last_contact_timestamp_seconds{sensor="edge-1"} 1.7676144e+09`,
		`flowsieve_sensor_records_per_second{sensor="edge-1"} 1250`,
		`flowsieve_sensor_silent{sensor="edge-2"} 1`,
	} {
		if !strings.Contains(body, expected+"\n") {
			t.Errorf("metrics do not contain %s", expected)
		}
	}
}

func TestEventStreamReportsChanges(t *testing.T) {
	service := &fakeService{changed: make(chan struct{})}
	server := service.startServer(t)
	response, err := http.DefaultClient.Do(newRequest(t, server, "GET /api/v1/events"))
	if err != nil || response.Header.Get("Content-Type") != "text/event-stream" {
		t.Fatalf("%v, %v", response, err)
	}
	defer response.Body.Close()
	stream := bufio.NewReader(response.Body)
	for range 2 {
		const expected = "event: changed\ndata: {}\n\n"
		actual := make([]byte, len(expected))
		if _, err := io.ReadFull(stream, actual); err != nil || string(actual) != expected {
			t.Fatalf("%q, %v", actual, err)
		}
		sendRequest(t, server, "POST /api/v1/model/retrain")
	}
}
