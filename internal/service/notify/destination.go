package notify

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// newSender also returns the non-secret part of the destination's address, and its format.
func newSender(destination Destination, version string) (_ sender, address, format string, err error) {
	format = destination.selectFormat()
	switch {
	case destination.File != "":
		handle, err := fileSender(destination.File).open()
		if err != nil {
			return nil, "", "", err
		}
		return fileSender(destination.File), destination.File, cmp.Or(format, jsonFormat), handle.Close()
	case destination.Syslog != "":
		syslog, err := newSyslogSender(destination.Syslog)
		return syslog, destination.Syslog, format, err
	}
	hook, err := newWebhook(destination, version)
	if err != nil {
		return nil, "", "", err
	}
	minInterval := map[string]time.Duration{teamsFormat: teamsMinInterval, pagerDutyFormat: pagerDutyMinInterval}[format]
	if strings.EqualFold(hook.url.Hostname(), slackHost) {
		format = cmp.Or(format, slackFormat)
		minInterval = slackMinInterval
	}
	hook.limiter = rate.NewLimiter(rate.Every(minInterval), 1)
	return hook, hook.url.Host, cmp.Or(format, jsonFormat), nil
}

func newEncoder(destination Destination, format string) (encoder, error) {
	switch format {
	case templateFormat:
		return loadTemplate(destination.Template)
	case pagerDutyFormat:
		routingKey, err := destination.RoutingKey.expandReferences()
		if err != nil {
			return nil, fmt.Errorf("routing_key: %w", err)
		}
		return newPagerDutyEncoder(routingKey), nil
	}
	return encoders[format], nil
}
