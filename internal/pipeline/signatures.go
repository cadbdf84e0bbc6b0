package pipeline

import (
	"context"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// MatchCapacity is the [digest.MatchSet.Capacity] for many windows.
const MatchCapacity = 1 << 16

// forEachMatch calls visit, in a fixed order, with each match of the flows and DNS queries in windows.
func forEachMatch(
	ctx context.Context, set *signature.Set, network Network, names *flow.Names, flows *spool.Flows, windows []flow.Window,
	visit func(*digest.Match) error,
) error {
	matchers := stage.MakePerWorker(func() *signature.Matcher { return set.NewMatcher(names, network.Home, network.Inventory) })
	matchBatch := func(worker int, batch *flow.Batch, matches *[]digest.Match) error {
		*matches = (*matches)[:0]
		for i := range batch.Flows {
			*matches = matchers[worker].AppendMatches(*matches, &batch.Flows[i])
		}
		return nil
	}
	visitAll := func(matches *[]digest.Match) (err error) {
		for i := 0; i < len(*matches) && err == nil; i++ {
			err = visit(&(*matches)[i])
		}
		return err
	}
	err := stage.MapOrdered(ctx, flows.Parts(windows...), matchBatch, visitAll)
	if err != nil || set.Indicators == nil {
		return err
	}
	for _, window := range windows {
		var lookups []digest.Match
		err := flows.ForEachNameBatch(window, func(records []flow.NameRecord) { lookups = matchers[0].AppendLookups(lookups, records) })
		if err != nil {
			return err
		}
		if err := visitAll(&lookups); err != nil {
			return err
		}
	}
	return nil
}

// collectMatches adds the matches in windows to matches. set may be nil.
func collectMatches(
	ctx context.Context, set *signature.Set, network Network, names *flow.Names, flows *spool.Flows, windows []flow.Window,
	matches *digest.MatchSet,
) error {
	if set == nil {
		return nil
	}
	err := forEachMatch(ctx, set, network, names, flows, windows, func(match *digest.Match) error {
		matches.Add(match)
		return nil
	})
	set.AddDefinitions(matches)
	return err
}

// matchEvaluation builds the incidents of a match set. It has a builder of its own, so that
// these incidents neither take flows from the detectors' nor lose flows to them.
type matchEvaluation struct {
	matches  *digest.MatchSet
	settings incident.Settings
	findings []signature.Finding
	warnings []string
}

func evaluateMatches(matches *digest.MatchSet, memory *signature.Memory, settings incident.Settings) *matchEvaluation {
	formatHost := func(host flow.Host, asset flow.AssetID) string {
		return settings.Inventory.Describe(host, settings.Names.Assets.Get(asset)).FormatLabel(host.Addr)
	}
	e := &matchEvaluation{matches: matches, settings: settings}
	e.findings, e.warnings = signature.Evaluate(matches, memory, formatHost)
	return e
}

// builtIncidents is the result of [incident.Builder.Finish], with its builder.
type builtIncidents struct {
	*incident.Builder
	incidents     []incident.Incident
	sortedIndexes []int
	suppressed    []incident.Suppressed
}

// buildIncidents counts the groups whose window isSelected accepts. An incident index is a position in e.findings.
func (e *matchEvaluation) buildIncidents(isSelected func(flow.Window) bool) builtIncidents {
	builtIncidents := builtIncidents{Builder: incident.NewBuilder(e.settings)}
	for i := range e.findings {
		builtIncidents.Open([]finding.Finding{e.findings[i].Finding})
		for _, index := range e.findings[i].Indexes {
			if group := &e.matches.Groups[index].FlowGroup; isSelected(group.Window()) {
				builtIncidents.Add(i, newWeightedFlow(group, ""))
			}
		}
	}
	builtIncidents.incidents, builtIncidents.sortedIndexes, builtIncidents.suppressed = builtIncidents.Finish()
	for i, sortedIndex := range builtIncidents.sortedIndexes {
		if sortedIndex >= 0 {
			builtIncidents.incidents[sortedIndex].Rule = e.findings[i].Rule
			builtIncidents.incidents[sortedIndex].List = e.findings[i].List
			builtIncidents.incidents[sortedIndex].Indicators = e.findings[i].Indicators
		}
	}
	return builtIncidents
}

func selectAnyWindow(flow.Window) bool { return true }

// DetectMatches returns the incidents of matches, and warnings. Of options, it uses Network, Names, Rules and IsExpiring.
func DetectMatches(matches *digest.MatchSet, memory *signature.Memory, options DetectOptions) ([]DetectedIncident, []string) {
	settings := incident.Settings{Names: options.Names, Inventory: options.Inventory, Rules: options.Rules, TrackExtents: true}
	evaluation := evaluateMatches(matches, memory, settings)
	built := evaluation.buildIncidents(selectAnyWindow)
	var expiring builtIncidents
	if options.IsExpiring != nil {
		expiring = evaluation.buildIncidents(options.IsExpiring)
	}
	incidents := make([]DetectedIncident, len(built.incidents))
	for i, sortedIndex := range built.sortedIndexes {
		if sortedIndex < 0 {
			continue
		}
		samples := newFlowSamples()
		for _, index := range evaluation.findings[i].Indexes {
			samples.addSample(&digest.SampledFlow{Flow: matches.Groups[index].Flow})
		}
		incidents[sortedIndex] = DetectedIncident{
			Incident: built.incidents[sortedIndex],
			Finding:  evaluation.findings[i].Finding,
			Samples:  samples.finish(func(f *flow.Flow) bool { return built.IsExcluded(i, f) }),
			Extent:   built.Extent(i),

			BuildMatchSelector: evaluation.findings[i].BuildSelector,
		}
		if options.IsExpiring != nil && expiring.sortedIndexes[i] >= 0 {
			incidents[sortedIndex].ExpiringPart = &expiring.incidents[expiring.sortedIndexes[i]]
		}
	}
	return incidents, evaluation.warnings
}

// addMatches appends the incidents of matches, and then adds their expiring groups to memory.
func (r *DetectResult) addMatches(matches *digest.MatchSet, memory *signature.Memory, options DetectOptions) {
	incidents, warnings := DetectMatches(matches, memory, options)
	r.Incidents = append(r.Incidents, incidents...)
	r.Warnings = slices.Concat(r.Warnings, warnings)
	r.Memory = memory
	for i := range matches.Groups {
		match := &matches.Groups[i]
		if options.IsExpiring != nil && options.IsExpiring(match.Window()) && matches.Rules[match.Signature].LearningPeriod > 0 {
			memory.Remember(match)
		}
	}
}
