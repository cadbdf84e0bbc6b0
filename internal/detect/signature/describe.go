package signature

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// maxListedIndicators equals the length of an incident's other lists.
const maxListedIndicators = 20

func (e *evaluator) describeListMatch(key seriesKey, indexes []int) Finding {
	foundFinding := e.newFinding(finding.Indicator, key, indexes)
	foundFinding.List = key.signature
	// Beside the connections, their look-ups would only add the resolver to the targets.
	connections := slices.DeleteFunc(slices.Clone(indexes), func(index int) bool { return e.Groups[index].Reason == digest.ListedLookup })
	if len(connections) > 0 {
		foundFinding.Indexes = connections
	}
	for _, index := range foundFinding.Indexes {
		if value := e.Groups[index].Value; len(foundFinding.Indicators) < maxListedIndicators && !slices.Contains(foundFinding.Indicators, value) {
			foundFinding.Indicators = append(foundFinding.Indicators, value)
		}
	}
	first := &e.Groups[foundFinding.Indexes[0]]
	client := e.formatHost(first.Client(), first.SrcAsset)
	server := e.formatHost(first.Server(), first.DstAsset)
	listedText := first.Value
	if len(foundFinding.Indicators) > 1 {
		listedText += " and other entries"
	}
	var event string
	switch first.Reason {
	case digest.ListedServer:
		foundFinding.Severity = finding.High
		event = fmt.Sprintf("%s contacted %s", client, server)
	case digest.ListedLookup:
		foundFinding.Severity = finding.Medium
		event = client + " looked up a listed domain"
	case digest.ListedInternalClient:
		foundFinding.Severity = finding.High
		event = fmt.Sprintf("The internal host %s opened connections", client)
	case digest.AcceptedInbound:
		foundFinding.Severity = finding.Medium
		event = server + " accepted connections from outside"
	default:
		foundFinding.Severity = finding.Low
		event = "Connection attempts from outside were blocked or failed"
	}
	foundFinding.Summary = fmt.Sprintf("%s: the list %s has %s.", event, foundFinding.List, listedText)
	return foundFinding
}

func (e *evaluator) describeRuleMatch(key seriesKey, definition *rule.Definition, indexes []int) Finding {
	foundFinding := e.newFinding(finding.Rule, key, indexes)
	foundFinding.Rule = definition.Name
	foundFinding.Severity = definition.Severity
	foundFinding.Technique = definition.Technique
	summary := `The rule "` + definition.Name + `" matched`
	if key.value != "" {
		summary += " " + key.value
	}
	if definition.LearningPeriod > 0 {
		summary += " for the first time"
	}
	if definition.Threshold.Window > 0 {
		summary += " with at least " + FormatThreshold(definition.Threshold)
	}
	if first := &e.Groups[indexes[0]]; first.HasTraits(flow.HasAddrs) {
		summary += fmt.Sprintf(", starting with a flow from %s to %s",
			e.formatHost(first.Client(), first.SrcAsset), e.formatHost(first.Server(), first.DstAsset))
	}
	foundFinding.Summary = strings.TrimSpace(summary + ". " + definition.Description)
	return foundFinding
}

// FormatThreshold returns text such as "100 flows and 20 targets in 5 min".
func FormatThreshold(threshold rule.Threshold) string {
	var parts []string
	if threshold.Bytes > 0 {
		parts = append(parts, finding.FormatQuantity(float64(threshold.Bytes), table.Bytes))
	}
	for i, count := range []uint64{threshold.Flows, threshold.Sources, threshold.Targets, threshold.Ports} {
		if count > 0 {
			parts = append(parts, textfmt.FormatCount(int64(count), []string{"flow", "source", "target", "port"}[i]))
		}
	}
	return english.WordSeries(parts, "and") + " in " + finding.FormatQuantity(threshold.Window.Seconds(), table.Seconds)
}

// IsVariantOf reports whether variant is that of a finding of r.
func IsVariantOf(variant string, r *rule.Rule) bool { return strings.HasPrefix(variant, r.ID+" ") }
