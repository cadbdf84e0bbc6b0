// Package flood detects servers that receive far more packets, connections or requests than their baseline load.
package flood

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Threshold is the minimum traffic of one vector that can harm a server.
type Threshold struct {
	// Volume is per window, and Rate per second.
	Volume, Rate float64
}

// Config holds the reporting thresholds.
type Config struct {
	Packets, EmptyConnections, SlowConnections, Requests Threshold
	// LoadFactor is the minimum multiple of the server's baseline load.
	LoadFactor float64
}

// DefaultConfig returns the default thresholds.
func DefaultConfig() Config {
	return Config{
		Packets:          Threshold{Volume: 10_000, Rate: 300},
		EmptyConnections: Threshold{Volume: 1000, Rate: 5},
		SlowConnections:  Threshold{Volume: 100}, // a web server has a few hundred connection slots
		Requests:         Threshold{Volume: 1000, Rate: 2},
		LoadFactor:       5, // servers are sized for a few times their working-hours load
	}
}

const (
	// serverLoad is the histogram of one vector's hourly load on a server.
	serverLoad baseline.Statistic = 7
	// serviceUsage counts the hours in which a peer group made heavy use of a service.
	serviceUsage baseline.Statistic = 8
)

const (
	reasonPackets          = "unanswered-packets"
	reasonEmptyConnections = "empty-connections"
	reasonShortFlows       = "short-flows"
	reasonSlowConnections  = "slow-connections"
	reasonRequests         = "requests"
)

// details are the values of messageTemplate.
type details struct {
	Source, Target           behavior.Endpoint
	SourceCount, TargetCount float64
	// IsSampled is set if SourceCount is an estimate, and CountsFlows if Unit is a kind of flow.
	IsSampled, CountsFlows bool
	// Volume is a count of Unit.
	Volume float64
	Unit   string
	// Service has only a protocol unless SinglePort is set.
	Service    summary.Service
	SinglePort bool
	Span       behavior.Span
	// Outcomes is nil if they are not informative.
	Outcomes *behavior.Outcomes
}

const messageTemplate = `{{if .IsSampled}}About {{count .SourceCount "source"}}` +
	`{{else if gt .SourceCount 1.0}}{{sourceCount .SourceCount "source"}}{{else}}{{host .Source}}{{otherSources 1.0}}{{end}} ` +
	`flooded {{host .Target}}{{otherTargets .TargetCount}} with {{if .CountsFlows}}{{flows .Volume .Unit}}{{else}}{{count .Volume .Unit}}{{end}} ` +
	`on {{service .Service}}{{if not .SinglePort}} to many ports{{end}}` +
	`{{elapsed "in" .Span}}{{with .Outcomes}}; {{outcomes .}}{{end}}.`

// Define returns the detector's definition.
func Define(config Config) behavior.Definition {
	return behavior.Definition{
		Kind: finding.Flood,
		Reasons: []behavior.Reason{
			{Code: reasonPackets, Technique: "T1498", Message: messageTemplate},
			{Code: reasonShortFlows, Technique: "T1498", Message: messageTemplate},
			{Code: reasonEmptyConnections, Technique: "T1499", Message: messageTemplate},
			{Code: reasonSlowConnections, Technique: "T1499", Message: messageTemplate},
			{Code: reasonRequests, Technique: "T1499", Message: messageTemplate},
		},
		RequiredFields: flow.HasAddrs,
		Precedence:     400,
		BaselinePolicy: behavior.LearnNever,
		Statistics:     []baseline.Statistic{serverLoad, serviceUsage},
		Stage:          "impact",
		SignatureID:    1_950_004,
		Classification: "Attempted Denial of Service",
		Guidance:       guidance,
		New:            func() behavior.Detector { return newDetector(&config) },
	}
}
