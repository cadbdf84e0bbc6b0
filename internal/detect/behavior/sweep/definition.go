// Package sweep detects one host that probes one service on many addresses.
package sweep

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Config holds the reporting thresholds.
type Config struct {
	// InternalHosts is the minimum number of internal addresses that do not answer.
	InternalHosts float64
	// ExternalHosts is the minimum for external addresses, and PooledHosts for those of a pooled service.
	ExternalHosts, PooledHosts float64
	// TargetedHosts is the number at which a sweep by an external source is serious.
	TargetedHosts float64
	// MinFailureRatio is the minimum fraction of the contacted addresses that do not answer.
	MinFailureRatio float64
}

// DefaultConfig returns the default thresholds.
func DefaultConfig() Config {
	return Config{
		InternalHosts:   16,   // clients know the addresses of their servers
		ExternalHosts:   40,   // unreachable peers are common on the internet
		PooledHosts:     150,  // pools of web, mail, DNS and time servers are large
		TargetedHosts:   50,   // this covers a whole subnet
		MinFailureRatio: 0.25, // a monitor reaches nearly all its targets; a sweep of a dense subnet does not
	}
}

const (
	reasonInternal  = "internal-discovery"
	reasonPerimeter = "across-perimeter"
)

// details are the values of messageTemplate.
type details struct {
	Source          behavior.Endpoint
	TargetCount     float64
	InternalTargets bool
	Services        []summary.Service
	Span            behavior.Span
	Outcomes        behavior.Outcomes
	UsedTarget      *behavior.Endpoint
}

const messageTemplate = `{{host .Source}} probed ` +
	`{{if .InternalTargets}}{{targetCount .TargetCount "internal address"}}{{else}}{{targetCount .TargetCount "external address"}}{{end}} ` +
	`for {{services .Services}}{{elapsed "in" .Span}}; {{outcomes .Outcomes}}{{with .UsedTarget}}, and it then used {{host .}}{{end}}.`

// Define returns the detector's definition.
func Define(config Config) behavior.Definition {
	return behavior.Definition{
		Kind: finding.Sweep,
		Reasons: []behavior.Reason{
			{Code: reasonInternal, Technique: "T1018", Message: messageTemplate},
			{Code: reasonPerimeter, Technique: "T1595.001", Message: messageTemplate},
		},
		RequiredFields: flow.HasAddrs,
		Precedence:     200,
		BaselinePolicy: behavior.LearnNever,
		Stage:          behavior.Discovery,
		SignatureID:    1_950_002,
		Classification: "Detection of a Network Scan",
		Guidance:       guidance,
		New:            func() behavior.Detector { return newDetector(&config) },
	}
}
