package notify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/finding"
)

// Settings configures notification destinations.
type Settings struct {
	// MinSeverity applies to destinations that set none. The default is medium.
	MinSeverity  finding.Severity `yaml:"min_severity,omitempty"`
	Destinations []Destination    `yaml:"destinations,omitempty"`
}

// Destination is a webhook, a syslog server or a file.
type Destination struct {
	// Name is the destination's key in the outbox. It defaults to the file path or the URL's host,
	// so that changing a secret loses no queued events.
	Name string `yaml:"name,omitempty"`
	// Exactly one of URL, File and Syslog is set.
	URL  Secret `yaml:"url,omitempty"`
	File string `yaml:"file,omitempty"`
	// Syslog is udp://HOST:PORT, tcp://HOST:PORT or tls://HOST:PORT.
	Syslog string `yaml:"syslog,omitempty"`
	// RoutingKey is PagerDuty's integration key. Template is the path of a template of the body.
	RoutingKey Secret `yaml:"routing_key,omitempty"`
	Template   string `yaml:"template,omitempty"`
	// Format defaults to the one that the other fields imply, otherwise json.
	Format      string            `yaml:"format,omitempty"`
	MinSeverity finding.Severity  `yaml:"min_severity,omitempty"`
	Headers     map[string]Secret `yaml:"headers,omitempty"`
}

// WithDefaults returns s with zero values replaced by defaults.
func (s Settings) WithDefaults() Settings {
	s.MinSeverity = cmp.Or(s.MinSeverity, finding.Medium)
	return s
}

// Validate checks s without resolving its secrets.
func (s Settings) Validate() error {
	usedNames := make(map[string]bool)
	for i, destination := range s.Destinations {
		err := destination.validate()
		if err == nil && destination.Name != "" && usedNames[destination.Name] {
			err = errors.New("duplicate name")
		}
		usedNames[destination.Name] = true
		if err != nil {
			return destination.wrapError(i, err)
		}
	}
	return nil
}

// selectFormat returns the format that d sets or implies, or "" if it depends on the URL.
func (d Destination) selectFormat() string {
	switch {
	case d.Format != "":
		return strings.ToLower(d.Format)
	case d.RoutingKey != "":
		return pagerDutyFormat
	case d.Template != "":
		return templateFormat
	case d.Syslog != "":
		return textFormat
	}
	return ""
}

func (d Destination) validate() error {
	addresses := slices.DeleteFunc([]string{string(d.URL), d.File, d.Syslog}, func(address string) bool { return address == "" })
	format := d.selectFormat()
	switch {
	case len(addresses) != 1:
		return errors.New("set exactly one of url, file and syslog")
	case d.URL == "" && len(d.Headers) > 0:
		return errors.New("headers require a url")
	case d.RoutingKey != "" && (format != pagerDutyFormat || d.URL == ""):
		return errors.New("routing_key requires format pagerduty and a url")
	case d.Template != "" && format != templateFormat:
		return errors.New("template requires format template")
	case format == pagerDutyFormat && d.RoutingKey == "":
		return errors.New("format pagerduty requires routing_key in the --config file")
	case format == templateFormat && d.Template == "":
		return errors.New("format template requires template in the --config file")
	case format == textFormat && d.URL != "":
		return errors.New("format text requires syslog or file")
	case encoders[format] == nil && !slices.Contains([]string{"", pagerDutyFormat, templateFormat}, format):
		return fmt.Errorf("unknown format %q; use json, ocsf, slack, teams, pagerduty, template or text", d.Format)
	case strings.HasPrefix(strings.ToLower(d.Syslog), "udp:") && format != textFormat:
		return fmt.Errorf("format %s can exceed the size of a datagram: use tcp or tls", format)
	}
	return nil
}

func (d Destination) wrapError(index int, err error) error {
	return fmt.Errorf("notification destination %s: %w", cmp.Or(d.Name, d.File, fmt.Sprint(index+1)), err)
}
