package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

var (
	//go:embed card.html
	cardTemplateSource string
	//go:embed card.css
	cardStyle string
)

var loadCardTemplates = sync.OnceValue(func() *template.Template { return page.MustParseTemplates(cardTemplateSource) })

// WriteHTML writes result as a self-contained HTML page.
func WriteHTML(w io.Writer, result *incident.Result, options Options) error {
	sequences := sequence.List(result.Incidents)
	sections := []page.Section{
		buildSequenceSection(sequences), buildTimelineSection(result), buildIncidentSection(result), buildHostSection(result),
		buildClusterSection(result), buildCoverageSection(result),
	}
	document := page.Page{
		Kind: "Scan report", Title: formatHeadline(result), Version: options.Version, Style: cardStyle,
		Subtitles: []string{
			textfmt.FormatTimeRange(result.First, result.Last),
			textfmt.JoinTruncated(takeFirst(result.Inputs, 2), len(result.Inputs)),
		},
		IntroBlocks: []page.Block{buildSummaryCallout(result), buildManagerSummary(result, sequences), buildStatTiles(result)},
		Sections:    slices.DeleteFunc(sections, func(section page.Section) bool { return section.Blocks == nil }),
	}
	return document.Write(w)
}

// buildSummaryCallout returns the message at the top of a report without incidents, or nil.
func buildSummaryCallout(result *incident.Result) page.Block {
	switch {
	case formatCoverageWarning(result) != "":
		return page.Callout{Text: formatCoverageWarning(result), Color: page.Warning}
	case len(result.Incidents) == 0:
		return page.Callout{Text: "All records were analysed, and no detector found an incident.", Color: page.Success}
	}
	return nil
}

func getSeverityColor(inc *incident.Incident) page.Color { return page.Color(inc.Severity.String()) }

const anchorPrefix = "incident-"

func formatAnchor(inc *incident.Incident) string { return anchorPrefix + inc.ID }

func buildStatTiles(result *incident.Result) page.StatTiles {
	var tiles page.StatTiles
	for _, severity := range severitiesDescending {
		tile := page.StatTile{Label: textfmt.Capitalize(severity.String()), Value: "0", Color: page.Muted}
		firstIndex := slices.IndexFunc(result.Incidents, func(inc incident.Incident) bool { return inc.Severity == severity })
		if firstIndex >= 0 {
			tile.Value = humanize.Comma(int64(countBySeverity(result.Incidents, severity)))
			tile.Color = getSeverityColor(&result.Incidents[firstIndex])
			tile.Anchor = formatAnchor(&result.Incidents[firstIndex])
			kinds, _ := countKinds(result.Incidents, severity)
			tile.Note = textfmt.JoinTruncated(takeFirst(kinds, 2), len(kinds))
		}
		tiles = append(tiles, tile)
	}
	var suppressedCount int64
	for _, rule := range result.Suppressed {
		suppressedCount += rule.Flows
	}
	flowTile := page.StatTile{Label: "Flows", Value: humanize.Comma(result.Flows), Anchor: "coverage"}
	if suppressedCount > 0 {
		flowTile.Note = humanize.Comma(suppressedCount) + " suppressed"
	}
	warningTile := page.StatTile{Label: "Warnings", Value: "0", Color: page.Muted}
	if count := len(collectWarnings(result)); count > 0 {
		warningTile = page.StatTile{
			Label: "Warnings", Value: fmt.Sprint(count), Note: "about detection coverage", Anchor: "coverage",
		}
	}
	return append(tiles, flowTile, warningTile)
}

func buildIncidentSection(result *incident.Result) page.Section {
	if len(result.Incidents) == 0 {
		return page.Section{}
	}
	cards := make([]card, len(result.Incidents))
	for i := range cards {
		cards[i] = newCard(&result.Incidents[i], i+1)
	}
	visibleCards := takeFirst(cards, maxVisibleCards)
	list := struct{ Visible, Collapsed []card }{visibleCards, cards[len(visibleCards):]}
	return page.Section{
		Title: "Incidents", Note: "Most severe first.",
		Blocks: []page.Block{page.NewTemplateBlock(loadCardTemplates(), "list", list)},
	}
}

func buildCoverageSection(result *incident.Result) page.Section {
	inputTable := page.Table{TextColumnCount: 2, Rows: [][]string{
		{"Input", textfmt.JoinTruncated(takeFirst(result.Inputs, 10), len(result.Inputs))},
		{
			"Read", textfmt.FormatCount(result.Records, "record") + " in " +
				textfmt.FormatCount(result.Files, "file") + ", stitched into " + textfmt.FormatCount(result.Flows, "flow"),
		},
		{"Skipped", textfmt.FormatCount(result.Skipped, "record")},
	}}
	if result.Baseline != "" {
		inputTable.Rows = append(inputTable.Rows, []string{"Baseline", result.Baseline},
			[]string{"Model", formatFlaggedRate(result) + ". A flagged flow differs from the baseline; --fpr is the share of normal flows that may be flagged."})
	}
	row := page.Row{page.Card{Title: "Input summary", Body: inputTable}}
	if warnings := collectWarnings(result); len(warnings) > 0 {
		row = append(row, page.Card{Title: "Coverage warnings", Body: page.List(warnings)})
	}
	section := page.Section{Title: "Coverage", Blocks: []page.Block{row}}
	if len(result.Suppressed) > 0 {
		ruleTable := page.Table{Header: []string{"Reason", "Incidents", "Flows"}, TextColumnCount: 1}
		for _, rule := range result.Suppressed {
			ruleTable.Rows = append(ruleTable.Rows, []string{
				rule.Reason, humanize.Comma(int64(rule.Incidents)), humanize.Comma(rule.Flows),
			})
		}
		section.Blocks = append(section.Blocks, page.Card{
			Title: "Suppressed", Note: "Excluded from the incidents by suppression rules.", Body: ruleTable,
		})
	}
	return section
}

// formatReference formats the title of inc with its 1-based number in the list.
func formatReference(inc *incident.Incident, number int) string {
	return fmt.Sprintf("#%d %s", number, formatTitle(inc))
}
