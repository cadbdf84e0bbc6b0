package detect

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/message"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// maxOneSidedShare is the fraction of flows that may lack one direction without a warning. Asymmetric
// routes and lost records cause a few.
const maxOneSidedShare = 0.05

// coverage counts the properties of the input that limit detection.
type coverage struct {
	Totals summary.Totals
	// UntimedFlows counts the flows with addresses and without timestamps.
	UntimedFlows int64
	// Connections counts all connections, and ExternalConnections those between two external hosts.
	Connections         int64
	ExternalConnections int64
	// SampledWindows counts the summaries that exceeded their capacity.
	SampledWindows int
}

func (c *coverage) addWindow(hourly *summary.Summary, window *behavior.Window) {
	c.Totals.Add(hourly.Totals)
	if !window.HasTime {
		c.UntimedFlows += hourly.Totals.FlowCount - hourly.Totals.MissingAddrsCount
	}
	if hourly.IsSampled() {
		c.SampledWindows++
	}
	for edge := range window.Edges() {
		c.Connections += int64(edge.ConnectionCount)
		if !edge.Source.Internal && !edge.Target.Internal {
			c.ExternalConnections += int64(edge.ConnectionCount)
		}
	}
}

// listWarnings describes what could not be evaluated.
func (e *Engine) listWarnings() []string {
	warnings := e.listFieldWarnings()
	if len(e.inferredHome.Networks) > 0 {
		warnings = append(warnings, e.inferredHome.describe())
	}
	if float64(e.coverage.Totals.OneSidedCount) > maxOneSidedShare*float64(e.coverage.Totals.FlowCount) {
		warnings = append(warnings, message.FormatCount(float64(e.coverage.Totals.OneSidedCount), "established connection")+
			" had packets in one direction only, so the other is missing from the input. Mirror or export both directions.")
	}
	if 2*e.coverage.ExternalConnections > e.coverage.Connections {
		warnings = append(warnings, "Most connections involve no home network, so internal and external hosts could not be distinguished: name your networks with --home.")
	}
	const fullDayHours = behavior.DayHours - 1
	hourCount := e.network.HourCount()
	switch {
	case e.network.Observed.HourCount() == 0:
	case hourCount <= behavior.WarmUpHours:
		warnings = append(warnings, fmt.Sprintf("The input covers only %s, too few to learn a baseline: slow beacons, lateral movement and "+
			"request floods need %d or more, or --baseline.", message.FormatCount(float64(hourCount), "clock hour"), behavior.WarmUpHours+1))
	case hourCount < 2*fullDayHours && e.network.Supplied.HourCount() < fullDayHours:
		warnings = append(warnings, "With under two days of input and no day of --baseline, a daily backup or deployment cannot be recognized as recurring.")
	}
	if e.coverage.SampledWindows > 0 {
		warnings = append(warnings, fmt.Sprintf("%s had over %s conversations, so the busiest hosts were sampled and their counts are estimates.",
			message.FormatCount(float64(e.coverage.SampledWindows), "hour"), message.FormatNumber(summary.DefaultCapacity)))
	}
	if e.coverage.Totals.EvictedLookupCount > 0 {
		warnings = append(warnings, fmt.Sprintf("An hour had DNS queries for over %s pairs of client and domain, so the least unusual were not evaluated.",
			message.FormatNumber(summary.LookupCapacity)))
	}
	if e.network.EvictedCount > 0 {
		warnings = append(warnings, fmt.Sprintf("A detector reached its capacity and dropped the %s with the lowest scores.",
			message.FormatCount(float64(e.network.EvictedCount), "candidate finding")))
	}
	return warnings
}

// listFieldWarnings describes the flows that lack a field or are sampled.
func (e *Engine) listFieldWarnings() []string {
	var warnings []string
	totals := &e.coverage.Totals
	addWarning := func(flowCount int64, predicate string) {
		switch flowCount {
		case 0:
		case totals.FlowCount:
			warnings = append(warnings, "The flows "+predicate)
		default:
			warnings = append(warnings, message.FormatNumber(float64(flowCount))+" of the flows "+predicate)
		}
	}
	addWarning(totals.MissingAddrsCount, "have no addresses, so no behaviour was evaluated on them.")
	addWarning(e.coverage.UntimedFlows, "have no times, so "+e.formatKindsRequiring(flow.HasTime)+" could not be evaluated on them, nor any rate.")
	addWarning(totals.MissingPortsCount, "have no ports, so "+e.formatKindsRequiring(flow.HasDstPort)+" could not be evaluated on them.")
	addWarning(totals.MissingCountersCount, "have no byte counts, so "+e.formatKindsRequiring(flow.HasBytes)+" could not be evaluated on them, and only blocked attempts count as probes.")
	addWarning(totals.SampledCount, "are sampled, so a missing reply proves nothing, and small scans, password guessing and beacons may have been missed.")
	return warnings
}

// formatKindsRequiring lists the kinds whose detectors require field.
func (e *Engine) formatKindsRequiring(field flow.Traits) string {
	var kinds []string
	for _, definition := range e.definitions {
		if definition.RequiredFields&field != 0 && !definition.NeedsLookups {
			kinds = append(kinds, string(definition.Kind))
		}
	}
	return english.WordSeries(kinds, "and")
}
