package notify

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"text/template"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
)

const maxTemplateBytes = 64 << 10

// templateText prints as the inside of a JSON string, so that it cannot end the string around it.
type templateText string

func (t templateText) String() string {
	quotedBytes, _ := json.Marshal(string(t)) // encoding a string cannot fail
	return string(quotedBytes[1 : len(quotedBytes)-1])
}

// templateList prints as its comma-separated elements.
type templateList []templateText

func (l templateList) String() string {
	return strings.Join(configfile.FormatChoices(l), ", ")
}

func newTemplateList(values []string) templateList {
	list := make(templateList, len(values))
	for i, value := range values {
		list[i] = templateText(value)
	}
	return list
}

// templateData is the root value of a user's template. The documentation lists its fields.
type templateData struct {
	ID, Type, Time, Title, Summary, Severity, URL templateText
	IncidentID, Kind, Status                      templateText
	Accounts, Sources, Targets                    templateList
	// JSON is the event in the json format.
	JSON string
}

func newTemplateData(event *Event) (templateData, error) {
	encodedBytes, err := json.Marshal(event)
	data := templateData{
		ID: templateText(event.ID), Type: templateText(event.Type), Time: templateText(event.Time.Format(time.RFC3339)),
		Title: templateText(formatTitle(event)), Summary: templateText(event.Summary), Severity: templateText(event.severity().String()),
		URL: templateText(event.URL), Status: templateText(event.Status), Accounts: newTemplateList(event.Accounts),
		Sources: templateList{}, Targets: templateList{}, JSON: string(encodedBytes),
	}
	if subject := event.Incident; subject != nil {
		data.IncidentID = templateText(subject.ID)
		data.Kind = templateText(subject.Kind)
		data.Sources = newTemplateList(subject.Sources)
		data.Targets = newTemplateList(subject.Targets)
	}
	return data, err
}

func formatJSON(value any) (string, error) {
	encodedBytes, err := json.Marshal(value)
	return string(encodedBytes), err
}

// loadTemplate returns an encoder for the template at path. It renders an event with an
// incident and one without, so that most mistakes are reported at startup.
func loadTemplate(path string) (encoder, error) {
	source, err := configfile.ReadFile(path, maxTemplateBytes)
	if err != nil {
		return nil, err
	}
	parsedTemplate, err := template.New(path).Funcs(template.FuncMap{"json": formatJSON}).Parse(string(source))
	if err != nil {
		return nil, err
	}
	encode := func(event *Event, _ Options) ([]byte, error) { return renderTemplate(parsedTemplate, event) }
	subject := incident.Incident{Severity: finding.High, Summary: "Sample.", Sources: []string{"192.0.2.1"}, Targets: []string{"192.0.2.2"}}
	for _, sample := range []Event{NewIncidentEvent(IncidentOpened, &subject, time.Now()), newTestEvent(time.Now())} {
		if _, err := encode(&sample, Options{}); err != nil {
			return nil, err
		}
	}
	return encode, nil
}

func renderTemplate(parsedTemplate *template.Template, event *Event) ([]byte, error) {
	data, err := newTemplateData(event)
	if err != nil {
		return nil, err
	}
	var renderedBuffer, compactedBuffer bytes.Buffer
	if err := parsedTemplate.Execute(&renderedBuffer, data); err != nil {
		return nil, err
	}
	if err := json.Compact(&compactedBuffer, renderedBuffer.Bytes()); err != nil {
		return nil, fmt.Errorf("template %s does not produce JSON for event %s: %w", parsedTemplate.Name(), event.Type, err)
	}
	return compactedBuffer.Bytes(), nil
}
