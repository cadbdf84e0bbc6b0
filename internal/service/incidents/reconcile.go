package incidents

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Detection is the output of one detection pass.
type Detection struct {
	Incidents []pipeline.DetectedIncident
	// From and To bound the event time that the pass evaluated, inclusive. Both
	// are zero for flows without timestamps.
	From, To time.Time
	// IsLookback is set if the pass evaluated the lookback window.
	IsLookback bool
	// IncompleteWindows have lost flows to corruption.
	IncompleteWindows []flow.Window
	// LatestEventTime is the latest event time analyzed so far.
	LatestEventTime time.Time
}

// reconciler applies one Detection within one transaction.
type reconciler struct {
	*Manager
	tx        *store.Tx
	detection *Detection
	// names holds the strings of detection.
	names   *flow.Names
	filters filterList
	now     time.Time
}

// Reconcile creates, updates, merges and withdraws stored incidents so that they agree with detection.
func (m *Manager) Reconcile(ctx context.Context, tx *store.Tx, detection *Detection) error {
	storedIncidents, err := tx.ListOverlappingIncidents(ctx, detection.From, detection.To)
	if err != nil {
		return err
	}
	filters, err := m.loadFilters(ctx, tx.Reader)
	if err != nil {
		return err
	}
	r := &reconciler{Manager: m, tx: tx, detection: detection, names: m.options.Names, filters: filters, now: m.options.Now().UTC()}
	matching := Match(detection.Incidents, storedIncidents)
	r.assignSequenceIDs(matching.Matched)
	for i := range detection.Incidents {
		matching.Matched[i], err = r.upsertIncident(ctx, &detection.Incidents[i], matching.Matched[i])
		if err != nil {
			return err
		}
	}
	for _, unmatchedIncident := range matching.unmatched {
		if !r.isFullyEvaluated(unmatchedIncident.Incident) {
			continue
		}
		if unmatchedIncident.mergeIndex >= 0 {
			r.mergeIncident(unmatchedIncident.Incident, matching.Matched[unmatchedIncident.mergeIndex])
		} else {
			r.withdrawIncident(unmatchedIncident.Incident)
		}
	}
	return nil
}

// isFullyEvaluated reports whether the pass covered the whole time range of
// stored. Only such a pass may shrink or withdraw it.
func (r *reconciler) isFullyEvaluated(storedIncident *store.Incident) bool {
	coversStart := storedIncident.Tracking.Archived == nil && !storedIncident.FirstSeen.Before(r.detection.From)
	coversEnd := r.detection.IsLookback || !storedIncident.LastSeen.After(r.detection.To)
	return coversStart && coversEnd && r.hasIntactInput(storedIncident)
}

// retractsLastFlow reports whether description, of an incident that began before the lookback window,
// lacks its latest stored flow. That flow was typically half of a connection whose other records have arrived since.
func (r *reconciler) retractsLastFlow(storedIncident *store.Incident, description *incident.Incident) bool {
	isJoined := storedIncident.Tracking.Archived != nil && r.detection.IsLookback && !storedIncident.Kind.IsSignature()
	endsEarlier := description.LastSeen.Before(storedIncident.LastSeen) && !storedIncident.LastSeen.Before(r.detection.From)
	return isJoined && endsEarlier && r.hasIntactInput(storedIncident)
}

// hasIntactInput reports whether a pass can still find all the flows of stored that are in its range.
func (r *reconciler) hasIntactInput(storedIncident *store.Incident) bool {
	hasLostFlows := slices.ContainsFunc(r.detection.IncompleteWindows, func(window flow.Window) bool {
		if storedIncident.FirstSeen.IsZero() {
			return window == flow.UntimedWindow
		}
		return flow.WindowAt(storedIncident.FirstSeen.UnixNano()) <= window && window <= flow.WindowAt(storedIncident.LastSeen.UnixNano())
	})
	return !hasLostFlows && r.isReproducible(storedIncident)
}

// upsertIncident stores detected as an update of stored or, if stored is nil, as a new incident.
func (r *reconciler) upsertIncident(ctx context.Context, detectedIncident *pipeline.DetectedIncident, storedIncident *store.Incident) (*store.Incident, error) {
	isNew := storedIncident == nil
	if isNew {
		storedIncident = &store.Incident{Incident: detectedIncident.Incident, Status: store.StatusOpen, Activity: store.ActivityOngoing, Opened: r.now}
	}
	previous := *storedIncident
	description := detectedIncident.Incident
	if storedIncident.Tracking.Archived != nil && r.detection.IsLookback {
		description = incident.Join(storedIncident.Tracking.Archived.ToIncident(), description)
	}
	storedIncident.Membership = r.selectMembership(storedIncident, description.Membership)
	description.Membership = storedIncident.Membership
	// A partial view of a long incident replaces its description only if it adds flows, or retracts the last.
	if isNew || r.isFullyEvaluated(storedIncident) || description.Flows > storedIncident.Flows || r.retractsLastFlow(storedIncident, &description) {
		r.setDescription(storedIncident, description)
	} else if storedIncident.Kind.IsSignature() {
		r.setDescription(storedIncident, extendDescription(storedIncident.Incident, description))
	}
	updateTracking(storedIncident, detectedIncident)

	isUnchanged := isEqualJSON(store.NewIncidentSnapshot(previous.Incident), store.NewIncidentSnapshot(storedIncident.Incident))
	if isNew || previous.Withdrawn || !isUnchanged || !storedIncident.Tracking.HasExtent {
		return storedIncident, r.saveRevision(ctx, storedIncident, &previous, detectedIncident)
	}
	if !isEqualJSON(previous.Tracking, storedIncident.Tracking) {
		r.tx.PutIncident(storedIncident)
	}
	return storedIncident, nil
}

// updateTracking records the identity of detected in stored, and archives the
// part of detected that is leaving the lookback window.
func updateTracking(storedIncident *store.Incident, detectedIncident *pipeline.DetectedIncident) {
	tracking := &storedIncident.Tracking
	tracking.FindingID = detectedIncident.ID
	tracking.Anchor = detectedIncident.Finding.PrimaryHost
	tracking.Variant = detectedIncident.Finding.Variant
	if detectedIncident.ExpiringPart == nil {
		return
	}
	archivedIncident := *detectedIncident.ExpiringPart
	if tracking.Archived != nil {
		archivedIncident = incident.Join(tracking.Archived.ToIncident(), archivedIncident)
	}
	tracking.Archived = store.NewIncidentSnapshot(archivedIncident)
}

// setDescription replaces the description of stored. Until its id is published,
// the id follows the finding's, so that it is independent of record order.
func (r *reconciler) setDescription(storedIncident *store.Incident, description incident.Incident) {
	if r.hasFixedID(storedIncident) {
		description.ID = storedIncident.ID
	} else if description.ID != storedIncident.ID {
		r.tx.RenameIncident(storedIncident.ID, description.ID)
	}
	if storedIncident.Verdict == store.VerdictConfirmed {
		description.Class = storedIncident.Class
	}
	if r.isSeverityFinal(storedIncident) {
		description.Severity = max(description.Severity, storedIncident.Severity)
	}
	previousSeverity := storedIncident.Severity
	storedIncident.Incident = description
	r.recordPeak(storedIncident, previousSeverity)
}

// isSeverityFinal reports whether the severity of stored can no longer decrease.
// That of an ongoing incident is provisional until an analyst acts on it.
func (r *reconciler) isSeverityFinal(storedIncident *store.Incident) bool {
	hasEnded := storedIncident.Activity == store.ActivityEnded && !storedIncident.Withdrawn && !r.isIntermediate(storedIncident)
	return hasEnded || storedIncident.FindLastManualEntry() != nil
}

// isIntermediate reports whether stored is a result of the current run under Once, which only reports its last.
func (r *reconciler) isIntermediate(storedIncident *store.Incident) bool {
	return r.options.Once && !storedIncident.Opened.Before(r.startTime)
}

// recordPeak updates the PeakSeverity of stored, whose traffic has had pastSeverity.
func (r *reconciler) recordPeak(storedIncident *store.Incident, pastSeverity finding.Severity) {
	storedIncident.PeakSeverity = max(storedIncident.PeakSeverity, pastSeverity)
	if storedIncident.PeakSeverity <= storedIncident.Severity || r.isIntermediate(storedIncident) {
		storedIncident.PeakSeverity = 0
	}
}

func isEqualJSON[T any](a, b T) bool {
	encodedA, _ := json.Marshal(a) // the store reports values that cannot be encoded
	encodedB, _ := json.Marshal(b)
	return bytes.Equal(encodedA, encodedB)
}

// saveRevision stores an incident whose description has changed, with its notification, extent and samples.
func (r *reconciler) saveRevision(ctx context.Context, storedIncident, previous *store.Incident, detectedIncident *pipeline.DetectedIncident) error {
	isNew := previous.Updated.IsZero()
	isComplete := isNew || r.isFullyEvaluated(storedIncident)
	traffic := newStoredTraffic(detectedIncident)
	if !isComplete {
		var err error
		traffic, err = r.mergeStoredTraffic(ctx, storedIncident.ID, traffic)
		if err != nil {
			return err
		}
	}
	encodedTraffic, err := cbor.Marshal(traffic)
	if err != nil {
		return err
	}
	r.updateLifecycle(storedIncident, previous)
	r.setSuppression(storedIncident, r.filters.findMatch(storedIncident.Kind, traffic.Entries), "New flows do not match the suppression.")
	hasNewFlows := isNew || storedIncident.Flows != previous.Flows
	if hasNewFlows {
		storedIncident.Updated = r.now
	}
	storedIncident.Tracking.HasExtent = true
	r.saveAndNotify(r.tx, storedIncident)
	r.tx.PutExtent(storedIncident.ID, encodedTraffic, detectedIncident.Extent.Addresses, isComplete)
	if !hasNewFlows {
		return nil
	}
	envelope := digest.Envelope{SampledFlows: detectedIncident.Samples}
	encodedSamples, err := envelope.Encode(r.names)
	if err != nil {
		return err
	}
	r.tx.PutSamples(storedIncident.ID, encodedSamples)
	return nil
}
