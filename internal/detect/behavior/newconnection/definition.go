// Package newconnection detects relationships that a workload has never had.
package newconnection

import (
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Kind is the kind of the detector's incidents.
const Kind finding.Kind = "new-connection"

const (
	reasonPeer      = "new-peer"
	reasonService   = "new-service"
	reasonDirection = "new-direction"
	reasonEgress    = "new-egress"
	reasonExposure  = "new-exposure"
)

// details are the values of the message templates.
type details struct {
	Client, Server           behavior.Endpoint
	ClientCount, ServerCount float64
	Service                  summary.Service
	Name                     string
	Bytes                    float64
	// HistorySeconds is the time for which the connection had been absent.
	HistorySeconds float64
}

const (
	messagePrefix = `{{host .Client}}{{otherSources .ClientCount}} connected to {{with .Name}}{{.}} at {{end}}{{host .Server}}{{otherTargets .ServerCount}} ` +
		`on {{service .Service}} for the first time` +
		`{{if .Bytes}}, and exchanged {{totalBytes .Bytes}}{{end}}; in the {{duration .HistorySeconds}} before, `
)

// Define returns the detector's definition.
func Define() behavior.Definition {
	return behavior.Definition{
		Kind: Kind,
		Reasons: []behavior.Reason{
			{Code: reasonPeer, Technique: "T1210", Message: messagePrefix + `it had used that service only on other hosts.`},
			{Code: reasonService, Technique: "T1210", Message: messagePrefix + `it had not used that service.`},
			{Code: reasonDirection, Technique: "T1210", Message: messagePrefix + `connections had gone only in the other direction.`},
			{Code: reasonEgress, Technique: "T1071", Message: messagePrefix + `it had made no such outbound connection.`},
			{Code: reasonExposure, Technique: "T1133", Message: messagePrefix + `no external host had used that service.`},
		},
		RequiredFields:    flow.HasAddrs | flow.HasTime,
		Precedence:        750,
		BaselinePolicy:    behavior.LearnIfMinor,
		NeedsOtherWindows: true,
		Stage:             "access",
		SignatureID:       1_950_009,
		Classification:    "Potentially Bad Traffic",
		Guidance:          guidance,
		New:               func() behavior.Detector { return behavior.Stateless(evaluate) },
	}
}
