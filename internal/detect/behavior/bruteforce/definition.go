// Package bruteforce detects series of small, uniform connections to a service that requires a password.
package bruteforce

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Config holds the reporting thresholds.
type Config struct {
	// AttemptsPerHour and TotalAttempts are alternative minimums for an interactive service.
	AttemptsPerHour, TotalAttempts float64
	// ProgramFactor multiplies both for the other services.
	ProgramFactor float64
	// IndirectAttempts is the hourly minimum for attempts that are blocked or distributed.
	IndirectAttempts float64
	// MaxJobLogins is the hourly rate that no scheduled job reaches on an interactive service.
	MaxJobLogins float64
	// MaxSizeSpread is the largest [summary.SizeStats.LogStdDev] of failed logins.
	MaxSizeSpread float64
}

// DefaultConfig returns the default thresholds.
func DefaultConfig() Config {
	return Config{
		AttemptsPerHour:  20, // nobody mistypes a password over this many connections
		TotalAttempts:    40,
		ProgramFactor:    3, // programs do reconnect to databases, file shares and mail servers
		IndirectAttempts: 100,
		MaxJobLogins:     300,
		MaxSizeSpread:    0.6, // failed logins differ by a few bytes of user name and password
	}
}

// hourlyLogins has the peak number of short sessions from a client to a service in one hour.
const hourlyLogins baseline.Statistic = 3

const (
	reasonBlocked   = "blocked"
	reasonFailed    = "failed-logins"
	reasonSucceeded = "possible-success"
)

// details are the values of the messages.
type details struct {
	Source, Target           behavior.Endpoint
	SourceCount, TargetCount float64
	Services                 []summary.Service
	Span                     behavior.Span
	Outcomes                 behavior.Outcomes
	AccessedTarget           behavior.Endpoint
}

const messagePrefix = `{{host .Source}}{{otherSources .SourceCount}} made {{flows .Outcomes.Opened "attempt"}} to log in to {{services .Services}} ` +
	`on {{host .Target}}{{otherTargets .TargetCount}}{{elapsed "in" .Span}}; `

// Define returns the detector's definition.
func Define(config Config) behavior.Definition {
	return behavior.Definition{
		Kind: finding.BruteForce,
		Reasons: []behavior.Reason{
			{Code: reasonBlocked, Technique: "T1110", Message: messagePrefix + `{{outcomes .Outcomes}}.`},
			{Code: reasonFailed, Technique: "T1110", Message: messagePrefix + `they reached the service, and none looks like a successful login.`},
			{Code: reasonSucceeded, Technique: "T1110", Message: messagePrefix +
				`one session with {{host .AccessedTarget}} was large or long, so a login may have succeeded.`},
		},
		RequiredFields: flow.HasAddrs | flow.HasDstPort | flow.HasBytes,
		Precedence:     300,
		BaselinePolicy: behavior.LearnIfTrusted,
		Statistics:     []baseline.Statistic{hourlyLogins},
		Stage:          "credential-access",
		SignatureID:    1_950_003,
		Classification: "Attempted User Privilege Gain",
		Guidance:       guidance,
		New:            func() behavior.Detector { return newDetector(&config) },
	}
}
