package cli_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/flowsieve/flowsieve/internal/cli"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func addTestUser(t *testing.T, dataDir, name, role string) (token string) {
	t.Helper()
	var stdout, stderr strings.Builder
	if status := cli.Main([]string{"user", "add", name, "--role", role, "--data", dataDir}, nil, &stdout, &stderr); status != 0 {
		t.Fatalf("user add exited with %d: %s", status, &stderr)
	}
	return strings.TrimSpace(stdout.String())
}

func startServeWithIncident(t *testing.T, dataDir string) (process *testProcess, incidentID string) {
	logDir := t.TempDir()
	writeLogChunk(t, logDir, 0, string(generateProbeLog("10.0.0.6", func(i int) (string, int) { return "10.0.9.9", 1 + i })))
	process = startServe(t, dataDir, "--watch", logDir)
	process.waitForRecords(400)
	return process, process.fetchIncidents()[0].ID
}

func TestUsersAreAuditedAndRevokedWhileServeRuns(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	addTestUser(t, dataDir, "reader", "viewer")
	process, incidentID := startServeWithIncident(t, dataDir)
	token := addTestUser(t, dataDir, "Responder", "analyst")
	sendRequest := func(requestLine, body, headerName, headerValue string, expectedStatus int) *http.Response {
		t.Helper()
		method, path, _ := strings.Cut(requestLine, " ")
		request, _ := http.NewRequestWithContext(t.Context(), method, process.waitForURL()+path, strings.NewReader(body))
		request.Header.Set(headerName, headerValue)
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil || response.StatusCode != expectedStatus {
			t.Fatalf("%s %s: response %v, error %v; expected status %d", requestLine, body, response, err, expectedStatus)
		}
		t.Cleanup(func() { _ = response.Body.Close() })
		return response
	}
	session := sendRequest("POST /login", "token="+token, "Content-Type", "application/x-www-form-urlencoded", 303).Cookies()[0]
	cookie := session.Name + "=" + session.Value
	triage := "POST /api/v1/incidents/" + incidentID + "/triage"
	sendRequest(triage, `{"action":"assign","assignee":"reader"}`, "Cookie", cookie, 400)
	sendRequest(triage, `{"action":"comment"}`, "Cookie", cookie, 400)
	sendRequest(triage, `{"action":"assign","assignee":"responder"}`, "Cookie", cookie, 200)
	sendRequest(triage, `{"action":"comment","note":"checking"}`, "Cookie", cookie, 200)
	sendRequest("POST /api/v1/suppressions", `{"reason":"scanner","conditions":{"port":["9999"]}}`, "Cookie", cookie, 201)
	sendRequest("DELETE /api/v1/suppressions/1", "", "Authorization", "Bearer "+serveToken, 204)
	for assignee, expectedTotal := range map[string]int{"responder": 1, "-": 0} {
		var page store.Page
		process.callAPI(http.MethodGet, "/api/v1/incidents?status=open&assignee="+assignee, "", &page)
		if page.Total != expectedTotal {
			t.Errorf("assignee=%s: %d incidents, expected %d", assignee, page.Total, expectedTotal)
		}
	}
	for _, name := range []string{store.FileName, store.FileName + "-wal"} {
		if content, err := os.ReadFile(filepath.Join(dataDir, name)); err != nil || bytes.Contains(content, []byte(token)) {
			t.Errorf("%s contains the token, or cannot be read: %v", name, err)
		}
	}

	events := sendRequest("GET /api/v1/events", "", "Cookie", cookie, 200)
	mustRunCommand(t, "user", "revoke", "responder", "--data", dataDir)
	sendRequest("GET /api/v1/me", "", "Authorization", "Bearer "+token, 401)
	addTestUser(t, dataDir, "responder", "admin")
	sendRequest("GET /api/v1/me", "", "Cookie", cookie, 401)
	if _, err := io.ReadAll(events.Body); err != nil {
		t.Errorf("the event stream did not end normally: %v", err)
	}
	if listed := strings.Fields(mustRunCommand(t, "user", "list", "--data", dataDir)); len(listed) != 9 || listed[7] != "admin" {
		t.Errorf("user list printed %q", listed)
	}

	var actual []string
	for path := "/api/v1/audit?limit=3"; path != ""; {
		var page struct {
			Entries []store.AuditEntry
			Next    string
		}
		process.callAPI(http.MethodGet, path, "", &page)
		for _, entry := range page.Entries {
			origin, _, _ := strings.Cut(entry.User, ":")
			actual = append(actual, origin+" "+entry.Action)
			if entry.Action == "suppression.remove" && !bytes.Contains(entry.Details, []byte(`{"port":["9999"]}`)) {
				t.Errorf("details %s lack the removed conditions", entry.Details)
			}
		}
		path = page.Next
	}
	expected := []string{
		"cli user.add", "cli user.revoke", "builtin suppression.remove", "responder suppression.add",
		"responder incident.comment", "responder incident.assign", "cli user.add", "cli user.add",
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("audit log %q, expected %q", actual, expected)
	}
}

func TestAssignAndCommentInBrowser(t *testing.T) {
	tab := openBrowser(t)
	dataDir := t.TempDir()
	process, incidentID := startServeWithIncident(t, dataDir)
	signIn := func(name, role string) {
		tab.runActions(chromedp.Navigate(process.waitForURL() + "/incidents/" + incidentID))
		tab.waitUntil(`document.activeElement.name === "token"`)
		tab.typeKeys(addTestUser(t, dataDir, name, role) + kb.Enter)
		tab.waitForText("#user", name+" · "+role)
	}
	signIn("responder", "analyst")
	tab.clickElement("#triage [name=note]")
	tab.typeKeys("<b>checking</b>")
	tab.clickElement("[value=comment]")
	tab.waitForText(".history", "<b>checking</b>")
	tab.waitUntil(`document.querySelector("[name=assignee]").value = "responder"`)
	tab.clickElement("[value=assign]")
	tab.waitForText(".history", "Assigned to responder")

	mustRunCommand(t, "user", "revoke", "responder", "--data", dataDir)
	signIn("reader", "viewer")
	tab.waitForText(".history", "responder · ")
	tab.waitUntil(`![...document.querySelectorAll("#triage button")].some((button) => button.checkVisibility())`)
}
