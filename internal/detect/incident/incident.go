// Package incident combines findings with their flows into the list that an analyst reads: one
// incident per attack, each with a severity, a summary and evidence.
package incident

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Incident is one attack or anomaly. Its JSON form is a stable interface: fields that the input
// cannot supply are omitted, and lists are truncated but counts are not.
type Incident struct {
	// ID is 32 hex digits, hashed from the kind, the primary host, the first window and the variant.
	ID       string           `json:"id"`
	Kind     finding.Kind     `json:"kind"`
	Severity finding.Severity `json:"severity"`
	Summary  string           `json:"summary"`

	// Rule names the user's rule that matched. List names the threat list that did, and Indicators holds its entries.
	Rule       string   `json:"rule,omitempty"`
	List       string   `json:"list,omitempty"`
	Indicators []string `json:"indicators,omitempty"`

	FirstSeen time.Time `json:"first_seen,omitzero"`
	LastSeen  time.Time `json:"last_seen,omitzero"`

	// Sources, Targets and Ports are sorted by descending flow count, except that the
	// targets that answered come first, and then those that refused.
	Sources     []string `json:"sources,omitempty"`
	SourceCount int      `json:"source_count,omitempty"`
	Targets     []string `json:"targets,omitempty"`
	TargetCount int      `json:"target_count,omitempty"`
	Ports       []uint16 `json:"ports,omitempty"`
	PortCount   int      `json:"port_count,omitempty"`
	// Domains lists the names of the targets, by descending flow count, or the domains that were queried.
	Domains     []string `json:"domains,omitempty"`
	DomainCount int      `json:"domain_count,omitempty"`
	// Protocol is the one that most of the flows use. Protocols lists all of them, if there are several.
	Protocol  string   `json:"protocol,omitempty"`
	Protocols []string `json:"protocols,omitempty"`

	Flows int64 `json:"flows"`
	// Bytes is nil when the input has no byte counters.
	Bytes *uint64 `json:"bytes,omitempty"`

	// Technique is the MITRE ATT&CK id of the kind, if it has one.
	Technique string `json:"technique,omitempty"`
	// Class is the label that a trained classifier gave most of the flows.
	Class    string             `json:"class,omitempty"`
	Evidence []finding.Evidence `json:"evidence"`
	// Score is the sum of the points of Contributions, and determines Severity.
	Score         float64       `json:"score,omitzero"`
	Contributions finding.Score `json:"contributions,omitempty"`

	// Hosts describes the listed addresses that have a name or an asset.
	Hosts []Host `json:"hosts,omitempty"`
	// Command is a shell command that lists all flows of the host to investigate.
	Command string `json:"command,omitempty"`

	Membership

	// Links lists the host pairs with the most flows, and Timeline counts the flows over time.
	Links    []Link   `json:"-"`
	Timeline []Period `json:"-"`
}

// Membership is an incident's part in an attack sequence. It is zero outside one.
type Membership struct {
	// Sequence is the ID of the sequence, which is that of one of its incidents.
	Sequence string `json:"sequence,omitempty"`
	// ActingHosts are the internal hosts that attacked, and AccessedHosts those that the attack may have compromised.
	ActingHosts   []string `json:"acting_hosts,omitempty"`
	AccessedHosts []string `json:"accessed_hosts,omitempty"`
	// Entry is the likely entry of the sequence. Only its first incident has one.
	Entry *finding.Session `json:"entry,omitempty"`
}

// Host is an address with its attributes from the records and the inventory.
type Host struct {
	Address string `json:"address"`
	Name    string `json:"name,omitempty"`
	flow.Asset
}

// Link counts an incident's flows from one address to another.
type Link struct {
	Source string `json:"Source"`
	Target string `json:"Target"`
	Flows  int64  `json:"Flows"`
	Bytes  uint64 `json:"Bytes"`
}

// Period counts the flows that started in a time interval.
type Period struct {
	Start  time.Time     `json:"Start"`
	Length time.Duration `json:"Length"`
	Flows  int64         `json:"Flows"`
}
