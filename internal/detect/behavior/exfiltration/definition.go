// Package exfiltration detects large uploads that have no precedent.
package exfiltration

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// Mail, forms and crash reports are smaller than minBytes. A database or a disk exceeds bulkBytes.
	minBytes  = 10e6
	bulkBytes = 1e9
	// An upload sends this multiple of what it receives. Calls and file synchronization are more symmetric.
	minSentRatio = 4
)

// uploadBytes has the size of the largest upload from an entity to a destination.
const uploadBytes baseline.Statistic = 4

const (
	reasonAddress = "to-address"
	reasonService = "to-cloud-service"
)

// details are the values of messageTemplate.
type details struct {
	Sender, Receiver behavior.Endpoint
	ReceiverCount    float64
	Inbound          bool
	Bytes            float64
	Service          summary.Service
	Span             behavior.Span
	ResemblesJob     bool
}

const messageTemplate = `{{host .Sender}} {{if .Inbound}}served{{else}}uploaded{{end}} {{bytes .Bytes}} to {{hosts .Receiver .ReceiverCount}} ` +
	`over {{service .Service}}{{elapsed "in" .Span}}, ` +
	`{{if .ResemblesJob}}in a pattern that resembles a scheduled job{{else}}far more than it or its peers send there at other times{{end}}.`

// Define returns the detector's definition.
func Define() behavior.Definition {
	return behavior.Definition{
		Kind: finding.Exfiltration,
		Reasons: []behavior.Reason{
			{Code: reasonAddress, Technique: "T1048", Message: messageTemplate},
			{Code: reasonService, Technique: "T1567", Message: messageTemplate},
		},
		RequiredFields:    flow.HasAddrs | flow.HasTime | flow.HasBytes,
		Precedence:        500,
		BaselinePolicy:    behavior.LearnIfTrusted,
		Statistics:        []baseline.Statistic{uploadBytes},
		NeedsOtherWindows: true,
		Stage:             "exfiltration",
		IsObjective:       true,
		SignatureID:       1_950_006,
		Classification:    "Large Scale Information Leak",
		Guidance:          guidance,
		New:               func() behavior.Detector { return newDetector() },
	}
}
