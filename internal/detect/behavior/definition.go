// Package behavior is the contract between the detection engine and its
// detectors, and the building blocks that detectors share.
//
// Each subpackage is one detector. It exports a
// Define function that returns its [Definition]. The engine passes each hourly
// [Window] to [Detector.Observe] in time order, and calls [Detector.Evaluate]
// when it needs results, so early traffic is compared with later traffic too.
package behavior

import (
	"iter"

	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Definition declares everything that the rest of the program knows about a kind of incident.
type Definition struct {
	Kind finding.Kind
	// Reasons lists the variants that the detector reports.
	Reasons []Reason
	// Guidance explains the kind in reports and in the console.
	Guidance Guidance
	// RequiredFields are the flow fields without which it finds nothing.
	RequiredFields flow.Traits
	// NeedsLookups is set if it reads DNS queries instead of flows.
	NeedsLookups bool
	// Precedence resolves overlaps: traffic that two detectors match goes to the lower value.
	Precedence int

	// BaselinePolicy says whether the flows of its findings may be learned as normal.
	BaselinePolicy BaselinePolicy
	// Statistics lists the baseline statistics that it writes. No two detectors share one.
	Statistics []baseline.Statistic
	// NeedsOtherWindows is set if later windows often retract a finding made on
	// one window, as when an upload turns out to be a nightly backup.
	NeedsOtherWindows bool

	// Stage is the step of an intrusion. Findings of different stages on one host raise each other's severity.
	Stage Stage
	// IsObjective is set if Stage is an intruder's goal. Two other stages then make a finding critical.
	IsObjective bool

	// SignatureID is the EVE signature id. Users filter on it, so it never changes.
	SignatureID int
	// Classification is the description of one of Suricata's stock classifications.
	Classification string

	// New returns a detector that has observed nothing.
	New func() Detector
}

// Reason is one variant of a kind.
type Reason struct {
	// Code identifies the reason within its kind.
	Code string
	// Technique is the MITRE ATT&CK id, such as "T1110".
	Technique string
	// Message is the text/template of the summary sentence, executed on
	// [Finding.Details] with the functions of package message.
	Message string
}

// Stage names a step of an intrusion. Kinds that one tool produces in one run share a stage.
type Stage string

// The stages that several detectors share.
const (
	Discovery         Stage = "discovery"
	CommandAndControl Stage = "command-and-control"
)

// BaselinePolicy says when the flows of a finding may be learned as normal traffic.
type BaselinePolicy uint8

const (
	// LearnIfTrusted learns findings below high severity from traffic that the
	// user supplied as a baseline. That is how a user approves a backup or an agent.
	LearnIfTrusted BaselinePolicy = iota
	// LearnIfMinor learns only findings of low severity. An implant that was
	// present during training must not become normal.
	LearnIfMinor
	// LearnNever is for traffic whose volume would distort the baseline.
	LearnNever
	// LearnAlways is for the background traffic of every network.
	LearnAlways
)

// Detector finds one kind of incident. It keeps no pointer into a [Window]
// between calls, and writes only its own state and its declared statistics.
type Detector interface {
	// Observe updates the state with the next window. It returns the edges that
	// it accounts for completely, which detectors of later precedence then skip.
	Observe(observation *Observation) (attributed []*Edge)
	// Evaluate returns the findings in the windows observed so far, and modifies nothing.
	Evaluate(evaluation *Evaluation) []Finding
	// Clone returns a detector with a deep copy of the state.
	Clone() Detector
}

// Observation is the input of [Detector.Observe].
type Observation struct {
	*Window
	Network *Network
	// Attributed holds the edges that detectors of earlier precedence account for.
	Attributed EdgeSet
}

// Evaluation is the input of [Detector.Evaluate].
type Evaluation struct {
	*Network
	detectors []Detector
	shared    []any
}

// NewEvaluation returns an evaluation of detectors that have observed the same windows.
// shared lists the views that the engine keeps for several detectors.
func NewEvaluation(network *Network, detectors []Detector, shared ...any) *Evaluation {
	return &Evaluation{Network: network, detectors: detectors, shared: shared}
}

// FindShared returns the shared view of type T, or the zero value.
func (e *Evaluation) FindShared[T any]() (view T) {
	for _, candidate := range e.shared {
		match, ok := candidate.(T)
		if ok {
			return match
		}
	}
	return view
}

// FindDetectors yields the running detectors of type T. No state changes during
// an evaluation, so one detector may query another regardless of their order.
func (e *Evaluation) FindDetectors[T any]() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, detector := range e.detectors {
			match, ok := detector.(T)
			if ok && !yield(match) {
				return
			}
		}
	}
}

// ScanDetector is implemented by the detectors of the [Discovery] stage.
type ScanDetector interface {
	// CoversProbe reports whether a failed connection between two internal
	// hosts belongs to a scan that is large enough to report.
	CoversProbe(client, server flow.Host, service summary.Service) bool
}
