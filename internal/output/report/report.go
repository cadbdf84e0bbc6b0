// Package report writes scan results as text, HTML, JSON, OCSF or Suricata EVE.
//
// Names, labels and paths are untrusted input, so every writer escapes markup and terminal
// control characters in them.
package report

import (
	"bufio"
	"encoding/json"
	"io"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const productName = "flowsieve"

// Options configures all writers. The zero value is valid.
type Options struct {
	// Width is the column at which text wraps. 0 disables wrapping.
	Width int
	// UseColor enables ANSI colors in text output.
	UseColor bool
	// ShowAll disables truncation in text output.
	ShowAll bool

	// Version is the flowsieve version.
	Version string
	// Home is the set of internal networks, which determines the OCSF direction.
	Home flow.HomeNetworks
	// Now is the fallback event time for an incident without timestamps.
	Now time.Time
}

// Format is a named output format.
type Format struct {
	Name  string
	Write func(io.Writer, *incident.Result, Options) error
}

func (f Format) String() string { return f.Name }

// ListFormats returns all formats. The first is the default.
func ListFormats() []Format {
	return []Format{
		{"text", writeText},
		{"json", newJSONLinesWriter(normalizeIncident)},
		{"ocsf", newJSONLinesWriter(toOCSFFinding)},
		{"eve", newJSONLinesWriter(toEVEEvent)},
	}
}

// ListFormatNames returns the names of all formats.
func ListFormatNames() []string { return configfile.FormatChoices(ListFormats()) }

// LookupFormat returns the format called name, ignoring case.
func LookupFormat(name string) (Format, error) {
	return configfile.ParseChoice(name, "a format for incidents", ListFormats())
}

// newJSONLinesWriter returns a function that writes one line of JSON for each incident, after
// applying convert.
func newJSONLinesWriter[T any](convert func(*incident.Incident, Options) T) func(io.Writer, *incident.Result, Options) error {
	return func(w io.Writer, result *incident.Result, options Options) error {
		buffer := bufio.NewWriter(w)
		encoder := json.NewEncoder(buffer)
		encoder.SetEscapeHTML(false)
		for i := range result.Incidents {
			if err := encoder.Encode(convert(&result.Incidents[i], options)); err != nil {
				return err
			}
		}
		return buffer.Flush()
	}
}

// normalizeIncident returns a copy of inc that meets the JSON contract: times are in UTC, and
// Evidence is not nil.
func normalizeIncident(inc *incident.Incident, _ Options) incident.Incident {
	normalizedIncident := *inc
	normalizedIncident.FirstSeen = inc.FirstSeen.UTC()
	normalizedIncident.LastSeen = inc.LastSeen.UTC()
	if normalizedIncident.Evidence == nil {
		normalizedIncident.Evidence = []finding.Evidence{}
	}
	return normalizedIncident
}

// getLinks returns the links of inc. If it has none, as after decoding from JSON, getLinks
// returns one link from its top source to its top target.
func getLinks(inc *incident.Incident) []incident.Link {
	if len(inc.Links) == 0 && len(inc.Sources) > 0 && len(inc.Targets) > 0 {
		return []incident.Link{{Source: inc.Sources[0], Target: inc.Targets[0]}}
	}
	return inc.Links
}

// getTopHostPair returns the endpoints of the first link of inc, or empty strings if it has no
// addresses.
func getTopHostPair(inc *incident.Incident) (source, target string) {
	if links := getLinks(inc); len(links) > 0 {
		return links[0].Source, links[0].Target
	}
	return "", ""
}

// findHost returns the metadata of address in inc, or a Host with only Address set.
func findHost(inc *incident.Incident, address string) incident.Host {
	for _, host := range inc.Hosts {
		if host.Address == address {
			return host
		}
	}
	return incident.Host{Address: address}
}

// getEventTime returns inc.LastSeen, or options.Now if that is zero, in UTC.
func getEventTime(inc *incident.Incident, options Options) time.Time {
	if inc.LastSeen.IsZero() {
		return options.Now.UTC()
	}
	return inc.LastSeen.UTC()
}
