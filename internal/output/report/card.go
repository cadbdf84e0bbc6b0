package report

import (
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/output/page"
	"github.com/flowsieve/flowsieve/internal/table"
)

const (
	// maxExpandedCards is the number of incidents above low severity that are initially expanded.
	maxExpandedCards = 3
	// maxVisibleCards is the number of incidents listed before the collapsed remainder.
	maxVisibleCards = 25
	maxCardLinks    = 6
	maxCardPorts    = 10
)

// card is the template data of one incident in the HTML report.
type card struct {
	*incident.Incident
	Number                                                         int
	Expanded                                                       bool
	Anchor, Title, TimeRange, Volume, TechniqueURL                 string
	Details                                                        []detail
	EvidenceBars, ScoreTable, ActivityPlot, LinkDiagram, HostTable page.Block
}

// GuidanceBlock returns the explanation, innocent causes and next steps of the incident's kind.
func (c card) GuidanceBlock() page.Block { return buildGuidanceBlock(c.Kind) }

type detail struct{ Name, Value string }

func newCard(inc *incident.Incident, number int) card {
	incidentCard := card{
		Incident: inc, Number: number, Expanded: number == 1 || number <= maxExpandedCards && inc.Severity > finding.Low,
		Anchor: formatAnchor(inc), Title: formatTitle(inc),
		TimeRange: textfmt.FormatTimeRange(inc.FirstSeen, inc.LastSeen), Volume: formatVolume(inc),
		TechniqueURL: formatTechniqueURL(inc.Technique), EvidenceBars: buildEvidenceBars(inc),
		HostTable: buildHostTable(inc.Hosts), ScoreTable: buildScoreTable(inc),
	}
	incidentCard.Details = slices.DeleteFunc([]detail{
		{"Sources", textfmt.JoinTruncated(inc.Sources, inc.SourceCount)},
		{"Targets", textfmt.JoinTruncated(inc.Targets, inc.TargetCount)},
		{"Domains", formatDomains(inc, len(inc.Domains))},
		{"Service", formatPorts(inc, maxCardPorts)},
	}, func(item detail) bool { return item.Value == "" })
	if len(inc.Timeline) > 1 {
		const maxStepCount = 4
		incidentCard.ActivityPlot = buildFlowPlot(inc.Timeline,
			newPeriodAxis(inc.Timeline, inc.FirstSeen, inc.FirstSeen, maxStepCount), getSeverityColor(inc))
	}
	if len(inc.Links) > 0 {
		incidentCard.LinkDiagram = buildLinkDiagram(inc, maxCardLinks)
	}
	return incidentCard
}

func buildEvidenceBars(inc *incident.Incident) page.Block {
	if len(inc.Evidence) == 0 {
		return nil
	}
	var bars page.Bars
	for _, evidence := range inc.Evidence {
		bars.Groups = append(bars.Groups,
			page.BarGroup{Label: evidence.Feature, Annotation: formatRatio(evidence), Bars: []page.Bar{
				{
					Name: "observed", Value: evidence.Observed,
					Text: finding.FormatQuantity(evidence.Observed, evidence.Unit), Color: getSeverityColor(inc),
				},
				{
					Name: "baseline", Value: evidence.Baseline,
					Text: finding.FormatQuantity(evidence.Baseline, evidence.Unit), Color: page.Muted,
				},
			}})
	}
	return bars
}

// formatRatio formats the ratio of the observed value to the baseline. It returns "" if either
// is not positive, or they differ by less than minRatio.
func formatRatio(evidence finding.Evidence) string {
	const minRatio = 1.5
	switch {
	case evidence.Observed <= 0 || evidence.Baseline <= 0:
		return ""
	case evidence.Observed >= minRatio*evidence.Baseline:
		return finding.FormatQuantity(textfmt.RoundSignificant(evidence.Observed/evidence.Baseline, 2), "") + "× baseline"
	case evidence.Baseline >= minRatio*evidence.Observed:
		return finding.FormatQuantity(textfmt.RoundSignificant(evidence.Baseline/evidence.Observed, 2), "") + "× below baseline"
	}
	return ""
}

func buildLinkDiagram(inc *incident.Incident, maxCount int) page.Links {
	newNode := func(address string) page.Node {
		return page.Node{Name: address, Note: strings.Join(takeFirst(listHostAttributes(findHost(inc, address)), 2), ", ")}
	}
	var links page.Links
	for _, link := range takeFirst(inc.Links, maxCount) {
		tooltip := link.Source + " → " + link.Target + ": " + textfmt.FormatCount(link.Flows, "flow")
		if inc.Bytes != nil {
			tooltip += ", " + finding.FormatQuantity(float64(link.Bytes), table.Bytes)
		}
		links = append(links, page.Link{
			Source: newNode(link.Source), Target: newNode(link.Target), Weight: float64(link.Flows),
			Tooltip: tooltip, Color: getSeverityColor(inc),
		})
	}
	return links
}

// buildHostTable returns a table of hosts, omitting the columns that are empty in every row.
func buildHostTable(hosts []incident.Host) page.Block {
	if len(hosts) == 0 {
		return nil
	}
	rows := [][]string{{"Host", "Name", "Workload", "Service", "Role", "Instance", "Interface", "VPC", "Account", "Tags", "Network", "Country"}}
	for _, host := range hosts {
		rows = append(rows, []string{
			host.Address, host.Name, host.Workload, host.Service, host.Role, host.Instance, host.Interface, host.VPC,
			host.Account, host.Tags, FormatAutonomousSystem(host.Asset), host.Country,
		})
	}
	for column := len(rows[0]) - 1; column > 0; column-- {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" }) {
			for i := range rows {
				rows[i] = slices.Delete(rows[i], column, column+1)
			}
		}
	}
	return page.Table{Header: rows[0], Rows: rows[1:], TextColumnCount: len(rows[0])}
}
