package notify

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	markupText  = "[a](https://example.com) \"}, {{DATE(x)}} \\ é\n<13>1 "
	incidentURL = "https://ids.example.com/incidents/00000000000000000000000000000001"
)

// deliverEvent sends destination an event that has text in every field that a log controls.
func deliverEvent(t *testing.T, destination Destination, eventType EventType, text string) {
	t.Helper()
	event := newOpenedEvent(1, finding.High)
	event.Type = eventType
	event.Summary = text
	event.Incident.Class = text
	event.Incident.Domains = []string{text}
	event.Incident.Evidence[0].Feature = text
	event.Incident.Hosts = []incident.Host{
		{Address: "203.0.113.9", Name: text}, {Address: "10.0.1.20", Name: text, Asset: flow.Asset{Account: "123456789012"}},
	}
	options := Options{GetConsoleURL: func() string { return "https://ids.example.com" }}
	notifier, err := New(Settings{Destinations: []Destination{destination}}, options)
	if err == nil {
		err = notifier.workers[0].deliverEntries(t.Context(), []queuedEvent{{Event: event}})
	}
	if err != nil {
		t.Fatal(err)
	}
}

// captureWebhook returns the body that a loopback receiver gets from [deliverEvent].
func captureWebhook[T any](t *testing.T, destination Destination, eventType EventType, text string) (decoded T, body string) {
	t.Helper()
	bodies := make(chan []byte, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		receivedBytes, _ := io.ReadAll(r.Body)
		bodies <- receivedBytes
		w.WriteHeader(http.StatusAccepted)
	}))
	defer receiver.Close()
	destination.URL = Secret(receiver.URL)
	deliverEvent(t, destination, eventType, text)
	receivedBytes := <-bodies
	if err := json.Unmarshal(receivedBytes, &decoded); err != nil {
		t.Fatalf("%v: %s", err, receivedBytes)
	}
	return decoded, string(receivedBytes)
}

func TestFormatsHaveConsoleLinkAndAccount(t *testing.T) {
	for _, destination := range []Destination{{Format: "json"}, {Format: "ocsf"}, {Format: "slack"}, {Format: "teams"}, {RoutingKey: "key"}} {
		_, body := captureWebhook[any](t, destination, IncidentOpened, "text")
		if !strings.Contains(body, incidentURL) || !strings.Contains(body, "123456789012") {
			t.Errorf("format %q lacks the link or the account: %s", destination.Format, body)
		}
	}
}

func TestPagerDutyTriggersAndResolvesOneAlert(t *testing.T) {
	type request struct {
		RoutingKey string `json:"routing_key"`
		Action     string `json:"event_action"`
		DedupKey   string `json:"dedup_key"`
		Payload    struct{ Summary, Source, Severity string }
	}
	destination := Destination{RoutingKey: "key"}
	trigger, body := captureWebhook[request](t, destination, IncidentOpened, strings.Repeat(markupText, 100))
	if trigger.RoutingKey != "key" || trigger.Action != "trigger" || trigger.DedupKey == "" || trigger.Payload.Severity != "error" ||
		trigger.Payload.Source != "203.0.113.9" || trigger.Payload.Summary == "" || len(trigger.Payload.Summary) > 1024 {
		t.Errorf("invalid trigger: %s", body)
	}
	for _, eventType := range []EventType{IncidentClosed, IncidentWithdrawn} {
		if resolve, body := captureWebhook[request](t, destination, eventType, ""); resolve.Action != "resolve" || resolve.DedupKey != trigger.DedupKey {
			t.Errorf("%s does not resolve the alert: %s", eventType, body)
		}
	}
	destination.URL = "http://127.0.0.1:1"
	endedEvent := NewIncidentEvent(IncidentEnded, newOpenedEvent(1, finding.High).Incident, testTime)
	if names := newFixture(t, destination).SelectDestinations(&endedEvent); names != nil {
		t.Errorf("%s goes to %v, expected no pager", endedEvent.Type, names)
	}
}

func TestTeamsCardHasOnlyPlainTextWithinSizeLimit(t *testing.T) {
	for _, text := range []string{markupText, strings.Repeat("<", 50_000)} {
		message, body := captureWebhook[teamsMessage](t, Destination{Format: "teams"}, IncidentOpened, text)
		card := message.Attachments[0].Content
		if len(body) > 28_000 || strings.Contains(body, "{{") || card.Type != "AdaptiveCard" || len(card.Body) != 11 {
			t.Errorf("invalid card of %d bytes and %d blocks: %.500s", len(body), len(card.Body), body)
		}
		if strings.Contains(body, `"TextBlock"`) || strings.Contains(body, `"FactSet"`) {
			t.Errorf("the card has an element that renders Markdown: %.500s", body)
		}
	}
}

func writeTemplate(t *testing.T, source string) string {
	path := filepath.Join(t.TempDir(), "body.tmpl")
	if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTemplateEscapesValues(t *testing.T) {
	path := writeTemplate(t, `{"plain": "{{.Summary}}", "formatted": "{{printf "%s" .Summary}}", "encoded": {{json .Summary}},
		"event": {{.JSON}}, "accounts": {{json .Accounts}}, "link": "{{if eq .Severity "high"}}{{.URL}} {{.Sources}}{{end}}"}`)
	actual, body := captureWebhook[struct {
		Plain, Formatted, Encoded, Link string
		Accounts                        []string
		Event                           Event
	}](t, Destination{Template: path}, IncidentOpened, markupText)
	if actual.Plain != markupText || actual.Formatted != markupText || actual.Encoded != markupText || actual.Event.Summary != markupText ||
		actual.Link != incidentURL+" 203.0.113.9" || len(actual.Accounts) != 1 {
		t.Errorf("unexpected body %s", body)
	}
}

func TestInvalidDestinationsFailAtStartup(t *testing.T) {
	const loopbackURL = "http://127.0.0.1:1"
	for expected, destination := range map[string]Destination{
		"does not produce JSON":      {URL: loopbackURL, Template: writeTemplate(t, `{"text": {{.Summary}}}`)},
		"can't evaluate field":       {URL: loopbackURL, Template: writeTemplate(t, `"{{.Sumary}}"`)},
		"index out of range":         {URL: loopbackURL, Template: writeTemplate(t, `"{{index .Sources 0}}"`)},
		"requires routing_key":       {URL: loopbackURL, Format: "pagerduty"},
		"requires template":          {URL: loopbackURL, Format: "template"},
		"format pagerduty and a url": {File: filepath.Join(t.TempDir(), "events"), RoutingKey: "key"},
		"use tcp or tls":             {Syslog: "udp://127.0.0.1:1", Format: "json"},
		"is not of the form":         {Syslog: "127.0.0.1:1"},
	} {
		if _, err := New(Settings{Destinations: []Destination{destination}}, Options{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error %v, expected %q", err, expected)
		}
	}
}

// syslogPattern is the grammar of RFC 5424, section 6, for local0.err without structured data.
var syslogPattern = regexp.MustCompile(`^<131>1 2026-01-05T12:00:00\.000000Z [!-~]{1,255} flowsieve - incident\.opened - \x{feff}([^\n]+)$`)

func TestSyslogOverUDP(t *testing.T) {
	receiver, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer receiver.Close()
	deliverEvent(t, Destination{Syslog: "udp://" + receiver.LocalAddr().String()}, IncidentOpened, strings.Repeat(markupText, 100))
	datagram := make([]byte, 1<<16)
	length, _, err := receiver.ReadFrom(datagram)
	line := string(datagram[:length])
	if err != nil || length > 2048 || !syslogPattern.MatchString(line) || !strings.Contains(line, `url="`+incidentURL) ||
		!strings.Contains(line, `account="123456789012"`) {
		t.Errorf("error %v, datagram of %d bytes: %s", err, length, line)
	}
}

func TestSyslogOverTCP(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	streams := make(chan []byte, 1)
	go func() {
		if connection, err := listener.Accept(); err == nil {
			defer connection.Close()
			receivedBytes, _ := io.ReadAll(connection)
			streams <- receivedBytes
		}
	}()
	deliverEvent(t, Destination{Syslog: "tcp://" + listener.Addr().String(), Format: "json"}, IncidentOpened, markupText)
	length, line, _ := strings.Cut(string(<-streams), " ")
	match := syslogPattern.FindStringSubmatch(line)
	var event Event
	if length != fmt.Sprint(len(line)) || match == nil || json.Unmarshal([]byte(match[1]), &event) != nil || event.Summary != markupText {
		t.Errorf("invalid frame %s %s", length, line)
	}
}

func TestSyslogRejectsUntrustedCertificate(t *testing.T) {
	receiver := httptest.NewTLSServer(nil)
	defer receiver.Close()
	results := newFixture(t, Destination{Syslog: "tls://" + receiver.Listener.Addr().String()}).SendTestEvent(t.Context())
	if err := results[0].Err; err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("error %v, expected a certificate error", err)
	}
}
