package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"sync"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

const (
	// Limits on text output, unless Options.ShowAll is set.
	maxTextSequences = 2
	maxTextSteps     = 8
	// maxSequenceHosts bounds each list of hosts in HTML.
	maxSequenceHosts = 20
	stepTimeLayout   = "01-02 15:04"
)

//go:embed sequence.html
var sequenceTemplateSource string

var loadSequenceTemplates = sync.OnceValue(func() *template.Template { return page.MustParseTemplates(sequenceTemplateSource) })

// timelineEntry is a step of a sequence, or its entry.
type timelineEntry struct {
	Time, Tactic, Text, URL string
	Color                   page.Color
}

// buildTimeline links each step to urlPrefix followed by the ID of its incident.
func buildTimeline(s *sequence.Sequence, urlPrefix string) (timeline []timelineEntry) {
	if s.Entry != nil {
		timeline = append(timeline, timelineEntry{
			Time: s.Entry.Start.Format(stepTimeLayout), Tactic: sequence.EntryTactic, Text: s.Entry.Summary + " (likely)", Color: page.Muted,
		})
	}
	for _, step := range s.Steps {
		timeline = append(timeline, timelineEntry{
			Time: step.FirstSeen.Format(stepTimeLayout), Tactic: step.Tactic, Text: step.Clause(),
			URL: urlPrefix + step.Incident, Color: page.Color(step.Severity.String()),
		})
	}
	return timeline
}

func formatSequenceHosts(hosts []sequence.Host, maxCount int) string {
	return textfmt.JoinTruncated(configfile.FormatChoices(takeFirst(hosts, maxCount)), len(hosts))
}

// NewSequenceBlock returns the narrative, timeline, graph and hosts of s. Its title links to titleURL,
// unless that is empty, and each step to urlPrefix followed by the ID of its incident.
func NewSequenceBlock(s *sequence.Sequence, titleURL, urlPrefix string) page.Block {
	return page.NewTemplateBlock(loadSequenceTemplates(), "sequence", struct {
		*sequence.Sequence
		TitleURL                         string
		Timeline                         []timelineEntry
		Graph                            []graphNode
		ActingHostList, AccessedHostList string
	}{
		s, titleURL, buildTimeline(s, urlPrefix), buildSequenceGraph(s),
		formatSequenceHosts(s.ActingHosts, maxSequenceHosts), formatSequenceHosts(s.AccessedHosts, maxSequenceHosts),
	})
}

func buildSequenceSection(sequences []*sequence.Sequence) page.Section {
	section := page.Section{Title: "Attack sequences", Note: "Each is one intrusion: incidents that are linked by their hosts and their order in time."}
	for _, s := range sequences {
		section.Blocks = append(section.Blocks, NewSequenceBlock(s, "", "#"+anchorPrefix))
	}
	return section
}

func buildGuidanceBlock(kind finding.Kind) page.Block {
	return page.NewTemplateBlock(loadSequenceTemplates(), "guidance", detect.DescribeKind(kind).Guidance)
}

func (s *screen) writeSequences(incidents []incident.Incident) {
	sequences := sequence.List(incidents)
	listed := takeFirst(sequences, s.getListLimit(maxTextSequences))
	for _, current := range listed {
		s.writeSequence(current)
	}
	if len(sequences) > len(listed) {
		s.writeWrapped(0, span{"Use --all to show " + textfmt.FormatCount(len(sequences)-len(listed), "more sequence") + ".", faint})
	}
}

func (s *screen) writeSequence(current *sequence.Sequence) {
	s.writeNewline()
	badge := span{"SEQUENCE  ", severityStyles[current.Severity]}
	s.writeWrapped(labelColumnWidth, badge, span{current.Title, bold}, span{"  " + textfmt.FormatCount(len(current.Steps), "incident"), faint})
	s.writeLabeledLine("", current.Summary)
	label := "timeline"
	for _, step := range takeFirst(current.Steps, s.getListLimit(maxTextSteps)) {
		s.writeLabeledLine(label, fmt.Sprintf("%s  %s: %s, id %.8s", step.FirstSeen.Format(stepTimeLayout), step.Tactic, step.Kind, step.Incident))
		label = ""
	}
	s.writeLabeledLine("reached", formatSequenceHosts(current.AccessedHosts, s.getListLimit(maxListedHosts)))
}
