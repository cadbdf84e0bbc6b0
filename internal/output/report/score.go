package report

import (
	"fmt"
	"strings"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/output/page"
)

func formatPoints(points float64) string { return fmt.Sprintf("%+.1f", points) }

// formatScore returns the score of inc and its contributions, or "" if it has none.
func formatScore(inc *incident.Incident) string {
	if len(inc.Contributions) == 0 {
		return ""
	}
	var terms []string
	for _, contribution := range inc.Contributions {
		terms = append(terms, contribution.Signal+" "+formatPoints(contribution.Points))
	}
	return fmt.Sprintf("%.1f: %s", inc.Score, strings.Join(terms, ", "))
}

func buildScoreTable(inc *incident.Incident) page.Block {
	if len(inc.Contributions) == 0 {
		return nil
	}
	table := page.Table{Header: []string{"Signal", "Points"}, TextColumnCount: 1}
	for _, contribution := range inc.Contributions {
		table.Rows = append(table.Rows, []string{contribution.Signal, formatPoints(contribution.Points)})
	}
	table.Rows = append(table.Rows, []string{"Total", fmt.Sprintf("%.1f", inc.Score)})
	return table
}
