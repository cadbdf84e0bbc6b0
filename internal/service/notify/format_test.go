package notify

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/flowsieve/flowsieve/internal/finding"
)

func encodeAndDecode[T any](t *testing.T, format string, event Event) (decoded T) {
	t.Helper()
	body, err := encoders[format](&event, Options{Version: "1.2.3"})
	if err == nil {
		err = json.Unmarshal(body, &decoded)
	}
	if err != nil || bytes.Contains(body, []byte("\n")) {
		t.Fatalf("%v: %s", err, body)
	}
	return decoded
}

func TestOCSFActivityMatchesEventType(t *testing.T) {
	type ocsf struct {
		Class    int   `json:"class_uid"`
		Type     int   `json:"type_uid"`
		Status   int   `json:"status_id"`
		Severity int   `json:"severity_id"`
		Time     int64 `json:"time"`
		Metadata struct{ UID, Version string }
		Info     struct{ UID string } `json:"finding_info"`
	}
	subject := newOpenedEvent(1, finding.High).Incident
	for _, testCase := range []struct {
		event               Event
		class, kind, status int
	}{
		{NewIncidentEvent(IncidentOpened, subject, testTime), 2004, 200401, 1},
		{NewIncidentEvent(IncidentWorsened, subject, testTime), 2004, 200402, 1},
		{NewIncidentEvent(IncidentClosed, subject, testTime), 2004, 200403, 4},
		{NewIncidentEvent(IncidentEnded, subject, testTime), 2004, 200402, 1},
		{NewIncidentEvent(IncidentWithdrawn, subject, testTime), 2004, 200403, 99},
		{NewSilenceEvent(InputSilent, "logs", testTime, testTime), 0, 99, 0},
	} {
		actual := encodeAndDecode[ocsf](t, "ocsf", testCase.event)
		if actual.Class != testCase.class || actual.Type != testCase.kind || actual.Status != testCase.status || actual.Severity < 3 || actual.Time != testTime.UnixMilli() ||
			actual.Metadata.UID != testCase.event.ID ||
			actual.Metadata.Version == "" ||
			testCase.class != 0 && actual.Info.UID != subject.ID {
			t.Errorf("%s is %+v", testCase.event.Type, actual)
		}
	}
}

func TestSlackEscapesUserText(t *testing.T) {
	untrustedText := "<!channel> <https://example.com|click> @here *bold*\n" + strings.Repeat("é", 5000)
	event := newOpenedEvent(1, finding.High)
	event.Summary = untrustedText
	event.Incident.Class = untrustedText
	event.Incident.Sources[0] = untrustedText
	for _, event := range []Event{event, NewSilenceEvent(InputSilent, untrustedText, testTime, testTime)} {
		message := encodeAndDecode[slackMessage](t, "slack", event)
		if message.Markup || strings.ContainsAny(message.Text, "<>\n") || strings.Contains(message.Text, "@here") {
			t.Errorf("the text is %.200q", message.Text)
		}
		for _, block := range message.Blocks {
			texts := slices.Concat(block.Fields, block.Elements)
			limit := 2000
			if len(texts) == 0 {
				texts = []slackText{block.Text}
				limit = map[string]int{"header": 150, "section": 3000}[block.Type]
			}
			for _, text := range texts {
				if length := utf8.RuneCountInString(text.Text); text.Type != "plain_text" || length == 0 || length > limit {
					t.Errorf("a %s has %s of %d characters", block.Type, text.Type, length)
				}
			}
		}
	}
}

func TestSlackMessageContent(t *testing.T) {
	message := encodeAndDecode[slackMessage](t, "slack", newOpenedEvent(1, finding.High))
	if expected := "New, high severity: Brute force. 203.0.113.9 tried SSH 1,840 times."; message.Text != expected {
		t.Errorf("the text is %q, expected %q", message.Text, expected)
	}
	if fields := message.Blocks[2].Fields; fields[2].Text != "Service\ntcp port 22" ||
		fields[5].Text != "Evidence\nconnections per minute: 63, baseline 0.2" {
		t.Errorf("the fields are %+v", fields)
	}
}

func TestEventIDsAreUnique(t *testing.T) {
	first := newOpenedEvent(1, finding.High)
	if reopenedEvent := NewIncidentEvent(IncidentOpened, first.Incident, testTime.AddDate(0, 0, 1)); reopenedEvent.ID == first.ID {
		t.Error("an incident that is reopened unchanged has a duplicate event ID")
	}
	if NewIncidentEvent(IncidentClosed, first.Incident, testTime).ID == first.ID || newOpenedEvent(2, finding.High).ID == first.ID {
		t.Error("different events share an id")
	}
}
