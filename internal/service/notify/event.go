// Package notify delivers events to webhooks, syslog servers and files.
//
// The producer of an [Event] calls [Notifier.SelectDestinations] and stores one copy per
// destination in an [Outbox], in the transaction that records the change. [Notifier.Run] then
// delivers each destination's events in order and at least once.
package notify

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// EventType identifies the kind of an event.
type EventType string

// Event types.
const (
	IncidentOpened     EventType = "incident.opened"
	IncidentWorsened   EventType = "incident.worsened"
	IncidentDowngraded EventType = "incident.downgraded"
	IncidentEnded      EventType = "incident.ended"
	IncidentResumed    EventType = "incident.resumed"
	IncidentClosed     EventType = "incident.closed"
	IncidentReopened   EventType = "incident.reopened"
	IncidentWithdrawn  EventType = "incident.withdrawn"

	InputSilent  EventType = "input.silent"
	SensorSilent EventType = "sensor.silent"

	Test EventType = "test"
)

// Event is a notification. Its JSON encoding is both the outbox format and the payload of json
// destinations.
type Event struct {
	// ID is the same in every delivery attempt, so that receivers can deduplicate.
	ID   string    `json:"id"`
	Type EventType `json:"type"`
	Time time.Time `json:"time"`
	// Summary is one sentence.
	Summary string `json:"summary"`

	Incident *incident.Incident `json:"incident,omitempty"`
	// Sequence is set in the events of a sequence. Incident is then the step that changed last.
	Sequence *sequence.Sequence `json:"sequence,omitempty"`
	// Status and Activity are those of the incident after the change.
	Status   store.Status   `json:"status,omitempty"`
	Activity store.Activity `json:"activity,omitempty"`
	// Name identifies the silent input or sensor. LastHeard is when it last sent data, or zero if it
	// never did.
	Name      string    `json:"name,omitempty"`
	LastHeard time.Time `json:"last_heard,omitzero"`

	// URL links to the console, and Accounts lists the cloud accounts of the incident's hosts. Both
	// are set at delivery.
	URL      string   `json:"url,omitempty"`
	Accounts []string `json:"accounts,omitempty"`
}

// withDeliveryFields returns e with its URL and Accounts.
func (e *Event) withDeliveryFields(options Options) Event {
	event := *e
	path := "/inputs"
	if e.Incident != nil {
		path = "/incidents/" + url.PathEscape(e.Incident.ID)
		for _, host := range e.Incident.Hosts {
			if host.Account != "" && !slices.Contains(event.Accounts, host.Account) {
				event.Accounts = append(event.Accounts, host.Account)
			}
		}
	}
	if e.Sequence != nil {
		path = "/sequences/" + url.PathEscape(e.Sequence.ID)
		event.Accounts = e.Sequence.Accounts
	}
	if options.GetConsoleURL != nil {
		event.URL = options.GetConsoleURL() + path
	}
	return event
}

// severity is that of the sequence or the incident, if there is one.
func (e *Event) severity() finding.Severity {
	switch {
	case e.Sequence != nil:
		return e.Sequence.Severity
	case e.Incident != nil:
		return e.Incident.Severity
	case e.Type == Test:
		return finding.Low
	}
	return finding.Medium
}

// queuedEvent is a decoded outbox entry.
type queuedEvent struct {
	// Sequence increases in insertion order.
	Sequence int64
	Event    Event
}

// Outbox stores events until they are delivered. It must be safe for use by one goroutine per
// destination.
type Outbox interface {
	// Pending returns up to limit of the destination's oldest entries, in order, and the total
	// number queued for it.
	Pending(ctx context.Context, destination string, limit int) (entries []store.OutboxEntry, pendingCount int, err error)
	// Delivered removes the destination's entries up to and including lastSequence.
	Delivered(ctx context.Context, destination string, lastSequence int64) error
}

// NewIncidentEvent returns the event for a change of an incident at eventTime. The ID depends on
// eventTime, so reopening an unchanged incident is not a duplicate.
func NewIncidentEvent(eventType EventType, subject *incident.Incident, eventTime time.Time) Event {
	snapshot := *subject
	snapshot.FirstSeen = subject.FirstSeen.UTC()
	snapshot.LastSeen = subject.LastSeen.UTC()
	if snapshot.Evidence == nil {
		snapshot.Evidence = []finding.Evidence{}
	}
	return Event{
		ID:   computeEventID(eventType, subject.ID, subject.Severity.String(), eventTime),
		Type: eventType, Time: eventTime.UTC(), Summary: subject.Summary, Incident: &snapshot,
	}
}

// NewSilenceEvent returns the event for an input or sensor found silent at eventTime. lastHeard
// is zero if it never sent data.
func NewSilenceEvent(eventType EventType, name string, lastHeard, eventTime time.Time) Event {
	subject := "Input"
	if eventType == SensorSilent {
		subject = "Sensor"
	}
	summary := fmt.Sprintf("%s %s has sent nothing since the start.", subject, name)
	silenceStart := eventTime
	if !lastHeard.IsZero() {
		summary = fmt.Sprintf("%s %s has sent nothing since %s.", subject, name, lastHeard.UTC().Format(time.RFC3339))
		silenceStart = lastHeard
	}
	return Event{
		ID:        computeEventID(eventType, name, "", silenceStart),
		Type:      eventType,
		Time:      eventTime.UTC(),
		Summary:   summary,
		Name:      name,
		LastHeard: lastHeard.UTC(),
	}
}

func newTestEvent(eventTime time.Time) Event {
	return Event{
		ID: computeEventID(Test, "", "", eventTime), Type: Test, Time: eventTime.UTC(),
		Summary: "flowsieve can reach this destination. No action is needed.",
	}
}

func computeEventID(eventType EventType, subject, state string, eventTime time.Time) string {
	return fmt.Sprintf(
		"%x",
		xxh3.Hash128(fmt.Appendf(nil, "%s %q %s %d", eventType, subject, state, eventTime.UnixMicro())).Bytes(),
	)
}
