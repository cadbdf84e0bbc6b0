// Package beacon detects the control channels of internal hosts.
package beacon

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	reasonStandardPort    = "standard-port"
	reasonNonStandardPort = "non-standard-port"
	reasonProxy           = "through-proxy"
	reasonRotating        = "rotating-addresses"
)

// messageTemplate is executed on channel.Details.
const messageTemplate = `{{host .Client}}{{otherSources .ClientCount}} {{if .Period}}connected to{{else}}communicated with{{end}} ` +
	`{{with .Name}}{{.}} at {{end}}{{host .Server}} on {{service .Service}}` +
	`{{if .OtherServerCount}}, and {{count .OtherServerCount "other rare host"}},{{end}}` +
	`{{if .Period}} about every {{duration .Period}}{{if .HasPauses}}, with pauses,{{end}}{{end}}{{elapsed "for" .Span}}` +
	`{{if .Failing}}; {{if eq .Outcomes.Failed .Outcomes.Opened}}all{{else}}most{{end}} attempts failed{{else if .New}}; that destination is new to it{{end}}.`

// Define returns the detector's definition.
func Define() behavior.Definition {
	return behavior.Definition{
		Kind: finding.Beacon,
		Reasons: []behavior.Reason{
			{Code: reasonStandardPort, Technique: "T1071", Message: messageTemplate},
			{Code: reasonNonStandardPort, Technique: "T1571", Message: messageTemplate},
			{Code: reasonProxy, Technique: "T1090", Message: messageTemplate},
			{Code: reasonRotating, Technique: "T1568", Message: messageTemplate},
		},
		RequiredFields:    flow.HasAddrs | flow.HasTime,
		Precedence:        600,
		BaselinePolicy:    behavior.LearnIfMinor,
		NeedsOtherWindows: true,
		Stage:             behavior.CommandAndControl,
		SignatureID:       1_950_005,
		Classification:    "Malware Command and Control Activity Detected",
		Guidance:          guidance,
		New:               func() behavior.Detector { return behavior.Stateless(evaluate) },
	}
}
