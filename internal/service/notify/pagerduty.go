package notify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/finding"
)

const (
	// pagerDutyMinInterval paces a backlog. PagerDuty throttles at a variable rate, with status 429.
	pagerDutyMinInterval = time.Second / 2
	// pagerDutyTextBytes is the maximum length of a summary. It also bounds the other fields.
	pagerDutyTextBytes = 1024
)

// pagerDutyEvent is a request of the Events API v2.
type pagerDutyEvent struct {
	RoutingKey string           `json:"routing_key"`
	Action     string           `json:"event_action"`
	DedupKey   string           `json:"dedup_key"`
	Payload    pagerDutyPayload `json:"payload,omitzero"`
	Links      []pagerDutyLink  `json:"links,omitempty"`
}

type pagerDutyPayload struct {
	Summary   string            `json:"summary"`
	Source    string            `json:"source"`
	Severity  string            `json:"severity"`
	Timestamp time.Time         `json:"timestamp"`
	Group     string            `json:"group,omitempty"`
	Class     string            `json:"class"`
	Details   map[string]string `json:"custom_details,omitempty"`
}

type pagerDutyLink struct {
	Href string `json:"href"`
	Text string `json:"text"`
}

var pagerDutySeverities = map[finding.Severity]string{
	finding.Low: "info", finding.Medium: "warning", finding.High: "error", finding.Critical: "critical",
}

// isPagerEvent excludes improvements, whose trigger would page again if the alert was resolved in PagerDuty.
func isPagerEvent(eventType EventType) bool {
	return eventType != IncidentEnded && eventType != IncidentDowngraded && eventType != SequenceDowngraded
}

// alertKey is the same for all events of one subject.
func (e *Event) alertKey() string {
	if e.Sequence != nil {
		return e.Sequence.ID
	}
	if e.Incident != nil {
		return e.Incident.ID
	}
	return fmt.Sprintf("%s-%x", e.Type, xxh3.HashString(e.Name))
}

func newPagerDutyEncoder(routingKey string) encoder {
	return func(event *Event, _ Options) ([]byte, error) {
		request := pagerDutyEvent{RoutingKey: routingKey, Action: "resolve", DedupKey: "flowsieve-" + event.alertKey()}
		if event.Type == IncidentClosed || event.Type == IncidentWithdrawn || event.Type == SequenceClosed {
			return json.Marshal(request)
		}
		request.Action = "trigger"
		request.Payload = buildPagerDutyPayload(event)
		if event.URL != "" {
			request.Links = []pagerDutyLink{{event.URL, linkLabel}}
		}
		return json.Marshal(request)
	}
}

func buildPagerDutyPayload(event *Event) pagerDutyPayload {
	description := buildContent(event)
	payload := pagerDutyPayload{
		Summary:   truncateBytes(description.title+". "+description.summary, pagerDutyTextBytes),
		Source:    truncateBytes(cmp.Or(event.Name, "flowsieve"), pagerDutyTextBytes),
		Severity:  pagerDutySeverities[event.severity()],
		Timestamp: event.Time,
		Group:     truncateBytes(strings.Join(event.Accounts, ", "), pagerDutyTextBytes),
		Class:     string(event.Type),
		Details:   make(map[string]string),
	}
	if event.Incident != nil {
		payload.Class = string(event.Incident.Kind)
		if len(event.Incident.Sources) > 0 {
			payload.Source = truncateBytes(event.Incident.Sources[0], pagerDutyTextBytes)
		}
	}
	for _, item := range description.facts {
		payload.Details[item.name] = truncateBytes(item.value, pagerDutyTextBytes)
	}
	return payload
}
