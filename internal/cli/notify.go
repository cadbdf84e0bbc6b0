package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// notifyFlags holds the flags that configure notification destinations.
type notifyFlags struct {
	webhooks, headers, files []string
	syslogs                  []string
	webhookFormat            string
	fileFormat               string
	severity                 string
}

func (f *notifyFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.webhooks, "webhook", nil,
		"post notifications to this `URL`; use '${env:NAME}' or '${file:PATH}' for a secret (repeatable)")
	flags.StringVar(&f.webhookFormat, "webhook-format", "",
		"webhook `format`: json, ocsf, slack or teams (default: slack for a Slack URL, otherwise json)")
	flags.StringArrayVar(&f.headers, "webhook-header", nil,
		"add a webhook `header`, such as 'Authorization: Bearer ${env:NAME}' (repeatable)")
	flags.StringArrayVar(&f.files, "notify-file", nil, "append notifications to this `file`, one per line (repeatable)")
	flags.StringVar(&f.fileFormat, "notify-file-format", "", "`format` of --notify-file: json or ocsf (default json)")
	flags.StringArrayVar(&f.syslogs, "notify-syslog", nil,
		"send notifications to the syslog server at this `URL`: udp://, tcp:// or tls://HOST:PORT (repeatable)")
	flags.StringVar(&f.severity, "notify-severity", "", "minimum `severity` of incidents to notify about (default medium)")
}

// applyTo returns settings, from the config file, with the destinations from the flags appended.
func (f *notifyFlags) applyTo(settings notify.Settings) (notify.Settings, error) {
	if f.severity != "" {
		if err := settings.MinSeverity.UnmarshalText([]byte(f.severity)); err != nil {
			return settings, usageErrorf("--notify-severity: %w", err)
		}
	}
	switch {
	case len(f.headers) > 0 && len(f.webhooks) != 1: // headers hold secrets, which must go to one host only
		return settings, usageErrorf("--webhook-header requires exactly one --webhook; use --config for multiple webhooks")
	case f.webhookFormat != "" && len(f.webhooks) == 0:
		return settings, usageErrorf("--webhook-format requires --webhook")
	case f.fileFormat != "" && len(f.files) == 0:
		return settings, usageErrorf("--notify-file-format requires --notify-file")
	}
	headers := make(map[string]notify.Secret)
	for _, header := range f.headers {
		name, value, isFound := strings.Cut(header, ":")
		if !isFound || strings.Contains(name, "${") {
			return settings, usageErrorf("--webhook-header: expected 'Name: value'")
		}
		headers[strings.TrimSpace(name)] = notify.Secret(strings.TrimSpace(value))
	}
	settings.Destinations = slices.Clone(settings.Destinations)
	for _, url := range f.webhooks {
		settings.Destinations = append(settings.Destinations, notify.Destination{
			URL: notify.Secret(url), Format: f.webhookFormat, Headers: headers,
		})
	}
	for _, file := range f.files {
		settings.Destinations = append(settings.Destinations, notify.Destination{File: file, Format: f.fileFormat})
	}
	for _, url := range f.syslogs {
		settings.Destinations = append(settings.Destinations, notify.Destination{Syslog: url})
	}
	return settings.WithDefaults(), wrapUsageError(settings.Validate())
}
