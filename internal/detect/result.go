package detect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/message"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Result is the output of all detectors.
type Result struct {
	// Findings is sorted by descending severity.
	Findings []finding.Finding
	// Warnings are sentences on what could not be evaluated, and why.
	Warnings []string
	// Home holds the configured or inferred internal networks.
	Home flow.HomeNetworks
	// Period is the period of the flows that [Run] observed.
	Period Period

	matcher flowMatcher
}

// detection is a detector's finding with the context that the engine adds.
type detection struct {
	behavior.Finding
	definition *behavior.Definition
	// Severity is that of the score when the last step over all findings began.
	Severity finding.Severity
	// precedenceRank is the detector's index in order of precedence.
	precedenceRank int
	// relatedKinds are the kinds of other stages that involve its internal sources.
	relatedKinds []string
	// sharedHosts and entry are those of [finding.Finding].
	sharedHosts []flow.Host
	entry       *finding.Session
	// predatesInput is set if it runs for hours from the first window, so that its real start is unknown.
	predatesInput bool
}

// minEvidenceRatio is the multiple of its baseline from which a measurement supports a finding.
const minEvidenceRatio = 1.2

func newDetection(foundFinding behavior.Finding, definition *behavior.Definition, precedenceRank int) detection {
	foundFinding.Score = slices.Clone(foundFinding.Score)
	foundFinding.Evidence = behavior.Filter(foundFinding.Evidence, func(evidence finding.Evidence) bool {
		return evidence.Observed > minEvidenceRatio*evidence.Baseline
	})
	return detection{Finding: foundFinding, definition: definition, precedenceRank: precedenceRank, Severity: foundFinding.Score.Severity()}
}

// listDetections returns the correlated findings of the engine's detectors.
func (e *Engine) listDetections() []detection {
	index := relation.NewIndex(e.relationships, &e.network)
	evaluation := behavior.NewEvaluation(&e.network, e.detectors, index)
	findingsByDetector := parallel.Map(e.detectors, 1, func(detector behavior.Detector) []behavior.Finding {
		return detector.Evaluate(evaluation)
	})
	var detections []detection
	for i, findings := range findingsByDetector {
		for _, foundFinding := range findings {
			current := newDetection(foundFinding, &e.definitions[i], i)
			current.predatesInput = foundFinding.Span.FirstWindow == e.network.FirstWindow && foundFinding.Span.WindowCount() > behavior.RoutineHours
			detections = append(detections, current)
		}
	}
	detections = slices.DeleteFunc(detections, func(current detection) bool { return current.Severity == 0 })
	detections = mergeOverlaps(detections)
	correlateDetections(detections)
	e.addHostContext(detections, index)
	return detections
}

// Evaluate returns the result for the windows observed so far. It includes the
// findings of others, which must have the same options and disjoint ranges of windows.
func (e *Engine) Evaluate(others ...*Engine) *Result {
	detections := e.listDetections()
	for _, other := range others {
		detections = append(detections, other.listDetections()...)
	}
	slices.SortStableFunc(detections, compareDetections)
	result := &Result{Warnings: e.listWarnings(), Period: UnboundedPeriod, matcher: newFlowMatcher(detections, e.home()), Home: e.home()}
	renderer := message.NewRenderer(e.formatEndpoint)
	for i := range detections {
		result.Findings = append(result.Findings, renderFinding(renderer, &detections[i]))
		result.Findings[i].Queries = detections[i].ListQueryFlows(&e.options.Names.Domains)
	}
	return result
}

// compareDetections orders by descending severity, then attacks by internal hosts first, then by time.
func compareDetections(a, b detection) int {
	return cmp.Or(
		cmp.Compare(b.Severity, a.Severity),
		cmp.Compare(min(len(b.InternalSources), 1), min(len(a.InternalSources), 1)),
		cmp.Compare(a.Span.FirstStart, b.Span.FirstStart),
	)
}

// renderFinding adds the technique and the sentence of the finding's reason. A
// defective declaration shows in the summary, and does not discard the finding.
func renderFinding(renderer *message.Renderer, foundDetection *detection) finding.Finding {
	renderedFinding := finding.Finding{
		Kind:        foundDetection.definition.Kind,
		Reason:      foundDetection.Reason,
		Severity:    foundDetection.Severity,
		Score:       foundDetection.Score.Sorted(),
		PrimaryHost: foundDetection.PrimaryHost,
		FirstWindow: foundDetection.Span.FirstWindow,
		Variant:     foundDetection.Variant,
		Evidence:    foundDetection.Evidence,

		InternalSources: foundDetection.InternalSources,
		AccessedTargets: foundDetection.AccessedTargets,
		SharedHosts:     foundDetection.sharedHosts,
		Entry:           foundDetection.entry,
	}
	reasons := foundDetection.definition.Reasons
	index := slices.IndexFunc(reasons, func(reason behavior.Reason) bool { return reason.Code == foundDetection.Reason })
	if index < 0 {
		renderedFinding.Summary = fmt.Sprintf("No summary: detector %s does not declare reason %q.", renderedFinding.Kind, foundDetection.Reason)
		return renderedFinding
	}
	renderedFinding.Technique = reasons[index].Technique
	sentence, quotes, err := renderer.Render(reasons[index].Message, foundDetection.Details)
	if err != nil {
		quotes = nil
		sentence = fmt.Sprintf("No summary: the message of reason %q of detector %s failed: %v.", foundDetection.Reason, renderedFinding.Kind, err)
	}
	if len(foundDetection.relatedKinds) > 0 {
		sentence += " The source is also involved in " + english.WordSeries(foundDetection.relatedKinds, "and") + " activity."
	}
	renderedFinding.Summary = sentence
	renderedFinding.Quotes = quotes
	return renderedFinding
}
