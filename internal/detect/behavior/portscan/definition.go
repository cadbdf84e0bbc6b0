// Package portscan detects one host that probes many ports of another.
package portscan

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Config holds the reporting thresholds.
type Config struct {
	// InternalPorts is the minimum number of probed ports for an internal client.
	InternalPorts float64
	// ExternalPortsPerDay is the minimum for an external client.
	ExternalPortsPerDay float64
	// TargetedPorts is the number in an hour at which an external scan is serious.
	TargetedPorts float64
	// EphemeralPorts is the minimum if over three quarters of the ports are ephemeral.
	EphemeralPorts float64
}

// DefaultConfig returns the default thresholds.
func DefaultConfig() Config {
	return Config{
		InternalPorts:       20,  // no client needs this many ports of one host and gets data from none
		ExternalPortsPerDay: 50,  // internet-wide scanners try a few dozen ports a day on every host
		TargetedPorts:       80,  // nmap's fast scan has 100 ports, of which some are open
		EphemeralPorts:      500, // late replies between two hosts never reach this many client ports
	}
}

const (
	reasonInternal = "internal-source"
	reasonExternal = "external-source"
)

// details are the values of messageTemplate.
type details struct {
	Source, Target behavior.Endpoint
	TargetCount    float64
	PortCount      float64
	Span           behavior.Span
	Outcomes       behavior.Outcomes
	UsedService    *summary.Service
}

const messageTemplate = `{{host .Source}} probed {{ports .PortCount}} ` +
	`on {{host .Target}}{{otherTargets .TargetCount}}{{elapsed "in" .Span}}; {{outcomes .Outcomes}}` +
	`{{with .UsedService}}, and it then used {{service .}}{{end}}.`

// Define returns the detector's definition.
func Define(config Config) behavior.Definition {
	return behavior.Definition{
		Kind: finding.PortScan,
		Reasons: []behavior.Reason{
			{Code: reasonInternal, Technique: "T1046", Message: messageTemplate},
			{Code: reasonExternal, Technique: "T1595", Message: messageTemplate},
		},
		RequiredFields: flow.HasAddrs | flow.HasDstPort,
		Precedence:     100,
		BaselinePolicy: behavior.LearnNever,
		Stage:          behavior.Discovery,
		SignatureID:    1_950_001,
		Classification: "Detection of a Network Scan",
		Guidance:       guidance,
		New:            func() behavior.Detector { return newDetector(&config) },
	}
}
