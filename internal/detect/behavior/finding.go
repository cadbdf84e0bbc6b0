package behavior

import (
	"math"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Finding is a detector's structured result. The engine adds the kind, the technique and the sentence.
type Finding struct {
	// Reason is the code of one of the detector's declared reasons.
	Reason string
	// Score lists the signals, from which the engine derives the severity. It drops a finding below [finding.LowScore].
	Score finding.Score
	// PrimaryHost, Variant and Span.FirstWindow determine the incident's id, so
	// they must stay constant while the finding grows.
	PrimaryHost flow.Host
	Variant     string
	Span        Span
	// InternalSources are the internal hosts that attacked, and AccessedTargets
	// the hosts that the attack may have compromised.
	InternalSources, AccessedTargets []flow.Host
	// Tentative is set if normal use often looks the same. Two tentative
	// findings do not raise each other's severity.
	Tentative bool
	// Rules select the finding's flows.
	Rules []MatchRule
	// Queries lists its DNS queries, for which the input may have no flows.
	Queries []Queries
	// Evidence compares measured values with the baseline. The engine keeps those that exceed it.
	Evidence []finding.Evidence
	// Details is a struct of the hosts and values that the reason's message shows.
	Details any
}

// AnyHost is the wildcard in a [HostPair].
var AnyHost flow.Host

// HostPair is a client and a server.
type HostPair struct {
	Client flow.Host
	Server flow.Host
}

// MatchRule selects flows. At most one of its hosts is [AnyHost].
type MatchRule struct {
	HostPair
	// Service must equal the flow's if ExactService is set. Otherwise only its
	// protocol is compared, unless that is 0.
	Service      summary.Service `cbor:"service"`
	ExactService bool            `cbor:"exact_service"`
	// DomainHash, unless 0, must equal that of the flow's [summary.Key].
	DomainHash uint32 `cbor:"domain_hash"`
	// FirstStart and LastStart bound the flow's start, in Unix seconds.
	FirstStart int64 `cbor:"first_start"`
	LastStart  int64 `cbor:"last_start"`
	// Classes, unless 0, must include one of the flow's classes.
	Classes summary.FlowClass `cbor:"classes"`
	// ExternalOnly excludes internal clients.
	ExternalOnly bool `cbor:"external_only"`
}

// NewRule returns a rule for the flows from client to server that started during the span.
func (s *Span) NewRule(client, server flow.Host) MatchRule {
	return MatchRule{HostPair: HostPair{client, server}, FirstStart: s.FirstStart, LastStart: s.LastStart}
}

// WithService restricts the rule to one service.
func (r MatchRule) WithService(service summary.Service) MatchRule {
	r.Service = service
	r.ExactService = true
	return r
}

// WithClasses restricts the rule to flows of any of the classes.
func (r MatchRule) WithClasses(classes summary.FlowClass) MatchRule {
	r.Classes = classes
	return r
}

// NewEvidence returns a measurement rounded for display. Integers of 1,000 or more stay exact.
func NewEvidence(feature string, observed, baseline float64, unit table.Unit) finding.Evidence {
	if observed < 1000 || observed != math.Trunc(observed) {
		observed = textfmt.RoundSignificant(observed, 3)
	}
	return finding.Evidence{Feature: feature, Observed: observed, Baseline: textfmt.RoundSignificant(baseline, 2), Unit: unit}
}

// NewCountEvidence is [NewEvidence] for a value without a unit.
func NewCountEvidence(feature string, observed, baseline float64) finding.Evidence {
	return NewEvidence(feature, observed, baseline, "")
}

// NewTotalEvidence is [NewCountEvidence] for an estimate of one of the incident's totals.
func NewTotalEvidence(feature string, total finding.Total, estimate, baseline float64) finding.Evidence {
	evidence := NewCountEvidence(feature, estimate, baseline)
	evidence.Total = total
	return evidence
}

// KeepHigherScore replaces the finding's score with score, if that has the higher total.
func (f *Finding) KeepHigherScore(score finding.Score) {
	if score.Total() > f.Score.Total() {
		f.Score = score
	}
}
