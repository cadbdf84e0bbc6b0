package notify

import (
	"encoding/json"

	"github.com/flowsieve/flowsieve/internal/output/report"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	jsonFormat      = "json"
	ocsfFormat      = "ocsf"
	slackFormat     = "slack"
	teamsFormat     = "teams"
	pagerDutyFormat = "pagerduty"
	templateFormat  = "template"
	textFormat      = "text"
)

// An encoder returns an event as one line, without a trailing newline.
type encoder func(*Event, Options) ([]byte, error)

// encoders lists the formats that have no settings.
var encoders = map[string]encoder{
	jsonFormat: encodeJSON, ocsfFormat: encodeOCSF, slackFormat: encodeSlack, teamsFormat: encodeTeams, textFormat: encodeText,
}

func encodeJSON(event *Event, _ Options) ([]byte, error) { return json.Marshal(event) }

func encodeOCSF(event *Event, options Options) ([]byte, error) {
	reportOptions := report.Options{Version: options.Version, Now: event.Time}
	if options.GetHome != nil {
		reportOptions.Home = options.GetHome()
	}
	if event.Incident == nil {
		return report.MarshalOCSFNotice(string(event.Type), event.Summary, event.ID, reportOptions)
	}
	change := report.Change{Activity: report.Update, Status: report.StatusNew, Detail: string(event.Activity), URL: event.URL}
	if event.Status == store.StatusAcknowledged {
		change.Status = report.StatusInProgress
	}
	switch event.Type {
	case IncidentOpened:
		change.Activity = report.Create
		change.IsAlert = true
	case IncidentWorsened, IncidentResumed:
		change.IsAlert = true
	case IncidentClosed:
		change.Activity = report.Close
		change.Status = report.StatusResolved
	case IncidentWithdrawn:
		change.Activity = report.Close
		change.Status = report.StatusWithdrawn
	}
	return report.MarshalOCSFChange(event.Incident, change, event.ID, reportOptions)
}
