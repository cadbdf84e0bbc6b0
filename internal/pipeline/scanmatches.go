package pipeline

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/spool"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
)

// MatchSignatures is [Scan] without the detectors and the model: it returns only the incidents
// of options.Signatures. Of the other options it uses Network, Baseline, Rules and Command.
func MatchSignatures(ctx context.Context, in Input, options ScanOptions) (*incident.Result, error) {
	s := &scan{Run: stage.NewRun(), ScanOptions: options, result: &incident.Result{Inputs: in.Paths}}
	defer s.Close()
	var err error
	s.input, err = s.LoadComplete(ctx, in)
	if err != nil {
		return nil, err
	}
	s.addReadResults()
	// The detectors infer the internal networks and the period, as they do in a scan.
	s.behaviors, err = detect.Run(ctx, s.input.Flows, s.BuildDetectOptions(s.Network))
	if err != nil {
		return nil, err
	}
	s.result.Home = s.behaviors.Home
	if len(s.Baseline.Paths) > 0 {
		baseline, err := s.LoadComplete(ctx, s.Baseline)
		if err != nil {
			return nil, err
		}
		if err := s.rememberBaseline(ctx, baseline.Flows); err != nil {
			return nil, err
		}
	}
	return s.result, s.matchSignatures(ctx)
}

// rememberBaseline ends the learning period of the first_seen rules, with the groups in flows.
func (s *scan) rememberBaseline(ctx context.Context, flows *spool.Flows) error {
	if s.Signatures == nil {
		return nil
	}
	learning := &signature.Set{Rules: slices.DeleteFunc(slices.Clone(s.Signatures.Rules), func(r *rule.Rule) bool { return r.LearningPeriod == 0 })}
	if len(learning.Rules) == 0 {
		return nil
	}
	var definitions digest.MatchSet
	learning.AddDefinitions(&definitions)
	s.memory.ObserveStart(&definitions, math.MinInt64)
	return forEachMatch(ctx, learning, s.Network, s.Names, flows, flows.Windows(), func(match *digest.Match) error {
		s.memory.Remember(match)
		return nil
	})
}

// matchSignatures adds the incidents of the indicators and rules to the result.
func (s *scan) matchSignatures(ctx context.Context) error {
	if s.Signatures == nil {
		return nil
	}
	flows := s.input.Flows
	network := Network{Home: s.behaviors.Home, Inventory: s.Inventory}
	matches := &digest.MatchSet{Capacity: MatchCapacity}
	s.Signatures.AddDefinitions(matches)
	inside, _ := s.behaviors.Period.Split(slices.DeleteFunc(flows.Windows(), func(w flow.Window) bool { return w == flow.UntimedWindow }))
	if len(inside) > 0 {
		s.memory.ObserveStart(matches, inside[0].Start())
	}
	err := forEachMatch(ctx, s.Signatures, network, s.Names, flows, flows.AllWindows(), func(match *digest.Match) error {
		s.memory.AddUnlessKnown(matches, match)
		return nil
	})
	if err != nil {
		return err
	}
	s.Signatures.AddDefinitions(matches)
	evaluation := evaluateMatches(matches, &s.memory, incident.Settings{Names: s.Names, Inventory: s.Inventory, Rules: s.Rules, Command: s.Command})
	builtIncidents := evaluation.buildIncidents(selectAnyWindow)
	s.addMatchResults(builtIncidents)
	s.result.Limits = append(s.result.Limits, evaluation.warnings...)
	if err := s.addSignatureWarnings(ctx, inside); err != nil || s.Evidence == nil {
		return err
	}
	return s.writeMatchEvidence(ctx, network, evaluation, builtIncidents)
}

// addMatchResults puts each incident before the detectors' incidents of its severity.
func (s *scan) addMatchResults(builtIncidents builtIncidents) {
	s.result.Incidents = slices.Concat(builtIncidents.incidents, s.result.Incidents)
	slices.SortStableFunc(s.result.Incidents, func(a, b incident.Incident) int { return cmp.Compare(b.Severity, a.Severity) })
	for _, added := range builtIncidents.suppressed {
		index := slices.IndexFunc(s.result.Suppressed, func(known incident.Suppressed) bool { return known.Reason == added.Reason })
		if index < 0 {
			s.result.Suppressed = append(s.result.Suppressed, added)
			continue
		}
		s.result.Suppressed[index].Incidents += added.Incidents
		s.result.Suppressed[index].Flows += added.Flows
	}
}

// addSignatureWarnings reports the lists and rules that this input cannot match. windows are those with a valid time.
func (s *scan) addSignatureWarnings(ctx context.Context, windows []flow.Window) error {
	var knownTraits flow.Traits
	hasDomains := s.input.Flows.HasNameRecords()
	err := spool.ForEachBatch(ctx, stage.ListParts(s.input.Flows), 1, func(_ int, batch *flow.Batch) error {
		for i := range batch.Flows {
			knownTraits |= batch.Flows[i].Traits
			hasDomains = hasDomains || batch.Flows[i].Domain != flow.DomainKey{}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, list := range s.Signatures.Lists() {
		if list.DomainCount > 0 && !hasDomains {
			s.addWarning("The domains of %s were not matched: the input has no DNS, TLS or HTTP names.", list.Name)
		}
		if list.AddressCount+list.RangeCount > 0 && knownTraits&flow.HasAddrs == 0 {
			s.addWarning("The addresses of %s were not matched: the input has no flows with addresses.", list.Name)
		}
	}
	for _, r := range s.Signatures.Rules {
		if missingText := findMissingField(r.Columns(), knownTraits); missingText != "" {
			s.addWarning("The rule %q reads %s, which the input lacks.", r.Name, missingText)
		}
		if r.LearningPeriod > 0 && (len(windows) == 0 || !s.memory.HasLearned(r.ID, windows[len(windows)-1].Start(), r.LearningPeriod)) {
			s.addWarning("The rule %q is still learning at the end of the input: give earlier traffic with --baseline, or shorten first_seen.", r.Name)
		}
	}
	return nil
}

// writeMatchEvidence passes every flow of the built incidents to s.Evidence, in a second pass.
func (s *scan) writeMatchEvidence(ctx context.Context, network Network, evaluation *matchEvaluation, builtIncidents builtIncidents) error {
	incidentIndexes := make(map[int]int) // by group index
	for incidentIndex := range evaluation.findings {
		for _, groupIndex := range evaluation.findings[incidentIndex].Indexes {
			incidentIndexes[groupIndex] = incidentIndex
		}
	}
	annotator := s.Inventory.NewAnnotator(s.Names)
	return forEachMatch(ctx, s.Signatures, network, s.Names, s.input.Flows, s.input.Flows.AllWindows(), func(match *digest.Match) error {
		groupIndex, isGrouped := evaluation.matches.Find(&match.MatchKey, &match.Flow)
		incidentIndex, isReported := incidentIndexes[groupIndex]
		if !isGrouped || !isReported || builtIncidents.IsExcluded(incidentIndex, &match.Flow) {
			return nil
		}
		annotator.Annotate(&match.Flow)
		return s.Evidence(&builtIncidents.incidents[builtIncidents.sortedIndexes[incidentIndex]], &match.Flow)
	})
}
