package detect

import (
	"cmp"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/beacon"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/bruteforce"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/dga"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/dnstunnel"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/exfiltration"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/flood"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/lateral"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/mining"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/newconnection"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/portscan"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/probing"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/spam"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/sweep"
	"github.com/flowsieve/flowsieve/internal/detect/behavior/volume"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// registry lists every detector. Its order affects no result.
var registry = []behavior.Definition{
	beacon.Define(),
	bruteforce.Define(bruteforce.DefaultConfig()),
	dga.Define(),
	dnstunnel.Define(),
	exfiltration.Define(),
	flood.Define(flood.DefaultConfig()),
	lateral.Define(),
	mining.Define(),
	newconnection.Define(),
	portscan.Define(portscan.DefaultConfig()),
	probing.Define(probing.DefaultConfig()),
	spam.Define(),
	sweep.Define(sweep.DefaultConfig()),
	volume.Define(),
}

// anomalyDefinition describes the one kind that a model reports instead of a
// detector. Signature ids count up from its id, in Suricata's range for local rules.
var anomalyDefinition = behavior.Definition{
	Kind:           finding.Anomaly,
	SignatureID:    1_950_000,
	Classification: "Potentially Bad Traffic",
	Guidance:       anomalyGuidance,
}

// signatureDefinitions describe the kinds that package signature reports.
var signatureDefinitions = []behavior.Definition{
	{Kind: finding.Indicator, SignatureID: 1_950_015, Classification: "Misc Attack", Guidance: indicatorGuidance},
	{Kind: finding.Rule, SignatureID: 1_950_016, Classification: "Potential Corporate Privacy Violation", Guidance: ruleGuidance},
}

// DefaultDetectors returns a copy of the list of all detectors, with default configurations.
func DefaultDetectors() []behavior.Definition { return slices.Clone(registry) }

// Kinds returns the other kinds in signature id order, then [finding.Anomaly].
func Kinds() []finding.Kind {
	definitions := slices.Concat(registry, signatureDefinitions)
	slices.SortFunc(definitions, func(a, b behavior.Definition) int { return cmp.Compare(a.SignatureID, b.SignatureID) })
	kinds := behavior.Map(definitions, func(definition behavior.Definition) finding.Kind { return definition.Kind })
	return append(kinds, finding.Anomaly)
}

// DescribeKind returns the read-only definition of kind, or that of [finding.Anomaly] if no detector has it.
func DescribeKind(kind finding.Kind) *behavior.Definition {
	for _, definitions := range [][]behavior.Definition{registry, signatureDefinitions} {
		for i := range definitions {
			if definitions[i].Kind == kind {
				return &definitions[i]
			}
		}
	}
	return &anomalyDefinition
}

// Availability says whether a detector can run on an input.
type Availability struct {
	Kind finding.Kind
	// MissingFields names the required fields that the input lacks. It is empty if the detector can run.
	MissingFields []string
}

// fieldNames names the traits that a detector may require.
var fieldNames = []struct {
	trait flow.Traits
	name  string
}{{flow.HasAddrs, "addresses"}, {flow.HasDstPort, "ports"}, {flow.HasTime, "times"}, {flow.HasBytes, "byte counts"}}

// CheckAvailability returns the availability of every detector of flows, for flows with the given traits.
func CheckAvailability(traits flow.Traits) []Availability {
	flowDetectors := behavior.Filter(registry, func(definition behavior.Definition) bool { return !definition.NeedsLookups })
	return behavior.Map(sortByPrecedence(flowDetectors), func(definition behavior.Definition) Availability {
		availability := Availability{Kind: definition.Kind}
		for _, field := range fieldNames {
			if definition.RequiredFields&^traits&field.trait != 0 {
				availability.MissingFields = append(availability.MissingFields, field.name)
			}
		}
		return availability
	})
}
