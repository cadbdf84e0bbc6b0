package report

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
)

// FormatWarnings returns the headline, baseline, suppressions and coverage warnings of result as
// lines of text. Machine-readable formats omit this information.
func FormatWarnings(result *incident.Result) []string {
	lines := removeEmpty(formatHeadline(result)+".", formatCoverageWarning(result))
	if result.Baseline != "" {
		lines = append(lines, "Baseline: "+result.Baseline+"; "+formatFlaggedRate(result)+".")
	}
	for _, rule := range result.Suppressed {
		lines = append(lines,
			"Suppressed "+textfmt.FormatCount(rule.Flows, "flow")+" and "+
				textfmt.FormatCount(rule.Incidents, "whole incident")+": "+rule.Reason)
	}
	return slices.Concat(lines, result.Limits)
}
