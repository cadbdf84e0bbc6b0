// Package dnstunnel detects internal hosts that exchange data with a domain's name server, encoded
// in the names that they query and in the responses.
package dnstunnel

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Kind is the kind of the detector's incidents.
const Kind finding.Kind = "dns-tunnel"

// sharedDomains counts the hours in which several clients queried many names under a domain.
const sharedDomains baseline.Statistic = 40

const (
	reasonEncodedNames = "encoded-names"

	messageTemplate = `{{hosts .Client .ClientCount}} queried {{count .NameCount "distinct name"}} under {{.Domain}}{{elapsed "in" .Span}}, ` +
		`which could carry {{bytes .PayloadBytes}} of data.`
)

// details are the values of messageTemplate.
type details struct {
	Client                               behavior.Endpoint
	ClientCount, NameCount, PayloadBytes float64
	Domain                               string
	Span                                 behavior.Span
}

// Define returns the detector's definition.
func Define() behavior.Definition {
	return behavior.Definition{
		Kind:              Kind,
		Reasons:           []behavior.Reason{{Code: reasonEncodedNames, Technique: "T1071.004", Message: messageTemplate}},
		RequiredFields:    flow.HasAddrs | flow.HasTime,
		NeedsLookups:      true,
		Precedence:        450,
		BaselinePolicy:    behavior.LearnIfTrusted,
		Statistics:        []baseline.Statistic{sharedDomains},
		NeedsOtherWindows: true,
		Stage:             "command-and-control",
		SignatureID:       1_950_013,
		Classification:    "Malware Command and Control Activity Detected",
		Guidance:          guidance,
		New:               func() behavior.Detector { return newDetector() },
	}
}
