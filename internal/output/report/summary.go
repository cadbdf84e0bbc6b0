package report

import (
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

// maxSummaryItems bounds the sequences, and the other incidents, that the summary describes.
const maxSummaryItems = 3

// buildManagerSummary says in plain words what happened, what it means and what to do. It
// returns nil for a result without incidents.
func buildManagerSummary(result *incident.Result, sequences []*sequence.Sequence) page.Block {
	if len(result.Incidents) == 0 {
		return nil
	}
	seriousCount := len(result.Incidents) - countBySeverity(result.Incidents, finding.Low)
	if seriousCount == 0 {
		return page.Card{Title: "Summary", Body: page.List{
			"No serious incident was found. Incidents of low severity usually have an innocent cause, and can wait for a routine review.",
		}}
	}
	var events page.List
	describedCount := 0
	for _, s := range takeFirst(sequences, maxSummaryItems) {
		events = append(events, fmt.Sprintf("%s, in %s. %s", s.Title, textfmt.FormatCount(len(s.Steps), "step"), s.Summary))
		for _, step := range s.Steps {
			if step.Severity > finding.Low {
				describedCount++
			}
		}
	}
	others := slices.DeleteFunc(slices.Clone(result.Incidents[:seriousCount]), func(inc incident.Incident) bool { return inc.Sequence != "" })
	for _, inc := range takeFirst(others, maxSummaryItems) {
		events = append(events, fmt.Sprintf("%s: %s.", FormatKind(inc.Kind), sequence.NewStep(&inc).Clause()))
		describedCount++
	}
	if seriousCount > describedCount {
		events = append(events, "See below for "+textfmt.FormatCount(seriousCount-describedCount, "more serious incident")+".")
	}
	mostSevere := &result.Incidents[0]
	guidance := detect.DescribeKind(mostSevere.Kind).Guidance
	return page.Row{
		page.Card{Title: "Summary", Note: "What the traffic suggests. A person should confirm it on the hosts.", Body: events},
		page.Card{
			Title: "What to do first",
			Note:  fmt.Sprintf("In the most severe incident, %s. %s", sequence.NewStep(mostSevere).Clause(), guidance.Explanation),
			Body:  page.List(guidance.NextSteps),
		},
	}
}
