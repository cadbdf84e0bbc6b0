package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// Limits on text output, unless Options.ShowAll is set.
const (
	// maxScreenLines is the height of a typical terminal window.
	maxScreenLines = 50
	// minDetailedIncidents is the number of incidents shown in detail even if they exceed
	// maxScreenLines.
	minDetailedIncidents = 3
	maxOneLineIncidents  = 8
	// Limits for each incident.
	maxListedHosts    = 2
	maxListedPorts    = 4
	maxListedEvidence = 3
)

// writeText writes result, with details for as many of the most severe incidents as fit in
// maxScreenLines.
func writeText(w io.Writer, result *incident.Result, options Options) error {
	listedIncidents := result.Incidents
	aggregatedIncidents := []incident.Incident(nil)
	if !options.ShowAll {
		listedIncidents, aggregatedIncidents = partitionLowSeverity(result.Incidents)
	}
	var output *screen
	for detailedCount := computeMaxDetailedCount(len(listedIncidents), options); ; detailedCount-- {
		output = &screen{Options: options}
		output.writeHeading(result)
		output.writeSequences(result.Incidents)
		for i := range listedIncidents[:detailedCount] {
			output.writeIncidentDetails(&listedIncidents[i])
		}
		output.writeIncidentSummaries(listedIncidents[detailedCount:], aggregatedIncidents)
		output.writeWarnings(result)
		if options.ShowAll || output.lineCount <= maxScreenLines || detailedCount <= minDetailedIncidents {
			break
		}
	}
	_, err := io.WriteString(w, output.String())
	return err
}

func computeMaxDetailedCount(listedCount int, options Options) int {
	const minLinesPerIncident = 5
	if options.ShowAll {
		return listedCount
	}
	return min(listedCount, maxScreenLines/minLinesPerIncident)
}

// partitionLowSeverity separates the incidents to list from the low-severity incidents to
// aggregate by kind. If all have low severity, it lists up to minDetailedIncidents that are not
// probing.
func partitionLowSeverity(incidents []incident.Incident) (listedIncidents, aggregatedIncidents []incident.Incident) {
	hasSerious := countBySeverity(incidents, finding.Low) < len(incidents)
	for _, inc := range incidents {
		if inc.Severity == finding.Low &&
			(hasSerious || inc.Kind == finding.Probing || len(listedIncidents) == minDetailedIncidents) {
			aggregatedIncidents = append(aggregatedIncidents, inc)
		} else {
			listedIncidents = append(listedIncidents, inc)
		}
	}
	return listedIncidents, aggregatedIncidents
}

func (s *screen) writeHeading(result *incident.Result) {
	line := []span{{formatHeadline(result), bold}}
	separator := ": "
	for _, severity := range severitiesDescending {
		if count := countBySeverity(result.Incidents, severity); count > 0 {
			line = append(line, span{text: separator}, span{fmt.Sprint(count, " ", severity), severityStyles[severity]})
			separator = ", "
		}
	}
	s.writeWrapped(0, line...)
	s.writeWrapped(0, span{formatCoverageWarning(result), severityStyles[finding.Medium]})
	s.writeWrapped(0, span{textfmt.FormatTimeRange(result.First, result.Last), faint})
	if result.Baseline != "" {
		s.writeWrapped(0, span{"Baseline: " + result.Baseline + "; " + formatFlaggedRate(result), faint})
	}
}

func newSeverityBadge(severity finding.Severity) span {
	return span{fmt.Sprintf("%-*s", labelColumnWidth, strings.ToUpper(severity.String())), severityStyles[severity]}
}

// writeLabeledLine writes text with label in the left column. It writes nothing if text is
// empty.
func (s *screen) writeLabeledLine(label, text string) {
	if text != "" {
		s.writeWrapped(labelColumnWidth, span{fmt.Sprintf("%*s  ", labelColumnWidth-2, label), faint}, span{text: text})
	}
}

// getListLimit returns maxCount, or no limit if ShowAll is set.
func (s *screen) getListLimit(maxCount int) int {
	if s.ShowAll {
		return math.MaxInt
	}
	return maxCount
}

func (s *screen) writeIncidentDetails(inc *incident.Incident) {
	s.writeNewline()
	name := string(inc.Kind)
	if inc.Class != "" {
		name += " (" + inc.Class + ")"
	}
	identifiers := strings.Join(removeEmpty(inc.Technique, "id "+truncateID(inc)), "  ")
	s.writeWrapped(labelColumnWidth, newSeverityBadge(inc.Severity), span{name, bold}, span{"  " + identifiers, faint})
	s.writeLabeledLine("", inc.Summary)

	ports := formatPorts(inc, s.getListLimit(maxListedPorts))
	if len(inc.Sources) > 0 {
		ports = s.formatHosts(inc, inc.Sources, inc.SourceCount) + " → " +
			strings.Join(removeEmpty(s.formatHosts(inc, inc.Targets, inc.TargetCount), ports), ", ")
	}
	s.writeLabeledLine("hosts", ports)
	s.writeLabeledLine("domains", formatDomains(inc, s.getListLimit(maxListedHosts)))
	if timeRange := textfmt.FormatTimeRange(inc.FirstSeen, inc.LastSeen); timeRange != "" {
		s.writeLabeledLine("time", timeRange+", "+formatVolume(inc))
	} else {
		s.writeLabeledLine("volume", formatVolume(inc))
	}
	label := "evidence"
	for _, evidence := range takeFirst(inc.Evidence, s.getListLimit(maxListedEvidence)) {
		observedText := finding.FormatQuantity(evidence.Observed, evidence.Unit)
		baseline := finding.FormatQuantity(evidence.Baseline, evidence.Unit)
		s.writeLabeledLine(label, evidence.Feature+": "+observedText+", baseline "+baseline)
		label = ""
	}
	s.writeLabeledLine("score", formatScore(inc))
	if inc.Command != "" {
		s.writeUnwrapped(span{fmt.Sprintf("%*s  ", labelColumnWidth-2, "search"), faint}, span{inc.Command, cyan})
	}
}

func (s *screen) formatHosts(inc *incident.Incident, addresses []string, totalCount int) string {
	var hosts []string
	for _, address := range takeFirst(addresses, s.getListLimit(maxListedHosts)) {
		if attributes := listHostAttributes(findHost(inc, address)); len(attributes) > 0 {
			address += " (" + strings.Join(takeFirst(attributes, s.getListLimit(2)), ", ") + ")"
		}
		hosts = append(hosts, address)
	}
	return textfmt.JoinTruncated(hosts, max(totalCount, len(addresses)))
}

// writeIncidentSummaries writes one line for each of the first maxOneLineIncidents of listed,
// then counts of the remaining and aggregated incidents.
func (s *screen) writeIncidentSummaries(listedIncidents, aggregatedIncidents []incident.Incident) {
	if len(listedIncidents)+len(aggregatedIncidents) == 0 {
		return
	}
	s.writeNewline()
	summarizedIncidents := takeFirst(listedIncidents, maxOneLineIncidents)
	for _, inc := range summarizedIncidents {
		s.writeTruncated(newSeverityBadge(inc.Severity), span{string(inc.Kind), bold}, span{text: "  " + inc.Summary})
	}
	remainingIncidents := slices.Concat(listedIncidents[len(summarizedIncidents):], aggregatedIncidents)
	for _, severity := range severitiesDescending {
		if count := countBySeverity(remainingIncidents, severity); count > 0 {
			s.writeTruncated(newSeverityBadge(severity), span{
				text: textfmt.FormatCount(count, "other") + ": " + formatKindCounts(remainingIncidents, severity),
			})
		}
	}
	s.writeWrapped(0, span{"Use --all to show every incident, or --report FILE.html for an HTML report.", faint})
}

// formatKindCounts formats the number of incidents of each kind that have the given severity.
func formatKindCounts(incidents []incident.Incident, severity finding.Severity) string {
	kinds, counts := countKinds(incidents, severity)
	for i, kind := range kinds {
		kinds[i] = fmt.Sprint(counts[kind], " ", kind)
	}
	return strings.Join(kinds, ", ")
}

// writeWarnings writes the suppressions and coverage warnings, which are never truncated.
func (s *screen) writeWarnings(result *incident.Result) {
	writeBullet := func(text string) { s.writeWrapped(2, span{text: "- " + text}) }
	if len(result.Suppressed) > 0 {
		s.writeNewline()
		s.writeWrapped(0, span{"Suppressed", bold})
		for _, rule := range result.Suppressed {
			counts := textfmt.FormatCount(rule.Flows, "flow")
			if rule.Incidents > 0 {
				counts += ", " + textfmt.FormatCount(rule.Incidents, "incident")
			}
			writeBullet(rule.Reason + ": " + counts)
		}
	}
	if warnings := collectWarnings(result); len(warnings) > 0 {
		s.writeNewline()
		s.writeWrapped(0, span{"Coverage warnings", bold})
		for _, warning := range warnings {
			writeBullet(warning)
		}
	}
}

func collectWarnings(result *incident.Result) []string {
	if result.Skipped == 0 {
		return result.Limits
	}
	skippedText := textfmt.FormatCount(result.Skipped, "record") + " could not be used; run the inspect command for the reasons."
	return append([]string{skippedText}, result.Limits...)
}
