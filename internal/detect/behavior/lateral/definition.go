// Package lateral detects internal hosts that contact new peers over administration protocols.
package lateral

import (
	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// adminContacts counts the hours in which an entity contacted a peer over one protocol.
	adminContacts baseline.Statistic = 5
	// adminPeerCount has as its peak the number of peers that an entity or peer group contacted over one protocol.
	adminPeerCount baseline.Statistic = 6
	// remoteUsers counts the hours in which an external client used a host
	// interactively. With 0 as the client, its peak is the number of such clients.
	remoteUsers baseline.Statistic = 9
)

const reasonNewPeers = "new-peers"

// details are the values of messageTemplate.
type details struct {
	Source, Peer behavior.Endpoint
	// PeerCount includes RecordedPeerCount, which includes SessionPeerCount.
	PeerCount, RecordedPeerCount, SessionPeerCount float64
	Services                                       []summary.Service
	Span                                           behavior.Span
}

const messageTemplate = `{{host .Source}} contacted {{if eq .PeerCount 1.0}}{{host .Peer}}{{else}}{{count .PeerCount "internal host"}}{{end}} for the first time over {{services .Services}}{{elapsed "in" .Span}}; ` +
	`it established {{if not .SessionPeerCount}}no session{{else if eq .PeerCount 1.0}}a session{{else}}sessions with {{number .SessionPeerCount}}{{end}}` +
	`{{if gt .PeerCount .RecordedPeerCount}} of the first {{number .RecordedPeerCount}}{{end}}.`

// Define returns the detector's definition.
func Define() behavior.Definition {
	return behavior.Definition{
		Kind:              finding.LateralMovement,
		Reasons:           []behavior.Reason{{Code: reasonNewPeers, Technique: "T1021", Message: messageTemplate}},
		RequiredFields:    flow.HasAddrs | flow.HasTime | flow.HasDstPort,
		Precedence:        700,
		BaselinePolicy:    behavior.LearnIfTrusted,
		Statistics:        []baseline.Statistic{adminContacts, adminPeerCount, remoteUsers},
		NeedsOtherWindows: true,
		Stage:             "lateral-movement",
		SignatureID:       1_950_007,
		Classification:    "Attempted Administrator Privilege Gain",
		Guidance:          guidance,
		New:               func() behavior.Detector { return newDetector() },
	}
}
