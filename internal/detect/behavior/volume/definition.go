// Package volume detects hosts that move far more data over an internal service, or over DNS, than ever before.
package volume

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Kind is the kind of the detector's incidents.
const Kind finding.Kind = "unusual-volume"

// hourlyBytes has the most bytes that a client moved in one hour, over one service and in one direction.
const hourlyBytes baseline.Statistic = 30

const (
	reasonPull = "pull"
	reasonPush = "push"
	reasonDNS  = "dns"
)

// details are the values of messageTemplate.
type details struct {
	Client, Server           behavior.Endpoint
	ClientCount, ServerCount float64
	Service                  summary.Service
	Pull                     bool
	Bytes, PreviousPeak      float64
	Span                     behavior.Span
}

const messageTemplate = `{{host .Client}}{{otherSources .ClientCount}} {{if .Pull}}received {{bytes .Bytes}} from{{else}}sent {{bytes .Bytes}} to{{end}} ` +
	`{{host .Server}}{{otherTargets .ServerCount}} over {{service .Service}}{{elapsed "in" .Span}}; ` +
	`{{if .PreviousPeak}}its previous maximum was {{bytes .PreviousPeak}} an hour{{else}}it had moved little or no data that way before{{end}}.`

// Define returns the detector's definition.
func Define() behavior.Definition {
	return behavior.Definition{
		Kind: Kind,
		Reasons: []behavior.Reason{
			{Code: reasonPull, Technique: "T1213", Message: messageTemplate},
			{Code: reasonPush, Technique: "T1074", Message: messageTemplate},
			{Code: reasonDNS, Technique: "T1071.004", Message: messageTemplate},
		},
		RequiredFields:    flow.HasAddrs | flow.HasTime | flow.HasBytes,
		Precedence:        720,
		BaselinePolicy:    behavior.LearnIfTrusted,
		Statistics:        []baseline.Statistic{hourlyBytes},
		NeedsOtherWindows: true,
		Stage:             "collection",
		SignatureID:       1_950_010,
		Classification:    "Attempted Information Leak",
		Guidance:          guidance,
		New:               func() behavior.Detector { return newDetector() },
	}
}
