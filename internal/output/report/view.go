package report

import (
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

// View exposes the report's formatting of an incident to other packages. Its methods return ""
// or nil for data that the incident lacks.
type View struct{ *incident.Incident }

// Title returns the kind and class of the incident.
func (v View) Title() string { return formatTitle(v.Incident) }

// Volume returns the formatted flow and byte counts.
func (v View) Volume() string { return formatVolume(v.Incident) }

// Service returns the formatted protocol and ports.
func (v View) Service() string { return formatPorts(v.Incident, maxCardPorts) }

// DomainList returns the formatted domains.
func (v View) DomainList() string { return formatDomains(v.Incident, len(v.Domains)) }

// TechniqueURL returns the URL of the MITRE ATT&CK technique.
func (v View) TechniqueURL() string { return formatTechniqueURL(v.Technique) }

// HostAttributes returns the identifying attributes of address, most specific first.
func (v View) HostAttributes(address string) []string {
	return listHostAttributes(findHost(v.Incident, address))
}

// EvidenceBars returns a bar chart of the observed and baseline values.
func (v View) EvidenceBars() page.Block { return buildEvidenceBars(v.Incident) }

// ScoreTable returns a table of the signals that determined the severity.
func (v View) ScoreTable() page.Block { return buildScoreTable(v.Incident) }

// GuidanceBlock returns the explanation, innocent causes and next steps of the incident's kind.
func (v View) GuidanceBlock() page.Block { return buildGuidanceBlock(v.Kind) }

// LinkDiagram returns a diagram of the links with the most flows.
func (v View) LinkDiagram() page.Block {
	if len(v.Links) == 0 {
		return nil
	}
	return buildLinkDiagram(v.Incident, maxCardLinks)
}
