package detect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/detect/baseline"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/message"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
)

// IsExcludedFromBaseline reports whether the flows of a finding must not be
// learned as normal. trusted is set if the user supplied them as a baseline.
func IsExcludedFromBaseline(kind finding.Kind, severity finding.Severity, isTrusted bool) bool {
	switch DescribeKind(kind).BaselinePolicy {
	case behavior.LearnNever:
		return true
	case behavior.LearnAlways:
		return false
	case behavior.LearnIfMinor:
		return severity >= finding.Medium
	default:
		return severity >= finding.High || severity == finding.Medium && !isTrusted
	}
}

// LearnBaseline returns the baseline of trusted flows, without those that [IsExcludedFromBaseline] excludes.
// notes are sentences on the serious findings in the flows.
func LearnBaseline(ctx context.Context, flows *spool.Flows, options Options) (learnedBaseline *baseline.Baseline, notes []string, err error) {
	options.Baseline = nil
	result, err := Run(ctx, flows, options)
	if err != nil {
		return nil, nil, err
	}
	excluded := behavior.Map(result.Findings, func(foundFinding finding.Finding) bool {
		return IsExcludedFromBaseline(foundFinding.Kind, foundFinding.Severity, true)
	})
	engine := NewEngine(options)
	inside, _ := result.Period.Split(flows.Windows())
	err = engine.observeSpool(ctx, flows.Select(inside...), func(record flow.Flow) bool {
		index, isMatched := result.MatchFlow(&record)
		return isMatched && excluded[index]
	})
	return engine.network.Observed, describeSeriousFindings(result.Findings, excluded), err
}

// describeSeriousFindings names no host, because a model file stores the sentences.
func describeSeriousFindings(findings []finding.Finding, excluded []bool) (notes []string) {
	for _, isExcluded := range []bool{false, true} {
		var kinds []string
		for i := range findings {
			if findings[i].Severity >= finding.Medium && excluded[i] == isExcluded {
				kinds = append(kinds, string(findings[i].Kind))
			}
		}
		if len(kinds) == 0 {
			continue
		}
		outcome := "learned as normal"
		if isExcluded {
			outcome = "not learned"
		}
		count := message.FormatCount(float64(len(kinds)), "serious incident")
		slices.Sort(kinds)
		notes = append(notes, fmt.Sprintf("The baseline traffic has %s (%s), whose flows were %s. Scan that traffic on its own to review it.",
			count, strings.Join(slices.Compact(kinds), ", "), outcome))
	}
	return notes
}

// UpdateBaseline adds a later window to target as normal traffic.
func UpdateBaseline(target *baseline.Baseline, hourly *summary.Summary, options Options) {
	options.Baseline = nil
	engine := NewEngine(options)
	engine.network.Observed = target
	engine.Observe(hourly)
}
