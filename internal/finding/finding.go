// Package finding defines the types that detectors and reports share: findings,
// kinds, severities and evidence.
package finding

import "github.com/flowsieve/flowsieve/internal/flow"

// Finding describes a set of flows that belong to one activity.
type Finding struct {
	Kind Kind
	// Reason is the detector's code for the variant of Kind. It is empty for an anomaly.
	Reason   string
	Severity Severity
	// Score lists the signals that determined Severity.
	Score Score
	// Technique is the MITRE ATT&CK id, such as "T1110".
	Technique string
	// Kind, PrimaryHost, FirstWindow and Variant identify the finding, and stay
	// constant while it grows.
	PrimaryHost flow.Host
	FirstWindow flow.Window
	Variant     string
	// Summary describes the finding in plain English. Quotes lists the totals in it, in order.
	Summary  string
	Quotes   []Quote
	Evidence []Evidence

	// InternalSources are the internal hosts that attacked, and AccessedTargets the hosts that the
	// attack may have compromised. SharedHosts are the InternalSources that relay for many clients.
	InternalSources, AccessedTargets, SharedHosts []flow.Host
	// Entry is the session that likely gave an intruder control of the first internal source, or nil.
	Entry *Session
	// Queries describes the finding's DNS queries as flows without counters, one per client and
	// domain. Dst is zero if the resolver is unknown.
	Queries []flow.Flow
}

// Kind is the public name of a type of incident.
type Kind string

// The kinds that several packages refer to by name. A detector may declare
// another in its own package; detect.Kinds lists them all.
const (
	PortScan        Kind = "port-scan"
	Sweep           Kind = "sweep"
	BruteForce      Kind = "brute-force"
	Flood           Kind = "flood"
	Beacon          Kind = "beacon"
	Exfiltration    Kind = "exfiltration"
	LateralMovement Kind = "lateral-movement"
	// Probing is the internet's background traffic to one exposed host.
	Probing Kind = "background-probing"
	// Indicator is traffic that matches a threat list, and Rule traffic that matches one of the user's rules.
	Indicator Kind = "indicator"
	Rule      Kind = "rule"
	// Anomaly is unusual traffic that matches no behavior.
	Anomaly Kind = "anomaly"
)

// IsSignature reports whether incidents of kind k come from the user's lists or rules.
func (k Kind) IsSignature() bool { return k == Indicator || k == Rule }
