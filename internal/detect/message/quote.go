package message

import (
	"strings"
	"text/template"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/table"
)

// maxFlowsPerConnection is the ratio of flows to connections above which a meter has evidently split the connections.
const maxFlowsPerConnection = 1.1

// Totals holds the measurements of an incident's flows. It lacks those that the input cannot supply.
type Totals map[finding.Total]float64

func (r *Renderer) listQuoteFunctions() template.FuncMap {
	quoteCount := func(total finding.Total) func(float64, string) string {
		return func(estimate float64, noun string) string { return r.addQuote(total, estimate, noun) }
	}
	quoteWith := func(total finding.Total, noun string) func(float64) string {
		return func(estimate float64) string { return r.addQuote(total, estimate, noun) }
	}
	return template.FuncMap{
		"elapsed":      r.quoteElapsed,
		"flows":        quoteCount(finding.FlowCount),
		"totalBytes":   quoteWith(finding.ByteCount, ""),
		"ports":        quoteWith(finding.PortCount, "port"),
		"sourceCount":  quoteCount(finding.SourceCount),
		"targetCount":  quoteCount(finding.TargetCount),
		"otherSources": quoteWith(finding.SourceCount, ""),
		"otherTargets": quoteWith(finding.TargetCount, ""),
	}
}

func (r *Renderer) quoteElapsed(preposition string, span behavior.Span) string {
	if !span.HasTime() {
		return ""
	}
	return r.addQuote(finding.Duration, span.Seconds(), preposition)
}

// addQuote returns the text of an estimate, and records that it is the next part of the sentence.
func (r *Renderer) addQuote(total finding.Total, estimate float64, word string) string {
	quote := finding.Quote{Total: total, Estimate: estimate, Word: word, Start: r.sentence.Len()}
	text := formatQuote(quote, estimate)
	quote.End = quote.Start + len(text)
	r.quotes = append(r.quotes, quote)
	return text
}

func formatQuote(quote finding.Quote, value float64) string {
	switch {
	case quote.Total == finding.Duration:
		return " " + quote.Word + " " + finding.FormatQuantity(value, table.Seconds)
	case quote.Total == finding.ByteCount:
		return formatBytes(value)
	case quote.Total == finding.FlowCount && value > maxFlowsPerConnection*quote.Estimate:
		return FormatCount(quote.Estimate, quote.Word) + " (" + FormatCount(value, "flow") + ")"
	case quote.Word == "":
		return formatOtherHosts(value)
	}
	return FormatCount(value, quote.Word)
}

// Restate returns summary with the estimates of quotes replaced by totals.
func Restate(summary string, quotes []finding.Quote, totals Totals) string {
	var sentence strings.Builder
	offset := 0
	for _, quote := range quotes {
		value, isKnown := totals[quote.Total]
		if isKnown {
			sentence.WriteString(summary[offset:quote.Start])
			sentence.WriteString(formatQuote(quote, value))
			offset = quote.End
		}
	}
	return sentence.String() + summary[offset:]
}
