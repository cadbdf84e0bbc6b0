package incidents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/sequence"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// assignSequenceIDs replaces the sequence IDs of the detected incidents by stable ones. matched
// has the stored incident of each, or nil. A sequence takes the ID under which one of its
// incidents was first published, so that its alert continues that incident's.
func (r *reconciler) assignSequenceIDs(matchedIncidents []*store.Incident) {
	detectedIncidents := r.detection.Incidents
	groups := make(map[string][]int)
	for i := range detectedIncidents {
		if detectedIncidents[i].Sequence != "" {
			groups[detectedIncidents[i].Sequence] = append(groups[detectedIncidents[i].Sequence], i)
		}
	}
	for detectedID, indexes := range groups {
		var fixedIncidents []*store.Incident
		for _, i := range indexes {
			if matchedIncidents[i] != nil && r.hasFixedID(matchedIncidents[i]) {
				fixedIncidents = append(fixedIncidents, matchedIncidents[i])
			}
		}
		id := detectedID
		if len(fixedIncidents) > 0 {
			oldestIncident := slices.MinFunc(fixedIncidents, comparePublication)
			id = cmp.Or(oldestIncident.Sequence, oldestIncident.ID)
		}
		for _, i := range indexes {
			detectedIncidents[i].Sequence = id
		}
	}
}

// comparePublication orders members of a sequence first, then by the time of their detection.
func comparePublication(a, b *store.Incident) int {
	return cmp.Or(cmp.Compare(len(b.Sequence), len(a.Sequence)), a.Opened.Compare(b.Opened), a.FirstSeen.Compare(b.FirstSeen))
}

// hasFixedID reports whether stored keeps its ID and its sequence, whatever the pass detected.
func (r *reconciler) hasFixedID(storedIncident *store.Incident) bool {
	return storedIncident.Tracking.IsIDPublished || !r.isFullyEvaluated(storedIncident)
}

// selectMembership returns the membership of stored after the pass. The other steps of a
// sequence leave the lookback window in time, so a fixed incident never leaves its sequence.
func (r *reconciler) selectMembership(storedIncident *store.Incident, detectedMembership incident.Membership) incident.Membership {
	if detectedMembership.Sequence == "" && r.hasFixedID(storedIncident) {
		return storedIncident.Membership
	}
	if !r.isFullyEvaluated(storedIncident) {
		detectedMembership.Entry = cmp.Or(storedIncident.Entry, detectedMembership.Entry)
	}
	return detectedMembership
}

// groupBySequence returns the destinations that receive an event of storedIncident itself. Chat and
// pager destinations receive the events of its sequence instead.
func (m *Manager) groupBySequence(storedIncident *store.Incident, destinations []string) []string {
	others := slices.DeleteFunc(slices.Clone(destinations), m.options.Notifier.GroupsSequences)
	tracking := &storedIncident.Tracking
	if storedIncident.Sequence == "" {
		tracking.HasOwnAlert = tracking.HasOwnAlert || len(others) < len(destinations)
		return destinations
	}
	// An alert that the sequence has not taken over must still be resolved.
	isTakenOver := storedIncident.ID == tracking.NotifiedSequence
	if tracking.HasOwnAlert && !isTakenOver && storedIncident.Status == store.StatusClosed {
		return destinations
	}
	return others
}

// updateSequenceAlerts notifies, at the end of tx, the changes of the sequence that storedIncident is in and of one that it left.
func (m *Manager) updateSequenceAlerts(tx *store.Tx, storedIncident *store.Incident) {
	if m.options.Notifier == nil || len(m.options.Notifier.SelectSequenceDestinations(finding.Critical)) == 0 {
		return
	}
	tracking := &storedIncident.Tracking
	for _, id := range []string{tracking.NotifiedSequence, storedIncident.Sequence} {
		if id == "" {
			continue
		}
		change := sequenceChange{
			member:   storedIncident.Incident,
			severity: max(storedIncident.Severity, tracking.NotifiedSeverity),
			canOpen:  id == storedIncident.Sequence && storedIncident.Status != store.StatusClosed && storedIncident.Suppression == 0,
		}
		change.member.Sequence = id
		// The key runs equivalent changes once.
		key := fmt.Sprint(sequenceAlertPrefix, id, change.canOpen, change.severity)
		tx.Defer(key, func(ctx context.Context) error { return m.enqueueSequenceEvent(ctx, tx, &change) })
	}
	tracking.NotifiedSequence = storedIncident.Sequence
}

// sequenceChange is a change of one member of a sequence.
type sequenceChange struct {
	member incident.Incident
	// severity is the highest with which member may have been notified.
	severity finding.Severity
	// canOpen is unset if the change can only reduce the sequence, so that it raises no new alert.
	canOpen bool
}

// sequenceAlertPrefix and the ID of a sequence form the state key of its sequenceAlert.
const sequenceAlertPrefix = "sequence_alert/"

// sequenceAlert is the last notified state of a sequence whose alert is open.
type sequenceAlert struct {
	Severity     finding.Severity `json:"severity"`
	PeakSeverity finding.Severity `json:"peak_severity"`
	StepCount    int              `json:"step_count"`
}

// enqueueSequenceEvent enqueues an event for the way in which a sequence differs from its last notified state, if it does.
func (m *Manager) enqueueSequenceEvent(ctx context.Context, tx *store.Tx, change *sequenceChange) error {
	key := sequenceAlertPrefix + change.member.Sequence
	var last sequenceAlert
	err := tx.LoadJSON(ctx, key, &last)
	isOpen := last.StepCount > 0
	if err != nil || !isOpen && !change.canOpen {
		return err
	}
	current, err := tx.GetSequence(ctx, change.member.Sequence)
	if errors.Is(err, store.ErrNotFound) {
		current = newEmptySequence(&change.member)
	} else if err != nil {
		return err
	}
	next := sequenceAlert{
		Severity:     current.Severity,
		PeakSeverity: max(last.PeakSeverity, current.Severity, change.severity),
		StepCount:    len(current.Steps),
	}
	destinations := m.options.Notifier.SelectSequenceDestinations(next.PeakSeverity)
	eventType := notify.SequenceUpdated
	switch {
	case !isOpen && (len(destinations) == 0 || current.Status == store.StatusClosed):
		return nil
	case !isOpen:
		eventType = notify.SequenceOpened
	case current.Status == store.StatusClosed:
		eventType = notify.SequenceClosed
	case next.StepCount == last.StepCount && next.Severity == last.Severity:
		return tx.SaveJSON(key, next)
	case next.StepCount <= last.StepCount && next.Severity <= last.Severity:
		eventType = notify.SequenceDowngraded
	}
	event := notify.NewSequenceEvent(eventType, current, &change.member, m.options.Now())
	tx.EnqueueEvent(&event, destinations)
	if eventType == notify.SequenceClosed {
		tx.DeleteState(key)
		return nil
	}
	return tx.SaveJSON(key, next)
}

// newEmptySequence describes a sequence whose last incident, former, has left it.
func newEmptySequence(former *incident.Incident) *store.Sequence {
	empty := &store.Sequence{Sequence: *sequence.List([]incident.Incident{*former})[0], Status: store.StatusClosed}
	empty.Summary = "Its incidents are benign, suppressed, withdrawn or part of another sequence."
	return empty
}
