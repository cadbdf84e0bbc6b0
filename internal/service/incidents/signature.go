package incidents

import (
	"context"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// AddMatches creates or extends the indicator incidents that a history search found, whose strings are in names.
func (m *Manager) AddMatches(ctx context.Context, detectedIncidents []pipeline.DetectedIncident, names *flow.Names, latestEventTime time.Time) error {
	if len(detectedIncidents) == 0 {
		return nil
	}
	detection := &Detection{Incidents: detectedIncidents, From: detectedIncidents[0].FirstSeen, To: detectedIncidents[0].LastSeen, LatestEventTime: latestEventTime}
	for i := range detectedIncidents {
		detection.From = slices.MinFunc([]time.Time{detection.From, detectedIncidents[i].FirstSeen.Add(-signature.EpisodeGap)}, time.Time.Compare)
		detection.To = slices.MaxFunc([]time.Time{detection.To, detectedIncidents[i].LastSeen.Add(signature.EpisodeGap)}, time.Time.Compare)
	}
	return m.options.Update(ctx, func(tx *store.Tx) error {
		storedIncidents, err := tx.ListOverlappingIncidents(ctx, detection.From, detection.To)
		if err != nil {
			return err
		}
		filters, err := m.loadFilters(ctx, tx.Reader)
		if err != nil {
			return err
		}
		r := &reconciler{Manager: m, tx: tx, detection: detection, names: names, filters: filters, now: m.options.Now().UTC()}
		for i, matchedIncident := range Match(detectedIncidents, storedIncidents).Matched {
			if _, err := r.upsertIncident(ctx, &detectedIncidents[i], matchedIncident); err != nil {
				return err
			}
		}
		return nil
	})
}

// isReproducible reports whether a pass over the flows of stored would find it again. An indicator's
// incident may come from the history or from an entry that has since left its list, and a rule may
// have been removed. Such an incident is never shrunk or withdrawn.
func (r *reconciler) isReproducible(storedIncident *store.Incident) bool {
	if storedIncident.Kind != finding.Rule {
		return storedIncident.Kind != finding.Indicator
	}
	set := r.options.Signatures.Current()
	return set != nil && slices.ContainsFunc(set.Rules, func(active *rule.Rule) bool {
		return signature.IsVariantOf(storedIncident.Tracking.Variant, active)
	})
}

// isSameEpisode reports whether two incidents of one variant have the same host, and are close in time.
func isSameEpisode(storedIncident *store.Incident, detectedIncident *pipeline.DetectedIncident) bool {
	return storedIncident.Tracking.Anchor == detectedIncident.Finding.PrimaryHost &&
		detectedIncident.FirstSeen.Sub(storedIncident.LastSeen) <= signature.EpisodeGap &&
		storedIncident.FirstSeen.Sub(detectedIncident.LastSeen) <= signature.EpisodeGap
}

// extendDescription returns stored with what a partial view of it adds: a higher severity, or later
// flows. The two may share flows, so the resulting count is a lower bound.
func extendDescription(storedIncident, partialIncident incident.Incident) incident.Incident {
	if partialIncident.Severity > storedIncident.Severity {
		return partialIncident
	}
	if !partialIncident.LastSeen.After(storedIncident.LastSeen) {
		return storedIncident
	}
	partialIncident.Timeline = slices.DeleteFunc(slices.Clone(partialIncident.Timeline), func(period incident.Period) bool {
		return !period.Start.After(storedIncident.LastSeen)
	})
	var laterFlowCount int64
	for _, period := range partialIncident.Timeline {
		laterFlowCount += period.Flows
	}
	if laterFlowCount < partialIncident.Flows {
		partialIncident.Bytes = nil
		partialIncident.Links = nil
	}
	partialIncident.Flows = laterFlowCount
	extendedIncident := incident.Join(storedIncident, partialIncident)
	if extendedIncident.Bytes == nil {
		extendedIncident.Bytes = storedIncident.Bytes
	}
	return extendedIncident
}
