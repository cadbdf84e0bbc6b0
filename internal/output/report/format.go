package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// minReliableFlowCount is the flow count below which a result without incidents is inconclusive.
// Most behaviors need tens of flows from one host, and a baseline needs hundreds.
const minReliableFlowCount = 200

var severitiesDescending = []finding.Severity{finding.Critical, finding.High, finding.Medium, finding.Low}

// formatHeadline summarizes result in one sentence.
func formatHeadline(result *incident.Result) string {
	switch {
	case len(result.Incidents) > 0:
		return textfmt.FormatCount(len(result.Incidents), "incident") + " in " + textfmt.FormatCount(result.Flows, "flow")
	case result.Flows == 0:
		return "No flows to analyse"
	}
	return "No incidents found in " + textfmt.FormatCount(result.Flows, "flow")
}

// formatCoverageWarning explains why a result without incidents is inconclusive. It returns ""
// if there are incidents or the coverage is complete.
func formatCoverageWarning(result *incident.Result) string {
	var reasons []string
	if result.Flows < minReliableFlowCount {
		reasons = append(reasons, "there are too few flows to analyse")
	}
	if result.Skipped > 0 {
		reasons = append(reasons, textfmt.FormatCount(result.Skipped, "record")+" could not be used")
	}
	if len(result.Limits) > 0 {
		reasons = append(reasons, "detection coverage was limited")
	}
	if len(result.Suppressed) > 0 {
		reasons = append(reasons, "rules suppressed some traffic")
	}
	if len(result.Incidents) > 0 || reasons == nil {
		return ""
	}
	return "This result is inconclusive: " + strings.Join(reasons, "; ") + "."
}

func countBySeverity(incidents []incident.Incident, severity finding.Severity) int {
	count := 0
	for i := range incidents {
		if incidents[i].Severity == severity {
			count++
		}
	}
	return count
}

// countKinds counts the incidents with the given severity by kind, and returns the kinds in
// descending order of count.
func countKinds(incidents []incident.Incident, severity finding.Severity) (kinds []string, counts map[string]int) {
	counts = make(map[string]int)
	for i := range incidents {
		if kind := string(incidents[i].Kind); incidents[i].Severity == severity {
			counts[kind]++
			if counts[kind] == 1 {
				kinds = append(kinds, kind)
			}
		}
	}
	slices.SortStableFunc(kinds, func(left, right string) int { return counts[right] - counts[left] })
	return kinds, counts
}

// formatFlaggedRate formats the fraction of flagged flows and the target false-positive rate.
func formatFlaggedRate(result *incident.Result) string {
	text := textfmt.FormatPercent(float64(result.Flagged)/float64(max(1, result.Flows-result.Claimed))) + " of flows flagged"
	if result.Claimed > 0 {
		text += ", excluding those of behaviour incidents"
	}
	if result.FPR > 0 {
		text += " (--fpr target: " + textfmt.FormatPercent(result.FPR) + ")"
	}
	return text
}

// FormatKind returns the display name of kind, such as "Port scan".
func FormatKind(kind finding.Kind) string {
	return textfmt.Capitalize(strings.ReplaceAll(string(kind), "-", " "))
}

// formatTitle returns the kind of inc, followed by its class if it has one.
func formatTitle(inc *incident.Incident) string {
	if inc.Kind.IsSignature() {
		return FormatKind(inc.Kind) + " (" + inc.Rule + inc.List + ")"
	}
	if inc.Class != "" {
		return FormatKind(inc.Kind) + " (" + inc.Class + ")"
	}
	return FormatKind(inc.Kind)
}

func formatTechniqueURL(id string) string {
	return "https://attack.mitre.org/techniques/" + strings.ReplaceAll(id, ".", "/") + "/"
}

// truncateID returns a prefix of the ID of inc that is long enough to search the evidence file.
func truncateID(inc *incident.Incident) string { return inc.ID[:min(8, len(inc.ID))] }

// formatVolume formats the flow and byte counts of inc. It omits a byte count of zero, which
// logs that count only payload report for floods and scans.
func formatVolume(inc *incident.Incident) string {
	text := textfmt.FormatCount(inc.Flows, "flow")
	if inc.Bytes != nil && *inc.Bytes > 0 {
		text += ", " + finding.FormatQuantity(float64(*inc.Bytes), table.Bytes)
	}
	return text
}

// listHostAttributes returns the non-empty identifying attributes of host, most specific first.
func listHostAttributes(host incident.Host) []string {
	group := cmp.Or(host.Workload, host.Tags)
	if strings.HasPrefix(host.Name, group) {
		group = ""
	}
	return removeEmpty(host.Name, group, host.Service, host.Role, cmp.Or(host.Instance, host.Interface), host.VPC,
		FormatAutonomousSystem(host.Asset), host.Country)
}

// FormatAutonomousSystem formats the number and name of the asset's autonomous system, if known.
func FormatAutonomousSystem(asset flow.Asset) string {
	if asset.ASN == 0 {
		return asset.ASName
	}
	return strings.TrimSpace(fmt.Sprintf("AS%d %s", asset.ASN, asset.ASName))
}

// formatDomains formats at most maxCount domains of inc, or returns "" if it has none.
func formatDomains(inc *incident.Incident, maxCount int) string {
	return textfmt.JoinTruncated(takeFirst(inc.Domains, maxCount), max(inc.DomainCount, len(inc.Domains)))
}

func removeEmpty(parts ...string) []string {
	return slices.DeleteFunc(parts, func(part string) bool { return part == "" })
}

func takeFirst[T any](items []T, maxCount int) []T { return items[:min(maxCount, len(items))] }

// formatPorts formats the protocol and at most maxCount ports of inc: "tcp port 22", "udp ports
// 53, 123 and 4 more".
func formatPorts(inc *incident.Incident, maxCount int) string {
	var ports []string
	for _, port := range takeFirst(inc.Ports, maxCount) {
		ports = append(ports, strconv.Itoa(int(port)))
	}
	totalCount := max(inc.PortCount, len(inc.Ports))
	protocols := cmp.Or(strings.Join(inc.Protocols, "/"), inc.Protocol)
	switch {
	case len(ports) == 0:
		return protocols
	case totalCount == 1:
		return strings.TrimSpace(protocols + " port " + ports[0])
	}
	return strings.TrimSpace(protocols + " ports " + textfmt.JoinTruncated(ports, totalCount))
}
