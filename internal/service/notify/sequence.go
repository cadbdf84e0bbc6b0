package notify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Event types that chat and pager destinations receive instead of the events of a sequence's incidents.
const (
	SequenceOpened     EventType = "sequence.opened"
	SequenceUpdated    EventType = "sequence.updated"
	SequenceDowngraded EventType = "sequence.downgraded"
	SequenceClosed     EventType = "sequence.closed"
)

// groupingFormats are read by people. Programs receive every incident.
var groupingFormats = []string{slackFormat, teamsFormat, pagerDutyFormat}

func (w *deliveryWorker) groupsSequences() bool { return slices.Contains(groupingFormats, w.format) }

// NewSequenceEvent returns the event for a change of subject, which a change of trigger caused.
func NewSequenceEvent(eventType EventType, subject *store.Sequence, trigger *incident.Incident, eventTime time.Time) Event {
	event := NewIncidentEvent(eventType, trigger, eventTime)
	event.ID = computeEventID(eventType, subject.ID, fmt.Sprint(subject.Severity, len(subject.Steps)), eventTime)
	event.Summary = subject.Summary
	event.Status = subject.Status
	event.Sequence = &subject.Sequence
	return event
}

func buildSequenceContent(event *Event) content {
	subject := event.Sequence
	state := map[EventType]string{
		SequenceOpened: "New", SequenceUpdated: "Updated", SequenceDowngraded: "Downgraded", SequenceClosed: "Closed",
	}[event.Type]
	result := content{
		title:   textfmt.EscapeNonPrintable(fmt.Sprintf("%s sequence, %s severity: %s", state, subject.Severity, subject.Title)),
		summary: textfmt.EscapeNonPrintable(event.Summary),
		footer:  "Sequence " + subject.ID,
	}
	result.addFact("Account", strings.Join(event.Accounts, ", "))
	result.addFact("When", textfmt.FormatTimeRange(subject.FirstSeen, subject.LastSeen))
	result.addFact("Latest step", subject.Steps[len(subject.Steps)-1].Clause())
	return result
}

// GroupsSequences reports whether the destination called name receives one alert for each sequence.
func (n *Notifier) GroupsSequences(name string) bool {
	return slices.ContainsFunc(n.workers, func(worker *deliveryWorker) bool { return worker.name == name && worker.groupsSequences() })
}

// SelectSequenceDestinations returns the names of the destinations for a sequence of the given severity.
func (n *Notifier) SelectSequenceDestinations(severity finding.Severity) (names []string) {
	for _, worker := range n.workers {
		if worker.groupsSequences() && severity >= worker.minSeverity {
			names = append(names, worker.name)
		}
	}
	return names
}
