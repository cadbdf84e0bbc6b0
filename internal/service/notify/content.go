package notify

import (
	"fmt"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/output/report"
)

const (
	maxListedAddressCount = 5
	linkLabel             = "Open in flowsieve"
)

// content describes an event for people. Its strings have no control characters, but are
// otherwise untrusted.
type content struct {
	title, summary string
	facts          []fact
	// footer identifies the event's subject. It may be empty.
	footer string
}

type fact struct{ name, value string }

func buildContent(event *Event) content {
	if event.Sequence != nil {
		return buildSequenceContent(event)
	}
	result := content{title: textfmt.EscapeNonPrintable(formatTitle(event)), summary: textfmt.EscapeNonPrintable(event.Summary)}
	if event.Incident == nil {
		return result
	}
	view := report.View{Incident: event.Incident}
	result.footer = strings.TrimSpace("Incident " + view.ID + " " + view.Technique)
	result.addFact("From", formatAddresses(view, view.Sources, view.SourceCount))
	result.addFact("To", formatAddresses(view, view.Targets, view.TargetCount))
	result.addFact("Account", strings.Join(event.Accounts, ", "))
	result.addFact("Domains", view.DomainList())
	result.addFact("Service", view.Service())
	result.addFact("When", textfmt.FormatTimeRange(view.FirstSeen, view.LastSeen))
	result.addFact("Volume", view.Volume())
	if len(view.Evidence) > 0 {
		evidence := view.Evidence[0]
		observedText := finding.FormatQuantity(evidence.Observed, evidence.Unit)
		baseline := finding.FormatQuantity(evidence.Baseline, evidence.Unit)
		result.addFact("Evidence", fmt.Sprintf("%s: %s, baseline %s", evidence.Feature, observedText, baseline))
	}
	return result
}

func (c *content) addFact(name, value string) {
	if value != "" {
		c.facts = append(c.facts, fact{name, textfmt.EscapeNonPrintable(value)})
	}
}

func formatTitle(event *Event) string {
	switch event.Type {
	case InputSilent:
		return "An input is silent"
	case SensorSilent:
		return "A sensor is silent"
	case Test:
		return "Test notification"
	}
	if event.Incident == nil {
		return string(event.Type)
	}
	state := map[EventType]string{
		IncidentOpened: "New", IncidentWorsened: "Worse", IncidentDowngraded: "Downgraded", IncidentEnded: "Traffic ended",
		IncidentResumed: "Traffic resumed", IncidentClosed: "Closed", IncidentReopened: "Reopened", IncidentWithdrawn: "Withdrawn",
	}[event.Type]
	return fmt.Sprintf("%s, %s severity: %s", state, event.Incident.Severity, report.View{Incident: event.Incident}.Title())
}

func formatAddresses(view report.View, listed []string, totalCount int) string {
	var labels []string
	for _, address := range listed[:min(len(listed), maxListedAddressCount)] {
		if identity := view.HostAttributes(address); len(identity) > 0 {
			address += " (" + identity[0] + ")"
		}
		labels = append(labels, address)
	}
	return textfmt.JoinTruncated(labels, max(totalCount, len(listed)))
}

// truncateBytes shortens text to at most limit bytes of valid UTF-8.
func truncateBytes(text string, limit int) string {
	const ellipsis = "..."
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
