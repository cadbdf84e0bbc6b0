// Package message renders the summary sentences of behavior findings from the
// templates that detectors declare.
//
// A template has these functions, in which every number is a float64:
//
//	host ENDPOINT           web-1 (10.0.3.2)
//	hosts ENDPOINT COUNT    10.0.3.2 and 4 other hosts
//	service SERVICE         SSH (22/tcp)
//	services SERVICES       SSH (22/tcp) and port 4444/tcp
//	number VALUE            1,200
//	count VALUE NOUN        1,200 ports
//	bytes VALUE             1.4 MB
//	duration SECONDS        12 min
//	outcomes OUTCOMES       the firewall rejected all attempts
//
// These functions quote a total of the incident, which [Restate] updates. Their result must be
// printed directly:
//
//	elapsed WORD SPAN       " in 12 min" for "in", and "" without timestamps
//	flows VALUE NOUN        1,200 attempts
//	totalBytes VALUE        1.4 MB
//	ports VALUE             1,200 ports
//	sourceCount VALUE NOUN  1,200 sources; targetCount is alike
//	otherSources COUNT      " and 4 other hosts" for 5, and "" for 1; otherTargets is alike
package message

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"text/template"

	"github.com/dustin/go-humanize/english"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Renderer executes message templates. It is not safe for concurrent use.
type Renderer struct {
	formatHost func(behavior.Endpoint) string
	// templates caches the parsed templates by their text.
	templates map[string]*template.Template
	// sentence and quotes are the output of the running template.
	sentence strings.Builder
	quotes   []finding.Quote
}

// NewRenderer returns a renderer that names hosts with formatHost.
func NewRenderer(formatHost func(behavior.Endpoint) string) *Renderer {
	return &Renderer{formatHost: formatHost, templates: make(map[string]*template.Template)}
}

// Render executes the template text on details, and returns the sentence and the totals that it quotes.
func (r *Renderer) Render(text string, details any) (string, []finding.Quote, error) {
	parsedTemplate, err := r.parseTemplate(text)
	if err != nil {
		return "", nil, err
	}
	r.sentence.Reset()
	r.quotes = nil
	err = parsedTemplate.Execute(&r.sentence, details)
	return r.sentence.String(), r.quotes, err
}

func (r *Renderer) parseTemplate(text string) (*template.Template, error) {
	if cachedTemplate := r.templates[text]; cachedTemplate != nil {
		return cachedTemplate, nil
	}
	parsedTemplate, err := template.New("message").Funcs(template.FuncMap{
		"host":     r.formatHost,
		"hosts":    r.formatHosts,
		"service":  formatService,
		"services": formatServices,
		"number":   FormatNumber,
		"count":    FormatCount,
		"bytes":    formatBytes,
		"duration": formatDuration,
		"outcomes": formatOutcomes,
	}).Funcs(r.listQuoteFunctions()).Parse(text)
	r.templates[text] = parsedTemplate
	return parsedTemplate, err
}

func (r *Renderer) formatHosts(first behavior.Endpoint, hostCount float64) string {
	return r.formatHost(first) + formatOtherHosts(hostCount)
}

func formatOtherHosts(hostCount float64) string {
	if hostCount < 2 {
		return ""
	}
	return " and " + FormatCount(hostCount-1, "other host")
}

// FormatNumber rounds value to an integer and adds thousands separators.
func FormatNumber(value float64) string { return finding.FormatQuantity(math.Round(value), "") }

// FormatCount appends a noun to a number, in the plural unless the number is 1.
func FormatCount(value float64, noun string) string {
	if math.Round(value) != 1 {
		noun = english.PluralWord(2, noun, "")
	}
	return FormatNumber(value) + " " + noun
}

func formatBytes(byteCount float64) string { return finding.FormatQuantity(byteCount, table.Bytes) }

func formatDuration(seconds float64) string {
	return finding.FormatQuantity(textfmt.RoundSignificant(seconds, 2), table.Seconds)
}

func formatService(service summary.Service) string {
	port := fmt.Sprintf("%d/%s", service.Port, service.Proto)
	protocolName := behavior.LookupProtocolName(service.Port)
	switch {
	case service.Port == 0:
		return service.Proto.String()
	case service.UnmatchedReply:
		return "replies from port " + port
	case protocolName != "":
		return protocolName + " (" + port + ")"
	}
	return "port " + port
}

// formatServices lists the first distinct services, and counts the others.
func formatServices(services []summary.Service) string {
	const maxItemCount = 3
	var names []string
	for _, service := range services {
		name := formatService(service)
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > maxItemCount {
		names = append(names[:maxItemCount-1], FormatCount(float64(len(names)-maxItemCount+1), "more port"))
	}
	return english.WordSeries(names, "and")
}

func formatOutcomes(outcomes behavior.Outcomes) string {
	answered := outcomes.Opened - outcomes.Failed
	switch {
	case outcomes.Rejected == outcomes.Opened:
		return "the firewall rejected all attempts"
	case outcomes.Refused == outcomes.Opened:
		return "all attempts passed the firewall and were refused"
	case answered == 0 && outcomes.Refused > 0 && outcomes.Rejected == 0:
		return "a reset refused " + FormatCount(outcomes.Refused, "attempt") + ", and the rest got no reply"
	case answered == 0 && outcomes.Rejected > 0:
		return FormatCount(outcomes.Opened-outcomes.Rejected, "attempt") + " passed the firewall, and none was answered"
	case answered == 0:
		return "none was answered"
	case outcomes.Failed == 0:
		return "all were answered"
	case math.Round(answered) == 1:
		return "1 was answered"
	}
	return FormatNumber(answered) + " were answered"
}
