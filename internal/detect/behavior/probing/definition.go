// Package probing aggregates the failed connections from the internet that every exposed host receives.
package probing

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Config holds the reporting thresholds.
type Config struct {
	// MinAttempts and MinSources are the minimum numbers of failed attempts on a host, and of their sources.
	MinAttempts, MinSources float64
	// MaxListedTargets is the number of hosts with their own finding. The others share one.
	MaxListedTargets int
	// MinFollowUpPorts is the minimum number of ports that a source probes before it uses one.
	MinFollowUpPorts float64
}

// DefaultConfig returns the default thresholds.
func DefaultConfig() Config {
	return Config{
		MinAttempts:      10, // fewer attempts or sources are misconfigured clients
		MinSources:       3,
		MaxListedTargets: 20,
		MinFollowUpPorts: 3, // a legitimate client knows its port
	}
}

const (
	reasonBackground = "background"
	reasonFollowUp   = "probe-then-use"
)

// details are the values of backgroundTemplate.
type details struct {
	Target                   behavior.Endpoint
	SourceCount, TargetCount float64
	Span                     behavior.Span
	Outcomes                 behavior.Outcomes
}

const backgroundTemplate = `{{sourceCount .SourceCount "external address"}} probed {{host .Target}}{{otherTargets .TargetCount}}` +
	`{{elapsed "over" .Span}}, which is normal for an exposed host; {{outcomes .Outcomes}}.`

// followUpTemplate is executed on a portscan.FollowUp.
const followUpTemplate = `{{host .Source}} probed {{count .PortCount "port"}} on {{host .Target}} and then used {{service .UsedService}}.`

// Define returns the detector's definition.
func Define(config Config) behavior.Definition {
	return behavior.Definition{
		Kind: finding.Probing,
		Reasons: []behavior.Reason{
			{Code: reasonBackground, Technique: "T1595", Message: backgroundTemplate},
			{Code: reasonFollowUp, Technique: "T1133", Message: followUpTemplate},
		},
		RequiredFields: flow.HasAddrs,
		Precedence:     800,
		BaselinePolicy: behavior.LearnAlways,
		Stage:          "initial-access",
		SignatureID:    1_950_008,
		Classification: "Misc activity",
		Guidance:       guidance,
		New:            func() behavior.Detector { return newDetector(&config) },
	}
}
